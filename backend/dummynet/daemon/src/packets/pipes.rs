//! Every pipe, with what the machine did to its packets, in order of their next deadlines. No I/O.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use dummynet_model::masks::{FlowKey, FlowReport};
use dummynet_model::rule::{PipeNumber, QueueNumber};
use dummynet_model::trace::Progress;
use dummynet_model::{Event, Nanos, Packet, SECOND, Shaper, Totals};
use ipfw::protocol::{PipeStats, RulesetName};
use rustc_hash::FxHashMap;

use super::accounts::Shortage;
use super::lateness::Lateness;
use crate::kernel::abi::{ADMIN, OwnerId};

/// The polls and events that one owner's pipes get in a round: far more than can be sent in it, in about 100 µs.
const WORK_IN_ROUND: usize = 1024;
/// A trace's rate is reported as its mean over the time between two of the backend's polls.
const RATE_WINDOW: Nanos = 2 * SECOND;
/// A pipe with a trace counts as moved for this long after a packet, so that a chart shows an outage that stops a flow.
const WATCHED: Nanos = 60 * SECOND;

/// Each has numbers of its own. The classifier knows the first three by these values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Space {
    Admin = 0,
    Slivers = 1,
    Wire = 2,
    /// The link that a pipe's weighted queues share.
    Sched,
    Entry,
}

impl Space {
    pub(crate) fn of(ruleset: RulesetName) -> Self {
        if ruleset == RulesetName::Admin { Self::Admin } else { Self::Slivers }
    }

