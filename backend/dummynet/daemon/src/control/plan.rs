//! Turns a ruleset's uncommitted changes into work for the packet thread and the classifier. No I/O.

use std::collections::BTreeMap;

use dummynet_model::rule::PipeNumber;
use dummynet_model::{Direction, Pipe, PipeConfig};
use ipfw::protocol::{Batch, PipeStats};
use ipfw::{Identity, Quota, Refusal};

use super::draft::Effects;
use super::ruleset::Ruleset;
use crate::kernel::Selector;
use crate::kernel::abi::{Holder, OwnerId};
use crate::packets::{Counters, PipeId, Update};

#[derive(Default)]
pub(super) struct Plan {
    /// In an order in which no rule ever names a pipe that the batch has yet to make, or has just taken away.
    pub updates: Vec<Update>,
    pub selectors: Vec<(OwnerId, Direction, Selector)>,
    pub holders: Vec<(Identity, Option<Holder>)>,
    /// Pipes whose counters start over.
    pub restarted: Vec<PipeId>,
}

impl Plan {
    pub(super) fn new(
        ruleset: &Ruleset,
        batch: &Batch,
        effects: &Effects,
        mut build: impl FnMut(PipeNumber, &PipeConfig) -> Result<Pipe, Refusal>,
    ) -> Result<Self, Refusal> {
        let mut plan = Self::default();
        let id = |number| PipeId { ruleset: ruleset.name, number };
        let mut deletions = Vec::new();
        for (number, before, now) in ruleset.pipes.touched() {
            let is_new = before.is_none() || effects.deleted_pipes.contains(&number);
            match now {
                None => deletions.push(id(number)),
                Some(_) if batch.replace && before == now => {}
                Some(config) => {
                    let fresh = Box::new(build(number, config)?);
                    plan.updates.push(Update::Pipe { id: id(number), fresh, is_new });
                    if is_new {
                        plan.restart(id(number), &batch.restore);
                    }
                }
            }
        }
        for &number in &effects.zeroed_pipes {
            plan.restart(id(number), &BTreeMap::new());
        }
        plan.updates.extend(batch.node_memory.map(Update::NodeMemory));
        for (sliver, before, now) in ruleset.slivers.touched() {
            let [before, now] = [before, now].map(|config| config.map_or_else(Quota::default, |config| config.quota));
            plan.updates.extend((before != now).then_some(Update::Quota(sliver, now)));
        }
        for owner in ruleset.affected_owners() {
            let matcher = ruleset.matcher(owner);
            for direction in Direction::BOTH {
                let delay_of = |pipe| ruleset.pipes.get(&pipe).map_or(0, PipeConfig::least_delay);
                let selector = matcher.as_ref().map(|matcher| Selector::compile(matcher, owner, direction, delay_of));
                plan.selectors.push((owner, direction, selector.transpose()?.unwrap_or_default()));
            }
            plan.updates.push(Update::Rules(owner, matcher));
        }
        plan.updates.extend(deletions.iter().copied().map(Update::DeletePipe));
        plan.restarted.extend(deletions);
        plan.holders = ruleset.holders.changed().map(|(identity, holder)| (identity, holder.copied())).collect();
        Ok(plan)
    }

    fn restart(&mut self, id: PipeId, restore: &BTreeMap<String, PipeStats>) {
        let counters = restore.get(&id.number.to_string()).map_or_else(Counters::default, Counters::from);
        self.updates.push(Update::Counters(id, counters.into()));
        self.restarted.push(id);
    }
}
