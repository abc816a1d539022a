//! The commands about rules and tables.

use std::ops::RangeInclusive;

use dummynet_model::matcher::CountedRule;
use dummynet_model::rule::{Action, Argument, PipeNumber, Rule, RuleNumber};
use ipfw::listing::{self, Style};
use ipfw::{Refusal, Status, TableCommand};

use super::Draft;

const AUTOMATIC_STEP: RuleNumber = 100;

impl Draft<'_> {
    pub(super) fn add(&mut self, number: Option<RuleNumber>, rule: Rule) -> Result<(), Refusal> {
        let last = self.ruleset.last_number();
        let highest = self.ruleset.rules.range(..=last).next_back().map_or(0, |(number, _)| *number);
        let number = number.unwrap_or_else(|| highest.saturating_add(AUTOMATIC_STEP).min(last));
        if number > last {
            return Err(Status::BadValue.because(format!("{number}: expected a rule number from 1 to {last}")));
        }
        if rule.chance.is_some()
            || matches!(rule.action, Action::Queue(_) | Action::Handler(_) | Action::Pipe(Argument::Found))
        {
            self.need_admin()?;
        }
        if let Action::Pipe(Argument::Number(pipe)) = rule.action {
            self.claim_pipe(pipe, &rule)?;
        }
        let counted = self.retired.get_mut(&rule).and_then(Vec::pop).unwrap_or_else(|| CountedRule::new(rule));
        if !self.batch.quiet {
            self.effects.output += &listing::rules(
                &[(number, &counted)],
                Style { counters: false, dates: false, seconds: false, ..self.batch.style },
                0,
            );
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

    pub(super) fn delete(&mut self, number: RuleNumber) -> Result<(), Refusal> {
        if !self.ruleset.rules.contains_key(&number) {
            return Err(no_rule(number));
        }
        if number > self.ruleset.last_number() {
            return Err(Status::Unavailable.because(format!("rule {number} is fixed; add a rule before it instead")));
        }
        self.retire(number);
        Ok(())
    }

    pub(super) fn flush_rules(&mut self) {
        let numbers: Vec<_> = self.ruleset.rules.range(..=self.ruleset.last_number()).map(|rule| *rule.0).collect();
        numbers.into_iter().for_each(|number| self.retire(number));
    }

    fn retire(&mut self, number: RuleNumber) {
        for counted in self.ruleset.rules.set(number, None).unwrap_or_default() {
            if let Action::Pipe(Argument::Number(pipe)) = counted.rule.action {
                let fewer = self.ruleset.users.get(&pipe).map(|&(owner, rules)| (owner, rules - 1));
                self.ruleset.users.set(pipe, fewer.filter(|&(_, rules)| rules > 0));
            }
            self.retired.entry(counted.rule.clone()).or_default().push(counted);
        }
    }

    pub(super) fn zero(&mut self, numbers: Vec<RuleNumber>) -> Result<(), Refusal> {
        if numbers.is_empty() {
            self.effects.zeroed_rules.extend(self.ruleset.rules.values().flatten().cloned());
            self.effects.forgets_unseen = true;
            self.confirm("Accounting cleared.\n");
        }
        for number in numbers {
            self.effects.zeroed_rules.extend(self.ruleset.rules.get(&number).cloned().ok_or_else(|| no_rule(number))?);
            self.confirm(&format!("Entry {number} cleared.\n"));
        }
        Ok(())
    }

    pub(super) fn list(&mut self, counters: bool, ranges: Vec<RangeInclusive<RuleNumber>>) -> Result<(), Refusal> {
        let mut found = Vec::new();
        for range in if ranges.is_empty() { vec![0..=RuleNumber::MAX] } else { ranges } {
            if range.start() == range.end() && !self.ruleset.rules.contains_key(range.start()) {
                return Err(no_rule(*range.start()));
            }
            let same = self.ruleset.rules.range(range);
            found.extend(same.flat_map(|(&number, same)| same.iter().map(move |counted| (number, &**counted))));
        }
        self.effects.output += &listing::rules(
            &found,
            Style { counters: counters || self.batch.style.counters, ..self.batch.style },
            self.source.unix_at_zero(),
        );
        Ok(())
    }

    pub(super) fn table(&mut self, command: TableCommand) -> Result<(), Refusal> {
        let tables = &mut self.ruleset.tables;
        match command {
            TableCommand::Add(table, key, value) => {
                if tables.set((table, key), Some(value)).is_some() && !self.batch.quiet {
                    return Err(Status::Table.because(format!("table {table} has {key} already; replace it with -q")));
                }
            }
            TableCommand::Delete(table, key) => {
                let missing =
                    || Status::Table.because(format!("table {table} has no entry {key}; see table {table} list"));
                tables.set((table, key), None).ok_or_else(missing)?;
            }
            TableCommand::Flush(only) => tables.remove_where(|key| only.is_none_or(|only| key.0 == only)),
            TableCommand::List(only) => {
                let mut heading = only;
                for (&(table, key), &value) in tables.iter().filter(|(key, _)| only.is_none_or(|only| key.0 == only)) {
                    if heading.replace(table) != Some(table) {
                        self.effects.output += &format!("---table({table})---\n");
                    }
                    self.effects.output += &listing::table_entry(key, value);
                }
            }
        }
        Ok(())
    }
}

fn no_rule(number: RuleNumber) -> Refusal {
    Status::Unavailable.because(format!("rule {number} does not exist; see list"))
}
