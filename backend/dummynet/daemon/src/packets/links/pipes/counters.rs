//! A pipe's counters, on their way between its worker and the control side. No I/O.

use dummynet_model::trace::Progress;
use dummynet_model::{Performance, Totals};
use ipfw::protocol::PipeStats;

use crate::packets::core::fidelity::Fidelity;
use crate::packets::core::judge::Thresholds;

/// A copy of a pipe's counters, cheap to take on the packet thread.
#[derive(Clone, Debug, Default)]
pub(crate) struct Counters {
    pub(super) totals: Totals,
    pub(super) performance: Performance,
    pub(super) queued: (u64, u64),
    pub(super) paced: u64,
    pub(super) fidelity: Fidelity,
    pub(super) thresholds: Thresholds,
    pub(super) trace: Option<Progress>,
}

impl Counters {
    /// Continues from stored counters. `unix_at_zero` turns the engine's times into those of day, here and below.
    pub(crate) fn restore(stats: &PipeStats, unix_at_zero: i64) -> Self {
        Self {
            totals: stats.totals,
            performance: stats.performance.clone().unwrap_or_default(),
            fidelity: Fidelity::restore(stats, unix_at_zero),
            ..Self::default()
        }
    }

    pub(crate) fn into_stats(self, unix_at_zero: i64) -> PipeStats {
        PipeStats {
            totals: self.totals,
            queued_packets: self.queued.0,
            queued_bytes: self.queued.1,
            paced_packets: self.paced,
            tolerance_ns: self.thresholds.tolerance,
            trace: self.trace,
            ..self.fidelity.into_stats(unix_at_zero)
        }
        .with_performance(self.performance)
    }

    /// Adds what waits on disk, and has yet to reach the model.
    pub(in crate::packets::links) fn with_spilled(mut self, segments: u64, bytes: u64) -> Self {
        self.totals += Totals { packets: segments, bytes, ..Totals::default() };
        self.queued = (self.queued.0 + segments, self.queued.1 + bytes);
        self
    }
}
