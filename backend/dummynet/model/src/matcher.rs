//! Runs a packet down a list of rules.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::rule::{Action, PipeNumber, Rule, RuleNumber, TableNumber, Test};
use crate::{Flow, SliverId};

/// Every table's entries, from table and sliver to value.
pub type Tables = BTreeMap<(TableNumber, SliverId), u32>;

/// A rule with its counters, which the packet thread writes while others read.
#[derive(Debug)]
pub struct CountedRule {
    pub rule: Rule,
    packets: AtomicU64,
    bytes: AtomicU64,
}

impl CountedRule {
    pub fn new(rule: Rule) -> Arc<Self> {
        Arc::new(Self { rule, packets: AtomicU64::new(0), bytes: AtomicU64::new(0) })
    }

    pub fn count(&self, packets: u64, bytes: u64) {
        self.packets.fetch_add(packets, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
    }

    /// Packets and bytes.
    pub fn counters(&self) -> (u64, u64) {
        (self.packets.load(Relaxed), self.bytes.load(Relaxed))
    }

    pub fn zero(&self) {
        self.packets.store(0, Relaxed);
        self.bytes.store(0, Relaxed);
    }
}

/// Rules by number. Those that share a number keep the order in which they were added.
pub type Rules = BTreeMap<RuleNumber, Vec<Arc<CountedRule>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    Deny,
    Pipe(PipeNumber),
}

#[derive(Debug)]
struct Step {
    number: RuleNumber,
    counted: Arc<CountedRule>,
    /// A jump that all packets take, to the very next step. It stays only to be counted.
    followed: bool,
}

/// The rules that one owner's packets can meet, in order. A packet that passes them all is allowed.
#[derive(Debug, Default)]
pub struct Matcher {
    steps: Vec<Step>,
    tables: Tables,
}

impl Matcher {
    /// For packets of any owner.
    pub fn whole(rules: &Rules, tables: &Tables) -> Self {
        let steps = rules.iter().flat_map(|(&number, same)| {
            same.iter().map(move |counted| Step { number, counted: counted.clone(), followed: false })
        });
        Self { steps: steps.collect(), tables: tables.clone() }
    }

    /// For one sliver's packets. It follows the jumps that they all take and stops at the rule that they all meet,
    /// so neither its size nor the time to build it grows with other slivers' blocks.
    pub fn for_sliver(rules: &Rules, tables: &Tables, sliver: SliverId) -> Self {
        let mut matcher = Self::default();
        let mut from = 0;
        // A jump that only some packets take leads past whatever stops the others.
        let mut branched = false;
        'jump: loop {
            for (&number, same) in rules.range(from..) {
                for counted in same.iter().filter(|counted| counted.rule.sliver().is_none_or(|only| only == sliver)) {
                    let (certain, argument) = matcher.settle(&counted.rule, tables, sliver);
                    let (certain, target) = (certain && !branched, jump_target(counted.rule.action, number, argument));
                    matcher.steps.push(Step {
                        number,
                        counted: counted.clone(),
                        followed: certain && target.is_some(),
                    });
                    match target {
                        Some(target) if certain => {
                            from = target;
                            continue 'jump;
                        }
                        Some(_) => branched = true,
                        None if certain && verdict(counted.rule.action).is_some() => return matcher,
                        None => {}
                    }
                }
            }
            return matcher;
        }
    }

    /// Copies the entries that `rule` looks up. Returns whether all of the sliver's packets match, and `tablearg`.
    fn settle(&mut self, rule: &Rule, tables: &Tables, sliver: SliverId) -> (bool, Option<u32>) {
        let mut argument = None;
        for test in rule.clauses.iter().flatten() {
            if let Test::LookupSliver(table) = *test
                && let Some(&value) = tables.get(&(table, sliver))
            {
                self.tables.insert((table, sliver), value);
                argument = Some(value);
            }
        }
        let certain = |clause: &Vec<Test>| matches!(clause[..], [ref test] if self.about(test, sliver) == Some(true));
        (rule.clauses.iter().all(certain), argument)
    }

    /// The outcome of a test that depends on the owner alone.
    pub fn about(&self, test: &Test, sliver: SliverId) -> Option<bool> {
        match *test {
            Test::Sliver(only) => Some(only == sliver),
            Test::LookupSliver(table) => Some(self.tables.contains_key(&(table, sliver))),
            _ => None,
        }
    }

    /// The rules that can still tell one packet from another.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.steps.iter().filter(|step| !step.followed).map(|step| &step.counted.rule)
    }

    /// Calls `matched` for each rule that the packet matches, the deciding one last.
    pub fn decide(&self, flow: &Flow, mut matched: impl FnMut(&CountedRule)) -> Verdict {
        let mut next = 0;
        while let Some(Step { number, counted, .. }) = self.steps.get(next) {
            next += 1;
            let mut argument = None;
            let mut lookup =
                |table, sliver| self.tables.get(&(table, sliver)).inspect(|&&value| argument = Some(value)).is_some();
            if !counted.rule.clauses.iter().all(|clause| clause.iter().any(|test| test.holds(flow, &mut lookup))) {
                continue;
            }
            matched(counted);
            if let Some(verdict) = verdict(counted.rule.action) {
                return verdict;
            }
            if let Some(target) = jump_target(counted.rule.action, *number, argument) {
                next = self.steps.partition_point(|step| step.number < target);
            }
        }
        Verdict::Allow
    }
}

/// What a rule with this action decides, if it ends the search.
pub fn verdict(action: Action) -> Option<Verdict> {
    match action {
        Action::Allow => Some(Verdict::Allow),
        Action::Deny => Some(Verdict::Deny),
        Action::Pipe(pipe) => Some(Verdict::Pipe(pipe)),
        Action::Count | Action::SkipTo(_) | Action::SkipToTableArg => None,
    }
}

/// A jump never goes backwards.
fn jump_target(action: Action, from: RuleNumber, argument: Option<u32>) -> Option<RuleNumber> {
    let target = match action {
        Action::SkipTo(target) => target,
        Action::SkipToTableArg => argument?,
        _ => return None,
    };
    Some(target.max(from + 1))
}
