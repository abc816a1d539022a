//! Every pipe, with what the machine did to its packets, in order of their next deadlines. No I/O.

mod counters;
mod id;

use std::collections::VecDeque;
use std::sync::Arc;

use dummynet_model::masks::{FlowKey, FlowReport};
use dummynet_model::rule::{PipeNumber, QueueNumber};
use dummynet_model::{Event, Nanos, Packet, Pipe, PipeConfig, RadioState, SECOND, Shaper, Totals};
use ipfw::fidelity::Cause;
use ipfw::protocol::RulesetName;
use rustc_hash::FxHashMap;

use super::shares::Shares;
use super::timers::Timers;
use crate::kernel::abi::{ADMIN, OwnerId};
use crate::packets::core::accounts::Shortage;
use crate::packets::core::deadlines::{Deadlines, Slot};
use crate::packets::core::fidelity::Fidelity;
use crate::packets::core::judge::{Judge, SharedJudge, Thresholds};
pub(crate) use counters::Counters;
pub(crate) use id::{PipeId, Space};

/// The window over which a trace's rate is averaged in reports: the time between two of the backend's polls.
const RATE_WINDOW: Nanos = 2 * SECOND;
/// How long after a packet a pipe with a trace still counts as moved, so that a chart shows an outage that stops a
/// flow.
const WATCHED: Nanos = 60 * SECOND;

/// A pipe's MTU. Both workers of its sliver need it, since a SYN tells the other end what size may come back.
#[derive(Clone, Copy)]
pub(crate) struct Mtu {
    pub bytes: u32,
    pub is_stated: bool,
    pub is_blackhole: bool,
}

impl Mtu {
    pub(super) fn of(config: &PipeConfig) -> Self {
        Self { bytes: config.mtu, is_stated: config.is_mtu_stated, is_blackhole: config.blackhole }
    }
}

/// What the two directions of a link have in common, even on two workers.
pub(super) struct Common {
    judge: SharedJudge,
    radio: Option<RadioState>,
}

pub(super) enum Polled {
    Nothing,
    /// The deadline no longer counts, or must wait for the next round.
    Skipped,
    Ran(PipeId, Nanos),
}

struct Running {
    pipe: Shaper,
    /// The owner who pays for the pipe's work. It follows from the pipe's number, until a packet tells.
    owner: OwnerId,
    fidelity: Fidelity,
    thresholds: Thresholds,
    /// Judges the lateness of both directions of its link together.
    link_judge: SharedJudge,
    /// The pipe that reports what `link_judge` finds.
    first_of_link: PipeNumber,
    /// Segments that have yet to enter.
    paced: u64,
    /// The pipe's slots in `Pipes::deadlines`: one for the model, and one for what it has spilled.
    scheduled: Slot,
    alarm: Slot,
    /// The pipe's slot in `Pipes::timers`. That time is far off, so it stays while packets come and go.
    timer: Slot,
    last_packet: Option<Nanos>,
    clock: Nanos,
    /// Listed in `Pipes::moved`.
    moved: bool,
}

impl Running {
    fn is_due_at(&self, deadline: Nanos) -> bool {
        self.scheduled.is_at(deadline) || self.alarm.is_at(deadline)
    }
}

#[derive(Default)]
pub(crate) struct Pipes {
    running: FxHashMap<PipeId, Box<Running>>,
    /// The pipes that this worker's slivers have on their other worker.
    elsewhere: FxHashMap<PipeId, Mtu>,
    deadlines: Deadlines<PipeId>,
    pub(super) shares: Shares,
    pub(super) timers: Timers,
    /// Deleted, and not yet empty.
    leaving: VecDeque<Box<Running>>,
    /// The pipes whose counters moved since `take_moved`, by ruleset.
    moved: [Vec<PipeNumber>; 2],
    /// The time of what is counted.
    pub(super) now: Nanos,
    /// The names of the node's qdiscs, by interface.
    pub(super) real_queue_names: FxHashMap<u32, Arc<str>>,
}

impl Pipes {
    pub(super) fn create(&mut self, id: PipeId, pipe: Shaper) {
        let mut timer = Slot::default();
        self.timers.by_time.schedule(&mut timer, pipe.whole.next_timer(), (id.owner(), id));
        let running = Running {
            pipe,
            owner: id.owner(),
            fidelity: Fidelity::default(),
            thresholds: Thresholds::default(),
            link_judge: SharedJudge::default(),
            first_of_link: id.number,
            paced: 0,
            scheduled: Slot::default(),
            timer,
            alarm: Slot::default(),
            last_packet: None,
            clock: 0,
            moved: false,
        };
        self.running.insert(id, running.into());
    }

