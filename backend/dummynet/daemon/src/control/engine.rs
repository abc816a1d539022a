//! Answers requests, and commits each batch to the packet thread and the classifier, or to neither.

use dummynet_model::entries::Pattern;
use ipfw::protocol::{Answer, Batch, EngineStatus, EntryReport, Request, RulesetName};
use ipfw::script;
use ipfw::{Refusal, Status, Switch, options_text, parse_match, pattern_text};

use super::draft::{Draft, Effects, StatsSource, entry_text, ranked_entries};
use super::dump::{self, SavedBatch};
use super::packet_path::{PacketPath, Prepared};
use super::prebuilt::Prebuilt;
use super::ruleset::Ruleset;
use crate::kernel::Covered;
use crate::packets::Space;
use crate::{log, random};

/// The number of commands after which the memory that they used is worth returning to the system.
const LARGE_BATCH: usize = 10_000;

pub(crate) struct Engine {
    rulesets: [Ruleset; 2],
    path: PacketPath,
    instance: u64,
    /// Why the ruleset that was to persist is not there.
    restore_problem: Option<String>,
    /// What the node's settings do to emulation, and cannot be kept from.
    settings_problem: Option<String>,
}

impl Engine {
    pub(crate) fn new(path: PacketPath, settings_problem: Option<String>) -> Self {
        if !path.workers.realtime {
            log("real-time priority is not allowed here, so a busy node will make packets late");
        }
        let rulesets = [RulesetName::Admin, RulesetName::Slivers].map(Ruleset::new);
        Self { rulesets, path, instance: random(), restore_problem: None, settings_problem }
    }

    /// Brings back the administrator's ruleset, if it was to persist. One that is refused keeps no sliver waiting.
    pub(crate) fn restore(&mut self) {
        let loaded = self.path.state_dir.load().map_err(|error| Status::Unavailable.because(error.to_string()));
        let restored = loaded.and_then(|text| text.map_or(Ok(()), |text| self.load(&SavedBatch::parse(&text)?, false)));
        if let Err(refusal) = restored {
            let file = self.path.state_dir.set_aside();
            let problem = format!(
                "the saved ruleset was not loaded ({refusal}); mend {0}, and run: ipfw {0}; ipfw enable persist",
                file.display()
            );
            log(&problem);
            self.restore_problem = Some(problem);
        }
    }

    /// Re-injects the packets that the engine holds.
    pub(crate) fn stop(&self) {
        self.path.workers.release_all();
    }

    /// Waits for an answer from every packet thread, and so returns only if none is stuck.
    pub(crate) fn await_packet_thread(&self) {
        self.path.workers.usage();
    }

    pub(super) fn run_batch(&mut self, batch: Batch, prebuilt: &mut Prebuilt) -> Result<Answer, Refusal> {
        let (output, is_large) = (self.commit(&batch, prebuilt, true), batch.commands.len() >= LARGE_BATCH);
        drop(batch);
        if is_large {
            crate::allocator::return_freed_memory();
        }
        Ok(Answer::Output { output: output? })
    }

    /// Answers the requests that the socket does not deal with itself.
    pub(super) fn answer(&mut self, request: Request) -> Result<Answer, Refusal> {
        self.path.recordings.sweep();
        Ok(match request {
            Request::Run(_)
            | Request::LinkOptions { .. }
            | Request::Prepare { .. }
            | Request::RulesetRecordings { .. } => unreachable!("see the socket"),
            Request::RestoreRuleset { text, check } => {
                let mut saved = text.as_deref().map_or_else(|| Ok(SavedBatch::empty()), SavedBatch::parse)?;
                saved.batch.check = check;
                self.load(&saved, true)?;
                Answer::Output { output: String::new() }
            }
            Request::Capture { ruleset, pipes, order } => {
                let ids = Vec::from_iter(pipes.iter().map(|&number| Space::of(ruleset).id(number)));
                Answer::Captured { captured: self.path.capture(&ids, order) }
            }
            Request::Moved { ruleset } => Answer::Moved { moved: self.path.take_moved(ruleset) },
            Request::Stats { ruleset, pipes } => {
                let numbers = pipes.unwrap_or_else(|| self.path.take_moved(ruleset));
                let ids: Vec<_> = numbers.iter().map(|&number| Space::of(ruleset).id(number)).collect();
                let found = numbers.iter().zip(self.path.stats_if_any(&ids));
                let pipes = found.filter_map(|(number, stats)| Some((*number, stats?))).collect();
                Answer::Stats { pipes, faults: self.path.faults() }
            }
            Request::Entries { search, pattern, offset, limit } => {
                let only = pattern.as_deref().map(parse_match).transpose()?;
                self.entries(&search.to_lowercase(), only, offset, limit)
            }
            Request::Status => Answer::Status(self.status()),
        })
    }

