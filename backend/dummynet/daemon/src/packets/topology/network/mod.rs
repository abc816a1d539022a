//! A packet's way from host to host. Each hop starts from the modelled time of the last, so errors do not add up. No I/O.
//!
//! Step 2e leads from edge e's first node to its second, and step 2e + 1 back. Over the air, a step is named by the node
//! that it leads to. A span's `leg` holds the hops that it has made, and below that the direction of the last.

mod delivery;
mod fleet;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use dummynet_model::air::{Air, AirFrame, Ranges};
use dummynet_model::routes::{NodeId, Routes};
use dummynet_model::{DropCause, Event, Nanos, Pipe, Span, Totals};
use ipfw::Quota;
use ipfw::protocol::PipeStats;
use serde::{Deserialize, Serialize};

use super::crossing::{MachineReport, Placement};
use super::ip::{self, Goal, Heading, Occasion, Unreadable};
use super::parcels::{Cargo, OWNER, Parcel, Parcels};
use crate::kernel::abi::BATCH;
use crate::packets::accounts::Shortage;
use crate::packets::fidelity::Fidelity;
use crate::packets::frame::VIRTIO_HEADER;
use crate::packets::unix_at_zero;
use delivery::{Delivery, Sent};
use fleet::Fleet;

/// A pipe that has been built off the packet thread.
pub(crate) struct Stage {
    pub pipe: Pipe,
    /// The part of the delay that the pipe lacks, since the packet spends it on its way to another machine, and there.
    pub lookahead: Nanos,
}

/// What does not change.
pub(crate) struct Layout {
    pub is_host: Vec<bool>,
    /// By step, the node that it leads to, and its pipe if that is emulated here. Empty with a radio.
    pub steps: Vec<(NodeId, Option<u32>)>,
    /// Each with its edge or, with a radio, its node.
    pub stages: Vec<(u32, Stage)>,
    pub air: Option<Air>,
    pub placement: Option<Placement>,
}

/// What failures and moves change.
#[derive(Default)]
pub(crate) struct Wiring {
    pub routes: Routes,
    pub node_is_up: Vec<bool>,
    pub edge_is_up: Vec<bool>,
    pub ranges: Ranges,
}

#[derive(Default)]
pub(crate) struct Alteration {
    pub wiring: Option<Wiring>,
    pub stages: Vec<(u32, Stage)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Survey {
    pub counters: PipeStats,
    /// Packets for which there was no route, or whose hop limit ran out.
    pub unroutable: u64,
    pub held_bytes: u64,
    pub machines: Vec<MachineReport>,
    /// For each pipe that has had a packet: its number, the packets and bytes carried, the drops, and the bytes queued.
    #[serde(skip)]
    pub loads: Vec<[u64; 5]>,
}

struct Hop {
    stage: Stage,
    place: u32,
    /// The one entry of `Network::deadlines` that counts, and another for a trace's states.
    scheduled: Option<Nanos>,
    chore: Option<Nanos>,
    is_used: bool,
}

pub(crate) struct Network {
    /// The model has run up to here.
    clock: Nanos,
    is_host: Vec<bool>,
    steps: Vec<(NodeId, Option<u32>)>,
    hops: Vec<Hop>,
    used: Vec<u32>,
    deadlines: BinaryHeap<Reverse<(Nanos, u32)>>,
    wiring: Wiring,
    air: Option<Air>,
    fleet: Option<Fleet>,
    parcels: Parcels,
    outbox: VecDeque<Delivery>,
    batch: Vec<Delivery>,
    sent: VecDeque<Sent>,
    heads: [Vec<u8>; BATCH],
    totals: Totals,
    unroutable: u64,
    fidelity: Fidelity,
    /// Scratch lists.
    departures: Vec<Event>,
    drops: Vec<Event>,
    receivers: Vec<NodeId>,
}

fn hops_made(span: Span) -> u16 {
    span.changes.leg() >> 1
}

impl Network {
    /// It counts on from `earlier`.
    pub(crate) fn new(now: Nanos, layout: Layout, wiring: Wiring, earlier: &Survey) -> Self {
        let hop = |(place, stage)| Hop { stage, place, scheduled: None, chore: None, is_used: false };
        let (used, deadlines, parcels, outbox, batch, heads, departures, drops, receivers) = Default::default();
        let mut network = Self {
            clock: now,
            is_host: layout.is_host,
            steps: layout.steps,
            hops: layout.stages.into_iter().map(hop).collect(),
            air: layout.air,
            fleet: layout.placement.map(|placement| Fleet::new(now, placement, &earlier.machines)),
            totals: earlier.counters.totals,
            unroutable: earlier.unroutable,
            fidelity: Fidelity::restore(&earlier.counters, unix_at_zero()),
            wiring,
            used,
            deadlines,
            parcels,
            outbox,
            batch,
            sent: VecDeque::new(),
            heads,
            departures,
            drops,
            receivers,
        };
        (0..network.hops.len() as u32).for_each(|pipe| network.schedule(pipe));
        network
    }

