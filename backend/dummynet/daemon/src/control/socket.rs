//! The engine's sockets, which only its own user may open. In the service, that is the node's own root.

use std::collections::BTreeSet;
use std::io::{self, BufReader};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use ipfw::protocol::{Answer, Request};
use ipfw::{Refusal, Status};
use nix::sys::stat::{Mode, umask};

use super::{Engine, Peers, PrebuiltSets};
use crate::{log, packets};

const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Listens on a socket. The caller holds the run directory's lock, so a socket that is there is a dead engine's.
pub(crate) fn listen(path: &Path) -> Result<UnixListener> {
    std::fs::remove_file(path).ok();
    umask(Mode::S_IXUSR | Mode::S_IRWXG | Mode::S_IRWXO);
    let listener = UnixListener::bind(path);
    umask(Mode::S_IRWXG | Mode::S_IRWXO);
    listener.with_context(|| format!("cannot listen on {}; name another --run-dir", path.display()))
}

pub(crate) fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("a panic ends the process")
}

/// Accepts connections in the background. Each has a thread, so that one that stalls holds nobody up.
pub(crate) fn serve<T: Clone + Send + 'static>(
    listener: UnixListener,
    peers: Peers,
    shared: T,
    converse: fn(&UnixStream, &T) -> io::Result<()>,
) {
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let shared = shared.clone();
            let attend = move |stream| {
                if peers.include(&stream) { converse(&stream, &shared) } else { turn_away(&stream) }
            };
            let started = stream.and_then(|stream| std::thread::Builder::new().spawn(move || attend(stream)));
            if let Err(error) = started {
                log(&format!("cannot take a connection: {error}"));
                std::thread::sleep(ACCEPT_PAUSE);
            }
        }
    });
}

fn turn_away(stream: &UnixStream) -> io::Result<()> {
    let refuse = |_: serde_json::Value| -> Result<Answer, Refusal> {
        Err(Status::Unavailable
            .because("root in a container or a chroot is not the node's; run this on the node itself"))
    };
    ipfw::protocol::converse(BufReader::new(stream), stream, refuse)
}

/// Answers each line of JSON with one line. What needs no ruleset is done outside the engine's lock.
pub(crate) fn serve_requests(
    stream: &UnixStream,
    (engine, prebuilt_sets): &(Arc<Mutex<Engine>>, Arc<PrebuiltSets>),
) -> io::Result<()> {
    let mut ids = BTreeSet::new();
    let outcome = ipfw::protocol::converse(BufReader::new(stream), stream, |request| match request {
        Request::LinkOptions { words, files, course } => {
            // The backend reads tables on a connection of their own.
            if !files.is_empty() {
                packets::give_up_priority();
            }
            Answer::link_options(&words, &files, course)
        }
        Request::Prepare { stock: id, pipes, files, recordings } => {
            packets::give_up_priority();
            ids.insert(id);
            prebuilt_sets.add(id, pipes, &files, recordings).map(|()| Answer::Output { output: String::new() })
        }
        Request::RulesetRecordings { text } => Answer::ruleset_recordings(&text),
        Request::Run(batch) => prebuilt_sets.lend(batch.stock, |prebuilt| lock(engine).run_batch(batch, prebuilt)),
        other => lock(engine).answer(other),
    });
    ids.into_iter().for_each(|id| prebuilt_sets.discard(id));
    prebuilt_sets.recordings.sweep();
    outcome
}
