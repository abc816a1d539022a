//! The socket of programs that decide packets' fates, as `docs/handlers.md` gives it.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use dummynet_model::rule::HandlerNumber;
use dummynet_model::{Direction, MILLISECOND};
use ipfw::protocol::VERSION;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::packets::{self, Attachment, HandlerVerdict, MOST_OPEN, Notice, Update, Workers};

const MAX_LINE_BYTES: u64 = 4096;
const MAX_TIMEOUT_MS: f64 = 10_000.0;
const MAX_DELAY_MS: f64 = 3_600_000.0;
const RULINGS_AT_ONCE: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Greeting {
    version: u32,
    handler: HandlerNumber,
    timeout_ms: Option<f64>,
    #[serde(default)]
    snap_bytes: u16,
    #[serde(default)]
    ahead: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    id: Option<u64>,
    fate: Option<Fate>,
    #[serde(default)]
    delay_ms: f64,
}

/// What a handler decides for a packet, in order of the number of copies that go on.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Fate {
    Drop = 0,
    Pass = 1,
    Duplicate = 2,
}

pub(crate) fn converse(stream: &UnixStream, workers: &Workers) -> io::Result<()> {
    let mut input = BufReader::new(stream);
    let (notices, outgoing) = mpsc::sync_channel(MOST_OPEN);
    let attached = read::<Greeting>(&mut input).and_then(|greeting| {
        let Greeting { version, handler, timeout_ms, snap_bytes, ahead } = greeting.ok_or("send a greeting")?;
        let timeout_ms = Some(timeout_ms.unwrap_or(100.0)).filter(|ms| (1.0..=MAX_TIMEOUT_MS).contains(ms));
        let timeout = nanos(timeout_ms.ok_or(format!("write a timeout_ms from 1 to {MAX_TIMEOUT_MS}"))?);
        let attachment = Attachment { notices, timeout, snap_bytes: snap_bytes.into(), is_ahead: ahead };
        match version == VERSION && handler > 0 {
            true if workers.attach(handler, attachment) => Ok((handler, ahead)),
            true => Err(format!("handler {handler} has a program already; stop that, or take another number")),
            false => Err(format!("write version {VERSION}, and a handler from 1 to 255")),
        }
    });
    let outcome = attached.and_then(|(handler, is_ahead)| {
        std::thread::scope(|scope| {
            scope.spawn(|| tell(stream, outgoing));
            let outcome = listen(&mut input, handler, is_ahead, workers);
            workers.apply(vec![Update::Detach(handler)]);
            // The other thread now ends too, or at the latest when the program closes its socket.
            outcome
        })
    });
    outcome.or_else(|message| {
        writeln!(&mut &*stream, "{}", json!({"version": VERSION, "ok": false, "error": {"message": message}}))
    })
}

fn nanos(milliseconds: f64) -> u64 {
    (milliseconds * MILLISECOND as f64).round() as u64
}

/// Reads one line of JSON, or `None` at the end of the input.
fn read<T: DeserializeOwned>(input: &mut impl BufRead) -> Result<Option<T>, String> {
    let mut line = Vec::new();
    match input.take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
        Ok(0) | Err(_) => Ok(None),
        Ok(_) if !line.ends_with(b"\n") => {
            Err(format!("a message is one whole line of at most {MAX_LINE_BYTES} bytes"))
        }
        Ok(_) => serde_json::from_slice(&line).map(Some).map_err(|error| format!("malformed message: {error}")),
    }
}

fn listen(
    input: &mut BufReader<&UnixStream>,
    handler: HandlerNumber,
    is_ahead: bool,
    workers: &Workers,
) -> Result<(), String> {
    let mut rulings = Vec::new();
    while let Some(Answer { id, fate, delay_ms }) = read(input)? {
        if id.is_some() == is_ahead || !(0.0..=MAX_DELAY_MS).contains(&delay_ms) {
            return Err(format!(
                "give the packet's id unless the fate is given ahead, and a delay_ms from 0 to {MAX_DELAY_MS}"
            ));
        }
        rulings.push(Update::HandlerVerdict(
            handler,
            id,
            HandlerVerdict { copies: fate.unwrap_or(Fate::Pass) as u8, delay: nanos(delay_ms) },
        ));
        if rulings.len() == RULINGS_AT_ONCE || !input.buffer().contains(&b'\n') {
            workers.apply(std::mem::take(&mut rulings));
        }
    }
    Ok(())
}

fn tell(stream: &UnixStream, notices: Receiver<Notice>) -> io::Result<()> {
    let mut output = BufWriter::new(stream);
    writeln!(output, "{}", json!({"version": VERSION, "ok": true}))?;
    loop {
        output.flush()?;
        let Ok(first) = notices.recv() else { return Ok(()) };
        std::iter::once(first)
            .chain(notices.try_iter())
            .try_for_each(|notice| writeln!(output, "{}", message(notice)))?;
    }
}

fn message(notice: Notice) -> Value {
    match notice {
        Notice::Wanted(count) => json!({"wanted": count}),
        Notice::Packet { id, at, flow, bytes, content } => json!({
            "id": id,
            "time_ns": packets::unix_at_zero() + at as i64,
            "direction": if flow.direction == Direction::In { "in" } else { "out" },
            "protocol": flow.protocol,
            "source": flow.source,
            "destination": flow.destination,
            "source_port": flow.ports.map(|ports| ports.source),
            "destination_port": flow.ports.map(|ports| ports.destination),
            "bytes": bytes,
            "packet": BASE64_STANDARD.encode(content),
        }),
    }
}
