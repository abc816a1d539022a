//! Carries a packet from the ring, through its pipes, to the outbox, in modelled time. No I/O.

mod arrivals;
mod handoff;
mod path_mtu;
mod real_queues;
mod routes;
mod spilling;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use dummynet_model::entries::EntryTable;
use dummynet_model::masks::FlowReport;
use dummynet_model::matcher::Matcher;
use dummynet_model::rule::{HandlerNumber, PipeNumber};
use dummynet_model::trace::Cue;
use dummynet_model::{Direction, Event, MICROSECOND, Nanos, Pipe, PipeConfig, Shaper, Span};
use ipfw::Quota;
use ipfw::protocol::{CaptureOrder, RulesetName, Usage};
use rustc_hash::FxHashMap;

use super::handlers::{Attachment, HandlerCounts, HandlerVerdict, Handlers};
use super::headers::Surroundings;
use super::joining::{Handling, Joining};
use super::outbox::{Due, Outbox};
use super::packet::LinkPacket;
use super::pipes::{Common, Counters, Mtu, PipeId, Pipes, Polled, Space};
use super::router::{Router, Routing};
use super::shard::Shard;
use super::shares::Arrival;
use super::spill::{Disks, Side, Spill, SpillPlan};
use super::timers;
use crate::kernel::abi::{ADMIN, BATCH, Origin, OwnerId, Record};
use crate::packets::core::accounts::{Accounts, Ledger, Shortage};
use crate::packets::core::batch::{BATCH_BYTES, Batches, Batching, TOO_LATE};
use crate::packets::core::frame::{Frame, Piece};
use crate::packets::core::judge::Thresholds;
use crate::packets::core::store::Store;
use crate::packets::core::taps::{Fate, Gathered, Subject, Taps};
use arrivals::Paced;
pub(super) use handoff::Handoff;
use handoff::{Handoffs, Outcome};
pub(crate) use path_mtu::MtuError;
use real_queues::RealQueues;
pub(crate) use real_queues::{DropSample, RealQueue};

/// A pipe that has been built off the packet thread.
pub(crate) struct BuiltPipe {
    shaper: Shaper,
    spill: Option<SpillPlan>,
}

impl BuiltPipe {
    pub(crate) fn new(config: impl Into<Arc<PipeConfig>>, spare_seed: u64, cue: Cue) -> Self {
        let mut config = config.into();
        let spill = SpillPlan::take_from(&mut config);
        Self { shaper: Shaper::new(Pipe::cued(config, spare_seed, cue), spare_seed), spill }
    }

    /// Starts a pipe that was built ahead of its use, as if it had been built at `now`.
    pub(crate) fn starting_at(mut self, now: Nanos) -> Self {
        self.shaper.whole.start_at(now);
        self
    }

    pub(super) fn mtu(&self) -> Mtu {
        Mtu::of(self.shaper.whole.config())
    }
}

/// A change from another thread.
pub(crate) enum Update {
    /// Sets a pipe. With `is_new`, a pipe that had this number is deleted in the same step. Otherwise it is changed in
    /// place.
    Pipe {
        id: PipeId,
        built: Box<BuiltPipe>,
        is_new: bool,
    },
    /// Tells the other worker of a pipe's sliver about that pipe.
    PipeElsewhere(PipeId, Mtu),
    Counters(PipeId, Box<Counters>),
    /// Sets how late a pipe's packets may be. `first` is the first pipe of its link.
    Thresholds {
        id: PipeId,
        first: PipeNumber,
        thresholds: Thresholds,
    },
    /// Gives the second pipe of a link what it has in [`Common`] with the first.
    Pair([PipeId; 2]),
    /// Makes the first pipe sleep and wake with the second, which is the other direction of its wire.
    ShareRadio(PipeId, PipeId),
    Rules(OwnerId, Option<Arc<Matcher>>),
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
    /// A handler's verdict, with the question that it answers unless it is given ahead.
    HandlerVerdict(HandlerNumber, Option<u64>, HandlerVerdict),
    Detach(HandlerNumber),
}

