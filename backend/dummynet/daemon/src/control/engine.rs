//! Answers requests, and commits each batch to the packet thread and the classifier, or to neither.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use dummynet_model::rule::PipeNumber;
use dummynet_model::trace::Cue;
use dummynet_model::{Pipe, PipeConfig};
use ipfw::protocol::{Answer, Batch, Captured, EngineStatus, PipeStats, Request, RulesetName};
use ipfw::{Recordings, Refusal, Status};

use super::draft::{Draft, Effects};
use super::plan::Plan;
use super::ruleset::Ruleset;
use crate::kernel::{Coverage, Covered, Misses, Steering};
use crate::log;
use crate::packets::{self, PipeId, TapOrder, Worker};

pub(crate) struct Engine {
    rulesets: [Ruleset; 2],
    coverage: Arc<Coverage>,
    path: PacketPath,
    instance: u64,
}

/// The two halves of the packet path, which count apart.
struct PacketPath {
    steering: Steering,
    worker: Worker,
    recordings: Recordings,
    /// As last reported among the pipes that moved.
    reported_misses: HashMap<PipeId, Misses>,
}

fn random() -> u64 {
    getrandom::u64().expect("Linux has getrandom")
}

impl Engine {
    pub(crate) fn new(coverage: Arc<Coverage>, steering: Steering, worker: Worker, recordings: Recordings) -> Self {
        if !worker.realtime {
            log("real-time priority is not allowed here, so a busy node will make packets late");
        }
        let rulesets = [RulesetName::Admin, RulesetName::Slivers].map(Ruleset::new);
        let path = PacketPath { steering, worker, recordings, reported_misses: HashMap::new() };
        Self { rulesets, coverage, path, instance: random() }
    }

    /// Gives back the packets that it holds.
    pub(crate) fn stop(&self) {
        self.path.worker.release_all();
    }

    /// Returns only if that thread still takes calls.
    pub(crate) fn await_packet_thread(&self) {
        self.path.worker.usage();
    }

    pub(super) fn answer(&mut self, request: Request) -> Result<Answer, Refusal> {
        self.path.recordings.sweep();
        Ok(match request {
            Request::Run(batch) => Answer::Output { output: self.run(&batch)? },
            Request::LinkOptions { words, files, course } => Answer::link_options(&words, &files, course)?,
            Request::Capture { ruleset, pipes, id, snap_bytes, stop } => {
                let orders =
                    pipes.iter().map(|&number| TapOrder { pipe: PipeId { ruleset, number }, id, snap_bytes, stop });
                Answer::Captured { captured: self.path.capture(orders.collect()) }
            }
            Request::Stats { ruleset, pipes } => {
                let numbers = pipes.unwrap_or_else(|| self.path.take_moved(ruleset));
                let found = numbers.iter().zip(self.path.stats(ruleset, &numbers));
                Answer::Stats { pipes: found.filter_map(|(number, stats)| Some((*number, stats?))).collect() }
            }
            Request::Status => Answer::Status(self.status()),
        })
    }

    fn status(&self) -> EngineStatus {
        self.coverage.await_news();
        let Covered { method, interfaces, problems } = self.coverage.covered();
        EngineStatus {
            instance: format!("{:016x}", self.instance),
            pid: std::process::id(),
            release: env!("CARGO_PKG_VERSION").into(),
            attach: method.into(),
            realtime: self.path.worker.realtime,
            interfaces,
            problems,
            usage: self.path.worker.usage(),
            rules: self.rulesets.iter().flat_map(|ruleset| ruleset.rules.values()).map(Vec::len).sum(),
            slivers: self.rulesets[RulesetName::Slivers as usize].slivers.len(),
            selector_chunks: self.path.steering.chunks_in_use,
        }
    }

    fn run(&mut self, batch: &Batch) -> Result<String, Refusal> {
        // What is acknowledged must hold on an interface that appeared just before it was asked.
        self.coverage.await_news();
        let ruleset = &mut self.rulesets[batch.ruleset as usize];
        let prepared = self.path.prepare(ruleset, batch);
        ruleset.settle(prepared.is_ok() && !batch.check);
        let (plan, effects) = prepared?;
        if !batch.check {
            effects.zeroed_rules.iter().for_each(|rule| rule.zero());
            if let Err(error) = self.path.install(plan) {
                // Half a change must not stand. Ending lets traffic flow, and the backend starts over from its database.
                log(&format!("the kernel refused a change, so the engine stops: {error:#}"));
                self.stop();
                std::process::exit(1);
            }
            // A sliver's interface may have to be attached to.
            self.coverage.await_news();
        }
        Ok(effects.output)
    }
}

