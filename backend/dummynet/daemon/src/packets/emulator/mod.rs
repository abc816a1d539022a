//! A packet's way from the ring, through its pipes, to the outbox, in modelled time. No I/O.

mod arrivals;
mod errands;
mod path_mtu;
mod real_queues;
mod routes;
mod spilling;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;

use dummynet_model::entries::EntryTable;
use dummynet_model::masks::FlowReport;
use dummynet_model::matcher::Matcher;
use dummynet_model::rule::{HandlerNumber, PipeNumber};
use dummynet_model::trace::Cue;
use dummynet_model::{Event, MICROSECOND, MILLISECOND, Nanos, Pipe, PipeConfig, Shaper, Span};
use ipfw::Quota;
use ipfw::protocol::{RulesetName, Usage};
use rustc_hash::FxHashMap;

use super::accounts::{Accounts, Shortage};
use super::backlog::Receipt;
use super::chores;
use super::frame::Piece;
use super::handlers::{Attachment, HandlerCounts, Handlers, Ruling};
use super::headers::Surroundings;
use super::judge::Standard;
use super::outbox::{Due, Outbox};
use super::pipes::{Counters, PipeId, Pipes, Polled, Space};
use super::router::{Router, Routing};
use super::seat::Seat;
use super::shares::Arrival;
use super::spill::{Disks, Side, Spill, SpillPlan};
use super::store::{Held, Store};
use super::taps::{Fate, Gathered, TapOrder, Taps};
use super::way::Stop;
use crate::kernel::abi::{ADMIN, BATCH, Origin, OwnerId, Record};
use arrivals::Paced;
pub(super) use errands::Errand;
use errands::{Errands, Outcome};
pub(crate) use path_mtu::MtuError;
use real_queues::RealQueues;
pub(crate) use real_queues::{DropSample, RealQueue};

/// A packet that is later than this is dropped and counted, which bounds the backlog of a machine that cannot keep up.
/// It outlasts two of the 100 ms periods for which a host stops a virtual machine that is past its CPU quota.
pub(super) const TOO_LATE: Nanos = 250 * MILLISECOND;
/// Keeps one system call under about 100 µs.
pub(super) const BATCH_BYTES: u64 = 256 << 10;
/// Dropping is quick, but not so quick that a whole backlog can go between two batches.
const LOOKED_AT_FOR_BATCH: usize = 512;

/// A pipe that has been built off the packet thread.
pub(crate) struct Fresh {
    shaper: Shaper,
    spill: Option<SpillPlan>,
}

impl Fresh {
    pub(crate) fn new(config: impl Into<Arc<PipeConfig>>, spare_seed: u64, cue: Cue) -> Self {
        let mut config = config.into();
        let spill = SpillPlan::take_from(&mut config);
        Self { shaper: Shaper::new(Pipe::cued(config, spare_seed, cue), spare_seed), spill }
    }

    /// For one that was built ahead of its use.
    pub(crate) fn starting_at(mut self, now: Nanos) -> Self {
        self.shaper.whole.start_at(now);
        self
    }
}

/// A change from another thread.
pub(crate) enum Update {
    /// With `is_new`, a pipe that had this number is deleted in the same step. Otherwise it is changed in place.
    Pipe {
        id: PipeId,
        fresh: Box<Fresh>,
        is_new: bool,
    },
    Counters(PipeId, Box<Counters>),
    /// `first` is the first pipe of its link.
    Standard {
        id: PipeId,
        first: PipeNumber,
        standard: Standard,
    },
    Rules(OwnerId, Option<Matcher>),
    Entries(Option<EntryTable>),
    /// Whether the administrator has any, for the workers that do not have them.
    RulesElsewhere(bool),
    EntriesElsewhere(bool),
    Routing(Routing),
    DeletePipe(PipeId),
    Quota(OwnerId, Quota),
    NodeMemory(u64),
    Surroundings(Surroundings),
    Disks(Disks),
    /// With the question that it answers, unless it is given ahead.
    Ruling(HandlerNumber, Option<u64>, Ruling),
    Detach(HandlerNumber),
}

#[derive(Default)]
pub(crate) struct Emulator {
    /// The model has run up to here.
    clock: Nanos,
    taken: u64,
    returned: u64,
    router: Router,
    pipes: Pipes,
    spills: FxHashMap<PipeId, Box<Spill>>,
    disks: Disks,
    handlers: Handlers,
    store: Store,
    paced: Paced,
    outbox: Outbox,
    real_queues: RealQueues,
    mtu_errors: Vec<MtuError>,
    taps: Taps,
    errands: Errands,
    batch: Vec<Due>,
    /// With the time of sending, until the kernel is known to be done with them.
    sent: VecDeque<(Due, Nanos)>,
    heads: [Vec<u8>; BATCH],
    /// Scratch lists: a pipe's departures, and the drops and duplicates that they meet in the next.
    departures: Vec<Event>,
    drops: Vec<Event>,
}

