//! A map that remembers what each key held at the last commit, so that a batch can be undone or told as a difference.

use std::collections::BTreeMap;
use std::ops::Deref;

#[derive(Debug)]
pub(super) struct Journaled<K, V> {
    current: BTreeMap<K, V>,
    before: BTreeMap<K, Option<V>>,
}

impl<K, V> Default for Journaled<K, V> {
    fn default() -> Self {
        Self { current: BTreeMap::new(), before: BTreeMap::new() }
    }
}

impl<K, V> Deref for Journaled<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.current
    }
}

impl<K: Ord + Clone, V: Clone> Journaled<K, V> {
    /// Sets a key, or removes it for `None`. Returns what was there.
    pub(super) fn set(&mut self, key: K, value: Option<V>) -> Option<V> {
        let old = put(&mut self.current, key.clone(), value);
        self.before.entry(key).or_insert_with(|| old.clone());
        old
    }

    pub(super) fn remove_where(&mut self, doomed: impl Fn(&K) -> bool) {
        for key in self.current.keys().filter(|key| doomed(key)).cloned().collect::<Vec<_>>() {
            self.set(key, None);
        }
    }

    pub(super) fn clear(&mut self) {
        self.remove_where(|_| true);
    }

    /// Returns each key that was set, with its value before and now. The two may be equal.
    pub(super) fn touched(&self) -> impl Iterator<Item = (K, Option<&V>, Option<&V>)> {
        self.before.iter().map(|(key, before)| (key.clone(), before.as_ref(), self.current.get(key)))
    }

    pub(super) fn changed(&self) -> impl Iterator<Item = (K, Option<&V>)>
    where
        V: PartialEq,
    {
        self.touched().filter(|(_, before, now)| before != now).map(|(key, _, now)| (key, now))
    }
}

pub(super) trait Journal {
    fn is_touched(&self) -> bool;
    /// Keeps or undoes what was set since the last call.
    fn settle(&mut self, keep: bool);
}

impl<K: Ord, V> Journal for Journaled<K, V> {
    fn is_touched(&self) -> bool {
        !self.before.is_empty()
    }

    fn settle(&mut self, keep: bool) {
        for (key, before) in std::mem::take(&mut self.before).into_iter().filter(|_| !keep) {
            put(&mut self.current, key, before);
        }
    }
}

fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}
