//! dummynet's weighted queues, which share one link.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::turns::{Share, Turns};
use super::{Backlog, Fifo, Queue};
use crate::Nanos;
use crate::config::{Class, Scheduling};
use crate::faults::Faults;
use crate::ledger::Ledger;
use crate::masks::{FlowKey, FlowReport, FlowTable};
use crate::packet::Segment;
use crate::rule::QueueNumber;

/// One flow of one queue.
#[derive(Debug)]
struct Lane {
    queue: Queue,
    share: Share,
    packets: u64,
    bytes: u64,
    drops: u64,
}

#[derive(Debug)]
pub(super) struct Scheduler {
    settings: Arc<Scheduling>,
    seed: u64,
    /// As in dummynet, a run of losses belongs to the queue and not to each of its flows.
    faults: BTreeMap<QueueNumber, Box<Faults>>,
    lanes: FlowTable<(QueueNumber, FlowKey), Lane>,
    turns: Turns,
    /// The lane of the next arrivals.
    aimed_at: usize,
    pub backlog: Backlog,
}

fn seed_of(class: &Class, number: QueueNumber, spare_seed: u64) -> u64 {
    class.config.seed.unwrap_or(spare_seed ^ u64::from(number) << 32)
}

impl Scheduler {
    pub(super) fn new(settings: Arc<Scheduling>, seed: u64) -> Self {
        let classes = settings.classes.iter();
        let faults = classes
            .filter_map(|(&number, class)| Some((number, Faults::new(&class.config, seed_of(class, number, seed))?)));
        let (lanes, aimed_at, backlog) = Default::default();
        Self { faults: faults.collect(), turns: Turns::new(settings.order), settings, seed, lanes, aimed_at, backlog }
    }

    /// False if there is no such queue, or no room for another flow.
    pub(super) fn aim(&mut self, now: Nanos, number: QueueNumber, key: &FlowKey) -> bool {
        let Some(class) = self.settings.classes.get(&number) else { return false };
        let seed = seed_of(class, number, self.seed).wrapping_add(self.lanes.flows.len() as u64);
        let make = |_: Option<&Lane>| Lane {
            queue: Queue::new(&class.config, seed),
            share: Share::of(class),
            packets: 0,
            bytes: 0,
            drops: 0,
        };
        let key = (number, key.masked(class.config.mask.as_ref()));
        let place = self.lanes.place(now, key, |lane| lane.queue.backlog().segments == 0, make);
        place.inspect(|&place| self.aimed_at = place).is_some()
    }

    pub(super) fn push(&mut self, now: Nanos, segment: Segment, ledger: &mut Ledger) {
        let (place, known) = (self.aimed_at, &mut self.lanes.flows[self.aimed_at]);
        let (lane, mut faults) = (&mut known.value, self.faults.get_mut(&known.key.0));
        (lane.packets, lane.bytes) = (lane.packets + 1, lane.bytes + u64::from(segment.bytes));
        let was_empty = lane.queue.backlog().segments == 0;
        lane.change(&mut self.backlog, ledger, |queue, ledger| {
            for _ in 0..faults.as_mut().map_or(1, |faults| faults.copies(segment, ledger)) {
                let copy = faults.as_mut().map_or(segment, |faults| faults.damage(segment, ledger));
                queue.push(now, copy, ledger);
            }
        });
        if was_empty && let Some(head) = lane.queue.head() {
            self.turns.join(place, &mut lane.share, head);
        }
    }

    pub(super) fn pop(&mut self, now: Nanos, ledger: &mut Ledger) -> Option<Segment> {
        loop {
            let place = self.turns.next()?;
            let lane = &mut self.lanes.flows[place].value;
            let segment = lane.change(&mut self.backlog, ledger, |queue, ledger| queue.pop(now, ledger));
            lane.queue.trim();
            self.turns.served(place, &mut lane.share, segment.map_or(0, |segment| segment.bytes), lane.queue.head());
            if segment.is_some() {
                return segment;
            }
        }
    }

    /// The flows of a queue that has been deleted drain as they were.
    pub(super) fn take_from(&mut self, old: &mut Self) {
        (self.lanes, self.backlog) = (std::mem::take(&mut old.lanes), old.backlog);
        for (place, known) in self.lanes.flows.iter_mut().enumerate() {
            let (number, lane) = (known.key.0, &mut known.value);
            lane.share.forget_service();
            if let Some(class) = self.settings.classes.get(&number) {
                let fresh = Queue::new(&class.config, seed_of(class, number, self.seed).wrapping_add(place as u64));
                let mut earlier = std::mem::replace(&mut lane.queue, fresh);
                lane.queue.take_from(&mut earlier, false);
                lane.share = Share::of(class);
            }
            if let Some(head) = lane.queue.head() {
                self.turns.join(place, &mut lane.share, head);
            }
        }
    }

    pub(super) fn take_all(&mut self) -> Fifo {
        Fifo::merged(self.lanes.flows.iter_mut().map(|known| known.value.queue.take_all()))
    }

    pub(super) fn flows(&self) -> impl Iterator<Item = FlowReport> {
        self.lanes.flows.iter().map(|known| {
            let (Lane { packets, bytes, drops, .. }, queued) = (&known.value, known.value.queue.backlog());
            FlowReport {
                queue: Some(known.key.0),
                key: known.key.1,
                packets: *packets,
                bytes: *bytes,
                queued_packets: queued.segments,
                queued_bytes: queued.bytes,
                drops: *drops,
            }
        })
    }
}

impl Lane {
    /// Keeps the scheduler's backlog and the lane's drops up to date.
    fn change<T>(
        &mut self,
        all: &mut Backlog,
        ledger: &mut Ledger,
        change: impl FnOnce(&mut Queue, &mut Ledger) -> T,
    ) -> T {
        let (others, drops) = (all.without(self.queue.backlog()), ledger.totals.drops.total());
        let result = change(&mut self.queue, ledger);
        *all = others.with(self.queue.backlog());
        self.drops += ledger.totals.drops.total() - drops;
        result
    }
}
