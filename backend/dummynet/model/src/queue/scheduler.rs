//! dummynet's weighted queues, which share one link.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::service_order::{ServiceOrder, Share};
use super::{Backlog, Fifo, Queue};
use crate::Nanos;
use crate::config::{Class, Scheduling};
use crate::counters::Counters;
use crate::faults::Faults;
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
    /// The faults of each queue. As in dummynet, a run of losses belongs to the queue and not to each of its flows.
    faults: BTreeMap<QueueNumber, Box<Faults>>,
    lanes: FlowTable<(QueueNumber, FlowKey), Lane>,
    service_order: ServiceOrder,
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
        Self {
            faults: faults.collect(),
            service_order: ServiceOrder::new(settings.order),
            settings,
            seed,
            lanes: Default::default(),
            aimed_at: Default::default(),
            backlog: Backlog::default(),
        }
    }

    /// Chooses the lane of the next arrivals. Returns false if there is no such queue, or no room for another flow.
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

    pub(super) fn push(&mut self, now: Nanos, segment: Segment, counters: &mut Counters) {
        let (place, known) = (self.aimed_at, &mut self.lanes.flows[self.aimed_at]);
        let (lane, mut faults) = (&mut known.value, self.faults.get_mut(&known.key.0));
        (lane.packets, lane.bytes) = (lane.packets + 1, lane.bytes + u64::from(segment.bytes));
        let was_empty = lane.queue.backlog().segments == 0;
        lane.change(&mut self.backlog, counters, |queue, counters| {
            for _ in 0..faults.as_mut().map_or(1, |faults| faults.copies(segment, counters)) {
                let copy = faults.as_mut().map_or(segment, |faults| faults.damage(segment, counters));
                queue.push(now, copy, counters);
            }
        });
        if was_empty && let Some(head) = lane.queue.head() {
            self.service_order.join(place, &mut lane.share, head);
        }
    }

    pub(super) fn pop(&mut self, now: Nanos, counters: &mut Counters) -> Option<Segment> {
        loop {
            let place = self.service_order.next()?;
            let lane = &mut self.lanes.flows[place].value;
            let segment = lane.change(&mut self.backlog, counters, |queue, counters| queue.pop(now, counters));
            lane.queue.trim();
            self.service_order.served(
                place,
                &mut lane.share,
                segment.map_or(0, |segment| segment.bytes),
                lane.queue.head(),
            );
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
                self.service_order.join(place, &mut lane.share, head);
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
        counters: &mut Counters,
        change: impl FnOnce(&mut Queue, &mut Counters) -> T,
    ) -> T {
        let (others, drops) = (all.without(self.queue.backlog()), counters.totals.drops.total());
        let result = change(&mut self.queue, counters);
        *all = others.with(self.queue.backlog());
        self.drops += counters.totals.drops.total() - drops;
        result
    }
}
