//! What dummynet calls a pipe: one [`Pipe`] or, with a mask, one for each flow.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::masks::{FlowKey, FlowReport, FlowTable};
use crate::rule::QueueNumber;
use crate::{Event, Nanos, Packet, Pipe, PipeConfig, Totals};

const MOST_POLLED_AT_ONCE: usize = 16;

#[derive(Debug)]
pub struct Shaper {
    /// Takes all packets while there is no mask.
    pub whole: Pipe,
    copies: Option<Box<Copies>>,
}

#[derive(Debug)]
struct Instance {
    pipe: Pipe,
    /// The one entry of `Copies::deadlines` that counts for it.
    scheduled: Option<Nanos>,
}

#[derive(Debug, Default)]
struct Copies {
    table: FlowTable<FlowKey, Instance>,
    deadlines: BinaryHeap<Reverse<(Nanos, usize)>>,
    seed: u64,
    /// The totals of the flows that have expired.
    totals: Totals,
}

impl Shaper {
    /// `spare_seed` serves the flows of a mask, where the settings name none.
    pub fn new(whole: Pipe, spare_seed: u64) -> Self {
        let PipeConfig { mask, seed, .. } = *whole.config();
        Self { copies: mask.map(|_| Box::new(Copies { seed: seed.unwrap_or(spare_seed), ..Copies::default() })), whole }
    }

    /// Flows that a new mask no longer gives packets drain at the new settings.
    pub fn reconfigure(&mut self, now: Nanos, fresh: Self) {
        self.whole.reconfigure(now, fresh.whole);
        self.copies = self.copies.take().or(fresh.copies);
        let config = self.whole.config();
        if let Some(copies) = &mut self.copies {
            copies.change_all(|pipe, seed| pipe.reconfigure(now, copy_of(config, seed)));
        }
    }

    /// See [`Pipe::release`].
    pub fn release(&mut self, now: Nanos) {
        self.whole.release(now);
        self.copies.iter_mut().for_each(|copies| copies.change_all(|pipe, _| pipe.release(now)));
    }

    /// Offers a packet. With a scheduler, `queue` names one of its queues. Returns false if the packet is refused: the
    /// pipe is too far behind, or has no room for another flow.
    #[inline]
    pub fn handle_packet(
        &mut self,
        now: Nanos,
        packet: Packet,
        queue: Option<QueueNumber>,
        key: impl Fn() -> FlowKey,
        events: &mut Vec<Event>,
    ) -> bool {
        let mut offer = |pipe: &mut Pipe| {
            let is_ready = pipe.catch_up(now) && queue.is_none_or(|queue| pipe.aim(now, queue, &key()));
            if is_ready {
                pipe.handle_packet(now, packet, events);
            }
            is_ready
        };
        let config = self.whole.config();
        let Some(copies) = self.copies.as_mut().filter(|_| config.mask.is_some()) else {
            return offer(&mut self.whole);
        };
        let Copies { table, seed, totals, .. } = &mut **copies;
        let make = |expired: Option<&Instance>| {
            *totals += expired.map_or_else(Totals::default, |expired| expired.pipe.totals());
            Instance { pipe: copy_of(config, seed), scheduled: None }
        };
        let place = table.place(now, key().masked(config.mask.as_ref()), |flow| flow.scheduled.is_none(), make);
        place.is_some_and(|place| copies.change(place, |pipe, _| offer(pipe)))
    }

    /// See [`Pipe::poll`].
    #[inline]
    pub fn poll(&mut self, now: Nanos, events: &mut Vec<Event>) {
        self.whole.poll(now, events);
        let Some(copies) = &mut self.copies else { return };
        for _ in 0..MOST_POLLED_AT_ONCE {
            let Some(&Reverse((deadline, place))) = copies.deadlines.peek().filter(|first| first.0.0 <= now) else {
                break;
            };
            copies.deadlines.pop();
            if copies.table.flows[place].value.scheduled.take_if(|at| *at == deadline).is_some() {
                copies.change(place, |pipe, _| pipe.poll(deadline, events));
            }
        }
    }

    /// Returns when to poll next. With a mask, the time may be early.
    #[inline]
    pub fn next_deadline(&self) -> Option<Nanos> {
        let own = self.whole.next_deadline();
        let of_copies = self.copies.as_ref().and_then(|copies| copies.deadlines.peek());
        of_copies.map_or(own, |&Reverse((deadline, _))| Some(own.map_or(deadline, |own| own.min(deadline))))
    }

    /// The totals, and the segments and bytes that wait at `now`.
    pub fn counters(&mut self, now: Nanos) -> (Totals, (u64, u64)) {
        let mut sums = (self.copies.as_ref().map_or_else(Totals::default, |copies| copies.totals), (0, 0));
        self.visit(|_, pipe| {
            let (segments, bytes) = pipe.queued(now);
            sums.0 += pipe.totals();
            sums.1 = (sums.1.0 + segments, sums.1.1 + bytes);
        });
        sums
    }

    pub fn set_totals(&mut self, totals: Totals) {
        self.copies.iter_mut().for_each(|copies| copies.totals = Totals::default());
        self.visit(|_, pipe| pipe.set_totals(Totals::default()));
        self.whole.set_totals(totals);
    }

    /// Reports each flow that has had a packet.
    pub fn flows(&mut self, now: Nanos) -> Vec<FlowReport> {
        let mut flows = Vec::new();
        self.visit(|key, pipe| {
            let ((queued_packets, queued_bytes), Totals { packets, bytes, drops, .. }) =
                (pipe.queued(now), pipe.totals());
            match pipe.flows() {
                Some(lanes) => flows.extend(
                    lanes.map(|lane| FlowReport { key: if lane.key == FlowKey::ANY { key } else { lane.key }, ..lane }),
                ),
                None => flows.push(FlowReport {
                    queue: None,
                    key,
                    packets,
                    bytes,
                    queued_packets,
                    queued_bytes,
                    drops: drops.total(),
                }),
            }
        });
        flows.retain(|flow| flow.packets > 0);
        flows
    }

    fn visit(&mut self, mut visit: impl FnMut(FlowKey, &mut Pipe)) {
        visit(FlowKey::ANY, &mut self.whole);
        let flows = self.copies.iter_mut().flat_map(|copies| &mut copies.table.flows);
        flows.for_each(|known| visit(known.key, &mut known.value.pipe));
    }
}

/// Builds the pipe of one flow. Each gets the next seed, so that flows' fates are not alike.
fn copy_of(config: &PipeConfig, seed: &mut u64) -> Pipe {
    *seed = seed.wrapping_add(1);
    Pipe::new(PipeConfig { seed: Some(*seed), ..config.clone() }, 0)
}

impl Copies {
    fn change<T>(&mut self, place: usize, change: impl FnOnce(&mut Pipe, &mut u64) -> T) -> T {
        let Instance { pipe, scheduled } = &mut self.table.flows[place].value;
        let result = change(pipe, &mut self.seed);
        if let Some(deadline) = pipe.next_deadline().filter(|&wanted| scheduled.is_none_or(|entered| wanted < entered))
        {
            *scheduled = Some(deadline);
            self.deadlines.push(Reverse((deadline, place)));
        }
        result
    }

    fn change_all(&mut self, mut change: impl FnMut(&mut Pipe, &mut u64)) {
        self.deadlines.clear();
        for place in 0..self.table.flows.len() {
            self.table.flows[place].value.scheduled = None;
            self.change(place, &mut change);
        }
    }
}