impl PacketPath {
    /// Everything that can refuse the batch.
    fn prepare(&mut self, ruleset: &mut Ruleset, batch: &Batch) -> Result<(Plan, Effects), Refusal> {
        let effects = Draft::run(ruleset, batch, |numbers| self.stats(batch.ruleset, numbers))?;
        // One moment for the whole batch, so that a link's two directions keep step.
        let (now, unix_now) = (packets::now(), Some(packets::unix_now()));
        let plan = Plan::new(ruleset, batch, &effects, |number, config| {
            let resume = batch.restore.get(&number.to_string()).and_then(|stats| stats.trace.as_ref());
            self.build(config, batch, Cue { now, unix_now, recording: None, resume })
        })?;
        if !self.steering.has_room(&plan.selectors, plan.holders.iter().filter(|(_, holder)| holder.is_some()).count())
        {
            return Err(Status::Unavailable.because("the classifier's table is full; delete links or rules first"));
        }
        Ok((plan, effects))
    }

    fn build(&mut self, config: &PipeConfig, batch: &Batch, mut cue: Cue) -> Result<Pipe, Refusal> {
        match (config.replay.recorded(), &batch.recordings) {
            (Some(recorded), Some(directory)) => match self.recordings.load(directory, recorded) {
                Ok(recording) => cue.recording = Some(recording),
                // One lost file must not keep a whole node's links from coming back. Its pipe counts underruns.
                Err(refusal) if batch.replace => log(&refusal.message),
                Err(refusal) => return Err(refusal),
            },
            (Some(_), None) if !batch.check => {
                return Err(Status::Usage.because("the request does not say where its traces' recordings are"));
            }
            _ => {}
        }
        Ok(Pipe::cued(config.clone(), random(), cue))
    }

    fn capture(&self, orders: Vec<TapOrder>) -> BTreeMap<PipeNumber, Captured> {
        let unix_at_zero_ns = packets::unix_now() - packets::now() as i64;
        let found = self.worker.capture(orders.clone()).into_iter().zip(orders);
        let found = found.filter_map(|(gathered, order)| Some((order.pipe.number, gathered?)));
        found
            .map(|(number, gathered)| {
                let (records, now_ns) = (BASE64_STANDARD.encode(gathered.records), gathered.until);
                (
                    number,
                    Captured { records, missed: gathered.missed, unix_at_zero_ns, now_ns, rate_bps: gathered.rate },
                )
            })
            .collect()
    }

    /// The packet thread comes first, so that it is ready for whatever the classifier starts to take.
    fn install(&mut self, plan: Plan) -> Result<()> {
        self.worker.apply(plan.updates);
        for (owner, direction, selector) in plan.selectors {
            self.steering.install(owner, direction, selector)?;
        }
        for pipe in plan.restarted {
            self.steering.forget_misses(pipe);
            self.reported_misses.remove(&pipe);
        }
        plan.holders.into_iter().try_for_each(|(identity, holder)| self.steering.set_holder(identity, holder))
    }

    fn stats(&self, ruleset: RulesetName, numbers: &[PipeNumber]) -> Vec<Option<PipeStats>> {
        let ids: Vec<_> = numbers.iter().map(|&number| PipeId { ruleset, number }).collect();
        let with_misses = |(counters, id): (Option<_>, _)| {
            let (mut stats, misses) = (PipeStats::from(counters?), self.steering.misses(id));
            stats.overload_drops += misses.overload_drops;
            stats.unemulated += misses.unemulated;
            Some(stats)
        };
        self.worker.counters(ids.clone()).into_iter().zip(ids).map(with_misses).collect()
    }

    fn take_moved(&mut self, ruleset: RulesetName) -> Vec<PipeNumber> {
        let mut moved = BTreeSet::from_iter(self.worker.take_moved(ruleset));
        for id in self.steering.pipes_with_misses().filter(|id| id.ruleset == ruleset) {
            let misses = self.steering.misses(id);
            if self.reported_misses.insert(id, misses) != Some(misses) {
                moved.insert(id.number);
            }
        }
        moved.into_iter().collect()
    }
}
