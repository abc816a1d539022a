//! Carries topologies' messages between machines, as frames of our own type on the backend's VXLAN device.
//!
//! Any user of any machine can send to VXLAN's port. So each frame is signed with the administrator's key, and the
//! signature covers the topology's id, which the backend derives from the sliver.

use std::collections::HashMap;
use std::hash::Hasher;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Once, RwLock, RwLockReadGuard, RwLockWriteGuard};

use dummynet_model::Nanos;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::Deserialize;
use siphasher::sip128::{Hasher128, SipHasher24};

use super::governor::Governor;
use super::messages::{Header, Message};
use super::thread::{Mailbox, stamp};
use crate::kernel::{Inbox, Outgoing, PacketSocket, Received};
use crate::packets::core::frame::IP as ETHERNET_HEADER;
use crate::packets::{now, unix_at_zero};

/// The type of our frames, which is IEEE 802's first for local experiments.
const ETHER_TYPE: u16 = 0x88b5;
const SIGNATURE_BYTES: usize = 16;

pub(crate) type ClusterId = [u8; 16];
type Mac = [u8; 6];

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct TunnelSettings {
    pub interface: u32,
    pub key: [u8; 16],
    /// The machines' addresses by name, this machine included.
    pub machines: HashMap<String, Mac>,
}

/// One topology's end.
pub(super) struct Member {
    pub machines: Vec<String>,
    pub here: u16,
    pub mailbox: Mailbox,
}

#[derive(Default)]
struct Directory {
    settings: TunnelSettings,
    members: HashMap<ClusterId, Member>,
}

impl Directory {
    fn signature(&self, receiver: &[u8], parts: [&[u8]; 2]) -> u128 {
        let mut hasher = SipHasher24::new_with_key(&self.settings.key);
        [receiver].iter().chain(&parts).for_each(|part| hasher.write(part));
        hasher.finish128().as_u128()
    }

    /// Returns a machine's address, or `None` unless the administrator lists the machine.
    fn mac_of(&self, member: &Member, machine: u16) -> Option<&Mac> {
        self.settings.machines.get(member.machines.get(usize::from(machine))?)
    }

    fn take(&self, at: Nanos, Received { interface, frame, .. }: Received) -> Option<()> {
        let (signature, signed) = frame.get(ETHERNET_HEADER..)?.split_first_chunk::<SIGNATURE_BYTES>()?;
        let (id, rest) = signed.split_first_chunk::<{ size_of::<ClusterId>() }>()?;
        let (header, bytes) = rest.split_at_checked(size_of::<Header>())?;
        let member = self.members.get(id).filter(|_| interface == self.settings.interface)?;
        let header: Header = bytemuck::pod_read_unaligned(header);
        self.mac_of(member, header.from)?;
        let expected = self.signature(self.mac_of(member, member.here)?, [signed, &[]]);
        (u128::from_le_bytes(*signature) == expected).then(|| member.mailbox.post(at, header, bytes))
    }
}

pub(crate) struct Tunnel {
    socket: PacketSocket,
    directory: RwLock<Directory>,
    started: Once,
}

impl Tunnel {
    /// Opens the tunnel's socket. Call this while the engine still has `CAP_NET_RAW`.
    pub(crate) fn open() -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            socket: PacketSocket::open(ETHER_TYPE)?,
            directory: RwLock::default(),
            started: Once::new(),
        }))
    }

    pub(crate) fn configure(&self, settings: TunnelSettings) {
        self.write().settings = settings;
    }

    pub(super) fn join(self: &Arc<Self>, id: ClusterId, member: Member, governor: &Governor) -> io::Result<()> {
        let (tunnel, governor, mut outcome) = (self.clone(), governor.clone(), Ok(()));
        self.started.call_once(|| {
            outcome = std::thread::Builder::new().name("tunnel".into()).spawn(move || tunnel.run(&governor)).map(drop);
        });
        outcome.map(|()| drop(self.write().members.insert(id, member)))
    }

    pub(super) fn leave(&self, id: &ClusterId) {
        self.write().members.remove(id);
    }

    /// Signs and sends a message. The receiver counts what does not get through.
    pub(super) fn send(&self, id: &ClusterId, Message { to, header, bytes }: Message) -> Option<()> {
        let (head, interface) = {
            let directory = self.read();
            let member = directory.members.get(id)?;
            let (to, from) = (directory.mac_of(member, to)?, directory.mac_of(member, member.here)?);
            let signed = [id, bytemuck::bytes_of(&header)].concat();
            let signature = directory.signature(to, [&signed, &bytes]).to_le_bytes();
            ([&to[..], from, &ETHER_TYPE.to_be_bytes(), &signature, &signed].concat(), directory.settings.interface)
        };
        let frame = Outgoing { interface, ether_type: ETHER_TYPE, parts: [&head, &bytes] };
        (self.socket.send(std::iter::once(frame)) == 0).then_some(())
    }

    fn run(&self, governor: &Governor) -> ! {
        let (_registration, mut inbox) = (governor.register_this_thread(), Inbox::default());
        self.socket.ask_for_times();
        loop {
            poll(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE).ok();
            let (directory, offset) = (self.read(), unix_at_zero());
            self.socket.receive(&mut inbox, |received| _ = directory.take(stamp(&received, offset, now()), received));
        }
    }

    fn read(&self) -> RwLockReadGuard<'_, Directory> {
        self.directory.read().expect("a panic ends the process")
    }

    fn write(&self) -> RwLockWriteGuard<'_, Directory> {
        self.directory.write().expect("a panic ends the process")
    }
}
