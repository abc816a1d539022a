//! The packets that a topology holds, charged to its quota. No I/O.

use std::ops::{Index, IndexMut};

use dummynet_model::{Nanos, Packet, Span};
use slab::Slab;

use super::crossing::Ticket;
use super::ip::Heading;
use crate::kernel::abi::OwnerId;
use crate::packets::accounts::{Accounts, Shortage};
use crate::packets::frame::Frame;
use crate::packets::store::{MOST_COPIES, PACKET_OVERHEAD, SEGMENT_OVERHEAD};

/// The accounts are the topology's own.
pub(super) const OWNER: OwnerId = 1;

pub(super) enum Cargo {
    Here(Frame),
    /// One segment, whose bytes wait on another machine.
    Away {
        ticket: Ticket,
        bytes: u32,
        ecn_capable: bool,
    },
}

pub(super) struct Parcel {
    pub cargo: Cargo,
    pub heading: Heading,
    /// How long after its modelled time it came from another machine.
    pub debt: Nanos,
    /// When it entered this machine's part of the topology.
    pub entered: Nanos,
}

impl Parcel {
    pub(super) fn describe(&self, span: Span) -> Packet {
        let packet = match self.cargo {
            Cargo::Here(ref frame) => frame.describe(span),
            Cargo::Away { bytes, ecn_capable, .. } => Packet { span, ecn_capable, ..Packet::single(0, bytes) },
        };
        Packet { flow: self.heading.flow, ..packet }
    }

    pub(super) fn frame(&self) -> Option<&Frame> {
        if let Cargo::Here(frame) = &self.cargo { Some(frame) } else { None }
    }
}

struct Entry {
    parcel: Parcel,
    /// Segments that have neither left nor been dropped.
    remaining: u32,
    cost: u64,
    has_copies: bool,
}

#[derive(Default)]
pub(super) struct Parcels {
    entries: Slab<Entry>,
    pub accounts: Accounts,
}

impl Parcels {
    /// Returns all of the packet's segments, or how many were refused and why.
    pub(super) fn insert(&mut self, now: Nanos, parcel: Parcel) -> Result<Span, (u32, Shortage)> {
        let (count, bytes) = parcel.frame().map_or((1, 0), |frame| (frame.segments(), frame.len() as u64));
        let cost = bytes + PACKET_OVERHEAD + u64::from(count) * SEGMENT_OVERHEAD;
        self.accounts.admit(now, OWNER, cost, Some(count)).map_err(|shortage| (count, shortage))?;
        let handle = self.entries.insert(Entry { parcel, remaining: count, cost, has_copies: false }) as u32;
        Ok(Span { handle, count, ..Span::default() })
    }

    /// The copy shares the packet's bytes.
    pub(super) fn duplicate(&mut self, span: Span) {
        let (entry, cost) = (&mut self.entries[span.handle as usize], u64::from(span.count) * SEGMENT_OVERHEAD);
        (entry.remaining, entry.cost, entry.has_copies) = (entry.remaining + span.count, entry.cost + cost, true);
        self.accounts.charge(OWNER, cost, span.count);
    }

    /// Each hop may double a packet, so that must stop somewhere.
    pub(super) fn has_too_many_copies(&self, span: Span) -> bool {
        let entry = &self.entries[span.handle as usize];
        entry.has_copies && (entry.remaining > MOST_COPIES || !self.accounts.may_readmit(OWNER))
    }

    /// The packet goes with its last segment.
    pub(super) fn release(&mut self, span: Span) {
        let remaining = &mut self.entries[span.handle as usize].remaining;
        *remaining -= span.count;
        if *remaining == 0 {
            self.accounts.refund(OWNER, self.entries.remove(span.handle as usize).cost);
        }
    }
}

impl Index<Span> for Parcels {
    type Output = Parcel;

    fn index(&self, span: Span) -> &Parcel {
        &self.entries[span.handle as usize].parcel
    }
}

impl IndexMut<Span> for Parcels {
    fn index_mut(&mut self, span: Span) -> &mut Parcel {
        &mut self.entries[span.handle as usize].parcel
    }
}
