//! The engine's sockets, which are for root only.

use std::io::{self, BufReader};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::stat::{Mode, umask};

use super::Engine;
use crate::log;

const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The caller holds the run directory's lock, so a socket that is there is a dead engine's.
pub(crate) fn listen(path: &Path) -> Result<UnixListener> {
    std::fs::remove_file(path).ok();
    umask(Mode::S_IXUSR | Mode::S_IRWXG | Mode::S_IRWXO);
    let listener = UnixListener::bind(path);
    umask(Mode::S_IRWXG | Mode::S_IRWXO);
    listener.with_context(|| format!("cannot listen on {}; name another --run-dir", path.display()))
}

pub(crate) fn lock(engine: &Mutex<Engine>) -> MutexGuard<'_, Engine> {
    engine.lock().expect("a panic ends the process")
}

/// Each connection has a thread, so that one that stalls holds nobody up.
pub(crate) fn serve<T: Clone + Send + 'static>(
    listener: UnixListener,
    shared: T,
    converse: fn(&UnixStream, &T) -> io::Result<()>,
) {
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let shared = shared.clone();
            let started =
                stream.and_then(|stream| std::thread::Builder::new().spawn(move || converse(&stream, &shared)));
            if let Err(error) = started {
                log(&format!("cannot take a connection: {error}"));
                std::thread::sleep(ACCEPT_PAUSE);
            }
        }
    });
}

/// One line of JSON in, one out.
pub(crate) fn take_requests(stream: &UnixStream, engine: &Arc<Mutex<Engine>>) -> io::Result<()> {
    ipfw::protocol::converse(BufReader::new(stream), stream, |request| lock(engine).answer(request))
}
