//! One ruleset's rules, pipes, tables and slivers, and which owners a change to them concerns. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use dummynet_model::entries::Pattern;
use dummynet_model::matcher::{CountedRule, Matcher};
use dummynet_model::rule::{PipeNumber, QueueNumber, Rule, RuleNumber, TableNumber};
use dummynet_model::{Nanos, PipeConfig, RunId, SliverId};
use ipfw::protocol::RulesetName;
use ipfw::{DEFAULT_RULE, Identity, Shaping, SliverConfig, Switch, Tag, Wire};
use ipnet::IpNet;

use super::journal::{Journal, Journaled};
use crate::kernel::Selector;
use crate::kernel::abi::{ADMIN, Holder, OwnerId};
use crate::packets::PipeId;

pub(super) struct Ruleset {
    pub name: RulesetName,
    pub rules: Journaled<RuleNumber, Vec<Arc<CountedRule>>>,
    pub pipes: Journaled<PipeNumber, Shaping>,
    pub tables: Journaled<(TableNumber, IpNet), u32>,
    pub slivers: Journaled<SliverId, SliverConfig>,
    /// Each run's cgroup.
    pub runs: Journaled<(SliverId, RunId), u64>,
    pub holders: Journaled<Identity, Holder>,
    /// The one owner of each pipe that rules name, and the number of those rules.
    pub users: Journaled<PipeNumber, (OwnerId, u32)>,
    pub admin: AdminParts,
}

/// What only the administrator's ruleset has.
#[derive(Default)]
pub(super) struct AdminParts {
    pub queues: Journaled<QueueNumber, Shaping>,
    pub scheds: Journaled<PipeNumber, Shaping>,
    /// The entries, each with the number of its pipe.
    pub entries: Journaled<Pattern, PipeNumber>,
    pub last_entry: PipeNumber,
    pub wires: Journaled<u32, Wire>,
    pub wire_ends: Journaled<(String, Tag), u32>,
    /// The pipes behind schedulers, entries and wires.
    pub links: Journaled<PipeId, Arc<PipeConfig>>,
    /// The switches that are not at their defaults.
    pub flipped: Journaled<Switch, ()>,
    pub spill: Journaled<(), Vec<PathBuf>>,
    /// What a dump needs: the tables' texts by name, and the directories of the recordings.
    pub texts: BTreeMap<String, String>,
    pub recordings: BTreeSet<PathBuf>,
}

impl AdminParts {
    pub(super) fn is_on(&self, switch: Switch) -> bool {
        self.flipped.contains_key(&switch) == (switch == Switch::Persist)
    }

    pub(super) fn has_entries(&self) -> bool {
        !self.entries.is_empty() && self.is_on(Switch::Entries)
    }
}

impl Ruleset {
    pub(super) fn new(name: RulesetName) -> Self {
        let mut ruleset = Self {
            name,
            rules: Journaled::default(),
            pipes: Journaled::default(),
            tables: Journaled::default(),
            slivers: Journaled::default(),
            runs: Journaled::default(),
            holders: Journaled::default(),
            users: Journaled::default(),
            admin: AdminParts::default(),
        };
        if name == RulesetName::Admin {
            ruleset.rules.set(DEFAULT_RULE, Some(vec![CountedRule::new(Rule::default())]));
            ruleset.settle(true);
        }
        ruleset
    }

    /// The highest number that a command may use.
    pub(super) fn last_number(&self) -> RuleNumber {
        if self.name == RulesetName::Admin { DEFAULT_RULE - 1 } else { RuleNumber::MAX - 1 }
    }

    /// Returns a rule's owner, or `None` for a rule that concerns every sliver.
    pub(super) fn owner_of(&self, rule: &Rule) -> Option<OwnerId> {
        if self.name == RulesetName::Admin { Some(ADMIN) } else { rule.sliver() }
    }

    /// Builds an owner's matcher, or `None` for a sliver that is not defined.
    pub(super) fn matcher(&self, owner: OwnerId) -> Option<Matcher> {
        match self.name {
            // With the default rule alone there is nothing to decide.
            RulesetName::Admin => (self.rules.len() > 1).then(|| Matcher::whole(&self.rules, &self.tables)),
            RulesetName::Slivers => {
                self.slivers.contains_key(&owner).then(|| Matcher::for_sliver(&self.rules, &self.tables, owner))
            }
        }
    }

    /// The owners whose matchers or selectors the uncommitted changes may alter.
    pub(super) fn affected_owners(&self) -> BTreeSet<OwnerId> {
        let mut owners: BTreeSet<Option<OwnerId>> = BTreeSet::new();
        for (_, before, now) in self.rules.touched() {
            let (before, now) = (before.map_or(&[][..], Vec::as_slice), now.map_or(&[][..], Vec::as_slice));
            if !before.iter().map(Arc::as_ptr).eq(now.iter().map(Arc::as_ptr)) {
                owners.extend(before.iter().chain(now).map(|counted| self.owner_of(&counted.rule)));
            }
        }
        let slack = |shaping: Option<&Shaping>| shaping.map(|shaping| Selector::slack_for(&shaping.config));
        let with_other_slack = self.pipes.touched().filter(|&(_, before, now)| slack(before) != slack(now));
        owners.extend(with_other_slack.filter_map(|(pipe, ..)| self.users.get(&pipe)).map(|user| Some(user.0)));
        owners.extend(self.slivers.changed().map(|(sliver, _)| Some(sliver)));
        owners.extend(self.tables.changed().filter_map(|((_, key), _)| match (self.name, key) {
            (RulesetName::Admin, _) => Some(Some(ADMIN)),
            (_, IpNet::V4(key)) => Some(key.addr().into()).filter(|key| self.slivers.contains_key(key)).map(Some),
            _ => None,
        }));
        owners.extend((self.admin.entries.is_touched() || self.admin.flipped.is_touched()).then_some(Some(ADMIN)));
        if owners.remove(&None) {
            owners.extend(self.slivers.keys().copied().map(Some));
        }
        owners.into_iter().flatten().collect()
    }

    pub(super) fn owners_of_changed_pipes(&self) -> impl Iterator<Item = OwnerId> {
        self.pipes.changed().filter_map(|(pipe, _)| self.users.get(&pipe)).map(|user| user.0)
    }

    /// The mean delay of the slowest of these pipes.
    pub(super) fn longest_delay(&self, pipes: &[PipeNumber]) -> Nanos {
        let pipes = pipes.iter().filter_map(|pipe| self.pipes.get(pipe));
        pipes.map(|shaping| shaping.config.longest_mean_delay()).max().unwrap_or(0)
    }

    /// The settings of every pipe that runs.
    pub(super) fn configs(&self) -> impl Iterator<Item = &PipeConfig> {
        self.pipes.values().map(|shaping| &shaping.config).chain(self.admin.links.values()).map(Arc::as_ref)
    }

    pub(super) fn is_touched(&mut self) -> bool {
        self.journals().iter().any(|journal| journal.is_touched())
    }

    /// Keeps or undoes the uncommitted changes.
    pub(super) fn settle(&mut self, keep: bool) {
        self.journals().into_iter().for_each(|journal| journal.settle(keep));
    }

    fn journals(&mut self) -> [&mut dyn Journal; 15] {
        let Self { rules, pipes, tables, slivers, runs, holders, users, admin, .. } = self;
        let AdminParts { queues, scheds, entries, wires, wire_ends, links, flipped, spill, .. } = admin;
        [
            rules, pipes, tables, slivers, runs, holders, users, queues, scheds, entries, wires, wire_ends, links,
            flipped, spill,
        ]
    }
}
