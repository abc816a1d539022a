//! What the daemon shares with the classifier. `classifier/shared.h` explains each field.

#![allow(unsafe_code)]

use std::net::IpAddr;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use bytemuck::{Pod, Zeroable};
use dummynet_model::{Direction, RunId, SliverId};
use ipfw::fidelity::Cause;

/// A sliver, or [`ADMIN`]: the unit of memory, of fairness and of selectors.
pub(crate) type OwnerId = SliverId;
pub(crate) const ADMIN: OwnerId = 0;
pub(crate) const OWNERS: usize = ipfw::MAX_SLIVER as usize + 1;
pub(crate) const CGROUPS: usize = 2 * OWNERS;
pub(crate) const CHUNKS: usize = 1 << 19;
pub(crate) const TERMS_IN_CHUNK: usize = 4;
pub(crate) const CHUNKS_IN_SELECTOR: usize = 1025;
pub(crate) const BATCH: usize = 32;
pub(crate) const MOST_WORKERS: usize = 8;
pub(crate) const INJECTORS: usize = MOST_WORKERS + 1;
pub(crate) const LOOPBACK: u32 = 1;
pub(crate) const WITNESSES: usize = 1 << 15;
pub(crate) const TRIALS: usize = 1 << 15;
/// The tables that `classifier/leases.h` shares out, each with its places.
pub(crate) const SHARED_TABLES: [(&str, u32); 4] =
    [("flows", 1 << 16), ("echoes", 1 << 15), ("datagrams", 1 << 13), ("openers", 1 << 15)];
pub(crate) const PRIVATE_MTU: usize = 65_521;

/// Whom the sockets or the packets of an identity belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Holder {
    pub sliver: SliverId,
    pub run: Option<RunId>,
}

impl Holder {
    pub(crate) fn packed(self) -> u32 {
        self.sliver + u32::from(self.run.unwrap_or(0)) * OWNERS as u32
    }
}

pub(crate) fn mapped(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().into(),
        IpAddr::V6(address) => address.into(),
    }
}

pub(crate) mod interest {
    pub(crate) const TCP_LOCAL: u8 = 1;
    pub(crate) const TCP_REMOTE: u8 = 2;
    pub(crate) const UDP_LOCAL: u8 = 4;
    pub(crate) const UDP_REMOTE: u8 = 8;
    pub(crate) const PORTLESS: u8 = 16;
    pub(crate) const BITS: usize = 5;
    /// The place after the last port.
    pub(crate) const ANY_PORT: usize = 1 << 16;
}

pub(crate) type InterestTable = [AtomicU8; interest::ANY_PORT + 1];

#[repr(C)]
pub(crate) struct Owner {
    selectors: [AtomicU32; 2],
    intercepted: AtomicU64,
    pub drained: AtomicU64,
    pub crowded_workers: AtomicU32,
    pub longest_delay_ms: AtomicU32,
}

