//! One direction of a link: a policer and faults, then a queue, a link, slots and a delay line.
//!
//! A sleeping radio or an 802.11 channel may stand between the queue and the link, as [`gated`] describes.

mod gated;
mod states;

use std::sync::Arc;

use crate::components::Components;
use crate::config::Outage;
use crate::counters::Counters;
use crate::delay_line::DelayLine;
use crate::link::{NEVER, Transmission};
use crate::masks::{FlowKey, FlowReport};
use crate::packet::Segment;
use crate::performance::{Meter, capacity_of};
use crate::queue::room_to_keep;
use crate::rule::QueueNumber;
use crate::slots::Boarding;
use crate::trace::{Cue, Player, Progress};
use crate::{DropCause, Event, MICROSECOND, Nanos, Packet, Performance, PipeConfig, RadioState, Span, Totals};

/// The most segments that one call sends, so that a pipe which lets go of a great deal at once holds nobody else up.
const MOST_SENT_AT_ONCE: u64 = 4096;
const MOST_EVENTS_AT_ONCE: usize = 256;
/// The most effort that one call spends on states, and the effort of one swap, in the units of [`Pipe::take_effort`].
const MOST_EFFORT_ON_STATES: u32 = 2048;
const EFFORT_OF_SWAP: u32 = 2;
/// A longer queue than one call can empty is attended to this often.
const ATTENTION: Nanos = 250 * MICROSECOND;

#[derive(Debug)]
pub struct Pipe {
    components: Components,
    /// The latest time seen. An earlier one is taken as this, since arrivals are stamped on several CPUs.
    clock: Nanos,
    /// The link has not been run up to the latest time seen, and `clock` is as far as it got.
    is_behind: bool,
    is_released: bool,
    /// Whether it reports each wait as an event.
    pub reports_waits: bool,
    /// How long the next arrivals have waited already, in a part of the queue that the caller keeps.
    pub earlier_wait: Nanos,
    counters: Counters,
    meter: Meter,
    line: DelayLine,
    player: Option<Box<Player>>,
    /// The components for each setting of a graph. Those in use have left their place empty.
    spare: Vec<Option<Box<Components>>>,
    next_change: Nanos,
    /// When an idle link is to look again for a segment that it could not take yet; `Nanos::MAX` if there is none.
    resumes_at: Nanos,
    radio: Option<RadioState>,
    effort: u32,
}

impl Pipe {
    /// Builds tables, so keep it off the packet thread. `spare_seed` serves where `config` names none.
    pub fn new(config: PipeConfig, spare_seed: u64) -> Self {
        Self::cued(config, spare_seed, Cue::default())
    }

    /// Like [`Self::new`], with what a trace needs. It may wait for a recording's first pages.
    pub fn cued(config: impl Into<Arc<PipeConfig>>, spare_seed: u64, cue: Cue) -> Self {
        let config = config.into();
        let (seed, clock) = (config.seed.unwrap_or(spare_seed), cue.now);
        let player = Player::new(&config, seed, cue);
        let settings = config.replay.graph().map_or(&[][..], |graph| &graph.settings);
        // Far apart, so that the states of one small seed share no sequence with another's.
        let components_of = |(place, mut setting): (u64, PipeConfig)| {
            if config.scheduling.is_some() {
                (setting.scheduling, setting.aqm) = (config.scheduling.clone(), config.aqm);
            }
            Some(Box::new(Components::new(setting.into(), seed ^ place << 48)))
        };
        let mut spare: Vec<_> =
            (0..).zip(settings.iter().map(|setting| setting.config.clone())).map(components_of).collect();
        let first = player.as_ref().and_then(|player| spare[player.setting()?].take());
        let mut pipe = Self {
            radio: config.sleep.as_ref().map(|_| RadioState::default()),
            components: first.map_or_else(|| Components::new(config, seed), |components| *components),
            clock,
            is_behind: false,
            is_released: false,
            reports_waits: false,
            earlier_wait: 0,
            counters: Counters::default(),
            meter: Meter::default(),
            line: DelayLine::default(),
            player,
            spare,
            next_change: Nanos::MAX,
            resumes_at: Nanos::MAX,
            effort: 0,
        };
        pipe.follow_state();
        pipe
    }

