//! Segments that wait for the link.

use std::collections::VecDeque;

use crate::QueueLimit;
use crate::packet::Segment;

#[derive(Debug, Default)]
pub(crate) struct Queue {
    segments: VecDeque<Segment>,
    bytes: u64,
}

impl Queue {
    pub(crate) fn is_full(&self, limit: QueueLimit) -> bool {
        match limit {
            QueueLimit::Slots(slots) => self.len() >= slots,
            QueueLimit::Bytes(bytes) => self.bytes > bytes,
        }
    }

    pub(crate) fn push(&mut self, segment: Segment) {
        self.bytes += u64::from(segment.bytes);
        self.segments.push_back(segment);
    }

    pub(crate) fn pop(&mut self) -> Option<Segment> {
        let segment = self.segments.pop_front()?;
        self.bytes -= u64::from(segment.bytes);
        Some(segment)
    }

    pub(crate) fn len(&self) -> u64 {
        self.segments.len() as u64
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn shrink_to(&mut self, capacity: usize) {
        self.segments.shrink_to(capacity);
    }
}
