//! Tells the classifier whose packets to intercept, and reads back what it could not.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{HashMap, MapData};
use dummynet_model::rule::PipeNumber;
use dummynet_model::{Direction, MILLISECOND, Nanos, SliverId};
use ipfw::Identity;
use ipfw::fidelity::Cause;
use rustc_hash::{FxHashMap, FxHashSet};

use super::abi::{
    CGROUPS, CHUNKS, CHUNKS_IN_SELECTOR, Holder, InterestTable, Kinds, MISS_CAUSES, MissTable, OWNERS, Owner, OwnerId,
    TERMS_IN_CHUNK, Term,
};
use super::interest::{Interest, Wanted};
use super::{CgroupProbe, Coverage, Selector, WantedAttachments, take_map};
use crate::packets::{PipeId, Space};

/// The last eighth of the table is kept for selectors that are no longer than this.
const MODEST_CHUNKS: usize = 16;

/// Segments that were meant for a pipe and never reached the daemon, for one cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Miss {
    pub cause: Cause,
    pub segments: u64,
    pub first_at: Nanos,
    pub last_at: Nanos,
}

#[derive(Default)]
struct Installed {
    number: u32,
    chunks: usize,
    wanted: Vec<Wanted>,
    pipes: Box<[PipeNumber]>,
}

pub(crate) struct Steering {
    owners: &'static [Owner; OWNERS],
    interest: Interest,
    slivers: HashMap<MapData, u32, SliverId>,
    cgroups: HashMap<MapData, u64, u32>,
    kinds: &'static Kinds,
    coverage: Arc<Coverage>,
    pub cgroup_probe: CgroupProbe,
    chunks: HashMap<MapData, [u32; 2], [Term; TERMS_IN_CHUNK]>,
    misses: HashMap<MapData, [u32; 2], MissTable>,
    installed: FxHashMap<(OwnerId, Direction), Installed>,
    pub chunks_in_use: usize,
    numbers_in_use: FxHashSet<u32>,
    last_number: u32,
}

impl Steering {
    pub(super) fn new(
        bpf: &mut Ebpf,
        owners: &'static [Owner; OWNERS],
        interest: &'static InterestTable,
        kinds: &'static Kinds,
        coverage: Arc<Coverage>,
        cgroup_probe: CgroupProbe,
    ) -> Result<Self> {
        Ok(Self {
            owners,
            interest: Interest::new(interest),
            slivers: take_map(bpf, "sliver_of_uid")?,
            cgroups: take_map(bpf, "holder_of_cgroup")?,
            kinds,
            coverage,
            cgroup_probe,
            chunks: take_map(bpf, "chunks")?,
            misses: take_map(bpf, "misses")?,
            installed: FxHashMap::default(),
            chunks_in_use: 0,
            numbers_in_use: FxHashSet::default(),
            last_number: 0,
        })
    }

    /// Whether the kernel's table holds these too, in whatever order they are installed.
    pub(crate) fn has_room(&self, selectors: &[(OwnerId, Direction, Selector)], new_identities: usize) -> bool {
        let growth = selectors.iter().map(|(owner, direction, selector)| {
            selector.chunks().saturating_sub(self.installed.get(&(*owner, *direction)).map_or(0, |old| old.chunks))
        });
        let (growth, is_modest) =
            (growth.sum::<usize>(), selectors.iter().all(|(.., each)| each.chunks() <= MODEST_CHUNKS));
        let room = if is_modest || growth == 0 { CHUNKS } else { CHUNKS - CHUNKS / 8 };
        self.chunks_in_use + growth + CHUNKS_IN_SELECTOR <= room
            && self.kinds.cgroups.load(SeqCst) as usize + new_identities <= CGROUPS
    }