#[derive(Default)]
pub(crate) struct Emulator {
    /// The model has run up to here.
    clock: Nanos,
    intercepted: u64,
    returned: u64,
    router: Router,
    pipes: Pipes,
    spills: FxHashMap<PipeId, Box<Spill>>,
    disks: Disks,
    handlers: Handlers,
    store: Store<LinkPacket>,
    paced: Paced,
    outbox: Outbox,
    joining: Joining,
    real_queues: RealQueues,
    mtu_errors: Vec<MtuError>,
    taps: Taps<PipeId>,
    handoffs: Handoffs,
    batches: Batches<Due, Due>,
    /// Scratch lists: a pipe's departures, and the drops and duplicates that they meet in the next.
    departures: Vec<Event>,
    drops: Vec<Event>,
}

impl Emulator {
    pub(super) fn for_shard(shard: Shard, ledger: Ledger) -> Self {
        let mut emulator = Self { handoffs: Handoffs::new(shard), ..Self::default() };
        emulator.router.shard = shard;
        emulator.store.accounts.ledger = ledger;
        emulator
    }

    pub(super) fn accounts(&mut self) -> &mut Accounts {
        &mut self.store.accounts
    }

    pub(super) fn handle_record(&mut self, record: &Record, intercepted: &[u8]) {
        self.run_until(record.at);
        let Some(held) = LinkPacket::new(record, intercepted) else { return };
        let pipes = self.router.pipes_of(&held, &held.flow);
        self.intercepted += 1;
        self.returned += u64::from(pipes.is_empty());
        let stage = Router::first_stage(&held, &held.flow);
        let is_metered = pipes.iter().any(|id| (id.space == Space::Slivers) == (held.owner() != ADMIN));
        let Some(span) = self.admit(held, &pipes, is_metered, &[]) else { return };
        let at = record.at + Nanos::from(record.hold_us) * MICROSECOND;
        let arrival = Arrival { at, span, stage, first_pipe: pipes.first().copied() };
        if record.hold_us > 0 { self.pace(arrival) } else { self.arrive(arrival) }
    }

    /// Stores a packet that will cross `pipes`. If it is refused, `others` count that too.
    #[inline(always)]
    fn admit(&mut self, mut held: LinkPacket, pipes: &[PipeId], is_metered: bool, others: &[PipeId]) -> Option<Span> {
        self.fit_to_mtu(&mut held, pipes);
        let segments = held.frame.segments();
        let inserted = self.store.insert(self.clock, held, is_metered);
        inserted.map_err(|shortage| self.refuse(segments, pipes, others, shortage)).ok()
    }

    fn refuse(&mut self, segments: u32, pipes: &[PipeId], others: &[PipeId], shortage: Shortage) {
        for &id in pipes.iter().chain(others.iter().filter(|id| !pipes.contains(id))) {
            self.handoffs.count(&mut self.pipes, id, segments, Outcome::Overload(shortage));
        }
        self.taps.note_missed(pipes, segments);
    }

    /// Begins a round, in which each owner's pipes get only so much work. One owner's backlog thus holds up no other's.
    pub(super) fn start_round(&mut self) {
        self.pipes.start_round();
        self.pipes.poll_leaving(self.clock, &mut self.departures);
        self.pass_on(None);
        if self.pipes.shares.is_any_behind() {
            self.run_until(self.clock);
            self.resume_arrivals();
        }
    }

    /// When to call [`Self::run_timers`]. That need not be punctual.
    pub(super) fn next_timers(&self) -> Option<Nanos> {
        self.pipes.timers.next_slice()
    }

    /// Runs a slice of the timers that are due.
    pub(super) fn run_timers(&mut self, now: impl Fn() -> Nanos) {
        let began = now();
        while self.pipes.run_timer(self.clock) && now() < began + timers::SLICE {}
        self.pipes.timers.note_slice(began, now());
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
        !self.outbox.is_empty() || self.pipes.has_work_left() || !self.handoffs.is_empty()
    }

