//! One direction of a link: faults, then a queue, a link, slots and a delay line.

use crate::delay_line::DelayLine;
use crate::faults::Faults;
use crate::flight::Flight;
use crate::ledger::Ledger;
use crate::link::{Link, Transmission};
use crate::packet::Segment;
use crate::queue::{Queue, room_to_keep};
use crate::slots::{Boarding, Slots};
use crate::{DropCause, Event, MICROSECOND, Nanos, Packet, PipeConfig, Span, Totals};

/// No call does more than this, so that a pipe which lets go of a great deal at once holds nobody else up.
const MOST_SENT_AT_ONCE: u64 = 4096;
const MOST_EVENTS_AT_ONCE: usize = 256;
/// A longer queue than one call can empty is attended to this often.
const ATTENTION: Nanos = 250 * MICROSECOND;

#[derive(Debug)]
pub struct Pipe {
    config: PipeConfig,
    /// Nothing but `delay` is set, so an offloaded packet need not be taken apart.
    only_delays: bool,
    /// The latest time seen. An earlier one is taken as this, since arrivals are stamped on several CPUs.
    clock: Nanos,
    /// The link has not been run up to the latest time seen, and `clock` is as far as it got.
    is_behind: bool,
    is_released: bool,
    ledger: Ledger,
    faults: Option<Box<Faults>>,
    queue: Queue,
    link: Link,
    slots: Option<Box<Slots>>,
    flight: Option<Box<Flight>>,
    line: DelayLine,
}

impl Pipe {
    /// Builds tables, so keep it off the packet thread. `spare_seed` serves where `config` names none.
    pub fn new(config: PipeConfig, spare_seed: u64) -> Self {
        let seed = config.seed.unwrap_or(spare_seed);
        let (faults, slots, flight) =
            (Faults::new(&config, seed), Slots::new(&config.slots, seed), Flight::new(&config, seed));
        Self {
            only_delays: !config.has_rate() && faults.is_none() && slots.is_none() && flight.is_none(),
            clock: 0,
            is_behind: false,
            is_released: false,
            ledger: Ledger::default(),
            faults,
            queue: Queue::new(&config, seed),
            link: Link::new(&config, seed),
            slots,
            flight,
            line: DelayLine::default(),
            config,
        }
    }

    pub fn config(&self) -> &PipeConfig {
        &self.config
    }

    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// When the link last finished with a segment; zero if it has no work to do.
    pub fn link_idle_since(&self) -> Nanos {
        self.link.idle_since()
    }

    pub fn totals(&self) -> Totals {
        self.ledger.totals
    }

    pub fn set_totals(&mut self, totals: Totals) {
        self.ledger.totals = totals;
    }

    /// Takes on the settings of a pipe that is `fresh`. All that it holds stays, even in a queue that is now too long.
    pub fn reconfigure(&mut self, now: Nanos, fresh: Self) {
        self.catch_up(now);
        self.queue.replace(fresh.queue);
        self.link.replace(self.clock, fresh.link);
        (self.faults, self.slots, self.flight) = (fresh.faults, fresh.slots, fresh.flight);
        (self.config, self.only_delays) = (fresh.config, fresh.only_delays);
    }

    /// Takes an arrival, and adds to `events` the drops and duplicates so far.
    pub fn handle_packet(&mut self, now: Nanos, packet: Packet, events: &mut Vec<Event>) {
        while !self.catch_up(now) {}
        self.ledger.totals.packets += u64::from(packet.span.count);
        self.ledger.totals.bytes += packet.bytes();
        if self.only_delays {
            self.ledger.totals.carried_packets += u64::from(packet.span.count);
            self.ledger.totals.carried_bytes += packet.bytes();
            self.line.push(packet.span, self.clock + self.config.delay);
        } else {
            packet.segments().for_each(|segment| self.take(segment));
        }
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
        self.queue.trim();
        self.line.trim();
    }

