//! A queue for each owner, served in turn, so that one's backlog delays another by one item at most. No I/O.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::kernel::abi::OwnerId;

/// The room that an owner's empty queue keeps.
const IDLE_CAPACITY: usize = 256;

pub(super) struct RoundRobin<T> {
    queues: FxHashMap<OwnerId, VecDeque<T>>,
    order: VecDeque<OwnerId>,
}

impl<T> Default for RoundRobin<T> {
    fn default() -> Self {
        Self { queues: FxHashMap::default(), order: VecDeque::new() }
    }
}

impl<T> RoundRobin<T> {
    /// Returns the length of the owner's queue.
    #[inline(always)]
    pub(super) fn push(&mut self, owner: OwnerId, item: T) -> usize {
        let queue = self.queues.entry(owner).or_default();
        if queue.is_empty() {
            self.order.push_back(owner);
        }
        queue.push_back(item);
        queue.len()
    }

    /// Removes the next owner's first item. `on_empty` hears of an owner whose last item this is.
    #[inline(always)]
    pub(super) fn pop(&mut self, on_empty: impl FnOnce(OwnerId)) -> Option<T> {
        let owner = self.order.pop_front()?;
        let queue = self.queues.get_mut(&owner)?;
        let item = queue.pop_front();
        if queue.is_empty() {
            queue.shrink_to(IDLE_CAPACITY);
            on_empty(owner);
        } else {
            self.order.push_back(owner);
        }
        item
    }

    pub(super) fn upcoming(&self) -> impl Iterator<Item = &T> {
        self.order.front().and_then(|owner| self.queues.get(owner)).into_iter().flatten()
    }

    pub(super) fn forget_if_idle(&mut self, owner: OwnerId) {
        if self.queues.get(&owner).is_some_and(VecDeque::is_empty) {
            self.queues.remove(&owner);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.order.is_empty()
    }
}
