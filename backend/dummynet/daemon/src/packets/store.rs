//! The packets that the engine holds, within each owner's share of memory. No I/O.

use std::ops::Index;

use dummynet_model::{Flow, Span};
use rustc_hash::FxHashMap;
use slab::Slab;

use super::frame::Frame;
use crate::kernel::abi::{Origin, OwnerId};

const MOST_FOR_OWNER: usize = 256 << 20;
const MOST_FOR_NODE: usize = 2 << 30;
/// What a packet and each of its segments cost beside their bytes, rounded up.
const PACKET_OVERHEAD: usize = 256;
const SEGMENT_OVERHEAD: usize = 128;

pub(super) struct Held {
    pub frame: Frame,
    pub flow: Flow,
    pub flow_hash: u32,
    pub origin: Origin,
    pub owner: OwnerId,
}

impl Held {
    fn cost(&self) -> usize {
        self.frame.len() + PACKET_OVERHEAD + self.frame.segments() as usize * SEGMENT_OVERHEAD
    }
}

#[derive(Default)]
pub(super) struct Store {
    /// Each with the number of its segments that have neither left nor been dropped.
    packets: Slab<(Held, u32)>,
    by_owner: FxHashMap<OwnerId, usize>,
    total: usize,
}

impl Store {
    /// Returns all of the packet's segments, or `None` if it does not fit. An owner may hold no more than is still
    /// free, so a few cannot take it all.
    pub(super) fn insert(&mut self, held: Held) -> Option<Span> {
        let (cost, count) = (held.cost(), held.frame.segments());
        let used = self.by_owner.entry(held.owner).or_default();
        if *used + cost > MOST_FOR_OWNER.min(MOST_FOR_NODE - self.total) {
            return None;
        }
        *used += cost;
        self.total += cost;
        Some(Span { handle: self.packets.insert((held, count)) as u32, count, ..Span::default() })
    }

    /// The copy shares the packet's bytes.
    pub(super) fn duplicate(&mut self, span: Span) {
        self.packets[span.handle as usize].1 += span.count;
    }

    /// The packet goes with its last segment.
    pub(super) fn release(&mut self, span: Span) {
        let remaining = &mut self.packets[span.handle as usize].1;
        *remaining -= span.count;
        if *remaining == 0 {
            let (held, _) = self.packets.remove(span.handle as usize);
            let cost = held.cost();
            self.by_owner.entry(held.owner).and_modify(|used| *used -= cost);
            self.total -= cost;
        }
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.packets.is_empty() && self.total == 0
    }
}

impl Index<Span> for Store {
    type Output = Held;

    fn index(&self, span: Span) -> &Held {
        &self.packets[span.handle as usize].0
    }
}
