//! Orders pipes, or anything else that has a key, by when each is next due. No I/O.
//!
//! A heap cannot move an item. So a deadline that comes forward is pushed again, and its owner's [`Slot`] remembers
//! which of the items is current. The stale ones are skipped as they come out. A deadline that moves back stays as it
//! is, and costs one early poll.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use dummynet_model::Nanos;

/// The time for which one deadline is currently scheduled, if it is.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slot(Option<Nanos>);

impl Slot {
    #[inline(always)]
    pub(crate) fn is_at(self, time: Nanos) -> bool {
        self.0 == Some(time)
    }

    /// Empties the slot if the item that came out for `time` is its current one, and returns whether it was.
    #[inline(always)]
    pub(crate) fn expire(&mut self, time: Nanos) -> bool {
        self.0.take_if(|at| *at == time).is_some()
    }
}

/// Keys by time. Those of equal times come out in their own order, which keeps a seed's fates repeatable.
pub(crate) struct Deadlines<K>(BinaryHeap<Reverse<(Nanos, K)>>);

impl<K: Ord> Default for Deadlines<K> {
    fn default() -> Self {
        Self(BinaryHeap::new())
    }
}

impl<K: Ord> Deadlines<K> {
    /// Makes `key` come out by `wanted` at the latest. It does nothing if the slot is already due by then.
    #[inline(always)]
    pub(crate) fn schedule(&mut self, slot: &mut Slot, wanted: Option<Nanos>, key: K) {
        if let Some(time) = wanted.filter(|&wanted| slot.0.is_none_or(|current| wanted < current)) {
            slot.0 = Some(time);
            self.push(time, key);
        }
    }

    /// Adds an item without a slot: one that never moves, or one that came out too soon and is put back.
    #[inline(always)]
    pub(crate) fn push(&mut self, time: Nanos, key: K) {
        self.0.push(Reverse((time, key)));
    }

    /// Returns the earliest time, which may be that of a stale item.
    #[inline(always)]
    pub(crate) fn first(&self) -> Option<Nanos> {
        self.0.peek().map(|Reverse((time, _))| *time)
    }

    /// Removes the earliest item if it is due by `now`.
    #[inline(always)]
    pub(crate) fn pop_due(&mut self, now: Nanos) -> Option<(Nanos, K)> {
        self.first().filter(|&time| time <= now)?;
        self.0.pop().map(|Reverse(item)| item)
    }

    /// Drops the stale items once there are more than `most` in all.
    pub(crate) fn prune(&mut self, most: usize, is_current: impl Fn(Nanos, &K) -> bool) {
        if self.0.len() > most {
            self.0.retain(|Reverse((time, key))| is_current(*time, key));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_only_comes_forward_and_leaves_a_stale_item_behind() {
        let mut deadlines = Deadlines::default();
        let mut slot = Slot::default();
        for wanted in [Some(20), Some(30), None, Some(10)] {
            deadlines.schedule(&mut slot, wanted, ());
        }
        assert_eq!(deadlines.pop_due(9), None);
        let expired = std::iter::from_fn(|| deadlines.pop_due(99)).map(|(time, ())| (time, slot.expire(time)));
        assert_eq!(Vec::from_iter(expired), [(10, true), (20, false)]);
    }
}