    /// Makes each segment leave at its own time, as it must where another pipe follows and the waits would add up.
    pub fn keep_segments_apart(&mut self) {
        self.line.keeps_apart = true;
    }

    /// Returns the settings. With a graph, they are those of the current state.
    pub fn config(&self) -> &PipeConfig {
        &self.components.config
    }

    /// Starts a pipe that was built ahead of its use, as if it had been built at `now`.
    pub fn start_at(&mut self, now: Nanos) {
        if let Some(player) = &mut self.player {
            player.start_at(now);
            self.next_change = player.next_change().unwrap_or(Nanos::MAX);
        }
    }

    /// The work that it has done since the last call, beyond what any call takes, in units of about 100 ns.
    pub fn take_effort(&mut self) -> usize {
        std::mem::take(&mut self.effort) as usize
    }

    /// When the link last finished with a segment; zero if it has no work to do.
    pub fn link_idle_since(&self) -> Nanos {
        self.components.link.idle_since()
    }

    pub fn totals(&self) -> Totals {
        self.counters.totals
    }

    pub fn set_totals(&mut self, totals: Totals) {
        self.counters.totals = totals;
    }

    pub fn performance(&self) -> Performance {
        let capacity = capacity_of(&self.components, self.player.as_deref());
        self.meter.read(self.counters.totals.carried_bytes, self.link_idle_since(), capacity)
    }

    /// Returns the time since the first arrival, and the bytes that the link could have carried in it.
    pub fn capacity_so_far(&self) -> (Nanos, f64) {
        self.meter.elapsed(self.clock, capacity_of(&self.components, self.player.as_deref()))
    }

    /// Goes on from stored figures. Set the totals first.
    pub fn set_performance(&mut self, performance: Performance) {
        self.meter = Meter::resume(performance, self.counters.totals.carried_bytes);
        if self.is_busy() {
            self.meter.note_arrival(self.clock);
        }
    }

    /// Sums the capacity so far, before it changes.
    fn settle_capacity(&mut self) {
        let capacity = capacity_of(&self.components, self.player.as_deref());
        self.meter.settle(self.clock, self.components.link.idle_since(), capacity);
    }

    /// Takes on the settings of a pipe that is `fresh`. All that it holds stays, even in a queue that is now too long.
    /// A trace that is the same goes on from where it is.
    pub fn reconfigure(&mut self, now: Nanos, mut fresh: Self) {
        self.catch_up(now);
        self.settle_capacity();
        let goes_on = self.player.take().zip(fresh.player.as_mut()).is_some_and(|(old, new)| new.continue_from(*old));
        fresh.follow_state();
        (self.player, self.spare, self.next_change) = (fresh.player, fresh.spare, fresh.next_change);
        self.radio = fresh.radio.map(|new| self.radio.take().unwrap_or(new));
        self.swap_components(&mut fresh.components, false);
        self.hold_link(self.clock, !goes_on);
    }

    /// Where the trace is, as of the latest time seen. A recording's rate is its mean over the `window` before that.
    pub fn progress(&self, window: Nanos) -> Option<Progress> {
        let progress = self.player.as_ref()?.progress(self.clock, window);
        let most = self.components.config.bandwidth.map_or(u64::MAX, Into::into);
        Some(Progress { rate_bps: progress.rate_bps.map(|rate| rate.min(most)), ..progress })
    }

    pub fn has_trace(&self) -> bool {
        self.player.is_some()
    }

    /// Picks the weighted queue of the next arrivals. False if there is none for them.
    pub(crate) fn aim(&mut self, now: Nanos, queue: QueueNumber, key: &FlowKey) -> bool {
        self.components.queue.aim(now, queue, key)
    }

