//! Turns a ruleset's uncommitted changes into work for the packet thread and the classifier. No I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use dummynet_model::entries::EntryTable;
use dummynet_model::matcher::Matcher;
use dummynet_model::rule::{Key, Test};
use dummynet_model::{Direction, PipeConfig};
use ipfw::protocol::{Batch, RulesetName};
use ipfw::{Identity, Quota, Refusal, Shaping, Switch};

use super::draft::{Effects, wire_pipe};
use super::journal::Journal;
use super::ruleset::Ruleset;
use crate::kernel::abi::{Holder, OwnerId, Term};
use crate::kernel::{Crossing, Selector, WantedAttachments};
use crate::packets::{BuiltPipe, Counters, PipeId, Routing, Space, Thresholds, Update};

/// The pipe under which the classifier counts what the administrator's rules did not get to see.
pub(super) const UNSEEN: PipeId = PipeId { space: Space::Admin, number: Term::ASK };

#[derive(Default)]
pub(super) struct Plan {
    /// The workers' updates, ordered so that no rule ever names a pipe that the batch has yet to make, or has just
    /// deleted.
    pub updates: Vec<Update>,
    pub selectors: Vec<(OwnerId, Direction, Selector)>,
    pub holders: Vec<(Identity, Option<Holder>)>,
    pub wanted: Option<WantedAttachments>,
    /// Pipes whose counters start over.
    pub restarted: Vec<PipeId>,
}

impl Plan {
    pub(super) fn new(
        ruleset: &Ruleset,
        batch: &Batch,
        effects: &Effects,
        unix_at_zero: i64,
        mut build: impl FnMut(PipeId, &Arc<PipeConfig>) -> Result<Option<BuiltPipe>, Refusal>,
    ) -> Result<Self, Refusal> {
        fn config(shaping: Option<&Shaping>) -> Option<&Arc<PipeConfig>> {
            shaping.map(|shaping| &shaping.config)
        }
        let (mut plan, mut deletions, space) = (Self::default(), Vec::new(), Space::of(ruleset.name));
        let pipes =
            ruleset.pipes.touched().map(|(number, before, now)| (space.id(number), config(before), config(now)));
        for (id, before, now) in pipes.chain(ruleset.admin.links.touched()) {
            let is_new = before.is_none() || effects.deleted_pipes.contains(&id);
            match now {
                None => deletions.push(id),
                Some(_) if batch.replace && before == now => {}
                Some(config) => {
                    plan.updates.extend(build(id, config)?.map(|built| Update::Pipe {
                        id,
                        built: built.into(),
                        is_new,
                    }));
                    if is_new && matches!(id.space, Space::Admin | Space::Slivers | Space::Wire) {
                        let stored = batch.restore.get(&id.number.to_string());
                        plan.restart(
                            id,
                            stored.map(|stats| Counters::restore(stats, unix_at_zero)).unwrap_or_default(),
                        );
                    }
                }
            }
        }
        effects.zeroed_pipes.iter().for_each(|&id| plan.restart(id, Counters::default()));
        for link in &batch.links {
            let thresholds = Thresholds::new(link.round_trip_ns, link.tolerance_ns);
            let judged = |&number| Update::Thresholds { id: space.id(number), first: link.pipes[0], thresholds };
            plan.updates.extend(link.pipes.iter().map(judged));
            if let [first, second] = link.pipes[..] {
                plan.updates.push(Update::Pair([space.id(first), space.id(second)]));
            }
        }
        plan.updates.extend(batch.node_memory.map(Update::NodeMemory));
        for (sliver, before, now) in ruleset.slivers.touched() {
            let [before, now] = [before, now].map(|config| config.map_or_else(Quota::default, |config| config.quota));
            plan.updates.extend((before != now).then_some(Update::Quota(sliver, now)));
        }
        if ruleset.name == RulesetName::Admin {
            plan.follow_admin(ruleset);
            plan.restarted.extend(effects.forgets_unseen.then_some(UNSEEN));
        }
        for owner in ruleset.affected_owners() {
            let matcher = ruleset.matcher(owner);
            for direction in Direction::BOTH {
                let slack_of = |pipe| config(ruleset.pipes.get(&pipe)).map_or(0, |config| Selector::slack_for(config));
                let selector = Selector::compile(
                    matcher.as_ref().unwrap_or(&Matcher::default()),
                    owner,
                    direction,
                    ruleset.admin.has_entries(),
                    slack_of,
                );
                plan.selectors.push((owner, direction, selector?));
            }
            plan.updates.push(Update::Rules(owner, matcher.map(Arc::new)));
        }
        plan.updates.extend(deletions.iter().copied().map(Update::DeletePipe));
        plan.restarted.extend(deletions.into_iter().filter(|id| !matches!(id.space, Space::Sched | Space::Entry)));
        plan.holders = ruleset.holders.changed().map(|(identity, holder)| (identity, holder.copied())).collect();
        Ok(plan)
    }

    fn follow_admin(&mut self, ruleset: &Ruleset) {
        let admin = &ruleset.admin;
        if admin.queues.is_touched() || admin.flipped.is_touched() {
            let parents = admin.queues.iter().filter_map(|(&number, queue)| Some((number, queue.parent?))).collect();
            self.updates.push(Update::Routing(Routing { cascades: !admin.is_on(Switch::OnePass), parents }));
        }
        for (number, ..) in admin.wires.touched().filter(|(.., wire)| wire.is_some_and(|wire| wire.pipes.len() > 1)) {
            self.updates.push(Update::ShareRadio(wire_pipe(number, 1), wire_pipe(number, 0)));
        }
        let entries_differ = admin.entries.is_touched() || admin.flipped.is_touched();
        if entries_differ {
            let entries = admin.entries.iter().map(|(pattern, &number)| (pattern, number));
            self.updates.push(Update::Entries(admin.has_entries().then(|| EntryTable::new(entries))));
        }
        if !(entries_differ || ruleset.rules.is_touched() || admin.wires.is_touched()) {
            return;
        }
        let tests = || ruleset.rules.values().flatten().flat_map(|counted| counted.rule.tests());
        let named = tests()
            .filter_map(|test| if let Test::Interface(_, pattern) = test { Some(pattern.clone()) } else { None });
        let crossings = admin.wires.iter().flat_map(|(&number, wire)| {
            [0, 1].map(|from| {
                let side = from % wire.pipes.len();
                let (pipe, least_delay) = (wire_pipe(number, side).number, wire.pipes[side].least_delay());
                Crossing { from: wire.ends[from].clone(), to: wire.ends[1 - from].clone(), pipe, least_delay }
            })
        });
        self.wanted = Some(WantedAttachments {
            credentials: tests().any(|test| matches!(test, Test::Uid(_) | Test::Gid(_) | Test::Lookup(Key::Uid, _))),
            transit: admin.has_entries(),
            named: BTreeSet::from_iter(named).into_iter().collect(),
            crossings: crossings.collect(),
        });
    }

    fn restart(&mut self, id: PipeId, counters: Counters) {
        self.updates.push(Update::Counters(id, counters.into()));
        self.restarted.push(id);
    }
}
