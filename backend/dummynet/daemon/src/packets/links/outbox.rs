//! What is due and not yet sent. Owners take turns, so one's backlog delays another by one piece at most. No I/O.

use dummynet_model::{Nanos, Span};
use rustc_hash::FxHashSet;

use super::round_robin::RoundRobin;
use crate::kernel::abi::OwnerId;

/// The backlog at which an owner counts as crowded. Sending this many pieces takes some 20 ms.
const CROWD: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Due {
    pub span: Span,
    pub due: Nanos,
}

#[derive(Default)]
pub(super) struct Outbox {
    waiting: RoundRobin<Due>,
    /// Owners whose backlog has grown to a crowd, or has been cleared since.
    pub crowding: Vec<(OwnerId, bool)>,
    crowded: FxHashSet<OwnerId>,
}

impl Outbox {
    pub(super) fn push(&mut self, owner: OwnerId, due: Due) {
        if self.waiting.push(owner, due) == CROWD && self.crowded.insert(owner) {
            self.crowding.push((owner, true));
        }
    }

    pub(super) fn pop(&mut self) -> Option<Due> {
        self.waiting.pop(|owner| self.crowding.extend(self.crowded.take(&owner).map(|owner| (owner, false))))
    }

    /// What the owner whose turn is next has waiting.
    pub(super) fn upcoming(&self) -> impl Iterator<Item = &Due> {
        self.waiting.upcoming()
    }

    pub(super) fn forget_if_idle(&mut self, owner: OwnerId) {
        self.waiting.forget_if_idle(owner);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }
}