    /// Reports the flows of the weighted queues, or `None` without any.
    pub(crate) fn flows(&self) -> Option<impl Iterator<Item = FlowReport>> {
        self.components.queue.flows()
    }

    /// Takes an arrival, and adds to `events` the drops and duplicates so far.
    pub fn handle_packet(&mut self, now: Nanos, packet: Packet, events: &mut Vec<Event>) {
        while !self.catch_up(now) {}
        self.counters.totals.packets += u64::from(packet.span.count);
        self.counters.totals.bytes += packet.bytes();
        self.meter.note_arrival(self.clock);
        if let Some(player) = &mut self.player {
            player.note_arrival(self.clock);
            self.next_change = player.next_change().unwrap_or(Nanos::MAX);
        }
        if self.components.only_delays {
            self.counters.totals.carried_packets += u64::from(packet.span.count);
            self.counters.totals.carried_bytes += packet.bytes();
            self.meter.waits.record(0, packet.span.count.into());
            self.line.push(packet.span, self.clock + self.components.config.delay);
        } else {
            self.effort = self.effort.saturating_add(packet.span.count - 1);
            packet.segments().for_each(|segment| self.take(segment));
        }
        self.earlier_wait = 0;
        self.report(events);
    }

    /// Adds to `events` what has happened by `now`, with its modelled time however late the call is. If there is much
    /// of it, some is left for the next call, and the deadline says so.
    pub fn poll(&mut self, now: Nanos, events: &mut Vec<Event>) {
        self.catch_up(now);
        self.report(events);
        let (coming, horizon) = if self.is_released { (None, Nanos::MAX) } else { (self.coming(), self.clock) };
        // While the link is behind, the segment on it may be due already, and is not yet in the line.
        let coming = coming.filter(|_| !self.is_behind);
        for _ in 0..MOST_EVENTS_AT_ONCE {
            let Some(at) = self.line.next_departure(coming).filter(|&at| at <= horizon) else { break };
            events.extend(self.line.pop(at.min(self.clock)));
        }
        self.components.trim();
        self.line.trim();
    }

    /// When to call [`Self::poll`] next; `None` while the pipe is empty.
    pub fn next_deadline(&self) -> Option<Nanos> {
        if self.is_behind || !self.counters.unreported.is_empty() {
            return Some(self.clock);
        }
        let departure = self.line.next_departure(self.coming());
        let Some(sending) = self.components.link.sending() else {
            return if self.is_busy() { Some(self.deadline_at_gate(departure)) } else { departure };
        };
        // The delay of the segment on the link is not drawn yet.
        let is_undrawn = self.has_traced_delay()
            || self.components.flight.as_ref().is_some_and(|flight| !flight.keeps_order || departure.is_none());
        let after_sending = self.attention().min(if is_undrawn { self.components.least_delay } else { Nanos::MAX });
        Some(departure.unwrap_or(Nanos::MAX).min(sending.ends.saturating_add(after_sending)).min(self.next_change))
    }

    /// How long the link may be left behind the clock, whatever is due.
    #[inline]
    fn attention(&self) -> Nanos {
        let for_queue = if self.components.backlog().segments >= MOST_SENT_AT_ONCE { ATTENTION } else { Nanos::MAX };
        // The other direction must hear of this one's traffic before it takes the radio to be asleep.
        self.components.config.sleep.as_ref().map_or(for_queue, |stages| for_queue.min(stages[0].after / 2))
    }

    /// Whether a segment is on the link, or waits to get there.
    #[inline]
    fn is_busy(&self) -> bool {
        self.components.link.sending().is_some() || self.resumes_at != Nanos::MAX
    }

    /// When to call [`Self::run_timer`] or [`Self::poll`], so that a later packet finds its trace nearly up to date.
    pub fn next_timer(&self) -> Option<Nanos> {
        self.player.as_ref()?.next_timer()
    }

