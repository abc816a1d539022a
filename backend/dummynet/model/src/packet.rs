//! What goes into a pipe, and what comes out.

use std::num::NonZeroU16;

use crate::Nanos;

/// What the caller must do to a segment's bytes, and how far the segment has come. It is one word, since a padded
/// struct made every span slow to copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Changes(u32);

impl Changes {
    const MARKED: u32 = 1 << u16::BITS;
    const HOP_SHIFT: u32 = u16::BITS + 1;
    const TO_BYTES: u32 = (1 << Self::HOP_SHIFT) - 1;

    pub fn new(marked: bool, flipped: Option<NonZeroU16>) -> Self {
        Self(u32::from(marked) << u16::BITS | u32::from(flipped.map_or(0, NonZeroU16::get)))
    }

    pub fn touch_bytes(self) -> bool {
        self.0 & Self::TO_BYTES != 0
    }

    /// Set ECN's "congestion experienced".
    pub fn marked(self) -> bool {
        self.0 & Self::MARKED != 0
    }

    /// Flip the bit that lies this many 65,536ths of the way through the payload.
    pub fn flipped(self) -> Option<NonZeroU16> {
        NonZeroU16::new(self.0 as u16)
    }

    /// The caller's own note, of 15 bits, which pipes carry along.
    pub fn hop(self) -> u16 {
        (self.0 >> Self::HOP_SHIFT) as u16
    }

    pub fn on_hop(self, hop: u16) -> Self {
        Self(self.0 & Self::TO_BYTES | u32::from(hop) << Self::HOP_SHIFT)
    }
}

/// Consecutive segments of one packet. A packet that is not offloaded has one segment, number 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// The caller's name for the packet.
    pub handle: u32,
    pub first: u32,
    pub count: u32,
    pub changes: Changes,
}

impl Span {
    pub fn end(self) -> u32 {
        self.first + self.count
    }

    pub fn singly(self) -> impl Iterator<Item = Self> {
        (self.first..self.end()).map(move |first| Self { first, count: 1, ..self })
    }

    pub fn is_followed_by(self, next: Span) -> bool {
        let alike = self.changes == next.changes && self.changes.flipped().is_none();
        self.handle == next.handle && self.end() == next.first && alike
    }
}

/// An arrival. Sizes are IP bytes, headers included in each segment.
#[derive(Clone, Copy, Debug)]
pub struct Packet {
    pub span: Span,
    pub segment_bytes: u32,
    /// The span's last segment, which may be shorter.
    pub last_bytes: u32,
    /// The same for all packets of one flow.
    pub flow: u32,
    pub ecn_capable: bool,
}

impl Packet {
    pub fn single(handle: u32, bytes: u32) -> Self {
        let span = Span { handle, count: 1, ..Span::default() };
        Self { span, segment_bytes: bytes, last_bytes: bytes, flow: 0, ecn_capable: false }
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.span.count - 1) * u64::from(self.segment_bytes) + u64::from(self.last_bytes)
    }

    pub(crate) fn segments(self) -> impl Iterator<Item = Segment> {
        (self.span.first..self.span.end()).map(move |index| Segment {
            handle: self.span.handle,
            index,
            bytes: if index + 1 == self.span.end() { self.last_bytes } else { self.segment_bytes },
            changes: self.span.changes,
            flow: self.flow,
            ecn_capable: self.ecn_capable,
        })
    }
}

/// What would be one packet on a wire: the unit of rate, loss and queueing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub handle: u32,
    pub index: u32,
    pub bytes: u32,
    pub changes: Changes,
    pub flow: u32,
    pub ecn_capable: bool,
}

impl Segment {
    pub(crate) fn span(self) -> Span {
        Span { handle: self.handle, first: self.index, count: 1, changes: self.changes }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DropCause {
    /// `plr`.
    Loss,
    /// The queue was full.
    Queue,
    /// RED, CoDel or their kin.
    Aqm,
    /// The segment used the link and did not get across.
    Channel,
    /// The segment was longer than the path's MTU. Only a caller that has the packet's bytes can tell.
    Mtu,
}

/// Every segment that enters a pipe comes out in one departure or drop, and in one more for each `Duplicate`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The segments leave together at `at`. The first was due at `due`; the difference is lateness.
    Departure {
        span: Span,
        due: Nanos,
        at: Nanos,
    },
    Drop {
        span: Span,
        cause: DropCause,
    },
    /// Comes before any other event of that segment.
    Duplicate {
        span: Span,
    },
    /// The segment has had to wait for the link. Only a pipe that was asked to reports this, before its departure.
    Waited {
        span: Span,
        wait: Nanos,
    },
}
