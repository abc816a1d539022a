//! Carries out a batch's commands on a ruleset, short of committing them. No I/O.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use dummynet_model::matcher::CountedRule;
use dummynet_model::rule::{Action, PipeNumber, Rule, RuleNumber};
use ipfw::protocol::{Batch, PipeStats};
use ipfw::{Command, Files, NumericOnly, Refusal, Status, listing};

use super::ruleset::Ruleset;

const AUTOMATIC_STEP: RuleNumber = 100;

/// What a batch does beyond changing the ruleset.
#[derive(Default)]
pub(super) struct Effects {
    pub output: String,
    /// Pipes whose packets and counters go, even if the batch makes a new pipe of the same number.
    pub deleted_pipes: BTreeSet<PipeNumber>,
    pub zeroed_pipes: BTreeSet<PipeNumber>,
    pub zeroed_rules: Vec<Arc<CountedRule>>,
}

pub(super) struct Draft<'a> {
    ruleset: &'a mut Ruleset,
    quiet: bool,
    /// Rules that this batch deleted. One that comes back keeps its counters.
    retired: HashMap<Rule, Vec<Arc<CountedRule>>>,
    effects: Effects,
}

impl<'a> Draft<'a> {
    /// The caller settles the ruleset afterwards, whatever the outcome.
    pub(super) fn run(
        ruleset: &'a mut Ruleset,
        batch: &Batch,
        stats: impl Fn(&[PipeNumber]) -> Vec<Option<PipeStats>>,
    ) -> Result<Effects, Refusal> {
        let mut draft = Self { ruleset, quiet: batch.quiet, retired: HashMap::new(), effects: Effects::default() };
        if batch.replace {
            draft.clear();
        }
        let files = Files::new(&batch.files);
        for (index, line) in batch.commands.iter().enumerate() {
            Command::parse(line, &NumericOnly, &files)
                .and_then(|command| draft.execute(command, &stats))
                .map_err(|refusal| Refusal { command: Some(index), ..refusal })?;
        }
        Ok(draft.effects)
    }

    /// Empties the ruleset, for a batch that describes all of it.
    fn clear(&mut self) {
        self.flush_rules();
        self.ruleset.pipes.remove_where(|_| true);
        self.ruleset.tables.remove_where(|_| true);
        self.ruleset.slivers.remove_where(|_| true);
        self.ruleset.runs.remove_where(|_| true);
        self.ruleset.holders.remove_where(|_| true);
    }

    fn execute(
        &mut self,
        command: Command,
        stats: impl Fn(&[PipeNumber]) -> Vec<Option<PipeStats>>,
    ) -> Result<(), Refusal> {
        match command {
            Command::Add { number, rule } => self.add(number, rule)?,
            Command::Delete(numbers) => numbers.into_iter().try_for_each(|number| self.delete(number))?,
            Command::Zero(numbers) => self.zero(numbers)?,
            Command::Flush => {
                self.flush_rules();
                self.confirm("Flushed all rules.\n");
            }
            Command::List { counters, ranges } => self.list(counters, ranges)?,
            Command::PipeConfig(number, config) => drop(self.ruleset.pipes.set(number, Some(*config))),
            Command::PipeDelete(numbers) => self.delete_pipes(numbers)?,
            Command::PipeFlush => self.delete_pipes(Vec::new())?,
            Command::PipeZero(numbers) => self.effects.zeroed_pipes.extend(self.existing_pipes(numbers)?),
            Command::PipeShow(numbers) => {
                let numbers = self.pipes_or_all(numbers);
                for (number, stats) in numbers.iter().zip(stats(&numbers)) {
                    if let Some(config) = self.ruleset.pipes.get(number) {
                        self.effects.output += &listing::pipe(*number, config, &stats.unwrap_or_default());
                    }
                }
            }
            Command::TableAdd { table, key, value } => {
                if self.ruleset.tables.set((table, key), Some(value)).is_some() && !self.quiet {
                    return Err(Status::Table.because(format!("table {table} has {key} already; replace it with -q")));
                }
            }
            Command::TableDelete { table, key } => {
                let missing =
                    || Status::Table.because(format!("table {table} has no entry {key}; see table {table} list"));
                self.ruleset.tables.set((table, key), None).ok_or_else(missing)?;
            }
            Command::TableFlush(table) => self.ruleset.tables.remove_where(|key| key.0 == table),
            Command::TableList(table) => {
                let entries = self.ruleset.tables.range((table, 0)..=(table, u32::MAX));
                self.effects.output.extend(entries.map(|(&(_, key), &value)| listing::table_entry(key, value)));
            }
            Command::SliverConfig(sliver, config) => self.ruleset.define_sliver(sliver, config)?,
            Command::SliverRun { sliver, run, cgroup } => self.ruleset.define_run(sliver, run, cgroup)?,
            Command::SliverDelete(sliver) => self.ruleset.delete_sliver(sliver)?,
            Command::SliverList => self.effects.output += &self.ruleset.list_slivers(),
        }
        Ok(())
    }

    fn confirm(&mut self, text: &str) {
        if !self.quiet {
            self.effects.output += text;
        }
    }