impl Owner {
    pub(crate) fn selector(&self, direction: Direction) -> &AtomicU32 {
        &self.selectors[usize::from(direction == Direction::In)]
    }
}

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(crate) enum Field {
    Run,
    Protocol,
    LocalPort,
    RemotePort,
    LocalIpv4,
    RemoteIpv4,
    LocalIpv6,
    RemoteIpv6,
    IsTransit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Term {
    /// Low half first.
    pub least: [u64; 2],
    pub most: [u64; 2],
    pub verdict: u32,
    pub slack_us: u16,
    pub field: u8,
    pub ends: u8,
}

impl Term {
    pub(crate) const ENDS_CLAUSE: u8 = 1;
    pub(crate) const ENDS_RULE: u8 = 2;
    pub(crate) const GATE: u8 = 4;
    pub(crate) const OF_RUN: u8 = 8;
    pub(crate) const PASS: u32 = 0;
    pub(crate) const ASK: u32 = u32::MAX;
}

// SAFETY: `Term` is `bytemuck::Pod`, which promises the same.
unsafe impl aya::Pod for Term {}

#[repr(C)]
pub(crate) struct Kinds {
    pub cgroups: AtomicU32,
    pub guests: AtomicU32,
    pub devices: AtomicU32,
    pub local_routes: AtomicU32,
    pub credentials: AtomicU32,
    pub transit: AtomicU32,
}

pub(crate) mod device {
    pub(crate) const TUNNEL: u32 = 1;
    pub(crate) const NEEDS_ROUTE: u32 = 2;
    pub(crate) const PACES: u32 = 4;
    pub(crate) const LAUNCHES: u32 = 8;
    pub(crate) const FOREIGN: u32 = 16;
}

/// The classifier's `enum cause`, without the first, which stands for none.
pub(crate) const MISS_CAUSES: [Cause; 14] = [
    Cause::Overload,
    Cause::Stalled,
    Cause::Ipsec,
    Cause::Route,
    Cause::TlsOffload,
    Cause::Timestamping,
    Cause::Offload,
    Cause::Multicast,
    Cause::Nat,
    Cause::LinkLocal,
    Cause::Fragment,
    Cause::DepartureTime,
    Cause::Device,
    Cause::Forgotten,
];

/// A pipe's misses by cause: the segments, and when the first and the last were missed.
pub(crate) type MissTable = [[u64; 3]; MISS_CAUSES.len() + 1];

pub(crate) mod role {
    pub(crate) const PORT: u32 = 1;
    pub(crate) const BRIDGED: u32 = 2;
    pub(crate) const WIRED: u32 = 4;
    pub(crate) const SEALED: u32 = 8;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct WireExit {
    /// The interface and the tag.
    pub end: [u32; 2],
    pub pipe: u32,
    pub slack_us: u32,
    pub next_hop: [u8; 6],
    pub addressing: u16,
}

impl WireExit {
    pub(crate) const VLAN_TAG: u32 = 1 << 24;
    pub(crate) const MPLS_TAG: u32 = 2 << 24;
    pub(crate) const TO_SENDER: u16 = 1;
    pub(crate) const TO_NEXT_HOP: u16 = 2;
}

// SAFETY: `WireExit` is `bytemuck::Pod`, which promises the same.
unsafe impl aya::Pod for WireExit {}

#[repr(C)]
pub(crate) struct Reader {
    pub waiting_since: AtomicU64,
    pub awake_by: AtomicU64,
    spare: [AtomicU64; 6],
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Origin {
    pub ifindex: u32,
    pub mark: u32,
    pub priority: u32,
    pub vlan: u32,
    pub flags: u32,
}

impl Origin {
    pub(crate) const INBOUND: u32 = 1;
    pub(crate) const IPV6: u32 = 2;
    pub(crate) const HAS_PORTS: u32 = 4;
    pub(crate) const FRAGMENT: u32 = 8;
    pub(crate) const UNFINISHED_CHECKSUM: u32 = 16;
    pub(crate) const HAS_VLAN: u32 = 32;
    pub(crate) const OF_GUEST: u32 = 64;
    pub(crate) const TRANSIT: u32 = 128;
    pub(crate) const NOT_IP: u32 = 1 << 8;
    pub(crate) const VERIFIED: u32 = 1 << 9;
    pub(crate) const FOR_HOST: u32 = 1 << 10;
    pub(crate) const MAY_FRAGMENT: u32 = 1 << 11;
    pub(crate) const SLIVER_DONE: u32 = 1 << 12;
    pub(crate) const SKIPS_SLIVER: u32 = 1 << 13;
    pub(crate) const SKIPS_ADMIN: u32 = 1 << 14;
    pub(crate) const BOTH_ENDS: u32 = 1 << 15;
    pub(crate) const FROM_OPENER: u32 = 1 << 16;
    pub(crate) const QUOTES: u32 = 1 << 17;
    pub(crate) const FRESH: u32 = 1 << 18;

    pub(crate) fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    /// Whether it goes back through its interface's qdisc.
    pub(crate) fn is_at_egress(&self) -> bool {
        self.ifindex == LOOPBACK || self.has(Self::INBOUND) == self.has(Self::OF_GUEST)
    }
}

/// An [`Origin`] in an array map, whose entries are padded to eight bytes.
pub(crate) type OriginSlot = [AtomicU32; size_of::<Origin>().next_multiple_of(8) / 4];

pub(crate) type WitnessTable = [AtomicU64; WITNESSES];
pub(crate) type VerdictTable = [AtomicU64; TRIALS];

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Record {
    pub at: u64,
    pub origin: Origin,
    pub length: u32,
    pub sliver: u32,
    pub charged_to: OwnerId,
    pub gso_size: u32,
    pub local_port: u16,
    pub remote_port: u16,
    pub transport: u16,
    pub network: u8,
    pub protocol: u8,
    pub run: u32,
    pub came_by: u32,
    pub uid_plus_one: u32,
    pub gid_plus_one: u32,
    pub wire_pipe: u32,
    pub hold_us: u32,
    pub trial: u32,
    pub unused: u32,
    pub peer_run: u16,
    pub quoted_protocol: u16,
}
