//! One ruleset's rules, pipes, tables and slivers, and which owners a change to them concerns. No I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use dummynet_model::matcher::{CountedRule, Matcher};
use dummynet_model::rule::{Action, PipeNumber, Rule, RuleNumber, TableNumber};
use dummynet_model::{PipeConfig, RunId, SliverId};
use ipfw::protocol::RulesetName;
use ipfw::{Identity, SliverConfig};

use super::journal::Journaled;
use crate::kernel::abi::{ADMIN, Holder, OwnerId};

/// The administrator's last rule, which is fixed and allows.
pub(super) const DEFAULT_RULE: RuleNumber = 65_535;

pub(super) struct Ruleset {
    pub name: RulesetName,
    pub rules: Journaled<RuleNumber, Vec<Arc<CountedRule>>>,
    pub pipes: Journaled<PipeNumber, PipeConfig>,
    pub tables: Journaled<(TableNumber, u32), u32>,
    pub slivers: Journaled<SliverId, SliverConfig>,
    /// Each run's cgroup.
    pub runs: Journaled<(SliverId, RunId), u64>,
    pub holders: Journaled<Identity, Holder>,
    /// For each pipe that rules name: its one owner, and how many rules.
    pub users: Journaled<PipeNumber, (OwnerId, u32)>,
}

impl Ruleset {
    pub(super) fn new(name: RulesetName) -> Self {
        let (rules, pipes, tables, slivers, runs, holders, users) = Default::default();
        let mut ruleset = Self { name, rules, pipes, tables, slivers, runs, holders, users };
        if name == RulesetName::Admin {
            let allow = Rule { action: Action::Allow, clauses: Vec::new(), comment: None };
            ruleset.rules.set(DEFAULT_RULE, Some(vec![CountedRule::new(allow)]));
            ruleset.settle(true);
        }
        ruleset
    }

    /// The highest number that a command may use.
    pub(super) fn last_number(&self) -> RuleNumber {
        if self.name == RulesetName::Admin { DEFAULT_RULE - 1 } else { RuleNumber::MAX - 1 }
    }

    /// `None` for a rule that concerns every sliver.
    pub(super) fn owner_of(&self, rule: &Rule) -> Option<OwnerId> {
        if self.name == RulesetName::Admin { Some(ADMIN) } else { rule.sliver() }
    }

    /// `None` for a sliver that is not defined.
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
        owners.extend(self.pipes.changed().filter_map(|(pipe, _)| self.users.get(&pipe)).map(|user| Some(user.0)));
        owners.extend(self.slivers.changed().map(|(sliver, _)| Some(sliver)));
        owners.extend(self.tables.changed().filter_map(|((_, key), _)| match self.name {
            RulesetName::Admin => Some(Some(ADMIN)),
            RulesetName::Slivers => self.slivers.contains_key(&key).then_some(Some(key)),
        }));
        if owners.remove(&None) {
            owners.extend(self.slivers.keys().copied().map(Some));
        }
        owners.into_iter().flatten().collect()
    }

    /// Keeps or undoes the uncommitted changes.
    pub(super) fn settle(&mut self, keep: bool) {
        self.rules.settle(keep);
        self.pipes.settle(keep);
        self.tables.settle(keep);
        self.slivers.settle(keep);
        self.runs.settle(keep);
        self.holders.settle(keep);
        self.users.settle(keep);
    }
}
