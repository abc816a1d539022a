//! Finds out whether the classifier can tell a new socket's cgroup, which runs and cgroup slivers need.
//!
//! Before Linux 5.15 that ends for good once anyone uses the net_cls or net_prio controller, so it is asked each time.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixDatagram;

use anyhow::Result;
use aya::Ebpf;
use aya::programs::ProgramFd;

use super::{hooks, packet_socket};

pub(crate) const NO_SOCKET_CGROUPS: &str = "this node's kernel does not tell a socket's cgroup, which runs and \
    cgroup slivers need; Linux before 5.15 stops doing so once net_cls or net_prio is used, until it boots again";

/// Holds a socket filter that lets through only what comes from a socket with a cgroup.
pub(crate) struct CgroupProbe(ProgramFd);

impl CgroupProbe {
    pub(super) fn load(bpf: &mut Ebpf) -> Result<Self> {
        hooks::load_socket_filter(bpf, "dummynet_probe").map(Self)
    }

    /// A probe that cannot be made, for want of descriptors say, is no evidence against the kernel.
    pub(crate) fn sockets_have_cgroups(&self) -> bool {
        !self.pass_datagram().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    fn pass_datagram(&self) -> io::Result<usize> {
        let (sender, receiver) = UnixDatagram::pair()?;
        packet_socket::set_option(&receiver, libc::SOL_SOCKET, libc::SO_ATTACH_BPF, self.0.as_fd().as_raw_fd())?;
        receiver.set_nonblocking(true)?;
        sender.send(&[0])?;
        receiver.recv(&mut [0])
    }
}
