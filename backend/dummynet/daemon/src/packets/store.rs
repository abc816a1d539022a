//! The packets that the engine holds, each charged to its owner. No I/O.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use dummynet_model::protocol::{TCP, UDP};
use dummynet_model::{Direction, Flow, Nanos, Packet, Ports, Span};
use rustc_hash::FxBuildHasher;
use slab::Slab;

use super::accounts::{Accounts, Shortage};
use super::frame::Frame;
use super::tuning;
use super::way::Way;
use crate::kernel::abi::{ADMIN, Origin, OwnerId, Record};

/// What a packet and each of its segments cost beside their bytes, rounded up.
pub(super) const PACKET_OVERHEAD: u64 = 320;
pub(super) const SEGMENT_OVERHEAD: u64 = 128;
/// Of one packet. A cascade of pipes that duplicate would otherwise have no end.
pub(super) const MOST_COPIES: u32 = 16_384;

pub(super) struct Held {
    pub frame: Frame,
    pub flow: Flow,
    flow_hash: u32,
    pub record: Record,
    pub way: Way,
    /// How far its way has been put back, by pipes that had run past its modelled arrival. It counts as lateness.
    pub slip: Nanos,
    /// A pipe on its way has a lower MTU, and will refuse it.
    pub is_oversized: bool,
}

impl Held {
    pub(super) fn new(record: &Record, taken: &[u8]) -> Option<Self> {
        let (source, destination) = Frame::addresses(record, taken)?;
        let (direction, ports) = match record.origin.has(Origin::INBOUND) {
            true => (Direction::In, Ports { source: record.remote_port, destination: record.local_port }),
            false => (Direction::Out, Ports { source: record.local_port, destination: record.remote_port }),
        };
        let flow = Flow {
            direction,
            protocol: record.protocol,
            source,
            destination,
            ports: record.origin.has(Origin::HAS_PORTS).then_some(ports),
            sliver: Some(record.sliver).filter(|&id| id != ADMIN),
            run: (record.run > 0).then_some(record.run as u16),
            of_guest: record.origin.has(Origin::OF_GUEST),
        };
        let flow_hash = FxBuildHasher.hash_one(flow) as u32;
        Some(Self {
            frame: Frame::new(record, taken),
            flow,
            flow_hash,
            record: *record,
            way: Way::default(),
            slip: 0,
            is_oversized: false,
        })
    }

    pub(super) fn owner(&self) -> OwnerId {
        self.record.charged_to
    }

    /// The administrator's rules meet a guest's packet later, when it is seen from the node.
    pub(super) fn meets_admin(&self) -> bool {
        !self.record.origin.has(Origin::OF_GUEST | Origin::SKIPS_ADMIN)
    }

    /// For an ICMP error, the flow of an answer to the packet that it quotes.
    pub(super) fn quoted_flow(&self) -> Option<Flow> {
        const ICMP_HEADER: usize = 8;
        let Record { origin, local_port, remote_port, quoted_protocol, .. } = self.record;
        let quote = origin.has(Origin::QUOTES).then(|| self.frame.layers().1.get(ICMP_HEADER..))??;
        let (destination, source) = Frame::addresses(&Record { network: 0, ..self.record }, quote)?;
        let protocol = quoted_protocol as u8;
        let ports = matches!(protocol, TCP | UDP).then_some(Ports { source: remote_port, destination: local_port });
        Some(Flow { protocol, source, destination, ports, ..self.flow })
    }

    pub(super) fn describe(&self, span: Span) -> Packet {
        Packet { flow: self.flow_hash, ..self.frame.describe(span) }
    }

    fn cost(&self, segments: u32) -> u64 {
        self.frame.len() as u64 + PACKET_OVERHEAD + u64::from(segments) * SEGMENT_OVERHEAD
    }
}

struct Entry {
    held: Held,
    /// Segments that have neither left nor been dropped.
    remaining: u32,
    cost: u64,
}

#[derive(Default)]
pub(super) struct Store {
    packets: Slab<Entry>,
    pub accounts: Accounts,
}

impl Store {
    /// Returns all of the packet's segments.
    pub(super) fn insert(&mut self, now: Nanos, held: Held, is_metered: bool) -> Result<Span, Shortage> {
        let count = held.frame.segments();
        self.accounts.admit(now, held.owner(), held.cost(count), is_metered.then_some(count))?;
        Ok(self.keep(held, count))
    }

    /// For a packet that was admitted once, and comes back from the disk.
    pub(super) fn readmit(&mut self, held: Held) -> Span {
        let count = held.frame.segments();
        self.accounts.charge(held.owner(), held.cost(count), 0);
        self.keep(held, count)
    }

    #[inline(always)]
    fn keep(&mut self, held: Held, count: u32) -> Span {
        let cost = held.cost(count);
        Span { handle: self.packets.insert(Entry { held, remaining: count, cost }) as u32, count, ..Span::default() }
    }

    /// For a packet that is about to be used, and that has waited for long enough to have left the cache.
    #[inline(always)]
    pub(super) fn prefetch(&self, span: Span) {
        tuning::prefetch(&self.packets[span.handle as usize]);
    }

    /// Of the span's packet, copies included.
    pub(super) fn segments_left(&self, span: Span) -> u32 {
        self.packets[span.handle as usize].remaining
    }

    /// The copy shares the packet's bytes.
    pub(super) fn duplicate(&mut self, span: Span) {
        let (entry, cost) = (&mut self.packets[span.handle as usize], u64::from(span.count) * SEGMENT_OVERHEAD);
        (entry.remaining, entry.cost) = (entry.remaining + span.count, entry.cost + cost);
        self.accounts.charge(entry.held.owner(), cost, span.count);
    }

    /// The packet goes with its last segment.
    pub(super) fn release(&mut self, span: Span) {
        let remaining = &mut self.packets[span.handle as usize].remaining;
        *remaining -= span.count;
        if *remaining == 0 {
            let Entry { held, cost, .. } = self.packets.remove(span.handle as usize);
            self.accounts.refund(held.owner(), cost);
        }
    }

    /// Gives up the room that the fullest moment took.
    pub(super) fn shrink(&mut self) {
        self.packets.shrink_to_fit();
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.packets.is_empty() && self.accounts.holdings().is_empty()
    }
}

impl Index<Span> for Store {
    type Output = Held;

    fn index(&self, span: Span) -> &Held {
        &self.packets[span.handle as usize].held
    }
}

impl IndexMut<Span> for Store {
    fn index_mut(&mut self, span: Span) -> &mut Held {
        &mut self.packets[span.handle as usize].held
    }
}
