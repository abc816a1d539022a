//! A packet's way through both rulesets and their pipes, in modelled time. No I/O.

use std::hash::BuildHasher;

use dummynet_model::matcher::{Matcher, Verdict};
use dummynet_model::rule::PipeNumber;
use dummynet_model::{Direction, Event, Flow, MILLISECOND, Nanos, Packet, Pipe, Ports, Span};
use ipfw::Quota;
use ipfw::protocol::RulesetName::{self, Admin, Slivers};
use ipfw::protocol::Usage;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::accounts::Shortage;
use super::frame::{Frame, Piece};
use super::outbox::{Due, Outbox};
use super::pipes::{Counters, PipeId, Pipes};
use super::store::{Held, Store};
use super::taps::{Fate, Gathered, TapOrder, Taps};
use crate::kernel::abi::{ADMIN, BATCH, Origin, OwnerId, Record};

/// A packet that is later than this is dropped and counted, which bounds the backlog of a machine that cannot keep up.
/// It outlasts two of the 100 ms periods for which a host stops a virtual machine that is past its CPU quota.
const TOO_LATE: Nanos = 250 * MILLISECOND;
/// Keeps one system call under about 100 µs.
const BATCH_BYTES: u64 = 256 << 10;
/// Dropping is quick, but not so quick that a whole backlog can go between two batches.
const LOOKED_AT_FOR_BATCH: usize = 512;

/// A change from the control thread.
pub(crate) enum Update {
    /// With `is_new`, a pipe that had this number is deleted in the same step. Otherwise it is changed in place.
    Pipe {
        id: PipeId,
        fresh: Box<Pipe>,
        is_new: bool,
    },
    Counters(PipeId, Box<Counters>),
    Rules(OwnerId, Option<Matcher>),
    DeletePipe(PipeId),
    Quota(OwnerId, Quota),
    NodeMemory(u64),
}

#[derive(Default)]
pub(crate) struct Emulator {
    /// The model has run up to here.
    clock: Nanos,
    taken: u64,
    returned: u64,
    matchers: FxHashMap<OwnerId, Matcher>,
    pipes: Pipes,
    store: Store,
    outbox: Outbox,
    taps: Taps,
    batch: Vec<Due>,
    heads: [Vec<u8>; BATCH],
    /// Scratch lists: a pipe's departures, and the drops and duplicates that they meet in the next.
    departures: Vec<Event>,
    drops: Vec<Event>,
}

fn rulesets(direction: Direction) -> [RulesetName; 2] {
    if direction == Direction::Out { [Slivers, Admin] } else { [Admin, Slivers] }
}

impl Emulator {
    pub(super) fn handle_record(&mut self, record: &Record, taken: &[u8]) {
        self.run_until(record.at);
        let Some(flow) = flow_of(record, taken) else { return };
        let mut frame = Frame::new(record, taken);
        let pipes = self.pipes_of(&flow);
        self.taken += 1;
        self.returned += u64::from(pipes == [None; 2]);
        let mtu = self.least_mtu(pipes);
        if let Some(mtu) = mtu {
            frame.limit_segments(mtu);
        }
        // A SYN's MSS governs what comes back.
        if frame.is_syn()
            && let Some(mtu) = self.least_mtu(self.pipes_of(&flow.reversed())).or(mtu)
        {
            frame.clamp_mss(mtu);
        }
        let segments = frame.segments();
        let Record { origin, charged_to: owner, at: taken_at, .. } = *record;
        let held = Held { frame, flow, flow_hash: hash_of(&flow), origin, owner, taken_at };
        let owners_pipe = pipes[if held.owner == ADMIN { Admin } else { Slivers } as usize];
        match self.store.insert(record.at, held, owners_pipe.is_some()) {
            Ok(span) => {
                self.route(&rulesets(flow.direction), record.at, Due { span, due: record.at, pipes: [None; 2] })
            }
            Err(shortage) => {
                self.count_overload(pipes, segments, shortage);
                self.taps.note_missed(pipes, segments);
            }
        }
    }

    /// Each owner's pipes get only so much work in a round, so that a backlog of one's holds up no other's.
    pub(super) fn start_round(&mut self) {
        self.pipes.start_round();
        if let Some(ruleset) = self.pipes.poll_leaving(self.clock, &mut self.departures) {
            self.pass_on(ruleset, None);
        }
    }

