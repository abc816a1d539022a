//! What the machine, as opposed to the model, has done to the packets of a pipe or a topology. No I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use dummynet_model::Nanos;
use ipfw::fidelity::Cause;
use ipfw::protocol::PipeStats;

use super::accounts::Shortage;
use super::judge::Judge;
use super::lateness::Lateness;

#[derive(Clone, Debug, Default)]
pub(crate) struct Fidelity {
    overload_drops: u64,
    quota_drops: u64,
    real_queue_drops: u64,
    /// The last qdisc that was to blame.
    pub real_queue: Option<Arc<str>>,
    /// The packets that an earlier engine did not emulate. The running engine's count is in the kernel.
    unemulated: BTreeMap<Cause, u64>,
    pub lateness: Lateness,
    pub judge: Judge,
}

impl Fidelity {
    pub(crate) fn count_drops(&mut self, now: Nanos, segments: u64, shortage: Shortage) {
        if segments == 0 {
            return;
        }
        self.overload_drops += segments;
        let cause = match shortage {
            Shortage::Machine => Cause::Overload,
            Shortage::Quota => {
                self.quota_drops += segments;
                Cause::Quota
            }
            Shortage::RealQueue => {
                self.real_queue_drops += segments;
                Cause::RealQueue
            }
        };
        self.judge.blame(now, segments, cause);
    }

    pub(crate) fn restore(stats: &PipeStats, unix_at_zero: i64) -> Self {
        let mut unemulated = stats.unemulated_by_cause.clone();
        // The first release stored this count without causes, since it had only this one.
        if unemulated.is_empty() && stats.unemulated > 0 {
            unemulated.insert(Cause::Stalled, stats.unemulated);
        }
        Self {
            overload_drops: stats.overload_drops,
            quota_drops: stats.quota_drops,
            real_queue_drops: stats.real_queue_drops,
            real_queue: stats.real_queue.as_deref().map(Arc::from),
            unemulated,
            lateness: Lateness::restore(stats),
            judge: Judge::restore(&stats.episodes, unix_at_zero),
        }
    }

    pub(crate) fn into_stats(self, unix_at_zero: i64) -> PipeStats {
        let mut stats = PipeStats {
            overload_drops: self.overload_drops,
            quota_drops: self.quota_drops,
            real_queue_drops: self.real_queue_drops,
            real_queue: self.real_queue.as_deref().map(String::from),
            unemulated: self.unemulated.values().sum(),
            unemulated_by_cause: self.unemulated,
            episodes: self.judge.episodes(unix_at_zero),
            ..PipeStats::default()
        };
        self.lateness.report(&mut stats);
        stats
    }
}