    /// Owners that have fallen far behind, or have caught up again.
    pub(super) fn take_crowding(&mut self) -> impl Iterator<Item = (OwnerId, bool)> {
        self.outbox.crowding.drain(..)
    }

    pub(super) fn usage(&self) -> Usage {
        let accounts = &self.store.accounts;
        Usage {
            taken: self.intercepted,
            returned: self.returned,
            held_bytes: accounts.holdings(),
            spilled_bytes: accounts.spilled(),
            pipes: self.pipes.len(),
        }
    }

    pub(super) fn shrink(&mut self) {
        self.store.shrink();
    }

    /// Lets consecutive datagrams be re-injected as one offloaded packet.
    pub(super) fn allow_joining(&mut self) {
        self.joining.is_possible = true;
    }

    /// Whether it has lately sent so much that waking for each packet would cost more than sending it.
    pub(super) fn is_busy(&self) -> bool {
        self.joining.is_busy()
    }

    /// Draws one batch of what is due, and returns each piece with how it is to be re-injected.
    pub(super) fn start_batch(&mut self, now: Nanos) -> impl Iterator<Item = (&Origin, Piece<'_>, Handling)> {
        self.fill_batch(now);
        self.joining.start_batch(now, self.batches.len());
        let (store, real_queues, joining) = (&self.store, &self.real_queues, &mut self.joining);
        self.outbox.upcoming().take(BATCH).for_each(|due| store.prefetch(due.span));
        let mut group = None;
        self.batches.pieces().enumerate().map(move |(place, (due, head))| {
            let LinkPacket { record: Record { origin, .. }, frame, .. } = &store[due.span];
            let piece = frame.piece(due.span, head);
            let datagram = piece.datagram().filter(|_| !real_queues.needs_single_segments(origin));
            let handling = if joining.joins(&mut group, place, (origin, due.span.handle), datagram) {
                Handling::Joined
            } else if real_queues.lies_ahead(origin) {
                Handling::Stamped
            } else {
                Handling::Plain
            };
            (origin, piece, handling)
        })
    }

    #[inline]
    fn deliver(&mut self, left: Nanos, Due { span, due }: Due) {
        let lateness = left.saturating_sub(due) + self.store[span].slip;
        for id in self.store[span].path.pipes(span) {
            self.handoffs.count(&mut self.pipes, id, span.count, Outcome::Delivered(lateness));
        }
        self.finish(left, span, Fate::Delivered { due });
    }

    /// Counts and frees segments that the kernel dropped as they were re-injected.
    fn lose(&mut self, now: Nanos, span: Span) {
        self.count_overload(span, Shortage::Machine);
        self.finish(now, span, Fate::Overload);
    }

    pub(super) fn apply(&mut self, update: Update) {
        match update {
            Update::Pipe { id, built, is_new: true } => {
                self.apply(Update::DeletePipe(id));
                self.pipes.create(id, built.shaper);
                self.spills.extend(built.spill.map(|plan| (id, Spill::new(plan).into())));
            }
            Update::Pipe { id, built, .. } => self.reconfigure(id, built),
            Update::PipeElsewhere(id, mtu) => self.pipes.note_elsewhere(id, mtu),
            Update::Counters(id, counters) => self.pipes.set_counters(id, *counters),
            Update::Thresholds { id, first, thresholds } => self.pipes.set_thresholds(id, first, thresholds),
            Update::Pair([first, second]) => {
                let common = self.common(first);
                self.share((second, common));
            }
            Update::ShareRadio(id, with) => self.pipes.share_radio(id, with),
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
            Update::HandlerVerdict(handler, id, verdict) => {
                self.handlers.apply_verdict(self.clock, handler, id, verdict)
            }
            Update::Detach(handler) => self.handlers.detach(self.clock, handler),
            Update::DeletePipe(id) => {
                self.taps.close(id);
                self.close_spill(id);
                self.pipes.delete(self.clock, id, &mut self.departures);
                self.pass_on(None);
            }
        }
    }

