//! Segments in flight.

use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, VecDeque};

use crate::queue::room_to_keep;
use crate::{Event, MICROSECOND, Nanos, Span};

/// Segments of one packet that fall due this close leave together. Sending each alone costs ten times the CPU.
const TOGETHER: Nanos = 100 * MICROSECOND;

#[derive(Clone, Copy, Debug)]
struct Run {
    span: Span,
    first_due: Nanos,
    last_due: Nanos,
}

impl Run {
    fn takes(&self, span: Span, due: Nanos, keeps_apart: bool) -> bool {
        self.span.is_followed_by(span) && due <= self.first_due + if keeps_apart { 0 } else { TOGETHER }
    }
}

/// Ordered by `due`, and then by `place`.
#[derive(Clone, Copy, Debug)]
struct Loose {
    due: Nanos,
    place: u64,
    span: Span,
}

impl Loose {
    /// Returns the sort key as one number, since comparing fields in turn costs a heap a mispredicted branch at each
    /// level.
    fn key(&self) -> u128 {
        u128::from(self.due) << 64 | u128::from(self.place)
    }
}

impl Ord for Loose {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Loose {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Loose {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Loose {}

#[derive(Debug, Default)]
pub(crate) struct DelayLine {
    runs: VecDeque<Run>,
    /// Segments that may overtake, and be overtaken.
    loose: BinaryHeap<Reverse<Loose>>,
    places: u64,
    pub keeps_apart: bool,
}

impl DelayLine {
    /// Adds segments in order. Nothing overtakes, even after the delay was lowered.
    #[inline(always)]
    pub(crate) fn push(&mut self, span: Span, due: Nanos) {
        let due = self.runs.back().map_or(due, |last| due.max(last.last_due));
        match self.runs.back_mut() {
            Some(last) if last.takes(span, due, self.keeps_apart) => {
                last.span.count += span.count;
                last.last_due = due;
            }
            _ => self.runs.push_back(Run { span, first_due: due, last_due: due }),
        }
    }

    pub(crate) fn push_loose(&mut self, span: Span, due: Nanos) {
        self.places += 1;
        self.loose.push(Reverse(Loose { due, place: self.places, span }));
    }

    /// When the next run leaves. `coming` is the segment on the wire, with its due time: a run that it will join
    /// waits for it.
    #[inline(always)]
    pub(crate) fn next_departure(&self, coming: Option<(Span, Nanos)>) -> Option<Nanos> {
        let in_order = match (self.runs.front(), coming) {
            (Some(run), Some((span, due))) if self.runs.len() == 1 && run.takes(span, due, self.keeps_apart) => {
                Some(due.max(run.last_due))
            }
            (Some(run), _) => Some(run.last_due),
            (None, coming) => coming.map(|(_, due)| due),
        };
        self.loose.peek().map_or(in_order, |Reverse(loose)| Some(in_order.map_or(loose.due, |at| at.min(loose.due))))
    }

    /// Takes out the first run, which leaves at its own time or at `latest`, whichever is earlier.
    #[inline(always)]
    pub(crate) fn pop(&mut self, latest: Nanos) -> Option<Event> {
        let run = match self.loose.peek() {
            Some(&Reverse(Loose { due, span, .. })) if self.runs.front().is_none_or(|run| due < run.last_due) => {
                self.loose.pop();
                Run { span, first_due: due, last_due: due }
            }
            _ => self.runs.pop_front()?,
        };
        Some(Event::Departure { span: run.span, due: run.first_due.min(latest), at: run.last_due.min(latest) })
    }

    pub(crate) fn trim(&mut self) {
        if let Some(room) = room_to_keep(self.runs.len(), self.runs.capacity()) {
            self.runs.shrink_to(room);
        }
        if let Some(room) = room_to_keep(self.loose.len(), self.loose.capacity()) {
            self.loose.shrink_to(room);
        }
    }
}