    fn entries(&self, search: &str, only: Option<Pattern>, offset: usize, limit: usize) -> Answer {
        let admin = &self.rulesets[RulesetName::Admin as usize].admin;
        let is_wanted = |entry: &_| search.is_empty() || entry_text(admin, *entry).to_lowercase().contains(search);
        let found: Vec<_> = match &only {
            Some(pattern) => {
                Vec::from_iter(admin.entries.get(pattern).map(|&number| (Space::Entry.id(number), pattern)))
            }
            None => ranked_entries(admin).filter(is_wanted).collect(),
        };
        let (total, page) = (found.len(), Vec::from_iter(found.into_iter().skip(offset).take(limit)));
        let stats = self.path.stats(&Vec::from_iter(page.iter().map(|entry| entry.0)));
        let entries = page.into_iter().zip(stats).map(|((id, pattern), counters)| EntryReport {
            pattern: pattern_text(pattern),
            options: options_text(&admin.links[&id]),
            counters,
        });
        Answer::Entries {
            entries: entries.collect(),
            total,
            enabled: admin.is_on(Switch::Entries),
            persists: admin.is_on(Switch::Persist),
        }
    }

    fn status(&self) -> EngineStatus {
        self.path.coverage.await_news();
        let Covered { method, interfaces, wire_problems, .. } = self.path.coverage.covered();
        EngineStatus {
            instance: format!("{:016x}", self.instance),
            pid: std::process::id(),
            release: env!("CARGO_PKG_VERSION").into(),
            attach: method.into(),
            realtime: self.path.workers.realtime,
            workers: self.path.workers.count(),
            interfaces,
            faults: self.path.faults(),
            admin_problems: self
                .restore_problem
                .iter()
                .chain(&self.settings_problem)
                .cloned()
                .chain(wire_problems)
                .collect(),
            unseen: self.path.unseen(),
            usage: self.path.workers.usage(),
            rules: self.rulesets.iter().flat_map(|ruleset| ruleset.rules.values()).map(Vec::len).sum(),
            slivers: self.rulesets[RulesetName::Slivers as usize].slivers.len(),
            selector_chunks: self.path.steering.chunks_in_use,
        }
    }

    fn load(&mut self, saved: &SavedBatch, may_save: bool) -> Result<(), Refusal> {
        self.commit(&saved.batch, &mut Prebuilt::default(), may_save).map(drop).map_err(|refusal| {
            match refusal.command.and_then(|place| saved.line_numbers.get(place)) {
                Some(&number) => script::at_line(number, refusal),
                None => refusal,
            }
        })
    }

    fn commit(&mut self, batch: &Batch, prebuilt: &mut Prebuilt, may_save: bool) -> Result<String, Refusal> {
        // What is acknowledged must hold on an interface that appeared just before it was asked.
        self.path.coverage.await_news();
        let prepared = self.prepare(batch, prebuilt, may_save && !batch.check);
        let ruleset = &mut self.rulesets[batch.ruleset as usize];
        let is_touched = ruleset.is_touched();
        ruleset.settle(prepared.is_ok() && !batch.check);
        if is_touched && batch.ruleset == RulesetName::Admin {
            dump::forget_unused(ruleset);
            self.restore_problem.take_if(|_| ruleset.admin.is_on(Switch::Persist));
        }
        let (prepared, effects) = prepared?;
        if !batch.check {
            effects.zeroed_rules.iter().for_each(|rule| rule.zero());
            if let Err(error) = self.path.install(prepared) {
                // Half a change must not stand. Ending lets traffic flow, and the backend starts over from its database.
                log(&format!("the kernel refused a change, so the engine stops: {error:#}"));
                self.stop();
                std::process::exit(1);
            }
            // An interface may have to be attached to.
            self.path.coverage.await_news();
        }
        Ok(effects.output)
    }

    /// Everything that can refuse the batch. What is to persist is on disk before it takes effect.
    fn prepare(&mut self, batch: &Batch, prebuilt: &mut Prebuilt, saves: bool) -> Result<(Prepared, Effects), Refusal> {
        let ruleset = &mut self.rulesets[batch.ruleset as usize];
        let effects = Draft::run(ruleset, batch, prebuilt, &self.path)?;
        let prepared = self.path.prepare(ruleset, batch, prebuilt, &effects)?;
        let persists = ruleset.admin.is_on(Switch::Persist);
        let is_switched = ruleset.admin.flipped.changed().any(|(switch, _)| switch == Switch::Persist);
        if saves && (is_switched || (persists && ruleset.is_touched())) {
            self.path.state_dir.save(persists.then(|| dump::whole(ruleset)).as_deref()).map_err(|error| {
                let file = self.path.state_dir.ruleset_file();
                Status::Unavailable.because(format!(
                    "cannot write {} ({error}), so nothing was changed; make room, or disable persist",
                    file.display()
                ))
            })?;
        }
        Ok((prepared, effects))
    }
}
