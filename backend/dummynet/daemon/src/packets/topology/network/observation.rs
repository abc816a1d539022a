//! What can be seen of single edges: their results, and captures of their packets. No I/O.

use std::cmp::Reverse;

use dummynet_model::{DropCause, Nanos, Performance, Span};
use ipfw::protocol::{CaptureOrder, PipeStats};

use super::{HopPipe, Network, RunningPipe};
use crate::packets::core::store::Stored;
use crate::packets::core::taps::{Fate, Gathered, Subject};

/// The most pipes whose results are given.
const MOST_RESULTS: usize = 10_000;

impl Network {
    /// Returns the number, the counters and the performance of the pipes that have had most packets, the busiest first.
    pub(in super::super) fn results(&mut self) -> Vec<(u32, PipeStats, Performance)> {
        let mut used = if self.air.is_some() { Vec::new() } else { self.used.clone() };
        used.sort_by_cached_key(|&number| Reverse(self.pipes[number as usize].built.pipe.totals().packets));
        let result = |number: u32| {
            let RunningPipe { built: HopPipe { pipe, .. }, departed, .. } = &mut self.pipes[number as usize];
            let (queued_packets, queued_bytes) = pipe.queued(self.clock);
            let (totals, delivered) = (pipe.totals(), *departed);
            let stats = PipeStats { totals, delivered, queued_packets, queued_bytes, ..PipeStats::default() };
            (number, stats, pipe.performance())
        };
        used.into_iter().take(MOST_RESULTS).map(result).collect()
    }

    /// Starts, continues or stops a capture of one pipe.
    pub(in super::super) fn capture(&mut self, number: u32, order: CaptureOrder) -> Gathered {
        let gathered = self.taps.fetch(self.clock, number, &mut self.pipes[number as usize].built.pipe, order);
        self.schedule(number);
        gathered
    }

    /// Records segments as they reach the far end of their edge. How late their host gets them is not known yet.
    pub(super) fn tap_departure(&mut self, number: u32, at: Nanos, due: Nanos, span: Span) {
        let is_up = self.wiring.edge_is_up.get(self.pipes[number as usize].place as usize) != Some(&false);
        self.tap(number, at, span, if is_up { Fate::Delivered { due } } else { Fate::Dropped(DropCause::Channel) });
    }

    pub(super) fn tap(&mut self, number: u32, at: Nanos, span: Span, fate: Fate) {
        let packet = &self.store[span];
        let Some(frame) = packet.frame() else {
            // Its bytes are on another machine.
            self.taps.forget(number, span);
            return self.taps.note_missed(&[number], span.count);
        };
        let subject = Subject { frame, is_outbound: span.changes.hop() & 1 == 0, arrived: packet.entered };
        self.taps.note_fate(number, at, subject, span, fate);
    }
}