    pub(super) fn common(&mut self, first: PipeId) -> Option<Common> {
        self.pipes.common(first)
    }

    pub(super) fn share(&mut self, (second, common): (PipeId, Option<Common>)) {
        if let Some(common) = common {
            self.pipes.share(second, common);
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

    /// Attaches a program to a handler. Returns false if the number is in use.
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

    pub(super) fn capture(&mut self, (id, order): (PipeId, CaptureOrder)) -> Option<Gathered> {
        Some(self.taps.fetch(self.clock, id, self.pipes.model(id)?, order))
    }

    /// Reports the segments' fate to captures, and frees them.
    #[inline(always)]
    fn finish(&mut self, now: Nanos, span: Span, fate: Fate) {
        if matches!(fate, Fate::Dropped(_)) {
            self.count_crossed(span, 1);
        }
        if !self.taps.is_empty() {
            self.tell_taps(now, span, fate);
        }
        self.store.release(span);
    }

    /// Only the last pipe answers for a drop of the model's. Those before it have delivered the segments.
    fn tell_taps(&mut self, now: Nanos, span: Span, mut fate: Fate) {
        let LinkPacket { frame, flow, record, path, crossed_earlier, .. } = &self.store[span];
        let subject = Subject { frame, is_outbound: flow.direction == Direction::Out, arrived: record.at };
        for id in path.pipes_after(span, *crossed_earlier) {
            self.taps.note_fate(id, now, subject, span, fate);
            if matches!(fate, Fate::Dropped(_)) {
                fate = Fate::Delivered { due: now };
            }
        }
    }

    /// Counts a drop by the machine on every pipe that the segments crossed. Returns false if there is none.
    fn count_overload(&mut self, span: Span, cause: Shortage) -> bool {
        let pipes = self.store[span].path.pipes(span);
        pipes.filter(|&id| self.handoffs.count(&mut self.pipes, id, span.count, Outcome::Overload(cause))).count() > 0
    }
}

impl Batching for Emulator {
    type Due = Due;
    type Sent = Due;

    #[inline(always)]
    fn batches(&mut self) -> &mut Batches<Due, Due> {
        &mut self.batches
    }

    #[inline(always)]
    fn pop_due(&mut self) -> Option<Due> {
        self.outbox.pop()
    }

    #[inline(always)]
    fn segments_of(&self, due: Due) -> (&Frame, Span) {
        (&self.store[due.span].frame, due.span)
    }

    /// Drops a late piece only if a pipe is there to count it.
    #[inline(always)]
    fn drop_if_too_late(&mut self, now: Nanos, Due { span, due }: Due) -> bool {
        let is_dropped = now > due + TOO_LATE && self.count_overload(span, Shortage::Machine);
        if is_dropped {
            self.finish(now, span, Fate::Overload);
        }
        is_dropped
    }

    fn on_refused(&mut self, now: Nanos, due: Due) {
        self.joining.next_was_joined();
        self.lose(now, due.span);
    }

    #[inline(always)]
    fn on_sent(&mut self, at: Nanos, due: Due) -> Option<Due> {
        let was_joined = self.joining.next_was_joined();
        if self.real_queues.lies_ahead(&self.store[due.span].record.origin) {
            self.await_timestamp(due, at, was_joined);
            return None;
        }
        Some(due)
    }

    #[inline(always)]
    fn on_settled(&mut self, due: Due, at: Nanos, left: Option<Nanos>) {
        match left {
            Some(left) => self.deliver(left, due),
            None => self.lose(at, due.span),
        }
    }

    fn on_batch_end(&mut self, ended: Nanos) {
        self.pipes.now = self.pipes.now.max(ended);
    }
}
