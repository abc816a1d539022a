//! Runs a packet down a list of rules.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ipnet::IpNet;

use crate::gate::Gates;
use crate::rule::{Action, Argument, HandlerNumber, Key, PipeNumber, QueueNumber, Rule, RuleNumber, TableNumber, Test};
use crate::{Details, Flow, Nanos, Probability, SliverId};

/// Every table's entries, from table and prefix to value.
pub type Tables = BTreeMap<(TableNumber, IpNet), u32>;

/// A rule with its counters, which the packet thread writes while others read.
#[derive(Debug)]
pub struct CountedRule {
    pub rule: Rule,
    packets: AtomicU64,
    bytes: AtomicU64,
    last_match: AtomicU64,
}

impl CountedRule {
    pub fn new(mut rule: Rule) -> Arc<Self> {
        rule.clauses.iter_mut().for_each(Vec::shrink_to_fit);
        rule.clauses.shrink_to_fit();
        Arc::new(Self {
            rule,
            packets: AtomicU64::default(),
            bytes: AtomicU64::default(),
            last_match: AtomicU64::default(),
        })
    }

    pub fn count(&self, now: Nanos, packets: u64, bytes: u64) {
        self.packets.fetch_add(packets, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
        self.last_match.store(now, Relaxed);
    }

    /// Packets and bytes.
    pub fn counters(&self) -> (u64, u64) {
        (self.packets.load(Relaxed), self.bytes.load(Relaxed))
    }

    pub fn last_match(&self) -> Option<Nanos> {
        (self.packets.load(Relaxed) > 0).then(|| self.last_match.load(Relaxed))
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
    Queue(QueueNumber),
    Handler(HandlerNumber),
}

/// Where in the rules a search goes on. It outlasts a change of the rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    number: RuleNumber,
    /// Among the rules of that number.
    index: u32,
}

/// One of a sliver's links that a packet matches. A link's rules share their number.
#[derive(Clone, Copy, Debug)]
pub struct LinkMatch<'a> {
    pub number: RuleNumber,
    pub rule: &'a CountedRule,
    pub verdict: Verdict,
}

#[derive(Debug)]
struct Step {
    place: Place,
    counted: Arc<CountedRule>,
    /// A jump that all packets take, to the very next step. It stays only to be counted.
    followed: bool,
}

/// The rules that one owner's packets can meet, in order. A packet that passes them all is allowed.
#[derive(Debug, Default)]
pub struct Matcher {
    steps: Vec<Step>,
    /// A gate for each step, so that a search passes most rules without looking at them.
    gates: Gates,
    tables: Tables,
    /// The prefix lengths that each table has.
    lengths: BTreeSet<(TableNumber, u8)>,
    has_chances: bool,
}

impl Matcher {
    /// Builds a matcher for packets of any owner.
    pub fn whole(rules: &Rules, tables: &Tables) -> Self {
        let steps = rules.iter().flat_map(|(&number, same)| {
            (0..).zip(same).map(move |(index, counted)| Step {
                place: Place { number, index },
                counted: counted.clone(),
                followed: false,
            })
        });
        let mut gates = Gates::default();
        rules.values().flatten().for_each(|counted| gates.push(&counted.rule));
        Self {
            steps: steps.collect(),
            gates,
            tables: tables.clone(),
            lengths: tables.keys().map(|(table, prefix)| (*table, prefix.prefix_len())).collect(),
            has_chances: rules.values().flatten().any(|counted| counted.rule.chance.is_some()),
        }
    }