    pub(super) fn set_thresholds(&mut self, id: PipeId, first_of_link: PipeNumber, thresholds: Thresholds) {
        let Some(running) = self.running.get_mut(&id) else { return };
        running.thresholds = thresholds;
        let former_first = std::mem::replace(&mut running.first_of_link, first_of_link);
        if former_first != first_of_link {
            // The link has gained or lost a direction. What this pipe has reported so far stays with it.
            let former_judge = std::mem::take(&mut running.link_judge);
            if former_first == id.number {
                running.fidelity.judge.absorb(former_judge.lock().clone());
            }
        }
    }

    pub(super) fn common(&self, first: PipeId) -> Option<Common> {
        let running = self.running.get(&first)?;
        Some(Common { judge: running.link_judge.clone(), radio: running.pipe.whole.radio() })
    }

    pub(super) fn share(&mut self, second: PipeId, common: Common) {
        if let Some(running) = self.running.get_mut(&second) {
            // A new pipe may have judged packets by itself, until this came.
            if !running.link_judge.is(&common.judge) {
                let own = std::mem::replace(&mut running.link_judge, common.judge);
                running.fidelity.judge.absorb(own.lock().clone());
            }
            running.pipe.whole.share_radio(common.radio);
        }
    }

    pub(super) fn note_elsewhere(&mut self, id: PipeId, mtu: Mtu) {
        self.elsewhere.insert(id, mtu);
    }

    /// Makes two pipes sleep and wake as one, if both have a radio that does.
    pub(super) fn share_radio(&mut self, id: PipeId, with: PipeId) {
        let radio = self.model(with).and_then(|pipe| pipe.radio());
        self.model(id).into_iter().for_each(|pipe| pipe.share_radio(radio.clone()));
    }

    pub(super) fn reconfigure(&mut self, now: Nanos, id: PipeId, built: Shaper) {
        self.change(id, |running| running.pipe.reconfigure(now, built));
        self.forget_dead_deadlines();
    }

    pub(super) fn delete(&mut self, now: Nanos, id: PipeId, events: &mut Vec<Event>) {
        self.elsewhere.remove(&id);
        if let Some(mut running) = self.running.remove(&id) {
            if let Some(moved) = self.moved.get_mut(id.space as usize).filter(|_| running.moved) {
                moved.retain(|&number| number != id.number);
            }
            running.pipe.release(now);
            self.leaving.push_front(running);
            self.poll_leaving(now, events);
        }
        self.forget_dead_deadlines();
    }

    /// Drops stale deadlines. Churn on pipes with far deadlines must not pile them up.
    fn forget_dead_deadlines(&mut self) {
        let running = &self.running;
        let most = 4 * running.len();
        self.deadlines.prune(most, |at, id| running.get(id).is_some_and(|pipe| pipe.is_due_at(at)));
        self.timers.by_time.prune(most, |at, (_, id)| running.get(id).is_some_and(|pipe| pipe.timer.is_at(at)));
    }

    /// Releases some of what one deleted pipe still holds.
    pub(super) fn poll_leaving(&mut self, now: Nanos, events: &mut Vec<Event>) {
        if let Some(mut running) = self.leaving.pop_front() {
            running.pipe.poll(now, events);
            self.leaving.extend(running.pipe.next_deadline().map(|_| running));
        }
    }

    pub(super) fn start_round(&mut self) {
        self.shares.start_round(&mut self.deadlines);
    }

    pub(super) fn has_work_left(&self) -> bool {
        self.shares.is_any_behind() || !self.leaving.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.running.len() + self.leaving.len()
    }

    pub(super) fn ids(&self) -> Vec<PipeId> {
        self.running.keys().copied().collect()
    }

    pub(super) fn config(&self, id: PipeId) -> Option<&PipeConfig> {
        self.running.get(&id).map(|running| running.pipe.whole.config())
    }

    pub(super) fn mtu(&self, id: PipeId) -> Option<Mtu> {
        self.config(id).map(Mtu::of).or_else(|| self.elsewhere.get(&id).copied())
    }

    /// Gives a pipe's model, for a change that moves no deadline and no counter.
    pub(super) fn model(&mut self, id: PipeId) -> Option<&mut Pipe> {
        self.running.get_mut(&id).map(|running| &mut running.pipe.whole)
    }

    /// Returns the time to which a pipe has been run, or at which its link's other direction woke their radio. The pipe
    /// treats an earlier arrival as being of that time.
    pub(super) fn clock(&self, id: PipeId) -> Nanos {
        self.running.get(&id).map_or(0, |running| running.clock.max(running.pipe.whole.radio_woken_at()))
    }

