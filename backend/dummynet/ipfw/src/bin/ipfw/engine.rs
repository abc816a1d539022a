//! The client's end of the engine's socket.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use ipfw::protocol::{Answer, Batch, Reply, Request, VERSION, Versioned};
use ipfw::{Refusal, Status};

const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) fn run(socket: &Path, batch: Batch) -> Result<String, Refusal> {
    match ask(socket, Request::Run(batch)).map_err(|error| unreachable(socket, &error))? {
        Answer::Output { output } => Ok(output),
        Answer::Refused { error } => Err(error),
        _ => Err(Status::Unavailable.because("the engine's answer makes no sense; use the ipfw that came with it")),
    }
}

fn ask(socket: &Path, request: Request) -> io::Result<Answer> {
    let mut stream = UnixStream::connect(socket)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut line = serde_json::to_string(&Versioned { version: VERSION, body: request })? + "\n";
    stream.write_all(line.as_bytes())?;
    line.clear();
    BufReader::new(stream).read_line(&mut line)?;
    Ok(serde_json::from_str::<Versioned<Reply>>(&line)?.body.answer)
}

fn unreachable(socket: &Path, error: &io::Error) -> Refusal {
    let socket = socket.display();
    Status::Unavailable.because(match error.kind() {
        ErrorKind::PermissionDenied => format!("{socket} is root's; use sudo, or netconfig for your own links"),
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
            format!("no engine listens at {socket}; start netconfigd or dummynetd, or set DUMMYNET_SOCKET")
        }
        _ => format!("the engine at {socket} did not answer ({error}); check that dummynetd is running"),
    })
}
