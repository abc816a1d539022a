//! Packets that the node's fq would have held until their time of departure. Their link gets them only then. No I/O.

use std::collections::BTreeMap;

use dummynet_model::{Nanos, Span};

use super::Emulator;
use crate::packets::outbox::Due;
use crate::packets::pipes::PipeId;
use crate::packets::way::Stop;

#[derive(Default)]
pub(super) struct Paced {
    /// By time and order of arrival. The pipe counts them among what it holds, so that a run waits for them.
    waiting: BTreeMap<(Nanos, u64), (Span, Stop, Option<PipeId>)>,
    arrivals: u64,
}

impl Paced {
    pub(super) fn next_deadline(&self) -> Option<Nanos> {
        self.waiting.first_key_value().map(|(&(time, _), _)| time)
    }
}

impl Emulator {
    pub(super) fn hold_until(&mut self, time: Nanos, span: Span, stop: Stop, first_pipe: Option<PipeId>) {
        self.paced.arrivals += 1;
        self.paced.waiting.insert((time, self.paced.arrivals), (span, stop, first_pipe));
        first_pipe.inspect(|&id| self.pipes.count_paced(id, span.count.into()));
    }

    /// Sends on the first, if its time has come by `until`. True if it had.
    pub(super) fn release_paced(&mut self, until: Nanos) -> bool {
        let Some(first) = self.paced.waiting.first_entry().filter(|first| first.key().0 <= until) else { return false };
        let ((time, _), (span, stop, first_pipe)) = first.remove_entry();
        first_pipe.inspect(|&id| self.pipes.count_paced(id, -i64::from(span.count)));
        let at = time.min(self.clock);
        self.store[span].record.at = at;
        self.route(stop, at, Due { span, due: at });
        true
    }
}
