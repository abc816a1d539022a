//! The packets that the engine holds, each charged to its owner. No I/O.

use std::ops::Index;

use dummynet_model::{Flow, Nanos, Span};
use slab::Slab;

use super::accounts::{Accounts, Shortage};
use super::frame::Frame;
use crate::kernel::abi::{Origin, OwnerId};

/// What a packet and each of its segments cost beside their bytes, rounded up.
const PACKET_OVERHEAD: u64 = 256;
const SEGMENT_OVERHEAD: u64 = 128;

pub(super) struct Held {
    pub frame: Frame,
    pub flow: Flow,
    pub flow_hash: u32,
    pub origin: Origin,
    pub owner: OwnerId,
    pub taken_at: Nanos,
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
        let cost = held.frame.len() as u64 + PACKET_OVERHEAD + u64::from(count) * SEGMENT_OVERHEAD;
        self.accounts.admit(now, held.owner, cost, is_metered.then_some(count))?;
        Ok(Span {
            handle: self.packets.insert(Entry { held, remaining: count, cost }) as u32,
            count,
            ..Span::default()
        })
    }

    /// The copy shares the packet's bytes.
    pub(super) fn duplicate(&mut self, span: Span) {
        let (entry, cost) = (&mut self.packets[span.handle as usize], u64::from(span.count) * SEGMENT_OVERHEAD);
        (entry.remaining, entry.cost) = (entry.remaining + span.count, entry.cost + cost);
        self.accounts.charge(entry.held.owner, cost, span.count);
    }

    /// The packet goes with its last segment.
    pub(super) fn release(&mut self, span: Span) {
        let remaining = &mut self.packets[span.handle as usize].remaining;
        *remaining -= span.count;
        if *remaining == 0 {
            let Entry { held, cost, .. } = self.packets.remove(span.handle as usize);
            self.accounts.refund(held.owner, cost);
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
