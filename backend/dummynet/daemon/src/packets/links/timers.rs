//! When idle pipes follow their graphs of states. No packet waits for that, so it gets only spare time. No I/O.

use dummynet_model::{MICROSECOND, MILLISECOND, Nanos};

use super::pipes::PipeId;
use super::round_robin::RoundRobin;
use crate::kernel::abi::OwnerId;
use crate::packets::core::deadlines::Deadlines;

/// Timers are done for this long at a time.
pub(super) const SLICE: Nanos = 50 * MICROSECOND;
/// After a slice they rest this many times as long, and so take a fifth of the thread at most.
const REST_FACTOR: Nanos = 4;
/// Waking for each timer would cost more than doing it.
const GATHERING: Nanos = MILLISECOND;
const MOST_SORTED_AT_ONCE: usize = 32;

#[derive(Default)]
pub(super) struct Timers {
    pub by_time: Deadlines<(OwnerId, PipeId)>,
    due: RoundRobin<(Nanos, PipeId)>,
    rest_until: Nanos,
}

impl Timers {
    /// When the next slice should start.
    #[inline]
    pub(super) fn next_slice(&self) -> Option<Nanos> {
        let first = self.by_time.first().map(|time| time + GATHERING);
        if self.due.is_empty() { first.map(|time| time.max(self.rest_until)) } else { Some(self.rest_until) }
    }

    /// One that is due, with the time that it was entered for. Owners take turns.
    pub(super) fn take(&mut self, now: Nanos) -> Option<(Nanos, PipeId)> {
        for _ in 0..MOST_SORTED_AT_ONCE {
            let Some((time, (owner, pipe))) = self.by_time.pop_due(now) else { break };
            self.due.push(owner, (time, pipe));
        }
        let mut emptied = None;
        let timer = self.due.pop(|owner| emptied = Some(owner));
        emptied.inspect(|&owner| self.due.forget_if_idle(owner));
        timer
    }

    pub(super) fn note_slice(&mut self, began: Nanos, ended: Nanos) {
        self.rest_until = ended + (ended - began).min(MILLISECOND) * REST_FACTOR;
    }
}
