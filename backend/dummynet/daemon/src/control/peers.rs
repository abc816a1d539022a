//! Tells the node's root from a root in a container or a chroot, to whom the sockets may have been mounted.
//!
//! The engine may not follow another process's links in `/proc`, so it goes by the files there that anyone may read.

use std::fs;
use std::io;
use std::os::unix::net::UnixStream;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

/// Who is served, of those whom a socket's permissions let in.
#[derive(Clone, Copy)]
pub(crate) enum Peers {
    Uncontained,
    Any,
}

impl Peers {
    pub(super) fn include(self, stream: &UnixStream) -> bool {
        matches!(self, Self::Any) || !is_contained(stream)
    }
}

#[derive(PartialEq)]
struct Confines {
    pid_namespace_depth: usize,
    uid_map: String,
    /// The device and the directory on it, if the root directory is a mount.
    root: Option<(String, String)>,
}

impl Confines {
    fn of(process: &str) -> io::Result<Self> {
        // A path or a process's name may be any bytes.
        let read =
            |file| fs::read(format!("/proc/{process}/{file}")).map(|all| String::from_utf8_lossy(&all).into_owned());
        let (status, mounts) = (read("status")?, read("mountinfo")?);
        let pids = status.lines().find(|line| line.starts_with("NSpid:")).unwrap_or_default();
        let root = mounts.lines().rev().find_map(|line| match Vec::from_iter(line.split(' ').take(5))[..] {
            [_, _, device, directory, "/"] => Some((device.into(), directory.into())),
            _ => None,
        });
        Ok(Self { pid_namespace_depth: pids.split_whitespace().count(), uid_map: read("uid_map")?, root })
    }
}

/// A process that has gone may have been in one.
fn is_contained(stream: &UnixStream) -> bool {
    match getsockopt(stream, PeerCredentials).map(|peer| peer.pid()) {
        // It is outside the engine's own pid namespace.
        Ok(0) => false,
        Ok(pid) => !matches!((Confines::of(&pid.to_string()), Confines::of("self")), (Ok(its), Ok(own)) if its == own),
        Err(_) => true,
    }
}
