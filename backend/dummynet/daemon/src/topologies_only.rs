//! The engine of a private backend that serves one user's topologies. It needs no privileges and loads no classifier,
//! so it has no links and no rulesets.

use std::collections::BTreeMap;
use std::io::{self, BufReader};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;

use anyhow::Result;
use ipfw::fidelity::Faults;
use ipfw::protocol::{Answer, EngineStatus, Request};
use ipfw::{Recordings, Status};

use crate::control::{self, Peers, Topologies};
use crate::packets::ask_for_short_slices;
use crate::packets::topology::Governor;
use crate::random;

/// Serves the two sockets in the background. The process must be in a network namespace of its own.
pub(crate) fn start(requests: UnixListener, maps: UnixListener) -> Result<()> {
    ask_for_short_slices();
    let topologies = Topologies::new(Arc::new(Recordings::with_reader_thread()?), Governor::spawn()?, None);
    control::serve(maps, Peers::Any, topologies, control::serve_topology_requests);
    control::serve(requests, Peers::Any, random(), serve_requests);
    Ok(())
}

fn serve_requests(stream: &UnixStream, instance: &u64) -> io::Result<()> {
    ipfw::protocol::converse(BufReader::new(stream), stream, |request| match request {
        Request::LinkOptions { words, files, course } => Answer::link_options(&words, &files, course),
        Request::Moved { .. } => Ok(Answer::Moved { moved: Vec::new() }),
        Request::Stats { .. } => Ok(Answer::Stats { pipes: BTreeMap::new(), faults: Faults::default() }),
        Request::Status => Ok(Answer::Status(EngineStatus {
            instance: format!("{instance:016x}"),
            pid: std::process::id(),
            release: env!("CARGO_PKG_VERSION").into(),
            attach: "none".into(),
            ..EngineStatus::default()
        })),
        _ => Err(Status::Unavailable.because("this engine runs only topologies; links and rulesets need the service")),
    })
}
