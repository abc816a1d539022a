//! Carries out a batch's commands on a ruleset, short of committing them. No I/O.

mod dummynet;
mod entries;
mod rules;
mod wires;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use dummynet_model::masks::FlowReport;
use dummynet_model::matcher::CountedRule;
use dummynet_model::rule::{HandlerNumber, Rule};
pub(super) use entries::{entry_text, ranked_entries};
use ipfw::protocol::{Batch, PipeStats, RulesetName};
use ipfw::{Command, Files, NumericOnly, Part, Refusal, SliverCommand, Status, Switch};
pub(super) use wires::wire_pipe;

use super::dump;
use super::prebuilt::Prebuilt;
use super::ruleset::Ruleset;
use crate::kernel::Fitness;
use crate::packets::{HandlerCounts, PipeId};

/// What commands can learn of the running engine.
pub(super) trait StatsSource {
    fn stats(&self, pipes: &[PipeId]) -> Vec<PipeStats>;
    fn flows(&self, pipes: &[PipeId]) -> Vec<Vec<FlowReport>>;
    fn handlers(&self) -> Vec<(HandlerNumber, HandlerCounts)>;
    /// Packets that went past the administrator's rules without the engine seeing them.
    fn unseen(&self) -> u64;
    fn spill(&self) -> String;
    /// Says whether an interface can be a wire's end, or `None` if there is no such interface.
    fn fitness(&self, interface: &str) -> Option<Fitness>;
    fn unix_at_zero(&self) -> i64;
}

/// What a batch does beyond changing the ruleset.
#[derive(Default)]
pub(super) struct Effects {
    pub output: String,
    /// Pipes whose packets and counters go, even if the batch makes a new pipe of the same number.
    pub deleted_pipes: BTreeSet<PipeId>,
    pub zeroed_pipes: BTreeSet<PipeId>,
    pub zeroed_rules: Vec<Arc<CountedRule>>,
    pub forgets_unseen: bool,
}

pub(super) struct Draft<'a> {
    ruleset: &'a mut Ruleset,
    batch: &'a Batch,
    source: &'a dyn StatsSource,
    /// Rules that this batch deleted. One that comes back keeps its counters.
    retired: HashMap<Rule, Vec<Arc<CountedRule>>>,
    effects: Effects,
}

impl<'a> Draft<'a> {
    /// The caller settles the ruleset afterwards, whatever the outcome.
    pub(super) fn run(
        ruleset: &'a mut Ruleset,
        batch: &'a Batch,
        prebuilt: &Prebuilt,
        source: &'a dyn StatsSource,
    ) -> Result<Effects, Refusal> {
        let mut draft = Self { ruleset, batch, source, retired: HashMap::new(), effects: Effects::default() };
        if batch.replace {
            draft.clear()?;
        }
        let files = Files::new(&batch.files);
        for (index, line) in batch.commands.iter().enumerate() {
            prebuilt
                .command(line)
                .map_or_else(|| Command::parse(line, &NumericOnly, &files), Ok)
                .and_then(|command| draft.execute(command))
                .map_err(|refusal| Refusal { command: Some(index), ..refusal })?;
        }
        if draft.ruleset.name == RulesetName::Admin {
            draft.link_queues()?;
            let admin = &mut draft.ruleset.admin;
            admin.texts.extend(files.into_canonical());
            admin.recordings.extend(batch.recordings.iter().chain(&batch.more_recordings).cloned());
        }
        Ok(draft.effects)
    }

    /// Empties the ruleset, for a batch that describes all of it.
    fn clear(&mut self) -> Result<(), Refusal> {
        self.flush_rules();
        self.flush_entries();
        self.delete_wires(self.ruleset.admin.wires.keys().copied().collect())?;
        let Ruleset { pipes, tables, slivers, runs, holders, admin, .. } = &mut *self.ruleset;
        [pipes, &mut admin.queues, &mut admin.scheds].into_iter().for_each(|part| part.clear());
        tables.clear();
        slivers.clear();
        runs.clear();
        holders.clear();
        Ok(())
    }

    fn execute(&mut self, command: Command) -> Result<(), Refusal> {
        let is_for_both = matches!(
            command,
            Command::Add { .. }
                | Command::Delete(_)
                | Command::Zero(_)
                | Command::Flush
                | Command::List { .. }
                | Command::Dummynet(Part::Pipe, _)
                | Command::Table(_)
                | Command::Sliver(_)
        );
        if !is_for_both {
            self.need_admin()?;
        }
        match command {
            Command::Add { number, rule } => self.add(number, rule)?,
            Command::Delete(numbers) => numbers.into_iter().try_for_each(|number| self.delete(number))?,
            Command::Zero(numbers) => self.zero(numbers)?,
            Command::Flush => {
                self.flush_rules();
                self.confirm("Flushed all rules.\n");
            }
            Command::List { counters, ranges } => self.list(counters, ranges)?,
            Command::Dummynet(part, verb) => self.dummynet(part, verb)?,
            Command::Wire(verb) => self.wire(verb)?,
            Command::Table(command) => self.table(command)?,
            Command::Entry(command) => self.entry(command)?,
            Command::Sliver(SliverCommand::Config(sliver, config)) => self.ruleset.define_sliver(sliver, config)?,
            Command::Sliver(SliverCommand::Run(sliver, run, cgroup)) => self.ruleset.define_run(sliver, run, cgroup)?,
            Command::Sliver(SliverCommand::Delete(sliver)) => self.ruleset.delete_sliver(sliver)?,
            Command::Sliver(SliverCommand::List) => self.effects.output += &self.ruleset.list_slivers(),
            Command::Switch(switch, is_on) => {
                _ = self.ruleset.admin.flipped.set(switch, (is_on == (switch == Switch::Persist)).then_some(()))
            }
            Command::SpillConfig(directories) => {
                _ = self.ruleset.admin.spill.set((), Some(directories).filter(|all| !all.is_empty()))
            }
            Command::SpillShow => self.effects.output += &self.source.spill(),
            Command::HandlerShow => self.show_handlers(),
            Command::Dump => self.effects.output += &dump::whole(self.ruleset),
        }
        Ok(())
    }

    fn need_admin(&self) -> Result<(), Refusal> {
        match self.ruleset.name {
            RulesetName::Admin => Ok(()),
            RulesetName::Slivers => {
                Err(Status::Usage.because("only the administrator's ruleset has that; leave out --slivers"))
            }
        }
    }

    fn confirm(&mut self, text: &str) {
        if !self.batch.quiet {
            self.effects.output += text;
        }
    }

    fn warn_of_unseen(&mut self) {
        if let (RulesetName::Admin, unseen @ 1..) = (self.ruleset.name, self.source.unseen()) {
            self.effects.output += &format!(" degraded: {unseen} packets went past the rules and entries unseen\n");
        }
    }

    fn show_handlers(&mut self) {
        self.effects.output += "handler    packets      drops  undecided program\n";
        for (number, HandlerCounts { is_attached, packets, drops, undecided }) in self.source.handlers() {
            let program = if is_attached { "attached" } else { "none" };
            self.effects.output += &format!("{number:7} {packets:10} {drops:10} {undecided:10} {program}\n");
        }
    }
}
