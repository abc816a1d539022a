//! The control socket: one line of JSON in, one out.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use ipfw::protocol::{Answer, Reply, Request, VERSION, Versioned};
use ipfw::{Refusal, Status};
use nix::sys::stat::{Mode, umask};

use super::Engine;
use crate::log;

const MAX_REQUEST_BYTES: u64 = 256 << 20;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The caller holds the run directory's lock, so a socket that is there is a dead engine's.
pub(crate) fn listen(path: &Path) -> Result<UnixListener> {
    std::fs::remove_file(path).ok();
    umask(Mode::S_IXUSR | Mode::S_IRWXG | Mode::S_IRWXO);
    UnixListener::bind(path).with_context(|| format!("cannot listen on {}; name another --run-dir", path.display()))
}

pub(crate) fn lock(engine: &Mutex<Engine>) -> MutexGuard<'_, Engine> {
    engine.lock().expect("a panic ends the process")
}

/// Each connection has a thread, so that one that stalls holds nobody up.
pub(crate) fn serve(listener: UnixListener, engine: Arc<Mutex<Engine>>) {
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let engine = engine.clone();
            let started =
                stream.and_then(|stream| std::thread::Builder::new().spawn(move || converse(&stream, &engine)));
            if let Err(error) = started {
                log(&format!("cannot take a connection: {error}"));
                std::thread::sleep(ACCEPT_PAUSE);
            }
        }
    });
}

fn converse(mut stream: &UnixStream, engine: &Mutex<Engine>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let mut line = Vec::new();
        if reader.by_ref().take(MAX_REQUEST_BYTES).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        let answered = decode(&line).and_then(|request| lock(engine).answer(request));
        let body = Reply { ok: answered.is_ok(), answer: answered.unwrap_or_else(|error| Answer::Refused { error }) };
        stream.write_all((serde_json::to_string(&Versioned { version: VERSION, body })? + "\n").as_bytes())?;
        if !line.ends_with(b"\n") {
            return Ok(());
        }
    }
}

fn decode(line: &[u8]) -> Result<Request, Refusal> {
    #[derive(serde::Deserialize)]
    struct Envelope {
        version: u32,
    }
    if !line.ends_with(b"\n") {
        return Err(Status::Usage.because(format!("a request is one whole line of at most {MAX_REQUEST_BYTES} bytes")));
    }
    let malformed = |error| Status::Usage.because(format!("malformed request: {error}"));
    match serde_json::from_slice::<Envelope>(line).map_err(malformed)?.version {
        VERSION => serde_json::from_slice(line).map_err(malformed),
        other => Err(Status::Usage.because(format!(
            "the request speaks protocol {other} and this engine {VERSION}; restart both from the same release"
        ))),
    }
}