    pub(super) fn run_until(&mut self, now: Nanos) {
        self.clock = self.clock.max(now);
        while let Some(id) = self.pipes.poll_first(now, &mut self.departures) {
            self.pass_on(id.ruleset, Some(id));
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Nanos> {
        self.pipes.next_deadline()
    }

    pub(super) fn has_due(&self) -> bool {
        !self.outbox.is_empty() || self.pipes.has_work_left()
    }

    /// Owners that have fallen far behind, or have caught up again.
    pub(super) fn take_crowding(&mut self) -> impl Iterator<Item = (OwnerId, bool)> {
        self.outbox.crowding.drain(..)
    }

    pub(super) fn usage(&self) -> Usage {
        let Self { taken, returned, .. } = *self;
        Usage { taken, returned, held_bytes: self.store.accounts.holdings(), pipes: self.pipes.len() }
    }

    pub(super) fn shrink(&mut self) {
        self.store.shrink();
    }

    /// Takes one batch of what is due. Report its fate with [`Self::finish_batch`].
    pub(super) fn start_batch(&mut self, now: Nanos) -> impl Iterator<Item = (&Origin, Piece<'_>)> {
        let (mut bytes, mut looks) = (0, 0..LOOKED_AT_FOR_BATCH);
        while self.batch.len() < BATCH
            && bytes < BATCH_BYTES
            && looks.next().is_some()
            && let Some(due) = self.outbox.pop()
        {
            if now > due.due + TOO_LATE && self.count_overload(due.pipes, due.span.count, Shortage::Machine) {
                self.finish(due.pipes, now, due.span, Fate::Overload);
            } else {
                bytes += self.store[due.span].frame.describe(due.span).bytes();
                self.batch.push(due);
            }
        }
        let store = &self.store;
        let heads = self.batch.iter().zip(&mut self.heads);
        heads.map(move |(due, head)| (&store[due.span].origin, store[due.span].frame.piece(due.span, head)))
    }

    /// The batch was sent between `began` and `ended`, but for the pieces whose bit is set in `refused`.
    pub(super) fn finish_batch(&mut self, began: Nanos, ended: Nanos, refused: u32) {
        let mut batch = std::mem::take(&mut self.batch);
        let count = batch.len() as u64;
        for (place, Due { span, due, pipes }) in (0..).zip(batch.drain(..)) {
            if refused >> place & 1 == 1 {
                self.count_overload(pipes, span.count, Shortage::Machine);
                self.finish(pipes, ended, span, Fate::Overload);
            } else {
                let left = began + (ended - began) * (place + 1) / count;
                for id in pipes.into_iter().flatten() {
                    self.pipes.count_delivered(id, span.count, left.saturating_sub(due));
                }
                self.finish(pipes, left, span, Fate::Delivered { due });
            }
        }
        self.batch = batch;
    }

    pub(super) fn apply(&mut self, update: Update) {
        match update {
            Update::Pipe { id, fresh, is_new: true } => {
                self.apply(Update::DeletePipe(id));
                self.pipes.create(id, *fresh);
            }
            Update::Pipe { id, fresh, .. } => self.pipes.reconfigure(self.clock, id, *fresh),
            Update::Counters(id, counters) => self.pipes.set_counters(id, *counters),
            Update::Rules(owner, Some(matcher)) => drop(self.matchers.insert(owner, matcher)),
            Update::Rules(owner, None) => {
                self.matchers.remove(&owner);
                self.outbox.forget_if_idle(owner);
            }
            Update::Quota(owner, quota) => self.store.accounts.set_quota(owner, quota),
            Update::NodeMemory(bytes) => self.store.accounts.node_memory = bytes,
            Update::DeletePipe(id) => {
                self.taps.close(id);
                self.pipes.delete(self.clock, id, &mut self.departures);
                self.pass_on(id.ruleset, None);
            }
        }
    }

    /// Lets every packet go, for an engine that is stopping.
    pub(super) fn release_all(&mut self) {
        self.matchers.clear();
        self.pipes.ids().into_iter().for_each(|id| self.apply(Update::DeletePipe(id)));
    }

    pub(super) fn counters(&mut self, id: PipeId) -> Option<Counters> {
        self.pipes.counters(self.clock, id)
    }

    pub(super) fn take_moved(&mut self, ruleset: RulesetName) -> Vec<PipeNumber> {
        self.taps.close_lapsed(self.clock);
        self.pipes.take_moved(self.clock, ruleset)
    }

    pub(super) fn capture(&mut self, order: TapOrder) -> Option<Gathered> {
        self.pipes.mtu(order.pipe)?;
        let gathered = self.taps.fetch(self.clock, order);
        let progress = self.pipes.progress(self.clock, order.pipe, gathered.until - gathered.since);
        Some(Gathered { rate: progress.and_then(|progress| progress.rate_bps), ..gathered })
    }

    /// The engine is done with these segments.
    #[inline(always)]
    fn finish(&mut self, pipes: [Option<PipeId>; 2], now: Nanos, span: Span, fate: Fate) {
        self.taps.note(pipes, now, &self.store[span], span, fate);
        self.store.release(span);
    }

    fn duplicate(&mut self, pipe: Option<PipeId>, span: Span) {
        self.taps.note_duplicate(pipe, span);
        self.store.duplicate(span);
    }

    fn matcher(&self, ruleset: RulesetName, flow: &Flow) -> Option<&Matcher> {
        // The administrator's rules meet a guest's packet later, when it is seen from the node.
        self.matchers.get(&if ruleset == Admin { (!flow.of_guest).then_some(ADMIN)? } else { flow.sliver? })
    }

    /// The pipes that the flow would cross. Counts nothing.
    fn pipes_of(&self, flow: &Flow) -> [Option<PipeId>; 2] {
        [Admin, Slivers].map(|ruleset| match self.matcher(ruleset, flow)?.decide(flow, |_| {}) {
            Verdict::Pipe(number) => Some(PipeId { ruleset, number }),
            _ => None,
        })
    }

    fn least_mtu(&self, pipes: [Option<PipeId>; 2]) -> Option<u32> {
        pipes.into_iter().flatten().filter_map(|id| self.pipes.mtu(id)).min()
    }

    /// False if no pipe is there to count it.
    fn count_overload(&mut self, pipes: [Option<PipeId>; 2], segments: u32, cause: Shortage) -> bool {
        pipes.into_iter().flatten().filter(|&id| self.pipes.count_overload(id, segments, cause)).count() > 0
    }

    /// Sends what has left a pipe on through the ruleset after that pipe's. A deleted pipe answers for nothing.
    fn pass_on(&mut self, ruleset: RulesetName, from: Option<PipeId>) {
        let mut departures = std::mem::take(&mut self.departures);
        for event in departures.drain(..) {
            match event {
                Event::Drop { span, cause } => self.finish([from, None], self.clock, span, Fate::Dropped(cause)),
                Event::Duplicate { span } => self.duplicate(from, span),
                Event::Departure { span, due, at } => {
                    let held = &self.store[span];
                    let [first, second] = rulesets(held.flow.direction);
                    if ruleset == first {
                        self.route(&[second], at, Due { span, due, pipes: [from, None] });
                    } else {
                        let earlier =
                            self.matcher(first, &held.flow).and_then(|_| self.pipes_of(&held.flow)[first as usize]);
                        self.route(&[], at, Due { span, due, pipes: [earlier, from] });
                    }
                }
            }
        }
        self.departures = departures;
    }

    /// Puts the segments in the first pipe that these rulesets name, or else in the outbox.
    fn route(&mut self, rulesets: &[RulesetName], at: Nanos, due: Due) {
        let held = &self.store[due.span];
        for &ruleset in rulesets {
            let Some(matcher) = self.matcher(ruleset, &held.flow) else { continue };
            let packet = Packet { flow: held.flow_hash, ..held.frame.describe(due.span) };
            match matcher.decide(&held.flow, |rule| rule.count(due.span.count.into(), packet.bytes())) {
                Verdict::Allow => {}
                Verdict::Deny => return self.store.release(due.span),
                Verdict::Pipe(number) => return self.enter(PipeId { ruleset, number }, at, packet),
            }
        }
        let most = held.frame.segments_in_piece();
        for first in (due.span.first..due.span.end()).step_by(most as usize) {
            let span = Span { first, count: most.min(due.span.end() - first), ..due.span };
            self.outbox.push(held.owner, Due { span, ..due });
        }
    }

    /// As in dummynet, a pipe that does not exist drops.
    fn enter(&mut self, id: PipeId, at: Nanos, packet: Packet) {
        if !self.pipes.handle_packet(at, id, self.store[packet.span].owner, packet, &mut self.drops) {
            self.finish([Some(id), None], at, packet.span, Fate::Overload);
        }
        let mut drops = std::mem::take(&mut self.drops);
        for event in drops.drain(..) {
            match event {
                Event::Duplicate { span } => self.duplicate(Some(id), span),
                Event::Drop { span, cause } => self.finish([Some(id), None], at, span, Fate::Dropped(cause)),
                Event::Departure { span, .. } => self.store.release(span),
            }
        }
        self.drops = drops;
    }
}

fn hash_of(flow: &Flow) -> u32 {
    FxBuildHasher.hash_one(flow) as u32
}

fn flow_of(record: &Record, taken: &[u8]) -> Option<Flow> {
    let (source, destination) = Frame::addresses(record, taken)?;
    let (direction, ports) = match record.origin.has(Origin::INBOUND) {
        true => (Direction::In, Ports { source: record.remote_port, destination: record.local_port }),
        false => (Direction::Out, Ports { source: record.local_port, destination: record.remote_port }),
    };
    let (ports, sliver) = (record.origin.has(Origin::HAS_PORTS).then_some(ports), Some(record.sliver));
    Some(Flow {
        direction,
        protocol: record.protocol,
        source,
        destination,
        ports,
        sliver: sliver.filter(|&id| id != ADMIN),
        run: (record.run > 0).then_some(record.run as u16),
        of_guest: record.origin.has(Origin::OF_GUEST),
    })
}

#[cfg(test)]
#[path = "emulator_tests.rs"]
mod tests;
