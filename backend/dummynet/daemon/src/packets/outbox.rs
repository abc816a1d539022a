//! What is due and not yet sent. Owners take turns, so one's backlog delays another by one piece at most. No I/O.

use std::collections::VecDeque;

use dummynet_model::{Nanos, Span};
use rustc_hash::FxHashMap;

use super::pipes::PipeId;
use crate::kernel::abi::OwnerId;

/// The room that an owner's empty queue keeps.
const IDLE_CAPACITY: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct Due {
    pub span: Span,
    pub due: Nanos,
    /// The pipes that it crossed, one in each ruleset at most. Both answer for its lateness.
    pub pipes: [Option<PipeId>; 2],
}

#[derive(Default)]
pub(super) struct Outbox {
    queues: FxHashMap<OwnerId, VecDeque<Due>>,
    turns: VecDeque<OwnerId>,
}

impl Outbox {
    pub(super) fn push(&mut self, owner: OwnerId, due: Due) {
        let queue = self.queues.entry(owner).or_default();
        if queue.is_empty() {
            self.turns.push_back(owner);
        }
        queue.push_back(due);
    }

    pub(super) fn pop(&mut self) -> Option<Due> {
        let owner = self.turns.pop_front()?;
        let queue = self.queues.get_mut(&owner)?;
        let due = queue.pop_front();
        if queue.is_empty() {
            queue.shrink_to(IDLE_CAPACITY);
        } else {
            self.turns.push_back(owner);
        }
        due
    }

    pub(super) fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }
}
