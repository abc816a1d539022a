//! What is due and not yet sent. Owners take turns, so one's backlog delays another by one piece at most. No I/O.

use std::collections::VecDeque;

use dummynet_model::{Nanos, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::kernel::abi::OwnerId;

/// The room that an owner's empty queue keeps.
const IDLE_CAPACITY: usize = 256;
/// Sending this many takes some 20 ms.
const CROWD: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(super) struct Due {
    pub span: Span,
    pub due: Nanos,
}

#[derive(Default)]
pub(super) struct Outbox {
    queues: FxHashMap<OwnerId, VecDeque<Due>>,
    turns: VecDeque<OwnerId>,
    /// Owners whose backlog has grown to a crowd, or has been cleared since.
    pub crowding: Vec<(OwnerId, bool)>,
    crowded: FxHashSet<OwnerId>,
}

impl Outbox {
    pub(super) fn push(&mut self, owner: OwnerId, due: Due) {
        let queue = self.queues.entry(owner).or_default();
        if queue.is_empty() {
            self.turns.push_back(owner);
        }
        queue.push_back(due);
        if queue.len() == CROWD && self.crowded.insert(owner) {
            self.crowding.push((owner, true));
        }
    }

    pub(super) fn pop(&mut self) -> Option<Due> {
        let owner = self.turns.pop_front()?;
        let queue = self.queues.get_mut(&owner)?;
        let due = queue.pop_front();
        if queue.is_empty() {
            queue.shrink_to(IDLE_CAPACITY);
            self.crowding.extend(self.crowded.take(&owner).map(|owner| (owner, false)));
        } else {
            self.turns.push_back(owner);
        }
        due
    }

    pub(super) fn forget_if_idle(&mut self, owner: OwnerId) {
        if self.queues.get(&owner).is_some_and(VecDeque::is_empty) {
            self.queues.remove(&owner);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }
}
