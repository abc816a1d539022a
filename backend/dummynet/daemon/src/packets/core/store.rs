//! The packets that a thread holds, each charged to its owner. No I/O.
//!
//! The model never sees a packet's bytes. It passes on a [`Span`], which names some segments of a packet in the store.

use std::ops::{Index, IndexMut};

use dummynet_model::{Nanos, Span};
use slab::Slab;

use super::accounts::{Accounts, Shortage};
use super::frame::Frame;
use super::prefetch::prefetch;
use crate::kernel::abi::OwnerId;

/// What a packet and each of its segments cost beside their bytes, rounded up.
pub(crate) const PACKET_OVERHEAD: u64 = 320;
const SEGMENT_OVERHEAD: u64 = 128;
/// The most copies of one packet. A cascade of pipes that duplicate would otherwise have no end.
pub(crate) const MOST_COPIES: u32 = 16_384;

/// What the store must know of a packet to charge for it.
pub(crate) trait Stored {
    fn payer(&self) -> OwnerId;

    /// Returns the packet's bytes, or `None` for a single segment whose bytes are on another machine.
    fn frame(&self) -> Option<&Frame>;

    #[inline(always)]
    fn segments(&self) -> u32 {
        self.frame().map_or(1, Frame::segments)
    }
}

#[inline(always)]
fn cost_of(packet: &impl Stored, segments: u32) -> u64 {
    packet.frame().map_or(0, Frame::len) as u64 + PACKET_OVERHEAD + u64::from(segments) * SEGMENT_OVERHEAD
}

struct Charged<P> {
    packet: P,
    /// Segments that have neither left nor been dropped.
    remaining: u32,
    has_copies: bool,
    cost: u64,
}

pub(crate) struct Store<P> {
    packets: Slab<Charged<P>>,
    pub accounts: Accounts,
}

impl<P> Default for Store<P> {
    fn default() -> Self {
        Self { packets: Slab::new(), accounts: Accounts::default() }
    }
}

impl<P: Stored> Store<P> {
    /// Stores a packet if its owner can pay, and returns all of its segments. Only a metered packet meets the quota.
    #[inline]
    pub(crate) fn insert(&mut self, now: Nanos, packet: P, is_metered: bool) -> Result<Span, Shortage> {
        let count = packet.segments();
        self.accounts.admit(now, packet.payer(), cost_of(&packet, count), is_metered.then_some(count))?;
        Ok(self.keep(packet, count))
    }

    /// Stores a packet that comes back from the disk. It was admitted once, and cannot be refused now.
    pub(crate) fn readmit(&mut self, packet: P) -> Span {
        let count = packet.segments();
        self.accounts.charge(packet.payer(), cost_of(&packet, count), 0);
        self.keep(packet, count)
    }

    #[inline(always)]
    fn keep(&mut self, packet: P, count: u32) -> Span {
        let cost = cost_of(&packet, count);
        let handle = self.packets.insert(Charged { packet, remaining: count, has_copies: false, cost }) as u32;
        Span { handle, count, ..Span::default() }
    }

    /// Starts to load a packet that is about to be used, and that has waited for long enough to have left the cache.
    #[inline(always)]
    pub(crate) fn prefetch(&self, span: Span) {
        prefetch(&self.packets[span.handle as usize]);
    }

    /// Counts the segments that the span's packet still has, copies included.
    pub(crate) fn segments_left(&self, span: Span) -> u32 {
        self.packets[span.handle as usize].remaining
    }

    pub(crate) fn has_copies(&self, span: Span) -> bool {
        self.packets[span.handle as usize].has_copies
    }

    /// Adds a copy of these segments, and charges for it. The copy shares the packet's bytes.
    pub(crate) fn duplicate(&mut self, span: Span) {
        let charged = &mut self.packets[span.handle as usize];
        let cost = u64::from(span.count) * SEGMENT_OVERHEAD;
        charged.remaining += span.count;
        charged.cost += cost;
        charged.has_copies = true;
        self.accounts.charge(charged.packet.payer(), cost, span.count);
    }

    /// Forgets these segments. The packet is freed and refunded with its last one.
    #[inline]
    pub(crate) fn release(&mut self, span: Span) {
        let remaining = &mut self.packets[span.handle as usize].remaining;
        *remaining -= span.count;
        if *remaining == 0 {
            let Charged { packet, cost, .. } = self.packets.remove(span.handle as usize);
            self.accounts.refund(packet.payer(), cost);
        }
    }

    /// Frees the room that the fullest moment needed.
    pub(crate) fn shrink(&mut self) {
        self.packets.shrink_to_fit();
    }

    #[cfg(test)]
    pub(crate) fn is_empty(&self) -> bool {
        self.packets.is_empty() && self.accounts.holdings().is_empty()
    }
}

impl<P> Index<Span> for Store<P> {
    type Output = P;

    fn index(&self, span: Span) -> &P {
        &self.packets[span.handle as usize].packet
    }
}

impl<P> IndexMut<Span> for Store<P> {
    fn index_mut(&mut self, span: Span) -> &mut P {
        &mut self.packets[span.handle as usize].packet
    }
}