impl Emulator {
    pub(super) fn seated(seat: Seat) -> Self {
        let mut emulator = Self { errands: Errands::new(seat), ..Self::default() };
        emulator.router.seat = seat;
        emulator
    }

    pub(super) fn accounts(&mut self) -> &mut Accounts {
        &mut self.store.accounts
    }

    pub(super) fn handle_record(&mut self, record: &Record, taken: &[u8]) {
        self.run_until(record.at);
        let Some(held) = Held::new(record, taken) else { return };
        let pipes = self.router.pipes_of(&held, &held.flow);
        self.taken += 1;
        self.returned += u64::from(pipes.is_empty());
        let stop = Router::first_stop(&held, &held.flow);
        let Some(span) = self.admit(held, &pipes, stop, &[]) else { return };
        let at = record.at + Nanos::from(record.hold_us) * MICROSECOND;
        let arrival = Arrival { at, span, stop, first_pipe: pipes.first().copied() };
        if record.hold_us > 0 { self.pace(arrival) } else { self.arrive(arrival) }
    }

    /// `pipes` are those that it will cross here. If it is refused, `others` answer for that too.
    #[inline(always)]
    fn admit(&mut self, mut held: Held, pipes: &[PipeId], stop: Stop, others: &[PipeId]) -> Option<Span> {
        self.fit_to_mtu(&mut held, pipes);
        // One that goes straight to another worker is metered when it comes back.
        let is_metered = pipes.iter().any(|id| (id.space == Space::Slivers) == (held.owner() != ADMIN))
            && self.router.other_worker_of(&held, stop).is_none();
        let segments = held.frame.segments();
        let inserted = self.store.insert(self.clock, held, is_metered);
        inserted.map_err(|shortage| self.refuse(segments, pipes, others, shortage)).ok()
    }

    fn refuse(&mut self, segments: u32, pipes: &[PipeId], others: &[PipeId], shortage: Shortage) {
        let outcome = Outcome::Overload(shortage);
        pipes.iter().chain(others).for_each(|&id| _ = self.errands.count(&mut self.pipes, id, segments, outcome));
        self.taps.note_missed(pipes, segments);
    }

    /// Each owner's pipes get only so much work in a round, so that a backlog of one's holds up no other's.
    pub(super) fn start_round(&mut self) {
        self.pipes.start_round();
        self.pipes.poll_leaving(self.clock, &mut self.departures);
        self.pass_on(None);
        if self.pipes.shares.is_any_behind() {
            self.run_until(self.clock);
            self.resume_arrivals();
        }
    }

    /// When to call [`Self::do_chores`]. That need not be punctual.
    pub(super) fn next_chores(&self) -> Option<Nanos> {
        self.pipes.chores.next_slice()
    }

    /// Does a slice of them.
    pub(super) fn do_chores(&mut self, now: impl Fn() -> Nanos) {
        let began = now();
        while self.pipes.run_timer(self.clock) && now() < began + chores::SLICE {}
        self.pipes.chores.note_slice(began, now());
    }