    /// Takes an idle link through some of the states that have passed. That makes no event, and moves no deadline.
    pub fn run_timer(&mut self, now: Nanos) {
        if !self.is_busy() {
            let owed = self.effort;
            self.change_states(now, MOST_EFFORT_ON_STATES / 8);
            self.effort = owed;
        }
    }

    /// Lets everything go at `now`, in order, as a pipe that is deleted does. Poll it until it has no deadline.
    pub fn release(&mut self, now: Nanos) {
        self.reconfigure(now, Self::new(PipeConfig::default(), 0));
        self.is_released = true;
    }

    /// Segments and bytes that wait for the link at `now`.
    pub fn queued(&mut self, now: Nanos) -> (u64, u64) {
        self.catch_up(now);
        let backlog = self.components.backlog();
        (backlog.segments, backlog.bytes)
    }

    fn report(&mut self, events: &mut Vec<Event>) {
        let unreported = &mut self.counters.unreported;
        if !unreported.is_empty() {
            events.append(unreported);
            unreported.shrink_to(room_to_keep(0, unreported.capacity()).unwrap_or(usize::MAX));
        }
    }

    fn take(&mut self, segment: Segment) {
        if self.components.config.outage == Some(Outage::Down) {
            return self.counters.discard(segment, DropCause::Channel);
        }
        if self.components.policer.as_mut().is_some_and(|policer| !policer.passes(self.clock, segment.bytes)) {
            return self.counters.discard(segment, DropCause::Police);
        }
        if let Some(player) = &mut self.player {
            self.counters.totals.underruns += u64::from(player.is_missing());
            if player.loses(self.clock) {
                return self.counters.discard(segment, DropCause::Loss);
            }
        }
        let Some(faults) = &mut self.components.faults else { return self.admit(segment) };
        for _ in 0..faults.copies(segment, &mut self.counters) {
            let copy =
                self.components.faults.as_mut().map_or(segment, |faults| faults.damage(segment, &mut self.counters));
            self.admit(copy);
        }
    }

    fn admit(&mut self, segment: Segment) {
        if self.components.is_gated {
            self.admit_at_gate(segment);
        } else if self.is_busy() {
            self.components.queue.push(self.clock.saturating_sub(self.earlier_wait), segment, &mut self.counters);
        } else if let Some(segment) = self.components.queue.pass_through(self.clock, segment, &mut self.counters) {
            self.counters.totals.queue_wait_ns = self.counters.totals.queue_wait_ns.saturating_add(self.earlier_wait);
            self.start(self.clock, segment, self.earlier_wait);
            // Burst credit or an unlimited rate frees the link at once, before the next segment looks at the queue.
            self.catch_up(self.clock);
        }
    }

    /// Runs the link toward `now`, and says whether it got there. Each transmission starts where the last one ended.
    #[inline]
    pub fn catch_up(&mut self, now: Nanos) -> bool {
        (now < self.next_change || self.change_states(now, MOST_EFFORT_ON_STATES)) && self.run_to(now)
    }

    #[inline(always)]
    fn start(&mut self, now: Nanos, segment: Segment, mut wait: Nanos) {
        self.components.link.start(now, segment, &mut self.counters.totals);
        if self.player.is_some() || self.components.config.outage.is_some() {
            self.hold_link(now, true);
            let instant = self.player.as_ref().filter(|player| player.sends_at_once());
            wait += instant.map_or(0, |player| player.busy_until.saturating_sub(now));
        }
        self.meter.waits.record(wait, 1);
        if self.reports_waits && wait > 0 {
            self.counters.unreported.push(Event::Waited { span: segment.span(), wait });
        }
    }

