//! RplTrc's per-packet actions, read a page at a time and well ahead, so that a trace may be of any length.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Debug;
use std::sync::{Arc, OnceLock};

use super::Replay;
use crate::{MICROSECOND, Nanos};

pub const PAGE_ENTRIES: u64 = 2048;
/// Two thirds of a second at 100,000 packets a second. Flows that are far apart share them, down to the least.
const PAGES_AHEAD: u64 = 32;
const LEAST_PAGES_AHEAD: u64 = 2;
/// The most flows that are followed. Past this, the half that has been idle longest is forgotten.
const MOST_FLOWS: usize = 4096;
/// The most pages of one pipe. That is room for some 300 flows that are far apart, and any more meet underruns.
const MOST_PAGES: u64 = 1024;

/// What a pipe may come to hold of a recording of so many entries.
pub(super) fn memory_bytes(entries: u64, per_flow: bool) -> u64 {
    let pages = if per_flow { MOST_PAGES } else { PAGES_AHEAD + 1 };
    entries.min(pages * PAGE_ENTRIES) * size_of::<u32>() as u64
}

/// Filled in when it has been read, and with nothing if that failed.
pub type Page = Arc<OnceLock<Vec<u32>>>;

pub trait Pages: Debug + Send + Sync {
    /// Fetches a page. It must not wait for a disk, unless told to.
    fn fetch(&self, index: u64, wait: bool) -> Page;
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Drop,
    Delay(Nanos),
    /// The next action is the copy's.
    Duplicate(Nanos),
    /// The trace has ended.
    Pass,
    Underrun,
}

#[derive(Clone, Copy, Debug)]
struct Cursor {
    next: u64,
    last_used: u64,
}

#[derive(Debug)]
pub(super) struct Actions {
    source: Arc<dyn Pages>,
    entries: u64,
    once: bool,
    per_flow: bool,
    /// Where a flow starts.
    first: u64,
    pub used: u64,
    cursors: HashMap<u32, Cursor>,
    pages: BTreeMap<u64, Page>,
}

impl Actions {
    /// Waits for the first pages. Flows start over, since `used` cannot tell where each was.
    pub(super) fn new(source: Arc<dyn Pages>, entries: u64, replay: &Replay, used: u64) -> Self {
        let Replay { once, per_flow, skip, .. } = *replay;
        let first = if per_flow { skip } else { skip.saturating_add(used) };
        let mut actions = Self {
            source,
            entries,
            once,
            per_flow,
            first,
            used,
            cursors: Default::default(),
            pages: Default::default(),
        };
        actions.read_ahead(true);
        actions
    }

    pub(super) fn has_ended(&self) -> bool {
        self.once && !self.per_flow && self.cursors.get(&0).map_or(self.first, |cursor| cursor.next) >= self.entries
    }

    /// An entry that has not been read in time is skipped, so that later packets still get their own.
    pub(super) fn next(&mut self, flow: u32) -> Action {
        if self.cursors.len() > MOST_FLOWS {
            self.forget_idle_flows();
        }
        let cursor = self.cursors.entry(if self.per_flow { flow } else { 0 });
        let cursor = cursor.or_insert(Cursor { next: self.first, last_used: 0 });
        if self.once && cursor.next >= self.entries {
            return Action::Pass;
        }
        let index = cursor.next % self.entries;
        (*cursor, self.used) = (Cursor { next: cursor.next + 1, last_used: self.used }, self.used + 1);
        let page = self.pages.get(&(index / PAGE_ENTRIES)).and_then(|page| page.get());
        let word = page.and_then(|words| words.get((index % PAGE_ENTRIES) as usize)).copied();
        let is_last_of_page = (index + 1).is_multiple_of(PAGE_ENTRIES) || index + 1 == self.entries;
        if is_last_of_page && self.entries > PAGE_ENTRIES {
            self.read_ahead(false);
        }
        match word.map(|word| (word >> 30, Nanos::from(word & ((1 << 30) - 1)) * MICROSECOND)) {
            Some((0, _)) => Action::Drop,
            Some((1, delay)) => Action::Delay(delay),
            Some((2, delay)) => Action::Duplicate(delay),
            _ => Action::Underrun,
        }
    }

    fn read_ahead(&mut self, wait: bool) {
        let newcomer = (self.per_flow || self.cursors.is_empty()).then_some(self.first);
        let places = self.cursors.values().map(|cursor| cursor.next).chain(newcomer);
        let current: BTreeSet<u64> = places.map(|next| next % self.entries / PAGE_ENTRIES).collect();
        let (count, ahead) =
            (self.entries.div_ceil(PAGE_ENTRIES), (PAGES_AHEAD / current.len() as u64).max(LEAST_PAGES_AHEAD));
        let mut old = std::mem::take(&mut self.pages);
        for index in current.iter().flat_map(|&page| page..=page + ahead).map(|page| page % count) {
            if self.pages.len() as u64 == MOST_PAGES {
                break;
            }
            self.pages
                .entry(index)
                .or_insert_with(|| old.remove(&index).unwrap_or_else(|| self.source.fetch(index, wait)));
        }
    }

    fn forget_idle_flows(&mut self) {
        let mut uses: Vec<_> = self.cursors.values().map(|cursor| cursor.last_used).collect();
        let (_, &mut median, _) = uses.select_nth_unstable(MOST_FLOWS / 2);
        self.cursors.retain(|_, cursor| cursor.last_used > median);
    }
}
