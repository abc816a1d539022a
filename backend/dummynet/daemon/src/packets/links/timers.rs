//! The timers by which idle pipes follow their graphs of states. No packet waits for them, so they get only spare time.
//! No I/O.

use dummynet_model::{MICROSECOND, MILLISECOND, Nanos};

use super::pipes::PipeId;
use super::round_robin::RoundRobin;
use crate::kernel::abi::OwnerId;
use crate::packets::core::deadlines::Deadlines;

/// How long timers are run at a time.
pub(super) const SLICE: Nanos = 50 * MICROSECOND;
/// The rest after a slice, as a multiple of its length. Timers thus get a fifth of the thread at most.
const REST_FACTOR: Nanos = 4;
/// How long a timer waits for others, since waking for each would cost more than running it.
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

    /// Removes a timer that is due, and returns it with the time that it was set for. Owners are served in turn.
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
