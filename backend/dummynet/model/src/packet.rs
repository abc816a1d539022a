//! What goes into a pipe, and what comes out.

use crate::Nanos;

/// Consecutive segments of one packet. A packet that is not offloaded has one segment, number 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The caller's name for the packet.
    pub handle: u32,
    pub first: u32,
    pub count: u32,
}

impl Span {
    pub fn end(self) -> u32 {
        self.first + self.count
    }

    pub(crate) fn is_followed_by(self, next: Span) -> bool {
        self.handle == next.handle && self.end() == next.first
    }
}

/// An arrival. Sizes are IP bytes, headers included in each segment.
#[derive(Clone, Copy, Debug)]
pub struct Packet {
    pub span: Span,
    pub segment_bytes: u32,
    /// The span's last segment, which may be shorter.
    pub last_bytes: u32,
}

impl Packet {
    pub fn single(handle: u32, bytes: u32) -> Self {
        Self { span: Span { handle, first: 0, count: 1 }, segment_bytes: bytes, last_bytes: bytes }
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.span.count - 1) * u64::from(self.segment_bytes) + u64::from(self.last_bytes)
    }

    pub(crate) fn segments(self) -> impl Iterator<Item = Segment> {
        (self.span.first..self.span.end()).map(move |index| Segment {
            handle: self.span.handle,
            index,
            bytes: if index + 1 == self.span.end() { self.last_bytes } else { self.segment_bytes },
        })
    }
}

/// What would be one packet on a wire: the unit of rate, loss and queueing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub handle: u32,
    pub index: u32,
    pub bytes: u32,
}

impl Segment {
    pub(crate) fn span(self) -> Span {
        Span { handle: self.handle, first: self.index, count: 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DropCause {
    /// `plr`.
    Loss,
    /// The queue was full.
    Queue,
}

/// Every segment that enters a pipe comes out in exactly one event.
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
}
