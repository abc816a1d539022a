//! Segments in flight, in order.

use std::collections::VecDeque;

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
    fn takes(&self, span: Span, due: Nanos) -> bool {
        self.span.is_followed_by(span) && due <= self.first_due + TOGETHER
    }
}

#[derive(Debug, Default)]
pub(crate) struct DelayLine {
    runs: VecDeque<Run>,
}

impl DelayLine {
    /// Nothing overtakes, even after the delay was lowered.
    pub(crate) fn push(&mut self, span: Span, due: Nanos) {
        let due = self.runs.back().map_or(due, |last| due.max(last.last_due));
        match self.runs.back_mut() {
            Some(last) if last.takes(span, due) => {
                last.span.count += span.count;
                last.last_due = due;
            }
            _ => self.runs.push_back(Run { span, first_due: due, last_due: due }),
        }
    }

    /// When the next run leaves. `coming` is the segment on the wire, with its due time: a run that it will join
    /// waits for it.
    pub(crate) fn next_departure(&self, coming: Option<(Span, Nanos)>) -> Option<Nanos> {
        match (self.runs.front(), coming) {
            (Some(run), Some((span, due))) if self.runs.len() == 1 && run.takes(span, due) => {
                Some(due.max(run.last_due))
            }
            (Some(run), _) => Some(run.last_due),
            (None, coming) => coming.map(|(_, due)| due),
        }
    }

    /// Takes out the first run, which leaves at its own time or at `latest`, whichever is earlier.
    pub(crate) fn pop(&mut self, latest: Nanos) -> Option<Event> {
        let run = self.runs.pop_front()?;
        Some(Event::Departure { span: run.span, due: run.first_due.min(latest), at: run.last_due.min(latest) })
    }

    pub(crate) fn shrink_to(&mut self, capacity: usize) {
        self.runs.shrink_to(capacity);
    }
}
