//! Every pipe, with what the machine did to its packets, in order of their next deadlines. No I/O.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use dummynet_model::rule::PipeNumber;
use dummynet_model::{Event, Nanos, Packet, Pipe, Totals};
use ipfw::protocol::{PipeStats, RulesetName};
use rustc_hash::FxHashMap;

use super::lateness::Lateness;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PipeId {
    pub ruleset: RulesetName,
    pub number: PipeNumber,
}

/// A copy of a pipe's counters, cheap to take on the packet thread.
#[derive(Clone, Debug, Default)]
pub(crate) struct Counters {
    totals: Totals,
    queued: (u64, u64),
    machine: Machine,
}

#[derive(Clone, Debug, Default)]
struct Machine {
    overload_drops: u64,
    /// Only what an earlier engine counted: this one's count is in the kernel.
    unemulated: u64,
    lateness: Lateness,
}

impl From<&PipeStats> for Counters {
    fn from(stats: &PipeStats) -> Self {
        let PipeStats { totals, overload_drops, unemulated, .. } = *stats;
        Self {
            totals,
            queued: (0, 0),
            machine: Machine { overload_drops, unemulated, lateness: Lateness::restore(stats) },
        }
    }
}

impl From<Counters> for PipeStats {
    fn from(Counters { totals, queued: (queued_packets, queued_bytes), machine }: Counters) -> Self {
        let Machine { overload_drops, unemulated, lateness } = machine;
        let mut stats = Self { totals, queued_packets, queued_bytes, overload_drops, unemulated, ..Self::default() };
        lateness.report(&mut stats);
        stats
    }
}

struct Running {
    pipe: Pipe,
    machine: Machine,
    /// The one entry of `Pipes::deadlines` that counts for this pipe.
    scheduled: Option<Nanos>,
    /// Listed in `Pipes::moved`.
    moved: bool,
}

#[derive(Default)]
pub(crate) struct Pipes {
    running: FxHashMap<PipeId, Box<Running>>,
    deadlines: BinaryHeap<Reverse<(Nanos, PipeId)>>,
    /// By ruleset, the pipes whose counters moved since `take_moved`.
    moved: [Vec<PipeNumber>; 2],
}

impl Pipes {
    pub(super) fn create(&mut self, id: PipeId, pipe: Pipe) {
        self.running.insert(id, Box::new(Running { pipe, machine: Machine::default(), scheduled: None, moved: false }));
    }

    pub(super) fn reconfigure(&mut self, now: Nanos, id: PipeId, fresh: Pipe) {
        self.change(id, |running| running.pipe.reconfigure(now, fresh));
    }

    pub(super) fn delete(&mut self, now: Nanos, id: PipeId, events: &mut Vec<Event>) {
        if let Some(running) = self.running.remove(&id) {
            if running.moved {
                self.moved[id.ruleset as usize].retain(|&number| number != id.number);
            }
            running.pipe.release(now, events);
        }
        // Churn on pipes with far deadlines must not pile up dead entries.
        if self.deadlines.len() > 2 * self.running.len() {
            self.deadlines
                .retain(|Reverse((at, id))| self.running.get(id).is_some_and(|pipe| pipe.scheduled == Some(*at)));
        }
    }

    pub(super) fn ids(&self) -> Vec<PipeId> {
        self.running.keys().copied().collect()
    }

    pub(super) fn mtu(&self, id: PipeId) -> Option<u32> {
        self.running.get(&id).map(|running| running.pipe.config().mtu)
    }

    /// False if there is no such pipe.
    pub(super) fn handle_packet(&mut self, now: Nanos, id: PipeId, packet: Packet, events: &mut Vec<Event>) -> bool {
        self.change(id, |running| running.pipe.handle_packet(now, packet, events))
    }

    /// May be early, if a pipe was changed or deleted.
    pub(super) fn next_deadline(&self) -> Option<Nanos> {
        self.deadlines.peek().map(|Reverse((deadline, _))| *deadline)
    }

    /// Runs the pipe whose deadline is first, up to that deadline, if it has come.
    pub(super) fn poll_first(&mut self, now: Nanos, events: &mut Vec<Event>) -> Option<PipeId> {
        self.next_deadline().filter(|&deadline| deadline <= now)?;
        let Reverse((deadline, id)) = self.deadlines.pop()?;
        self.change(id, |running| {
            if running.scheduled.take_if(|scheduled| *scheduled == deadline).is_some() {
                running.pipe.poll(deadline, events);
            }
        });
        Some(id)
    }

    /// False if there is no such pipe.
    pub(super) fn count_overload(&mut self, id: PipeId, segments: u32) -> bool {
        self.change(id, |running| running.machine.overload_drops += u64::from(segments))
    }

    pub(super) fn count_delivered(&mut self, id: PipeId, segments: u32, lateness: Nanos) {
        self.change(id, |running| running.machine.lateness.record(lateness, segments.into()));
    }

    pub(super) fn counters(&mut self, now: Nanos, id: PipeId) -> Option<Counters> {
        let Running { pipe, machine, .. } = &mut **self.running.get_mut(&id)?;
        Some(Counters { queued: pipe.queued(now), totals: pipe.totals(), machine: machine.clone() })
    }

    pub(super) fn set_counters(&mut self, id: PipeId, counters: Counters) {
        self.change(id, |running| {
            running.pipe.set_totals(counters.totals);
            running.machine = counters.machine;
        });
    }

    pub(super) fn take_moved(&mut self, ruleset: RulesetName) -> Vec<PipeNumber> {
        let moved = std::mem::take(&mut self.moved[ruleset as usize]);
        for &number in &moved {
            self.running.entry(PipeId { ruleset, number }).and_modify(|running| running.moved = false);
        }
        moved
    }

    /// Every change goes through here, so that none can leave a deadline unscheduled or a counter unreported.
    fn change(&mut self, id: PipeId, change: impl FnOnce(&mut Running)) -> bool {
        let Some(running) = self.running.get_mut(&id) else { return false };
        change(running);
        if let Some(deadline) = running.pipe.next_deadline()
            && running.scheduled.is_none_or(|scheduled| deadline < scheduled)
        {
            running.scheduled = Some(deadline);
            self.deadlines.push(Reverse((deadline, id)));
        }
        if !std::mem::replace(&mut running.moved, true) {
            self.moved[id.ruleset as usize].push(id.number);
        }
        true
    }
}