    /// Leaves the old wiring in `alteration`, for another thread to free.
    pub(crate) fn alter(&mut self, alteration: &mut Alteration) {
        if let Some(wiring) = &mut alteration.wiring {
            std::mem::swap(&mut self.wiring, wiring);
            self.air.iter_mut().for_each(|air| air.ranges = std::mem::take(&mut self.wiring.ranges));
        }
        for (pipe, fresh) in alteration.stages.drain(..) {
            let stage = &mut self.hops[pipe as usize].stage;
            stage.pipe.reconfigure(self.clock, fresh.pipe);
            stage.lookahead = fresh.lookahead;
            self.schedule(pipe);
        }
    }

    pub(crate) fn set_quota(&mut self, quota: Quota) {
        self.parcels.accounts.set_quota(OWNER, quota);
    }

    pub(super) fn held_bytes(&self) -> u64 {
        self.parcels.accounts.held()
    }

    pub(super) fn set_node_memory(&mut self, bytes: u64) {
        self.parcels.accounts.node_memory = bytes;
    }

    pub(super) fn survey(&mut self, with_loads: bool) -> Survey {
        let Self { totals, unroutable, clock, .. } = *self;
        let counters = PipeStats { totals, ..self.fidelity.clone().into_stats(unix_at_zero()) };
        let load = |&number: &u32| {
            let Hop { stage: Stage { pipe, .. }, place, .. } = &mut self.hops[number as usize];
            let (queued, totals, number) = (pipe.queued(clock).1, pipe.totals(), number.into());
            match self.air.as_ref().map(|air| air.load(*place)) {
                Some(sent) => [number, sent.packets, sent.bytes, sent.drops + totals.drops.total(), sent.queued_bytes],
                None => [number, totals.carried_packets, totals.carried_bytes, totals.drops.total(), queued],
            }
        };
        let loads = self.used.iter().take(if with_loads { usize::MAX } else { 0 }).map(load).collect();
        let machines = self.fleet.as_ref().map_or_else(Vec::new, Fleet::reports);
        Survey { counters, unroutable, held_bytes: self.held_bytes(), machines, loads }
    }

