//! The other threads' end of the packet threads. Each method returns once they have done it.

use std::sync::{Arc, mpsc};

use anyhow::Result;
use dummynet_model::masks::FlowReport;
use dummynet_model::rule::{HandlerNumber, PipeNumber};
use dummynet_model::{MICROSECOND, Nanos};
use ipfw::protocol::{CaptureOrder, RulesetName, Usage};

use super::distribution::Distribution;
use super::emulator::{Emulator, Update};
use super::handlers::{Attachment, HandlerCounts};
use super::pipes::{Counters, PipeId};
use super::shard::{FIRST, Shard};
use super::worker::{self, WorkerHandle};
use crate::kernel::abi::OwnerId;
use crate::kernel::{Exits, Injector, Ring, privileges};
use crate::packets::core::taps::Gathered;
use crate::packets::thread::clock::now;
use crate::packets::thread::tuning;

/// How long a worker spends on a large request at a time. In between, packets move.
const JOB_SLICE: Nanos = 100 * MICROSECOND;

#[derive(Clone)]
pub(crate) struct Workers {
    handles: Arc<[WorkerHandle]>,
    shards: Shard,
    pub realtime: bool,
}

impl Workers {
    pub(crate) fn spawn(ends: Vec<(Ring, Injector)>, exits: &Exits) -> Result<Self> {
        tuning::allow_helpers_ahead();
        let shards = Shard { index: FIRST, workers: ends.len() };
        let mut workers = Self { handles: worker::spawn(ends, exits)?, shards, realtime: false };
        workers.realtime = !workers.ask_all(|_| tuning::ask_for_real_time()).contains(&false);
        workers.ask_all(|_| privileges::keep_only(privileges::FOR_PACKETS)).into_iter().collect::<Result<()>>()?;
        Ok(workers)
    }

    pub(crate) fn count(&self) -> usize {
        self.shards.workers
    }

    pub(crate) fn has_together(&self, owner: OwnerId, pipe: PipeId) -> bool {
        self.shards.of_owner(owner) == self.shards.of_owner(pipe.owner())
    }

    /// Applies updates. Each worker gets those that concern it, in their order.
    pub(crate) fn apply(&self, updates: Vec<Update>) {
        if self.count() == 1 {
            self.each(updates.into_iter().map(|update| (FIRST, update)), Emulator::apply);
            return;
        }
        let Distribution { pipes_and_settings, pairs, rules, deletions } = Distribution::new(self.shards, updates);
        self.each(pipes_and_settings, Emulator::apply);
        let common = self.each(pairs.iter().map(|&[first, _]| (self.shards.of_pipe(first), first)), Emulator::common);
        let seconds =
            pairs.iter().zip(common).map(|(&[_, second], common)| (self.shards.of_pipe(second), (second, common)));
        self.each(seconds, Emulator::share);
        self.each(rules, Emulator::apply);
        self.each(deletions, Emulator::apply);
    }

    /// Returns each pipe's counters, or `None` for a pipe that does not exist.
    pub(crate) fn counters(&self, pipes: Vec<PipeId>) -> Vec<Option<Counters>> {
        self.each(pipes.into_iter().map(|id| (self.shards.of_pipe(id), id)), Emulator::counters)
    }

    /// Fetches each capture, or `None` for a pipe that does not exist.
    pub(crate) fn capture(&self, pipes: &[PipeId], order: CaptureOrder) -> Vec<Option<Gathered>> {
        self.each(pipes.iter().map(|&id| (self.shards.of_pipe(id), (id, order))), Emulator::capture)
    }

    pub(crate) fn flows(&self, pipes: Vec<PipeId>) -> Vec<Vec<FlowReport>> {
        self.each(pipes.into_iter().map(|id| (self.shards.of_pipe(id), id)), Emulator::flows)
    }

    /// Attaches a program to a handler. Returns false if the number is in use.
    pub(crate) fn attach(&self, handler: HandlerNumber, attachment: Attachment) -> bool {
        self.call(FIRST, move |emulator| emulator.attach(handler, attachment))
    }

    pub(crate) fn handler_counts(&self) -> Vec<(HandlerNumber, HandlerCounts)> {
        self.call(FIRST, |emulator| emulator.handler_counts())
    }

    pub(crate) fn take_moved(&self, ruleset: RulesetName) -> Vec<PipeNumber> {
        self.ask_all(move |emulator| emulator.take_moved(ruleset)).concat()
    }

    pub(crate) fn usage(&self) -> Usage {
        self.ask_all(|emulator| emulator.usage()).into_iter().fold(Usage::default(), |mut sum, more| {
            (sum.taken, sum.returned) = (sum.taken + more.taken, sum.returned + more.returned);
            sum.pipes += more.pipes;
            for (sum, more) in [(&mut sum.held_bytes, more.held_bytes), (&mut sum.spilled_bytes, more.spilled_bytes)] {
                more.into_iter().for_each(|(owner, bytes)| *sum.entry(owner).or_default() += bytes);
            }
            sum
        })
    }

    /// Sends everything that the engine holds.
    pub(crate) fn release_all(&self) {
        self.ask_all(Emulator::release_all);
        let is_busy = || self.ask_all(|emulator| emulator.has_due()).contains(&true);
        while is_busy() || self.handles.iter().any(|handle| !handle.handoffs.is_empty()) || is_busy() {}
    }

    /// Runs `work` on each item, on the worker that the item names. The results are in the items' order.
    fn each<T: Send + 'static, R: Send + 'static>(
        &self,
        items: impl IntoIterator<Item = (usize, T)>,
        work: fn(&mut Emulator, T) -> R,
    ) -> Vec<R> {
        let (mut shares, mut order) = (Vec::from_iter(self.handles.iter().map(|_| Vec::new())), Vec::new());
        for (worker, item) in items {
            shares[worker].push(item);
            order.push(worker);
        }
        let results_of = |(worker, share): (usize, Vec<T>)| {
            let mut progress = (Vec::with_capacity(share.len()), share.into_iter());
            while progress.1.len() > 0 {
                progress = self.call(worker, move |emulator| {
                    let ((mut results, mut items), until) = (progress, now() + JOB_SLICE);
                    for item in items.by_ref() {
                        results.push(work(emulator, item));
                        if now() >= until {
                            break;
                        }
                    }
                    (results, items)
                });
            }
            progress.0.into_iter()
        };
        let mut results = Vec::from_iter(shares.into_iter().enumerate().map(results_of));
        order.into_iter().filter_map(|worker| results[worker].next()).collect()
    }

    fn ask_all<R: Send + 'static>(&self, job: impl Fn(&mut Emulator) -> R + Copy + Send + 'static) -> Vec<R> {
        (0..self.count()).map(|worker| self.call(worker, job)).collect()
    }

    fn call<R: Send + 'static>(&self, worker: usize, job: impl FnOnce(&mut Emulator) -> R + Send + 'static) -> R {
        const ALIVE: &str = "the packet threads run as long as the process";
        let ((answer, answered), handle) = (mpsc::sync_channel(1), &self.handles[worker]);
        handle.jobs.send(Box::new(move |emulator| answer.send(job(emulator)).expect("the caller waits"))).expect(ALIVE);
        handle.wakeup.write(1).expect(ALIVE);
        answered.recv().expect(ALIVE)
    }
}