    fn add(&mut self, number: Option<RuleNumber>, rule: Rule) -> Result<(), Refusal> {
        let last = self.ruleset.last_number();
        let highest = self.ruleset.rules.range(..=last).next_back().map_or(0, |(number, _)| *number);
        let number = number.unwrap_or_else(|| highest.saturating_add(AUTOMATIC_STEP).min(last));
        if number > last {
            return Err(Status::BadValue.because(format!("{number}: expected a rule number from 1 to {last}")));
        }
        if let Action::Pipe(pipe) = rule.action {
            self.claim_pipe(pipe, &rule)?;
        }
        let counted = self.retired.get_mut(&rule).and_then(Vec::pop).unwrap_or_else(|| CountedRule::new(rule));
        if !self.quiet {
            self.effects.output += &listing::rules(&[(number, &counted)], false);
        }
        let mut same = self.ruleset.rules.set(number, None).unwrap_or_default();
        same.push(counted);
        self.ruleset.rules.set(number, Some(same));
        Ok(())
    }

    /// Every pipe has one owner, so that no sliver can feed another's.
    fn claim_pipe(&mut self, pipe: PipeNumber, rule: &Rule) -> Result<(), Refusal> {
        let unowned = || Status::Unavailable.because(format!("pipe {pipe} needs an owner; add sliver ID to the rule"));
        let owner = self.ruleset.owner_of(rule).ok_or_else(unowned)?;
        let (current, rules) = self.ruleset.users.get(&pipe).copied().unwrap_or((owner, 0));
        if current != owner {
            return Err(Status::Unavailable.because(format!("pipe {pipe} belongs to sliver {current}; use another")));
        }
        self.ruleset.users.set(pipe, Some((owner, rules + 1)));
        Ok(())
    }

    fn delete(&mut self, number: RuleNumber) -> Result<(), Refusal> {
        if !self.ruleset.rules.contains_key(&number) {
            return Err(no_rule(number));
        }
        if number > self.ruleset.last_number() {
            return Err(Status::Unavailable.because(format!("rule {number} is fixed; add a rule before it instead")));
        }
        self.retire(number);
        Ok(())
    }

    fn flush_rules(&mut self) {
        let numbers: Vec<_> = self.ruleset.rules.range(..=self.ruleset.last_number()).map(|rule| *rule.0).collect();
        numbers.into_iter().for_each(|number| self.retire(number));
    }

    fn retire(&mut self, number: RuleNumber) {
        for counted in self.ruleset.rules.set(number, None).unwrap_or_default() {
            if let Action::Pipe(pipe) = counted.rule.action {
                let fewer = self.ruleset.users.get(&pipe).map(|&(owner, rules)| (owner, rules - 1));
                self.ruleset.users.set(pipe, fewer.filter(|&(_, rules)| rules > 0));
            }
            self.retired.entry(counted.rule.clone()).or_default().push(counted);
        }
    }

    fn zero(&mut self, numbers: Vec<RuleNumber>) -> Result<(), Refusal> {
        if numbers.is_empty() {
            self.effects.zeroed_rules.extend(self.ruleset.rules.values().flatten().cloned());
            self.confirm("Accounting cleared.\n");
        }
        for number in numbers {
            self.effects.zeroed_rules.extend(self.ruleset.rules.get(&number).cloned().ok_or_else(|| no_rule(number))?);
            self.confirm(&format!("Entry {number} cleared.\n"));
        }
        Ok(())
    }

    fn list(&mut self, counters: bool, ranges: Vec<RangeInclusive<RuleNumber>>) -> Result<(), Refusal> {
        let mut found = Vec::new();
        for range in if ranges.is_empty() { vec![0..=RuleNumber::MAX] } else { ranges } {
            if range.start() == range.end() && !self.ruleset.rules.contains_key(range.start()) {
                return Err(no_rule(*range.start()));
            }
            let same = self.ruleset.rules.range(range);
            found.extend(same.flat_map(|(&number, same)| same.iter().map(move |counted| (number, &**counted))));
        }
        self.effects.output += &listing::rules(&found, counters);
        Ok(())
    }

    fn pipes_or_all(&self, numbers: Vec<PipeNumber>) -> Vec<PipeNumber> {
        if numbers.is_empty() { self.ruleset.pipes.keys().copied().collect() } else { numbers }
    }

    fn existing_pipes(&self, numbers: Vec<PipeNumber>) -> Result<Vec<PipeNumber>, Refusal> {
        match numbers.iter().find(|number| !self.ruleset.pipes.contains_key(number)) {
            Some(missing) => Err(Status::Pipe.because(format!("pipe {missing} does not exist; see pipe show"))),
            None => Ok(self.pipes_or_all(numbers)),
        }
    }

    fn delete_pipes(&mut self, numbers: Vec<PipeNumber>) -> Result<(), Refusal> {
        for number in self.existing_pipes(numbers)? {
            self.ruleset.pipes.set(number, None);
            self.effects.deleted_pipes.insert(number);
        }
        Ok(())
    }
}

fn no_rule(number: RuleNumber) -> Refusal {
    Status::Unavailable.because(format!("rule {number} does not exist; see list"))
}