    /// Writes the new selector beside the old and switches with one store, so that every packet meets a whole one.
    pub(crate) fn install(&mut self, owner: OwnerId, direction: Direction, selector: Selector) -> Result<()> {
        let chunks = selector.chunks();
        let number = if chunks == 0 { 0 } else { self.unused_number() };
        for (index, terms) in (0..).zip(selector.terms.chunks(TERMS_IN_CHUNK)) {
            let chunk = std::array::from_fn(|place| terms.get(place).copied().unwrap_or_default());
            self.chunks.insert([number, index], chunk, 0)?;
        }
        self.interest.count(&selector.wanted, 1);
        self.owners[owner as usize].selector(direction).store(number, SeqCst);

        let old = self.installed.remove(&(owner, direction)).unwrap_or_default();
        self.interest.count(&old.wanted, -1);
        (0..old.chunks as u32).try_for_each(|index| self.chunks.remove(&[old.number, index]))?;
        self.numbers_in_use.remove(&old.number);
        self.chunks_in_use = self.chunks_in_use + chunks - old.chunks;
        if chunks > 0 {
            let Selector { wanted, pipes, .. } = selector;
            self.installed.insert((owner, direction), Installed { number, chunks, wanted, pipes: pipes.into() });
        }
        Ok(())
    }

    /// Returns the pipes that an installed selector names.
    pub(crate) fn pipes_of(&self, owner: OwnerId, direction: Direction) -> &[PipeNumber] {
        self.installed.get(&(owner, direction)).map_or(&[], |installed| &installed.pipes)
    }

    /// Tells the classifier how much longer it must remember the owner's flows.
    pub(crate) fn set_longest_round_trip(&self, owner: OwnerId, round_trip: Nanos) {
        self.owners[owner as usize].longest_delay_ms.store((round_trip / MILLISECOND) as u32, SeqCst);
    }

    /// Tells the classifier who holds an identity. `None` forgets an identity that was set before.
    pub(crate) fn set_holder(&mut self, identity: Identity, holder: Option<Holder>) -> Result<()> {
        match (identity, holder) {
            (Identity::Uid(uid), Some(holder)) => self.slivers.insert(uid, holder.sliver, 0)?,
            (Identity::Uid(uid), None) => self.slivers.remove(&uid)?,
            (Identity::Cgroup(id), Some(holder)) => {
                self.kinds.cgroups.fetch_add(self.cgroups.get(&id, 0).is_err().into(), SeqCst);
                self.cgroups.insert(id, holder.packed(), 0)?;
            }
            (Identity::Cgroup(id), None) => {
                self.cgroups.remove(&id)?;
                self.kinds.cgroups.fetch_sub(1, SeqCst);
            }
            (Identity::Interface(name), holder) => self.coverage.set_guest(name, holder.map(|holder| holder.sliver)),
        }
        Ok(())
    }

    /// What the administrator's ruleset needs beyond its selectors.
    pub(crate) fn set_wanted(&mut self, wanted: WantedAttachments) {
        self.kinds.credentials.store(wanted.credentials.into(), SeqCst);
        self.kinds.transit.store(wanted.transit.into(), SeqCst);
        self.coverage.set_wanted(wanted);
    }

    pub(crate) fn misses(&self, pipe: PipeId) -> Vec<Miss> {
        let Ok([_, counts @ ..]) = self.misses.get(&miss_key(pipe), 0) else { return Vec::new() };
        let miss = |(cause, [segments, first_at, last_at]): (_, [u64; 3])| Miss { cause, segments, first_at, last_at };
        MISS_CAUSES.into_iter().zip(counts).map(miss).filter(|miss| miss.segments > 0).collect()
    }

    pub(crate) fn pipes_with_misses(&self) -> impl Iterator<Item = PipeId> {
        self.misses.keys().map_while(Result::ok).map(|[space, number]| PipeId {
            space: [Space::Admin, Space::Slivers, Space::Wire][space as usize],
            number,
        })
    }

    pub(crate) fn forget_misses(&mut self, pipe: PipeId) {
        // Most pipes have no entry.
        self.misses.remove(&miss_key(pipe)).ok();
    }

    fn unused_number(&mut self) -> u32 {
        loop {
            self.last_number = self.last_number.checked_add(1).unwrap_or(1);
            if self.numbers_in_use.insert(self.last_number) {
                return self.last_number;
            }
        }
    }
}

fn miss_key(pipe: PipeId) -> [u32; 2] {
    [pipe.space as u32, pipe.number]
}