    /// Offers a packet to a pipe. Returns false if there is no such pipe, or if it cannot accept the packet.
    pub(super) fn handle_packet(
        &mut self,
        now: Nanos,
        id: PipeId,
        owner: OwnerId,
        (mut packet, is_reverse): (Packet, impl Fn() -> bool),
        (queue, key): (Option<QueueNumber>, impl Fn() -> FlowKey),
        events: &mut Vec<Event>,
    ) -> bool {
        let outcome = self.change(id, |running| {
            running.owner = if id.space == Space::Slivers { owner } else { ADMIN };
            (running.last_packet, running.clock) = (Some(now), running.clock.max(now));
            packet.is_reverse = running.pipe.whole.config().wifi.has_contention() && is_reverse();
            let is_accepted = running.pipe.handle_packet(now, packet, queue, key, events);
            if !is_accepted {
                running.fidelity.count_drops(now, packet.span.count.into(), Shortage::Machine);
            }
            (is_accepted, running.owner, running.pipe.whole.take_effort())
        });
        let Some((is_accepted, payer, effort)) = outcome else { return false };
        self.shares.charge(payer, effort);
        is_accepted
    }

    /// Returns when a pipe is next due. The time may be early, if a pipe was changed or deleted.
    pub(super) fn next_deadline(&self) -> Option<Nanos> {
        self.deadlines.first()
    }

    /// Runs the pipe whose deadline is first, up to that deadline, if it has come.
    pub(super) fn poll_first(&mut self, now: Nanos, events: &mut Vec<Event>) -> Polled {
        let Some((deadline, id)) = self.deadlines.pop_due(now) else { return Polled::Nothing };
        let Some(running) = self.running.get_mut(&id).filter(|running| running.is_due_at(deadline)) else {
            return Polled::Skipped;
        };
        if self.shares.puts_off_deadline(running.owner, deadline, id) {
            return Polled::Skipped;
        }
        running.scheduled.expire(deadline);
        running.alarm.expire(deadline);
        running.pipe.poll(deadline, events);
        running.clock = running.clock.max(deadline);
        self.shares.charge(running.owner, 1 + events.len() + running.pipe.whole.take_effort());
        self.change(id, |_| {});
        Polled::Ran(id, deadline)
    }

    /// Runs one of the timers that are due. Returns false if there is none.
    pub(super) fn run_timer(&mut self, now: Nanos) -> bool {
        let Some((time, id)) = self.timers.take(now) else { return false };
        if let Some(running) = self.running.get_mut(&id)
            && running.timer.expire(time)
        {
            // It must not get ahead of its own packets that have been put off.
            if !self.shares.is_behind(running.owner) {
                running.pipe.whole.run_timer(now);
            }
            let next = running.pipe.whole.next_timer().map(|next| next.max(now + 1));
            self.timers.by_time.schedule(&mut running.timer, next, (running.owner, id));
        }
        true
    }

    /// Has the pipe polled by then at the latest, and counts `work` that was done for it.
    pub(super) fn set_alarm(&mut self, id: PipeId, time: Option<Nanos>, work: usize) {
        let Some(running) = self.running.get_mut(&id) else { return };
        self.shares.charge(running.owner, work);
        self.deadlines.schedule(&mut running.alarm, time, id);
    }

    /// Segments and bytes that wait for the link of a pipe without a mask.
    pub(super) fn queued(&mut self, now: Nanos, id: PipeId) -> (u64, u64) {
        self.running.get_mut(&id).map_or((0, 0), |running| running.pipe.whole.queued(now))
    }

    /// Adds to a pipe's totals what befell segments outside the model, on its behalf.
    pub(super) fn add_totals(&mut self, id: PipeId, mut totals: Totals) {
        self.change(id, |Running { pipe, .. }| {
            totals += pipe.whole.totals();
            pipe.whole.set_totals(totals);
        });
    }

    pub(super) fn count_paced(&mut self, id: PipeId, segments: i64) {
        self.change(id, |running| running.paced = running.paced.saturating_add_signed(segments));
    }

    /// Counts segments as late although they will leave on time, because their link stood idle while they were being
    /// read.
    pub(super) fn count_starved(&mut self, id: PipeId, segments: u64) {
        let now = self.now;
        self.change(id, |Running { fidelity, .. }| {
            fidelity.lateness.add_late(segments);
            fidelity.judge.blame(now, segments, Cause::Late);
        });
    }

    /// Counts segments that the machine dropped. Returns false if there is no such pipe.
    pub(super) fn count_overload(&mut self, id: PipeId, segments: u64, shortage: Shortage) -> bool {
        let now = self.now;
        self.change(id, |running| running.fidelity.count_drops(now, segments, shortage)).is_some()
    }

