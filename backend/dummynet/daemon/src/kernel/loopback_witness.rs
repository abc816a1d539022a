//! Witnesses for an engine that has no classifier: datagrams to itself, in a network namespace of its own.
//!
//! Loopback puts them in the same backlog of the sending CPU as a veth pair puts a topology's packets.

use std::cell::Cell;
use std::io;
use std::net::{Ipv4Addr, UdpSocket};

use anyhow::{Context, Result};
use dummynet_model::Nanos;
use nix::sched::{CloneFlags, unshare};

use super::abi::{LOOPBACK, WITNESSES};
use super::netlink;
use crate::packets::{Witnesses, now};

const LOOPBACK_MTU: u32 = 65_536;

/// Moves the process to a network namespace of its own, whose loopback is up. It must still have only one thread.
pub(crate) fn enter_own_network() -> Result<()> {
    // Root does without a user namespace, in which it would lose the right to real-time priority.
    unshare(CloneFlags::CLONE_NEWNET)
        .or_else(|_| unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET))
        .context("cannot make a user and a network namespace")?;
    netlink::bring_up(LOOPBACK, LOOPBACK_MTU).context("cannot bring up the loopback of its own network namespace")
}

pub(crate) struct LoopbackWitnesses {
    socket: UdpSocket,
    /// When each was first seen to have come out, which is no earlier than it did.
    arrivals: Vec<Cell<Option<Nanos>>>,
    next_place: u32,
}

impl LoopbackWitnesses {
    pub(crate) fn open() -> io::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.connect(socket.local_addr()?)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, arrivals: vec![Cell::new(None); WITNESSES], next_place: 0 })
    }
}

impl Witnesses for LoopbackWitnesses {
    fn send(&mut self) -> u32 {
        let place = self.next_place;
        self.next_place = (place + 1) % WITNESSES as u32;
        self.arrivals[place as usize].set(None);
        // One that the kernel refuses never arrives, which is what the sender needs to know.
        self.socket.send(&place.to_ne_bytes()).ok();
        place
    }

    fn arrival(&self, place: u32) -> Option<Nanos> {
        let wanted = &self.arrivals[place as usize];
        let mut datagram = [0; 4];
        while wanted.get().is_none() && self.socket.recv(&mut datagram).is_ok() {
            self.arrivals[u32::from_ne_bytes(datagram) as usize % WITNESSES].set(Some(now()));
        }
        wanted.get()
    }
}
