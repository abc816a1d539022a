//! Frames that show when this CPU's backlog has been worked off.
//!
//! A packet that is re-injected as inbound, on loopback or into a veth pair waits in the backlog of the sending CPU.
//! A witness joins the same queue, so it comes out after everything that was sent before it. The classifier notes when.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use dummynet_model::Nanos;
use nix::sys::socket::MsgFlags;

use super::abi::{WITNESSES, WitnessTable};
use super::packet_socket::{Outgoing, send_frames};
use crate::packets::Witnesses;

/// IEEE 802's second type for local experiments.
const ETHER_TYPE: u16 = 0x88b6;

/// The next place in the table that all threads share. A place comes round again only long after its witness has been
/// given up.
static NEXT_PLACE: AtomicU32 = AtomicU32::new(0);

#[derive(Clone)]
pub(crate) struct WitnessSocket {
    socket: Arc<OwnedFd>,
    private_device: u32,
    arrivals: &'static WitnessTable,
}

impl WitnessSocket {
    pub(super) fn new(socket: OwnedFd, private_device: u32, arrivals: &'static WitnessTable) -> Self {
        Self { socket: socket.into(), private_device, arrivals }
    }
}

impl Witnesses for WitnessSocket {
    fn send(&mut self) -> u32 {
        let place = NEXT_PLACE.fetch_add(1, Relaxed) % WITNESSES as u32;
        self.arrivals[place as usize].store(0, Relaxed);
        let mut header = [0; 14];
        header[12..].copy_from_slice(&ETHER_TYPE.to_be_bytes());
        let parts = [&header[..], &place.to_ne_bytes()];
        let frame = Outgoing { interface: self.private_device, ether_type: ETHER_TYPE, parts };
        // One that the kernel refuses never arrives, which is what the sender needs to know.
        send_frames::<1>(&self.socket, [frame], MsgFlags::MSG_DONTWAIT);
        place
    }

    fn arrival(&self, place: u32) -> Option<Nanos> {
        Some(self.arrivals[place as usize].load(Relaxed)).filter(|&time| time > 0)
    }
}
