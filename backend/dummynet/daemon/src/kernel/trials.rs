//! The daemon's part in finding out whether NAT sends a packet elsewhere. `classifier/trials.h` explains how.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use anyhow::{Context, Result};
use aya::Ebpf;
use dummynet_model::{MICROSECOND, Nanos};
use nix::sys::socket::{
    AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage, bind, getsockname, listen, setsockopt, socket, sockopt,
};

use super::abi::{ADMIN, Origin, Record, TRIALS, VerdictTable};
use super::{hooks, packet_socket};
use crate::packets::now;

/// The addresses of the trial sockets. RFC 7600 and RFC 6666 reserve them for what is never answered.
const IPV4_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 0, 8);
const IPV6_ADDRESS: Ipv6Addr = Ipv6Addr::new(0x100, 0, 0, 0, 0, 0, 0, 0);
/// A little longer than the classifier's, past which it counts the packet as missed.
const PATIENCE: Nanos = 250 * MICROSECOND;
const BETWEEN_LOOKS: Duration = Duration::from_micros(20);

/// The sockets that packets on trial are assigned to: TCP and UDP over IPv4, and then over IPv6.
pub(super) struct TrialSockets {
    sockets: Vec<OwnedFd>,
    pub ports: [u16; 4],
}

impl TrialSockets {
    pub(super) fn open() -> Result<Self> {
        let (mut sockets, mut ports) = (Vec::new(), [0; 4]);
        let addresses = [SocketAddr::from((IPV4_ADDRESS, 0)), SocketAddr::from((IPV6_ADDRESS, 0))];
        let wanted = addresses
            .into_iter()
            .flat_map(|address| [SockType::Stream, SockType::Datagram].map(|kind| (address, kind)));
        for (port, (address, kind)) in ports.iter_mut().zip(wanted) {
            match bound_socket(address, kind) {
                Ok((socket, number)) => {
                    sockets.push(socket);
                    *port = number;
                }
                // A kernel without IPv6 has no such packets to try.
                Err(nix::Error::EAFNOSUPPORT) => {}
                Err(error) => return Err(error).context("cannot open the sockets that tell where NAT sends packets"),
            }
        }
        Ok(Self { sockets, ports })
    }

    /// The sockets then stay open as long as the process.
    pub(super) fn attach_filter(self, bpf: &mut Ebpf) -> Result<()> {
        let filter = hooks::load_socket_filter(bpf, "dummynet_trial")?;
        for socket in &self.sockets {
            packet_socket::set_option(socket, libc::SOL_SOCKET, libc::SO_ATTACH_BPF, filter.as_fd().as_raw_fd())?;
        }
        std::mem::forget(self.sockets);
        Ok(())
    }
}

fn bound_socket(address: SocketAddr, kind: SockType) -> nix::Result<(OwnedFd, u16)> {
    let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
    let socket = socket(family, kind, SockFlag::SOCK_CLOEXEC, None)?;
    // It may then have an address that is not the node's, and NAT leaves it the packets that it is assigned.
    setsockopt(&socket, sockopt::IpTransparent, &true)?;
    bind(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
    if kind == SockType::Stream {
        listen(&socket, Backlog::new(1)?)?;
    }
    let name: SockaddrStorage = getsockname(socket.as_raw_fd())?;
    let port = name.as_sockaddr_in().map(|name| name.port()).or(name.as_sockaddr_in6().map(|name| name.port()));
    Ok((socket, port.unwrap_or(0)))
}

#[derive(Clone, Copy)]
pub(super) struct Verdicts(pub &'static VerdictTable);

impl Verdicts {
    /// Waits for the end of the record's trial, which mostly is over already. One that fails is no longer its sliver's.
    #[cold]
    pub(super) fn settle(self, record: &mut Record) {
        let verdict = &self.0[record.trial as usize % TRIALS];
        while verdict.load(Acquire) < record.at {
            if now() > record.at + PATIENCE {
                record.sliver = ADMIN;
                record.charged_to = ADMIN;
                record.origin.flags |= Origin::SKIPS_SLIVER;
                return;
            }
            std::thread::sleep(BETWEEN_LOOKS);
        }
    }
}
