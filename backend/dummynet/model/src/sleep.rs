//! A radio that falls asleep in a silence, and takes time to wake for the next packet.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::Nanos;

/// One depth of sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SleepStage {
    /// The silence after which the radio is in this stage.
    pub after: Nanos,
    /// The time that it then takes to wake.
    pub wake: Nanos,
}

/// A radio's state. Clones are the same radio, so that traffic in either direction of a link keeps it awake for both.
///
/// The two directions may run on two threads. Whoever sees that the radio is busy also sees when it is awake.
#[derive(Clone, Debug, Default)]
pub struct RadioState(Arc<Times>);

#[derive(Debug, Default)]
struct Times {
    woken_at: AtomicU64,
    awake_at: AtomicU64,
    /// One more than the time at which its silence starts. A new radio has zero, and is in its deepest sleep.
    silent_from: AtomicU64,
}

impl RadioState {
    /// Starts to wake the radio if it sleeps, and returns when it can send. `stages` are in order of depth.
    pub(crate) fn wake(&self, now: Nanos, stages: &[SleepStage]) -> Nanos {
        let silent_from = self.0.silent_from.load(Acquire).checked_sub(1);
        let silence = silent_from.map_or(Nanos::MAX, |from| now.saturating_sub(from));
        if let Some(stage) = stages.iter().rfind(|stage| silence >= stage.after) {
            self.0.woken_at.store(now, Relaxed);
            self.0.awake_at.store(now + stage.wake, Relaxed);
            self.note_busy(now + stage.wake);
        }
        self.0.awake_at.load(Relaxed).max(now)
    }

    pub(crate) fn woken_at(&self) -> Nanos {
        self.0.woken_at.load(Relaxed)
    }

    pub(crate) fn note_busy(&self, until: Nanos) {
        self.0.silent_from.fetch_max(until + 1, Release);
    }
}