    /// Builds a matcher for one sliver's packets. It follows the jumps that they all take and stops at the rule that
    /// they all meet, so neither its size nor the time to build it grows with other slivers' blocks.
    pub fn for_sliver(rules: &Rules, tables: &Tables, sliver: SliverId) -> Self {
        let mut matcher = Self::default();
        let mut from = 0;
        // A jump that only some packets take leads past whatever stops the others.
        let mut branched = false;
        'jump: loop {
            for (&number, same) in rules.range(from..) {
                for (index, counted) in (0..).zip(same) {
                    if counted.rule.sliver().is_some_and(|only| only != sliver) {
                        continue;
                    }
                    let (certain, argument) = matcher.settle(&counted.rule, tables, sliver);
                    let (certain, target) = (certain && !branched, jump_target(counted.rule.action, number, argument));
                    matcher.gates.push(&counted.rule);
                    matcher.steps.push(Step {
                        place: Place { number, index },
                        counted: counted.clone(),
                        followed: certain && target.is_some(),
                    });
                    match target {
                        Some(target) if certain => {
                            from = target;
                            continue 'jump;
                        }
                        Some(_) => branched = true,
                        None if certain && verdict(counted.rule.action, None).is_some() => return matcher,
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
            if let Test::Lookup(Key::Sliver, table) = *test
                && let Some((&key, &value)) = tables.get_key_value(&(table, Key::of_number(sliver).into()))
            {
                self.tables.insert(key, value);
                self.lengths.insert((table, key.1.prefix_len()));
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
            Test::Lookup(Key::Sliver, table) => Some(self.look_up(table, Key::of_number(sliver)).is_some()),
            _ => None,
        }
    }

    /// The rules that can still tell one packet from another.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.steps.iter().filter(|step| !step.followed).map(|step| &step.counted.rule)
    }

    /// Whether the segments of one packet may go different ways.
    pub fn has_chances(&self) -> bool {
        self.has_chances
    }

    /// Decides by a sliver's rules, which ask for no details. Calls `matched` for each rule that matches.
    pub fn decide(&self, flow: &Flow, matched: impl FnMut(&CountedRule)) -> Verdict {
        self.search(flow, &Details::default(), Place::default(), |_| true, matched).0
    }

    /// Like [`Self::decide`], but since runs nest, it finds every run's link that matches, in the order of the rules.
    /// Another link is found only if there is none of those. `passed` is given the rules that match and decide nothing.
    pub fn find_links<'a>(
        &'a self,
        flow: &Flow,
        mut passed: impl FnMut(&CountedRule),
        mut found: impl FnMut(LinkMatch<'a>),
    ) {
        let mut from = Place::default();
        loop {
            let mut last = None;
            let note = |counted| last.replace(counted).into_iter().for_each(&mut passed);
            let (verdict, next) = self.search(flow, &Details::default(), from, |_| true, note);
            let Some(rule) = last else { return };
            if next == Place::default() {
                return passed(rule);
            }
            let is_of_run = rule.rule.is_of_run();
            if is_of_run || from == Place::default() {
                found(LinkMatch { number: next.number, rule, verdict });
            }
            if !is_of_run {
                return;
            }
            from = next;
        }
    }

    /// Like [`Self::decide`], from any place. Also returns the place after the deciding rule.
    #[inline]
    pub fn search<'a>(
        &'a self,
        flow: &Flow,
        details: &Details,
        from: Place,
        mut happens: impl FnMut(Probability) -> bool,
        mut matched: impl FnMut(&'a CountedRule),
    ) -> (Verdict, Place) {
        let mut next = if from == Place::default() { 0 } else { self.steps.partition_point(|step| step.place < from) };
        while let Some(open) = self.gates.first_open(next, flow) {
            let Step { place, counted, followed } = &self.steps[open];
            next = open + 1;
            if *followed {
                matched(counted);
                continue;
            }
            let (rule, mut found) = (&counted.rule, None);
            let mut lookup = |table, key| self.look_up(table, key).inspect(|&value| found = Some(value));
            let holds =
                rule.clauses.iter().all(|clause| clause.iter().any(|test| test.holds(flow, details, &mut lookup)));
            if !holds || rule.chance.is_some_and(|chance| !happens(chance)) {
                continue;
            }
            matched(counted);
            if let Some(verdict) = verdict(rule.action, found) {
                return (verdict, Place { index: place.index + 1, ..*place });
            }
            if let Some(target) = jump_target(rule.action, place.number, found) {
                next = self.steps.partition_point(|step| step.place.number < target);
            }
        }
        (Verdict::Allow, Place::default())
    }

    /// The longest prefix wins.
    fn look_up(&self, table: TableNumber, key: IpAddr) -> Option<u32> {
        let mut lengths = self.lengths.range((table, 0)..=(table, u8::MAX)).rev();
        lengths.find_map(|&(_, length)| self.tables.get(&(table, IpNet::new(key, length).ok()?.trunc())).copied())
    }
}

fn number(argument: Argument, found: Option<u32>) -> Option<u32> {
    if let Argument::Number(number) = argument { Some(number) } else { found }
}

/// What a rule with this action decides, if it ends the search.
fn verdict(action: Action, found: Option<u32>) -> Option<Verdict> {
    match action {
        Action::Allow => Some(Verdict::Allow),
        Action::Deny => Some(Verdict::Deny),
        Action::Pipe(pipe) => number(pipe, found).map(Verdict::Pipe),
        Action::Queue(queue) => number(queue, found).map(Verdict::Queue),
        Action::Handler(handler) => Some(Verdict::Handler(handler)),
        Action::Count | Action::SkipTo(_) => None,
    }
}

/// A jump never goes backwards.
fn jump_target(action: Action, from: RuleNumber, found: Option<u32>) -> Option<RuleNumber> {
    let Action::SkipTo(target) = action else { return None };
    Some(number(target, found)?.max(from + 1))
}