    /// Takes what a host sent at `at`.
    pub(super) fn handle_frame(&mut self, at: Nanos, host: NodeId, prefix: [u8; VIRTIO_HEADER], bytes: Vec<u8>) {
        self.run_until(at);
        if self.is_host.get(host as usize) != Some(&true) || !self.is_here(host) {
            return;
        }
        match ip::read(prefix, bytes) {
            Ok((_, heading)) if heading.goal == Goal::Everyone && self.air.is_none() => {}
            Ok((frame, heading)) => {
                if let Some(span) = self.admit(Cargo::Here(frame), heading, 0) {
                    self.totals.packets += u64::from(span.count);
                    self.totals.bytes += self.parcels[span].describe(span).bytes();
                    self.arrive(host, at, at, span);
                }
            }
            Err(Unreadable::Offloaded) => self.count_overload(1, Shortage::Machine),
            Err(Unreadable::NotIp) => {}
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Nanos> {
        let of_pipes = self.deadlines.peek().map(|first| first.0.0);
        let others =
            [self.air.as_ref().and_then(Air::next_deadline), self.fleet.as_ref().and_then(Fleet::next_arrival)];
        others.into_iter().flatten().chain(of_pipes).min()
    }

    pub(super) fn run_until(&mut self, now: Nanos) {
        while let Some(deadline) = self.next_deadline().filter(|&deadline| deadline <= now) {
            self.clock = self.clock.max(deadline);
            if let Some(&Reverse((_, pipe))) = self.deadlines.peek().filter(|first| first.0.0 == deadline) {
                self.deadlines.pop();
                self.poll(pipe, deadline);
            } else if self.air.is_some() {
                self.end_transmission(deadline);
            } else {
                self.take_arrival();
            }
        }
        self.clock = self.clock.max(now);
    }

    pub(super) fn count_overload(&mut self, segments: u64, shortage: Shortage) {
        self.fidelity.count_drops(self.clock, segments, shortage);
    }

    fn admit(&mut self, cargo: Cargo, heading: Heading, debt: Nanos) -> Option<Span> {
        let admitted = self.parcels.insert(self.clock, Parcel { cargo, heading, debt, entered: self.clock });
        admitted.map_err(|(segments, shortage)| self.count_overload(segments.into(), shortage)).ok()
    }

    fn schedule(&mut self, number: u32) {
        let Hop { stage: Stage { pipe, .. }, scheduled, chore, .. } = &mut self.hops[number as usize];
        for (wanted, entered) in [(pipe.next_deadline(), scheduled), (pipe.next_timer(), chore)] {
            if let Some(deadline) = wanted.filter(|&wanted| entered.is_none_or(|entered| wanted < entered)) {
                *entered = Some(deadline);
                self.deadlines.push(Reverse((deadline, number)));
            }
        }
    }

    fn poll(&mut self, number: u32, deadline: Nanos) {
        let Hop { stage: Stage { pipe, lookahead }, place, scheduled, chore, .. } = &mut self.hops[number as usize];
        if [scheduled, chore].map(|entered| entered.take_if(|at| *at == deadline)) == [None; 2] {
            return;
        }
        let (mut events, underruns) = (std::mem::take(&mut self.departures), pipe.totals().underruns);
        pipe.poll(deadline, &mut events);
        self.totals.underruns += pipe.totals().underruns - underruns;
        let (place, lookahead) = (*place, *lookahead);
        self.schedule(number);
        for event in events.drain(..) {
            let Event::Departure { span, due, at } = event else {
                self.note(event);
                continue;
            };
            let step = place * 2 + u32::from(span.changes.leg() & 1);
            match self.steps.get(step as usize) {
                None => self.offer_to_air(place, at, span),
                Some(&(to, _)) if self.is_here(to) => self.cross(step, at, due, span),
                Some(_) => self.send_on(step, at + lookahead, span),
            }
        }
        self.departures = events;
    }

    fn note(&mut self, event: Event) {
        match event {
            Event::Duplicate { span } => {
                self.totals.duplicated += u64::from(span.count);
                self.parcels.duplicate(span);
                self.note_copy(span);
            }
            Event::Drop { span, cause } => self.discard(span, cause),
            Event::Departure { span, .. } => self.let_go(span),
        }
    }

    fn discard(&mut self, span: Span, cause: DropCause) {
        *self.totals.drops.of(cause) += u64::from(span.count);
        self.let_go(span);
    }

    /// What is on an edge that has failed is lost, unless the edge is back in time.
    fn cross(&mut self, step: u32, at: Nanos, due: Nanos, span: Span) {
        match self.wiring.edge_is_up[step as usize / 2] {
            true => self.arrive(self.steps[step as usize].0, at, due, span),
            false => self.discard(span, DropCause::Channel),
        }
    }

    fn arrive(&mut self, node: NodeId, at: Nanos, due: Nanos, span: Span) {
        let (heading, hops) = (self.parcels[span].heading, hops_made(span));
        if !self.wiring.node_is_up[node as usize] {
            return self.discard(span, DropCause::Channel);
        }
        if self.parcels.has_too_many_copies(span) {
            self.count_overload(span.count.into(), Shortage::Quota);
            return self.let_go(span);
        }
        let step = match heading.goal {
            Goal::Everyone if hops == 0 => Some(0),
            Goal::Node(destination) if destination != node => {
                if hops > 0 && self.wiring.routes.forwards(node) && hops >= heading.hop_limit.into() {
                    return self.answer(node, at, span, Occasion::Expired);
                }
                let may_go_on =
                    (destination as usize) < self.is_host.len() && (hops == 0 || self.wiring.routes.forwards(node));
                may_go_on.then(|| self.wiring.routes.next_step(node, destination)).flatten()
            }
            _ if self.is_host[node as usize] => return self.deliver(node, at, due, span),
            _ => return self.answer(node, at, span, Occasion::Addressed),
        };
        let Some(step) = step else { return self.answer(node, at, span, Occasion::NoRoute) };
        let span = Span { changes: span.changes.on_leg((hops + 1) << 1 | (step & 1) as u16), ..span };
        let pipe = if self.air.is_some() { Some(node) } else { self.steps[step as usize].1 };
        self.enter(pipe.expect("the pipes that leave a node are on its machine"), at, span);
    }

    fn enter(&mut self, number: u32, at: Nanos, span: Span) {
        let Hop { stage: Stage { pipe, .. }, is_used, .. } = &mut self.hops[number as usize];
        if !std::mem::replace(is_used, true) {
            self.used.push(number);
        }
        let (mut events, underruns) = (std::mem::take(&mut self.drops), pipe.totals().underruns);
        pipe.handle_packet(at, self.parcels[span].describe(span), &mut events);
        self.totals.underruns += pipe.totals().underruns - underruns;
        self.schedule(number);
        events.drain(..).for_each(|event| self.note(event));
        self.drops = events;
    }

    fn answer(&mut self, node: NodeId, at: Nanos, span: Span, occasion: Occasion) {
        let Parcel { cargo: Cargo::Here(frame), debt, .. } = &self.parcels[span] else {
            return self.fetch(node, at, span);
        };
        let packet = frame.ip_packet(Span { count: 1, ..span }, &mut Vec::new()).concat();
        let (speaker, debt) = (if hops_made(span) == 0 { ip::GATEWAY } else { node }, *debt);
        self.unroutable += if occasion == Occasion::Addressed { 0 } else { span.count.into() };
        self.parcels.release(span);
        let answer = ip::answer(&packet, speaker, occasion).and_then(|bytes| ip::read(Default::default(), bytes).ok());
        if let Some(span) = answer.and_then(|(frame, heading)| self.admit(Cargo::Here(frame), heading, debt)) {
            self.arrive(node, at, at, span);
        }
    }

    /// The station's own pipe has given the delay and the faults. Now the segments wait for the medium.
    fn offer_to_air(&mut self, node: NodeId, at: Nanos, span: Span) {
        let to = match self.parcels[span].heading.goal {
            Goal::Everyone => None,
            Goal::Node(destination) => match self.wiring.routes.next_step(node, destination) {
                None => return self.discard(span, DropCause::Channel),
                found => found,
            },
        };
        for span in span.singly() {
            let bytes = self.hops[node as usize]
                .stage
                .pipe
                .config()
                .framing
                .on_wire(self.parcels[span].describe(span).last_bytes);
            if !self.air.as_mut().is_some_and(|air| air.offer(at, node, AirFrame { span, bytes, to })) {
                self.discard(span, DropCause::Queue);
            }
        }
    }

    fn end_transmission(&mut self, at: Nanos) {
        let mut receivers = std::mem::take(&mut self.receivers);
        if let Some(AirFrame { span, .. }) = self.air.as_mut().and_then(|air| air.finish(&mut receivers)) {
            if receivers.is_empty() {
                self.discard(span, DropCause::Channel);
            }
            receivers.iter().skip(1).for_each(|_| self.parcels.duplicate(span));
            receivers.drain(..).for_each(|node| self.arrive(node, at, at, span));
        }
        self.receivers = receivers;
    }
}
