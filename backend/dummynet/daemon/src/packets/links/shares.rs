//! Each owner's share of the model's work in a round, and what has to wait for a later round. No I/O.
//!
//! Work is counted by what it costs, in units of about 100 ns. What an owner overdraws is taken from its next shares.

use std::collections::VecDeque;

use dummynet_model::{Nanos, Span};
use rustc_hash::FxHashMap;

use super::path::Stage;
use super::pipes::PipeId;
use crate::kernel::abi::OwnerId;
use crate::packets::core::deadlines::Deadlines;

/// The work that an owner may do in a round, which is far more than can be sent. The owners who are behind divide it
/// among them.
const WORK_IN_ROUND: usize = 1024;
const LEAST_SHARE: usize = 64;

/// A packet that has yet to enter the model.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub at: Nanos,
    pub span: Span,
    pub stage: Stage,
    /// The pipe that counts the packet among what it holds meanwhile, so that a run waits for it.
    pub first_pipe: Option<PipeId>,
}

#[derive(Default)]
struct Share {
    spent: usize,
    deadlines: Deadlines<PipeId>,
    arrivals: VecDeque<Arrival>,
}

impl Share {
    fn is_behind(&self) -> bool {
        self.deadlines.first().is_some() || !self.arrivals.is_empty()
    }
}

pub(super) struct Shares {
    by_owner: FxHashMap<OwnerId, Share>,
    allowance: usize,
    /// Whether some owner has used up its share. Until then, nothing needs looking up.
    is_any_short: bool,
}

impl Default for Shares {
    fn default() -> Self {
        Self { by_owner: FxHashMap::default(), allowance: WORK_IN_ROUND, is_any_short: false }
    }
}

impl Shares {
    /// Begins a round, and returns to `deadlines` as many of those that were put off as the round has room for.
    pub(super) fn start_round(&mut self, deadlines: &mut Deadlines<PipeId>) {
        if !self.is_any_short {
            self.allowance = WORK_IN_ROUND;
            return self.by_owner.clear();
        }
        self.by_owner.retain(|_, share| {
            share.spent = share.spent.saturating_sub(self.allowance);
            share.spent > 0 || share.is_behind()
        });
        self.is_any_short = !self.by_owner.is_empty();
        self.allowance = (WORK_IN_ROUND / self.by_owner.len().max(1)).max(LEAST_SHARE);
        for share in self.by_owner.values_mut() {
            let room = self.allowance.saturating_sub(share.spent);
            let resumed = std::iter::from_fn(|| share.deadlines.pop_due(Nanos::MAX)).take(room.div_ceil(2));
            resumed.for_each(|(time, id)| deadlines.push(time, id));
        }
    }

    #[inline]
    pub(super) fn charge(&mut self, owner: OwnerId, work: usize) {
        if work > 0 {
            let share = self.by_owner.entry(owner).or_default();
            share.spent += work;
            self.is_any_short |= share.spent >= self.allowance;
        }
    }

    /// Keeps the deadline for a later round if the owner's share is spent, or if an earlier packet of its own waits.
    #[inline]
    pub(super) fn puts_off_deadline(&mut self, owner: OwnerId, time: Nanos, id: PipeId) -> bool {
        let allowance = self.allowance;
        let must_wait = |share: &&mut Share| {
            share.spent >= allowance || share.arrivals.front().is_some_and(|first| first.at < time)
        };
        self.of_short(owner).filter(must_wait).map(|share| share.deadlines.push(time, id)).is_some()
    }

    /// Keeps a packet for a later round if the owner's share is spent, or if an earlier packet of its own waits.
    #[inline]
    pub(super) fn puts_off_arrival(&mut self, owner: OwnerId, arrival: Arrival) -> bool {
        let allowance = self.allowance;
        let must_wait = |share: &&mut Share| share.spent >= allowance || !share.arrivals.is_empty();
        self.of_short(owner).filter(must_wait).map(|share| share.arrivals.push_back(arrival)).is_some()
    }

    pub(super) fn owners_with_arrivals(&self) -> Vec<OwnerId> {
        self.by_owner.iter().filter(|(_, share)| !share.arrivals.is_empty()).map(|(&owner, _)| owner).collect()
    }

    /// The owner's first, if its share allows or if that came before `overdue`.
    pub(super) fn take_arrival(&mut self, owner: OwnerId, overdue: Nanos) -> Option<Arrival> {
        let share = self.by_owner.get_mut(&owner)?;
        let may_go = share.spent < self.allowance || share.arrivals.front()?.at < overdue;
        may_go.then(|| share.arrivals.pop_front())?
    }

    pub(super) fn is_behind(&self, owner: OwnerId) -> bool {
        self.by_owner.get(&owner).is_some_and(Share::is_behind)
    }

    pub(super) fn is_any_behind(&self) -> bool {
        self.is_any_short && self.by_owner.values().any(Share::is_behind)
    }

    #[inline(always)]
    fn of_short(&mut self, owner: OwnerId) -> Option<&mut Share> {
        self.is_any_short.then(|| self.by_owner.get_mut(&owner))?
    }
}