    /// Makes the segment on the link wait for an outage, and for the trace. `is_new` if the trace has yet to see it.
    fn hold_link(&mut self, now: Nanos, is_new: bool) {
        let Components { link, config, .. } = &mut self.components;
        let Some(bytes) = link.sending().map(|sending| config.framing.on_wire(sending.segment.bytes)) else { return };
        if let Some(player) = &mut self.player {
            if is_new && !player.carries(now, bytes) {
                link.spoil();
            }
            link.hold(player.busy_until);
        }
        match config.outage {
            Some(Outage::Down) => link.spoil(),
            Some(Outage::Stalled) => link.hold(NEVER),
            None => {}
        }
    }

    #[inline]
    fn run_to(&mut self, now: Nanos) -> bool {
        (self.clock, self.is_behind) = (self.clock.max(now), false);
        self.components.link.sending().map_or(self.resumes_at, |sending| sending.ends) > self.clock || self.run_link()
    }

    fn run_link(&mut self) -> bool {
        let (now, earlier_retries) = (self.clock, self.counters.totals.retries);
        let (mut steps, mut work) = (0, 0);
        loop {
            let (time, is_free) = match self.components.link.finish(now) {
                Some(sent) => (sent.ends, self.pass_on(sent)),
                None if self.resumes_at <= now => (std::mem::replace(&mut self.resumes_at, Nanos::MAX), true),
                None => break,
            };
            if is_free && self.components.is_gated {
                self.open_gate(time);
            } else if is_free && let Some(next) = self.components.queue.pop(time, &mut self.counters) {
                self.start(time, next, self.counters.latest_wait);
            }
            steps += 1;
            work = steps + self.counters.totals.retries - earlier_retries;
            if work > MOST_SENT_AT_ONCE {
                (self.clock, self.is_behind) = (time, true);
                break;
            }
        }
        self.effort = self.effort.saturating_add(work.saturating_sub(1) as u32);
        !self.is_behind
    }

    /// Moves a segment on from the link. Returns false if it has to stay there.
    fn pass_on(&mut self, sent: Transmission) -> bool {
        if !sent.gets_across {
            self.counters.discard(sent.segment, DropCause::Channel);
            return true;
        }
        let leaves = match self.components.slots.as_mut().map(|slots| slots.board(sent.ends, sent.segment.bytes)) {
            None => sent.ends,
            Some(Boarding::LeavesAt(slot)) => slot,
            Some(Boarding::TryAgainAt(later)) => {
                self.components.link.stall(sent, later);
                return false;
            }
        };
        self.launch(leaves, sent.segment);
        true
    }

    #[inline(always)]
    fn launch(&mut self, now: Nanos, segment: Segment) {
        let (Self { components, line, counters, player, .. }, span) = (self, segment.span());
        let (delays, overtakes) = match player {
            None => (&[0][..], false),
            Some(player) => player.delays(now, segment.flow, &mut counters.totals.underruns),
        };
        if delays.is_empty() {
            return counters.discard(segment, DropCause::Loss);
        }
        for (copy, delay) in delays.iter().enumerate() {
            if copy > 0 {
                counters.totals.duplicated += 1;
                counters.unreported.push(Event::Duplicate { span });
            }
            counters.totals.carried_packets += 1;
            counters.totals.carried_bytes += u64::from(segment.bytes);
            match &mut components.flight {
                Some(flight) => flight.launch(now + delay, span, line, &mut counters.totals),
                None if overtakes => line.push_loose(span, now + delay + components.config.delay),
                None => line.push(span, now + delay + components.config.delay),
            }
        }
    }

    fn has_traced_delay(&self) -> bool {
        self.player.as_ref().is_some_and(|player| player.sets_delay())
    }

    /// The segment on the link with the earliest time at which it is due, where the delay is constant.
    fn coming(&self) -> Option<(Span, Nanos)> {
        let sending =
            self.components.link.sending().filter(|_| self.components.flight.is_none() && !self.has_traced_delay())?;
        Some((sending.segment.span(), sending.ends + self.components.config.delay))
    }
}