    /// Counts segments that waited in that interface's qdisc. Without a lateness, the qdisc dropped them.
    pub(super) fn count_real_queue(&mut self, id: PipeId, segments: u32, interface: u32, lateness: Option<Nanos>) {
        let Some(running) = self.running.get_mut(&id) else { return };
        if lateness.is_none_or(|lateness| lateness > running.thresholds.tolerance) {
            running.fidelity.real_queue = self.real_queue_names.get(&interface).cloned();
        }
        match lateness {
            Some(lateness) => self.count_delivered(id, segments, lateness, Cause::RealQueue),
            None => _ = self.count_overload(id, segments.into(), Shortage::RealQueue),
        }
    }

    /// Counts segments that have left. `cause` is what is to blame if they are late.
    #[inline]
    pub(super) fn count_delivered(&mut self, id: PipeId, segments: u32, lateness: Nanos, cause: Cause) {
        let now = self.now;
        let Some(running) = self.count_on(id) else { return };
        running.fidelity.lateness.record(lateness, segments.into(), running.thresholds.tolerance);
        running.link_judge.lock().deliver(now, segments.into(), lateness, cause, running.thresholds);
    }

    pub(super) fn counters(&mut self, now: Nanos, id: PipeId) -> Option<Counters> {
        let Running { pipe, owner, fidelity, thresholds, link_judge, first_of_link, paced, clock, .. } =
            &mut **self.running.get_mut(&id)?;
        // It must not get ahead of its own packets that have been put off.
        let now = if self.shares.is_behind(*owner) { *clock } else { now };
        *clock = now.max(*clock);
        let (totals, queued) = pipe.counters(now);
        let trace = pipe.whole.progress(RATE_WINDOW);
        let performance = pipe.whole.performance();
        let mut fidelity = fidelity.clone();
        if *first_of_link == id.number {
            fidelity.judge.absorb(link_judge.lock().clone());
        }
        Some(Counters { queued, totals, performance, paced: *paced, fidelity, thresholds: *thresholds, trace })
    }

    pub(super) fn flows(&mut self, now: Nanos, id: PipeId) -> Vec<FlowReport> {
        self.running.get_mut(&id).map_or_else(Vec::new, |running| running.pipe.flows(now))
    }

    pub(super) fn set_counters(&mut self, id: PipeId, counters: Counters) {
        let Some(running) = self.running.get_mut(&id) else { return };
        running.pipe.set_totals(counters.totals);
        running.pipe.whole.set_performance(counters.performance);
        running.fidelity = counters.fidelity;
        if running.first_of_link == id.number {
            *running.link_judge.lock() = Judge::default();
        }
        // Whoever gave a new pipe its counters need not be told of them.
        if running.last_packet.is_some() || running.pipe.whole.has_trace() {
            self.change(id, |_| {});
        }
    }

    /// Returns the pipes whose counters may have moved since the last call. One may be listed twice.
    pub(super) fn take_moved(&mut self, now: Nanos, ruleset: RulesetName) -> Vec<PipeNumber> {
        let mut moved = Vec::new();
        for number in std::mem::take(&mut self.moved[ruleset as usize]) {
            moved.push(number);
            if let Some(running) = self.running.get_mut(&Space::of(ruleset).id(number)) {
                running.moved =
                    running.pipe.whole.has_trace() && running.last_packet.is_some_and(|at| now < at + WATCHED);
                self.moved[ruleset as usize].extend(running.moved.then_some(number));
                moved.extend(Some(running.first_of_link).filter(|&first| first != number));
            }
        }
        moved
    }

    /// Changes a pipe. Every change goes through here, so that none can leave a deadline unscheduled or a counter
    /// unreported.
    fn change<T>(&mut self, id: PipeId, change: impl FnOnce(&mut Running) -> T) -> Option<T> {
        let running = self.running.get_mut(&id)?;
        let result = change(running);
        let Running { pipe, owner, scheduled, timer, .. } = &mut **running;
        self.deadlines.schedule(scheduled, pipe.next_deadline(), id);
        self.timers.by_time.schedule(timer, pipe.whole.next_timer(), (*owner, id));
        note_moved(&mut self.moved, id, running);
        Some(result)
    }

    /// Finds a pipe for a change of its counters alone, which moves no deadline.
    #[inline(always)]
    fn count_on(&mut self, id: PipeId) -> Option<&mut Running> {
        let running = self.running.get_mut(&id)?;
        note_moved(&mut self.moved, id, running);
        Some(running)
    }
}

#[inline(always)]
fn note_moved(moved: &mut [Vec<PipeNumber>], id: PipeId, running: &mut Running) {
    if !std::mem::replace(&mut running.moved, true)
        && let Some(moved) = moved.get_mut(id.space as usize)
    {
        moved.push(id.number);
    }
}