    pub(super) fn run_until(&mut self, now: Nanos) {
        self.clock = self.clock.max(now);
        self.pipes.now = self.pipes.now.max(now);
        loop {
            let until = self.next_outside_pipes().map_or(now, |deadline| deadline.min(now));
            match self.pipes.poll_first(until, &mut self.departures) {
                Polled::Ran(id, deadline) => {
                    self.pass_on(Some(id));
                    self.tend_spill(id, deadline);
                }
                Polled::Skipped => {}
                Polled::Nothing if self.release_paced(until) => {}
                Polled::Nothing if self.handlers.poll(now, now, &mut self.departures) => self.pass_on(None),
                Polled::Nothing => return,
            }
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Nanos> {
        self.pipes.next_deadline().into_iter().chain(self.next_outside_pipes()).min()
    }

    fn next_outside_pipes(&self) -> Option<Nanos> {
        self.handlers.next_deadline().into_iter().chain(self.paced.next_deadline()).min()
    }

    pub(super) fn has_due(&self) -> bool {
        !self.outbox.is_empty() || self.pipes.has_work_left() || !self.errands.is_empty()
    }

    /// Owners that have fallen far behind, or have caught up again.
    pub(super) fn take_crowding(&mut self) -> impl Iterator<Item = (OwnerId, bool)> {
        self.outbox.crowding.drain(..)
    }

    pub(super) fn usage(&self) -> Usage {
        let (Self { taken, returned, .. }, accounts) = (self, &self.store.accounts);
        Usage {
            taken: *taken,
            returned: *returned,
            held_bytes: accounts.holdings(),
            spilled_bytes: accounts.spilled(),
            pipes: self.pipes.len(),
        }
    }

    pub(super) fn shrink(&mut self) {
        self.store.shrink();
    }

    /// Takes one batch of what is due, each piece with whether it needs a timestamp.
    /// Report its fate with [`Self::finish_batch`].
    pub(super) fn start_batch(&mut self, now: Nanos) -> impl Iterator<Item = (&Origin, Piece<'_>, bool)> {
        let (mut bytes, mut looks) = (0, 0..LOOKED_AT_FOR_BATCH);
        while self.batch.len() < BATCH
            && bytes < BATCH_BYTES
            && looks.next().is_some()
            && let Some(due) = self.outbox.pop()
        {
            if now > due.due + TOO_LATE && self.count_overload(due.span, Shortage::Machine) {
                self.finish(now, due.span, Fate::Overload);
            } else {
                let frame = &self.store[due.span].frame;
                frame.prefetch();
                bytes += frame.describe(due.span).bytes();
                self.batch.push(due);
            }
        }
        self.outbox.upcoming().take(BATCH).for_each(|due| self.store.prefetch(due.span));
        let (store, real_queues) = (&self.store, &self.real_queues);
        let heads = self.batch.iter().zip(&mut self.heads);
        heads.map(move |(due, head)| {
            let Held { record: Record { origin, .. }, frame, .. } = &store[due.span];
            (origin, frame.piece(due.span, head), real_queues.lies_ahead(origin))
        })
    }

    /// The batch was sent between `began` and `ended`, but for the pieces whose bit is set in `refused`.
    /// Returns the number of those that wait for [`Self::settle`].
    pub(super) fn finish_batch(&mut self, began: Nanos, ended: Nanos, refused: u32) -> usize {
        let mut batch = std::mem::take(&mut self.batch);
        let (count, unsettled) = (batch.len() as u64, self.sent.len());
        self.pipes.now = self.pipes.now.max(ended);
        for (place, due) in (0..).zip(batch.drain(..)) {
            let sent = began + (ended - began) * (place + 1) / count;
            if refused >> place & 1 == 1 {
                self.lose(ended, due.span);
            } else if self.real_queues.lies_ahead(&self.store[due.span].record.origin) {
                self.await_timestamp(due, sent);
            } else {
                self.sent.push_back((due, sent));
            }
        }
        self.batch = batch;
        self.sent.len() - unsettled
    }

    /// Counts the pieces that were sent longest ago.
    pub(super) fn settle(&mut self, pieces: usize, receipt: Receipt) {
        for _ in 0..pieces {
            let (due, sent) = self.sent.pop_front().expect("a receipt is for what was sent");
            match receipt.departure(sent) {
                Some(left) => self.deliver(left, due),
                None => self.lose(sent, due.span),
            }
        }
    }

    #[inline]
    fn deliver(&mut self, left: Nanos, Due { span, due }: Due) {
        let lateness = left.saturating_sub(due) + self.store[span].slip;
        for id in self.store[span].way.pipes(span) {
            self.errands.count(&mut self.pipes, id, span.count, Outcome::Delivered(lateness));
        }
        self.finish(left, span, Fate::Delivered { due });
    }

    /// For segments that the kernel dropped as they were given back.
    fn lose(&mut self, now: Nanos, span: Span) {
        self.count_overload(span, Shortage::Machine);
        self.finish(now, span, Fate::Overload);
    }

    pub(super) fn apply(&mut self, update: Update) {
        match update {
            Update::Pipe { id, fresh, is_new: true } => {
                self.apply(Update::DeletePipe(id));
                self.pipes.create(id, fresh.shaper);
                self.spills.extend(fresh.spill.map(|plan| (id, Spill::new(plan).into())));
            }
            Update::Pipe { id, fresh, .. } => self.reconfigure(id, fresh),
            Update::Counters(id, counters) => self.pipes.set_counters(id, *counters),
            Update::Standard { id, first, standard } => self.pipes.set_standard(id, first, standard),
            Update::Rules(owner, Some(matcher)) => drop(self.router.matchers.insert(owner, matcher)),
            Update::Rules(owner, None) => {
                self.router.matchers.remove(&owner);
                self.outbox.forget_if_idle(owner);
            }
            Update::Entries(table) => self.router.entries = table,
            Update::RulesElsewhere(has_any) => self.router.admin_elsewhere[0] = has_any,
            Update::EntriesElsewhere(has_any) => self.router.admin_elsewhere[1] = has_any,
            Update::Routing(routing) => self.router.routing = routing,
            Update::Surroundings(mut surroundings) => {
                let real_queues = std::mem::take(&mut surroundings.real_queues);
                self.pipes.real_queue_names =
                    real_queues.iter().map(|(&index, queue)| (index, queue.name.clone())).collect();
                self.real_queues.set(real_queues);
                self.router.surroundings = surroundings;
            }
            Update::Quota(owner, quota) => self.store.accounts.set_quota(owner, quota),
            Update::NodeMemory(bytes) => self.store.accounts.node_memory = bytes,
            Update::Disks(disks) => self.disks.replace(disks),
            Update::Ruling(handler, id, ruling) => self.handlers.rule(self.clock, handler, id, ruling),
            Update::Detach(handler) => self.handlers.detach(self.clock, handler),
            Update::DeletePipe(id) => {
                self.taps.close(id);
                self.close_spill(id);
                self.pipes.delete(self.clock, id, &mut self.departures);
                self.pass_on(None);
            }
        }
    }

    /// Lets every packet go, for an engine that is stopping.
    pub(super) fn release_all(&mut self) {
        self.router = Router::default();
        while self.release_paced(Nanos::MAX) {}
        self.pipes.ids().into_iter().for_each(|id| self.apply(Update::DeletePipe(id)));
        while self.handlers.poll(Nanos::MAX, self.clock, &mut self.departures) {
            self.pass_on(None);
        }
    }

    pub(super) fn counters(&mut self, id: PipeId) -> Option<Counters> {
        let spilled = self.spills.get(&id).map(|spill| spill.load(Side::Queue)).unwrap_or_default();
        Some(self.pipes.counters(self.clock, id)?.with_spilled(spilled.segments, spilled.bytes))
    }

    pub(super) fn flows(&mut self, id: PipeId) -> Vec<FlowReport> {
        let mut flows = self.pipes.flows(self.clock, id);
        if let Some((flow, spill)) = flows.first_mut().zip(self.spills.get(&id)) {
            let spilled = spill.load(Side::Queue);
            (flow.packets, flow.queued_packets) =
                (flow.packets + spilled.segments, flow.queued_packets + spilled.segments);
            (flow.bytes, flow.queued_bytes) = (flow.bytes + spilled.bytes, flow.queued_bytes + spilled.bytes);
        }
        flows
    }

    /// False if the number is taken.
    pub(super) fn attach(&mut self, handler: HandlerNumber, attachment: Attachment) -> bool {
        self.handlers.attach(handler, attachment)
    }

    pub(super) fn handler_counts(&self) -> Vec<(HandlerNumber, HandlerCounts)> {
        self.handlers.counts()
    }

    pub(super) fn take_moved(&mut self, ruleset: RulesetName) -> Vec<PipeNumber> {
        self.taps.close_lapsed(self.clock);
        self.pipes.take_moved(self.clock, ruleset)
    }

    pub(super) fn capture(&mut self, order: TapOrder) -> Option<Gathered> {
        self.pipes.config(order.pipe)?;
        let gathered = self.taps.fetch(self.clock, order);
        let progress = self.pipes.progress(self.clock, order.pipe, gathered.until - gathered.since);
        Some(Gathered { rate: progress.and_then(|progress| progress.rate_bps), ..gathered })
    }

    /// The engine is done with these segments. Only the last pipe answers for a drop of the model's.
    #[inline(always)]
    fn finish(&mut self, now: Nanos, span: Span, fate: Fate) {
        if matches!(fate, Fate::Dropped(_)) {
            self.count_crossed(span, 1);
        }
        let held = &self.store[span];
        let pipes = held.way.pipes(span).take(if matches!(fate, Fate::Dropped(_)) { 1 } else { usize::MAX });
        self.taps.note(pipes, now, held, span, fate);
        self.store.release(span);
    }

    /// False if no pipe is there to count it.
    fn count_overload(&mut self, span: Span, cause: Shortage) -> bool {
        let pipes = self.store[span].way.pipes(span);
        pipes.filter(|&id| self.errands.count(&mut self.pipes, id, span.count, Outcome::Overload(cause))).count() > 0
    }
}