    /// When to call [`Self::poll`] next; `None` while the pipe is empty.
    pub fn next_deadline(&self) -> Option<Nanos> {
        if self.is_behind || !self.ledger.unreported.is_empty() {
            return Some(self.clock);
        }
        let departure = self.line.next_departure(self.coming());
        let Some(sending) = self.link.sending() else { return departure };
        // The delay of the segment on the link is not drawn yet.
        let undrawn = self.flight.as_ref().filter(|flight| !flight.keeps_order || departure.is_none());
        let attention = if self.queue.backlog().segments >= MOST_SENT_AT_ONCE { ATTENTION } else { Nanos::MAX };
        let after_sending = undrawn.map_or(attention, |flight| flight.least_delay.min(attention));
        Some(departure.unwrap_or(Nanos::MAX).min(sending.ends.saturating_add(after_sending)))
    }

    /// Lets everything go at `now`, in order, as a pipe that is deleted does. Poll it until it has no deadline.
    pub fn release(&mut self, now: Nanos) {
        self.reconfigure(now, Self::new(PipeConfig::default(), 0));
        self.is_released = true;
    }

    /// Segments and bytes that wait for the link at `now`.
    pub fn queued(&mut self, now: Nanos) -> (u64, u64) {
        self.catch_up(now);
        let backlog = self.queue.backlog();
        (backlog.segments, backlog.bytes)
    }

    fn report(&mut self, events: &mut Vec<Event>) {
        let unreported = &mut self.ledger.unreported;
        if !unreported.is_empty() {
            events.append(unreported);
            unreported.shrink_to(room_to_keep(0, unreported.capacity()).unwrap_or(usize::MAX));
        }
    }

    fn take(&mut self, segment: Segment) {
        let Some(faults) = &mut self.faults else { return self.admit(segment) };
        for _ in 0..faults.copies(segment, &mut self.ledger) {
            let copy = self.faults.as_mut().map_or(segment, |faults| faults.damage(segment, &mut self.ledger));
            self.admit(copy);
        }
    }

    fn admit(&mut self, segment: Segment) {
        if self.link.sending().is_some() {
            self.queue.push(self.clock, segment, &mut self.ledger);
        } else if let Some(segment) = self.queue.pass_through(self.clock, segment, &mut self.ledger) {
            self.link.start(self.clock, segment, &mut self.ledger.totals);
            // Burst credit or an unlimited rate frees the link at once, before the next segment looks at the queue.
            self.catch_up(self.clock);
        }
    }

    /// Runs the link toward `now`, and says whether it got there. Each transmission starts where the last one ended.
    #[inline]
    pub fn catch_up(&mut self, now: Nanos) -> bool {
        (self.clock, self.is_behind) = (self.clock.max(now), false);
        self.link.sending().is_none_or(|sending| sending.ends > self.clock) || self.run_link()
    }

    fn run_link(&mut self) -> bool {
        let (now, mut steps) = (self.clock, 0);
        while let Some(sent) = self.link.finish(now) {
            if self.pass_on(sent)
                && let Some(next) = self.queue.pop(sent.ends, &mut self.ledger)
            {
                self.link.start(sent.ends, next, &mut self.ledger.totals);
            }
            steps += 1;
            if steps > MOST_SENT_AT_ONCE {
                (self.clock, self.is_behind) = (sent.ends, true);
                return false;
            }
        }
        true
    }

    /// False if the segment has to stay on the link.
    fn pass_on(&mut self, sent: Transmission) -> bool {
        if !sent.gets_across {
            self.ledger.discard(sent.segment, DropCause::Channel);
            return true;
        }
        let leaves = match self.slots.as_mut().map(|slots| slots.board(sent.ends, sent.segment.bytes)) {
            None => sent.ends,
            Some(Boarding::LeavesAt(slot)) => slot,
            Some(Boarding::TryAgainAt(later)) => {
                self.link.stall(sent, later);
                return false;
            }
        };
        self.ledger.totals.carried_packets += 1;
        self.ledger.totals.carried_bytes += u64::from(sent.segment.bytes);
        match &mut self.flight {
            None => self.line.push(sent.segment.span(), leaves + self.config.delay),
            Some(flight) => flight.launch(leaves, sent.segment.span(), &mut self.line, &mut self.ledger.totals),
        }
        true
    }

    /// The segment on the link with the earliest time at which it is due, where the delay is constant.
    fn coming(&self) -> Option<(Span, Nanos)> {
        let sending = self.link.sending().filter(|_| self.flight.is_none())?;
        Some((sending.segment.span(), sending.ends + self.config.delay))
    }
}
