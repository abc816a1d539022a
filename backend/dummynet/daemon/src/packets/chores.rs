//! When idle pipes follow their graphs of states. No packet waits for that, so it gets only spare time. No I/O.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use dummynet_model::{MICROSECOND, MILLISECOND, Nanos};

use super::pipes::PipeId;
use super::turns::Turns;
use crate::kernel::abi::OwnerId;

/// Chores are done for this long at a time.
pub(super) const SLICE: Nanos = 50 * MICROSECOND;
/// After a slice they rest this many times as long, and so take a fifth of the thread at most.
const REST_FACTOR: Nanos = 4;
/// Waking for each chore would cost more than doing it.
const GATHERING: Nanos = MILLISECOND;
const MOST_SORTED_AT_ONCE: usize = 32;

#[derive(Default)]
pub(super) struct Chores {
    by_time: BinaryHeap<Reverse<(Nanos, OwnerId, PipeId)>>,
    due: Turns<(Nanos, PipeId)>,
    rest_until: Nanos,
}

impl Chores {
    pub(super) fn add(&mut self, time: Nanos, owner: OwnerId, pipe: PipeId) {
        self.by_time.push(Reverse((time, owner, pipe)));
    }

    /// When the next slice should start.
    #[inline]
    pub(super) fn next_slice(&self) -> Option<Nanos> {
        let first = self.by_time.peek().map(|&Reverse((time, ..))| time + GATHERING);
        if self.due.is_empty() { first.map(|time| time.max(self.rest_until)) } else { Some(self.rest_until) }
    }

    /// One that is due, with the time that it was entered for. Owners take turns.
    pub(super) fn take(&mut self, now: Nanos) -> Option<(Nanos, PipeId)> {
        for _ in 0..MOST_SORTED_AT_ONCE {
            let Some(&Reverse((time, owner, pipe))) = self.by_time.peek().filter(|first| first.0.0 <= now) else {
                break;
            };
            self.by_time.pop();
            self.due.push(owner, (time, pipe));
        }
        let mut emptied = None;
        let chore = self.due.pop(|owner| emptied = Some(owner));
        emptied.inspect(|&owner| self.due.forget_if_idle(owner));
        chore
    }

    pub(super) fn note_slice(&mut self, began: Nanos, ended: Nanos) {
        self.rest_until = ended + (ended - began).min(MILLISECOND) * REST_FACTOR;
    }

    pub(super) fn len(&self) -> usize {
        self.by_time.len()
    }

    pub(super) fn retain(&mut self, counts: impl Fn(Nanos, PipeId) -> bool) {
        self.by_time.retain(|&Reverse((time, _, pipe))| counts(time, pipe));
    }
}