    pub(crate) fn id(self, number: PipeNumber) -> PipeId {
        PipeId { space: self, number }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PipeId {
    pub space: Space,
    pub number: PipeNumber,
}

pub(super) enum Polled {
    Nothing,
    /// The deadline no longer counts, or must wait for the next round.
    Skipped,
    Ran(PipeId, Nanos),
}

/// A copy of a pipe's counters, cheap to take on the packet thread.
#[derive(Clone, Debug, Default)]
pub(crate) struct Counters {
    totals: Totals,
    queued: (u64, u64),
    machine: Machine,
    trace: Option<Progress>,
}

impl Counters {
    /// Adds what waits on disk, and has yet to reach the model.
    pub(super) fn with_spilled(mut self, segments: u64, bytes: u64) -> Self {
        self.totals += Totals { packets: segments, bytes, ..Totals::default() };
        self.queued = (self.queued.0 + segments, self.queued.1 + bytes);
        self
    }
}

#[derive(Clone, Debug, Default)]
struct Machine {
    overload_drops: u64,
    quota_drops: u64,
    /// Only what an earlier engine counted: this one's count is in the kernel.
    unemulated: u64,
    lateness: Lateness,
}

impl From<&PipeStats> for Counters {
    fn from(stats: &PipeStats) -> Self {
        let PipeStats { totals, overload_drops, quota_drops, unemulated, .. } = *stats;
        Self {
            totals,
            queued: (0, 0),
            trace: None,
            machine: Machine { overload_drops, quota_drops, unemulated, lateness: Lateness::restore(stats) },
        }
    }
}

impl From<Counters> for PipeStats {
    fn from(Counters { totals, queued: (queued_packets, queued_bytes), machine, trace }: Counters) -> Self {
        let Machine { overload_drops, quota_drops, unemulated, lateness } = machine;
        let mut stats = Self {
            totals,
            queued_packets,
            queued_bytes,
            overload_drops,
            quota_drops,
            unemulated,
            trace,
            ..Self::default()
        };
        lateness.report(&mut stats);
        stats
    }
}

struct Running {
    pipe: Shaper,
    /// Known from its packets.
    owner: OwnerId,
    machine: Machine,
    /// The one entry of `Pipes::deadlines` that counts for this pipe.
    scheduled: Option<Nanos>,
    /// Another, for a trace's states. It is far off, so it stays there while packets come and go.
    chore: Option<Nanos>,
    /// And one for what it has spilled.
    alarm: Option<Nanos>,
    last_packet: Option<Nanos>,
    clock: Nanos,
    /// Listed in `Pipes::moved`.
    moved: bool,
}

impl Running {
    fn is_due_at(&self, deadline: Nanos) -> bool {
        [self.scheduled, self.chore, self.alarm].contains(&Some(deadline))
    }
}

#[derive(Default)]
pub(crate) struct Pipes {
    running: FxHashMap<PipeId, Box<Running>>,
    deadlines: BinaryHeap<Reverse<(Nanos, PipeId)>>,
    /// What each owner has had in this round, and the deadlines that must wait for the next.
    work: FxHashMap<OwnerId, usize>,
    put_off: Vec<Reverse<(Nanos, PipeId)>>,
    /// Deleted, and not yet empty.
    leaving: VecDeque<Box<Running>>,
    /// By ruleset, the pipes whose counters moved since `take_moved`.
    moved: [Vec<PipeNumber>; 2],
}

impl Pipes {
    pub(super) fn create(&mut self, id: PipeId, pipe: Shaper) {
        let (machine, scheduled, chore, alarm, last_packet, clock, moved) = Default::default();
        let running = Running { pipe, owner: ADMIN, machine, scheduled, chore, alarm, last_packet, clock, moved };
        self.running.insert(id, running.into());
    }

    pub(super) fn reconfigure(&mut self, now: Nanos, id: PipeId, fresh: Shaper) {
        self.change(id, |running| running.pipe.reconfigure(now, fresh));
        self.forget_dead_deadlines();
    }

    pub(super) fn delete(&mut self, now: Nanos, id: PipeId, events: &mut Vec<Event>) {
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

    /// Churn on pipes with far deadlines must not pile them up.
    fn forget_dead_deadlines(&mut self) {
        if self.deadlines.len() > 4 * self.running.len() {
            self.deadlines.retain(|Reverse((at, id))| self.running.get(id).is_some_and(|pipe| pipe.is_due_at(*at)));
        }
    }

    /// Takes some of what one deleted pipe still holds.
    pub(super) fn poll_leaving(&mut self, now: Nanos, events: &mut Vec<Event>) {
        if let Some(mut running) = self.leaving.pop_front() {
            running.pipe.poll(now, events);
            self.leaving.extend(running.pipe.next_deadline().map(|_| running));
        }
    }

    pub(super) fn start_round(&mut self) {
        self.work.clear();
        self.deadlines.extend(self.put_off.drain(..));
    }

    pub(super) fn has_work_left(&self) -> bool {
        !self.put_off.is_empty() || !self.leaving.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.running.len() + self.leaving.len()
    }

    pub(super) fn ids(&self) -> Vec<PipeId> {
        self.running.keys().copied().collect()
    }

    pub(super) fn mtu(&self, id: PipeId) -> Option<u32> {
        self.running.get(&id).map(|running| running.pipe.whole.config().mtu)
    }

    /// The time to which it has been run. It takes an earlier arrival as being of that time.
    pub(super) fn clock(&self, id: PipeId) -> Nanos {
        self.running.get(&id).map_or(0, |running| running.clock)
    }

    /// False if there is no such pipe, or if it cannot take the packet.
    pub(super) fn handle_packet(
        &mut self,
        now: Nanos,
        id: PipeId,
        owner: OwnerId,
        packet: Packet,
        (queue, key): (Option<QueueNumber>, impl Fn() -> FlowKey),
        events: &mut Vec<Event>,
    ) -> bool {
        let taken = self.change(id, |running| {
            running.owner = if id.space == Space::Slivers { owner } else { ADMIN };
            (running.last_packet, running.clock) = (Some(now), running.clock.max(now));
            let is_taken = running.pipe.handle_packet(now, packet, queue, key, events);
            running.machine.overload_drops += if is_taken { 0 } else { packet.span.count.into() };
            is_taken
        });
        taken == Some(true)
    }

    /// May be early, if a pipe was changed or deleted.
    pub(super) fn next_deadline(&self) -> Option<Nanos> {
        self.deadlines.peek().map(|Reverse((deadline, _))| *deadline)
    }

    /// Runs the pipe whose deadline is first, up to that deadline, if it has come.
    pub(super) fn poll_first(&mut self, now: Nanos, events: &mut Vec<Event>) -> Polled {
        let Some(&Reverse((deadline, id))) = self.deadlines.peek().filter(|first| first.0.0 <= now) else {
            return Polled::Nothing;
        };
        self.deadlines.pop();
        let Some(running) = self.running.get_mut(&id).filter(|running| running.is_due_at(deadline)) else {
            return Polled::Skipped;
        };
        let work = self.work.entry(running.owner).or_default();
        if *work >= WORK_IN_ROUND {
            self.put_off.push(Reverse((deadline, id)));
            return Polled::Skipped;
        }
        for entered in [&mut running.scheduled, &mut running.chore, &mut running.alarm] {
            entered.take_if(|at| *at == deadline);
        }
        running.pipe.poll(deadline, events);
        running.clock = running.clock.max(deadline);
        *work += if running.pipe.whole.is_behind() { WORK_IN_ROUND } else { 1 + events.len() };
        self.change(id, |_| {});
        Polled::Ran(id, deadline)
    }

    /// Has the pipe polled by then at the latest, and counts `work` that was done for it.
    pub(super) fn set_alarm(&mut self, id: PipeId, time: Option<Nanos>, work: usize) {
        let Some(running) = self.running.get_mut(&id) else { return };
        *self.work.entry(running.owner).or_default() += work;
        if let Some(time) = time.filter(|&time| running.alarm.is_none_or(|entered| time < entered)) {
            running.alarm = Some(time);
            self.deadlines.push(Reverse((time, id)));
        }
    }

    /// Segments and bytes that wait for the link of a pipe without a mask.
    pub(super) fn queued(&mut self, now: Nanos, id: PipeId) -> (u64, u64) {
        self.running.get_mut(&id).map_or((0, 0), |running| running.pipe.whole.queued(now))
    }

    /// For what befell segments outside the model, on its behalf.
    pub(super) fn add_totals(&mut self, id: PipeId, mut totals: Totals, late: u64) {
        self.change(id, |Running { pipe, machine, .. }| {
            totals += pipe.whole.totals();
            pipe.whole.set_totals(totals);
            machine.lateness.add_late(late);
        });
    }

    /// False if there is no such pipe.
    pub(super) fn count_overload(&mut self, id: PipeId, segments: u64, cause: Shortage) -> bool {
        let counted = self.change(id, |Running { machine, .. }| {
            machine.overload_drops += segments;
            machine.quota_drops += if cause == Shortage::Quota { segments } else { 0 };
        });
        counted.is_some()
    }

    pub(super) fn count_delivered(&mut self, id: PipeId, segments: u32, lateness: Nanos) {
        self.change(id, |running| running.machine.lateness.record(lateness, segments.into()));
    }

    pub(super) fn counters(&mut self, now: Nanos, id: PipeId) -> Option<Counters> {
        let Running { pipe, machine, clock, .. } = &mut **self.running.get_mut(&id)?;
        *clock = now.max(*clock);
        let (totals, queued) = pipe.counters(now);
        Some(Counters { queued, totals, machine: machine.clone(), trace: pipe.whole.progress(RATE_WINDOW) })
    }

    pub(super) fn flows(&mut self, now: Nanos, id: PipeId) -> Vec<FlowReport> {
        self.running.get_mut(&id).map_or_else(Vec::new, |running| running.pipe.flows(now))
    }

    pub(super) fn progress(&mut self, now: Nanos, id: PipeId, window: Nanos) -> Option<Progress> {
        let pipe = &mut self.running.get_mut(&id)?.pipe.whole;
        pipe.catch_up(now);
        pipe.progress(window)
    }

    pub(super) fn set_counters(&mut self, id: PipeId, counters: Counters) {
        let Some(running) = self.running.get_mut(&id) else { return };
        running.pipe.set_totals(counters.totals);
        running.machine = counters.machine;
        // Whoever gave a new pipe its counters need not be told of them.
        if running.last_packet.is_some() || running.pipe.whole.has_trace() {
            self.change(id, |_| {});
        }
    }

    pub(super) fn take_moved(&mut self, now: Nanos, ruleset: RulesetName) -> Vec<PipeNumber> {
        let moved = std::mem::take(&mut self.moved[ruleset as usize]);
        for &number in &moved {
            if let Some(running) = self.running.get_mut(&Space::of(ruleset).id(number)) {
                running.moved =
                    running.pipe.whole.has_trace() && running.last_packet.is_some_and(|at| now < at + WATCHED);
                self.moved[ruleset as usize].extend(running.moved.then_some(number));
            }
        }
        moved
    }

    /// Every change goes through here, so that none can leave a deadline unscheduled or a counter unreported.
    fn change<T>(&mut self, id: PipeId, change: impl FnOnce(&mut Running) -> T) -> Option<T> {
        let running = self.running.get_mut(&id)?;
        let result = change(running);
        let Running { pipe, scheduled, chore, .. } = &mut **running;
        for (wanted, entered) in [(pipe.next_deadline(), scheduled), (pipe.whole.next_chore(), chore)] {
            if let Some(deadline) = wanted.filter(|&wanted| entered.is_none_or(|entered| wanted < entered)) {
                *entered = Some(deadline);
                self.deadlines.push(Reverse((deadline, id)));
            }
        }
        if !std::mem::replace(&mut running.moved, true)
            && let Some(moved) = self.moved.get_mut(id.space as usize)
        {
            moved.push(id.number);
        }
        Some(result)
    }
}
