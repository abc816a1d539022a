//! A packet's way between machines. Its bytes go straight to the machine of its destination; the others get a descriptor.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::num::NonZeroU16;

use dummynet_model::routes::NodeId;
use dummynet_model::{Changes, Nanos, SECOND, Span};

use super::Network;
use crate::packets::accounts::Shortage;
use crate::packets::store::PACKET_OVERHEAD;
use crate::packets::topology::crossing::{
    Header, MachineId, MachineReport, Message, PROBE_INTERVAL, Peer, Placement, Ticket, kind,
};
use crate::packets::topology::ip::{self, Goal, Heading};
use crate::packets::topology::parcels::{Cargo, OWNER, Parcel};

/// Bytes and claims that nobody has come for by then belong to a message that was lost.
const PATIENCE: Nanos = 60 * SECOND;

/// Where a packet goes on: at the end of a step, or at a node that it had reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Entrance {
    Step(u32),
    Node(NodeId),
}

struct Parked {
    bytes: Vec<u8>,
    claims: u32,
    since: Nanos,
}

/// A descriptor that waits for its bytes.
struct Claim {
    entrance: Entrance,
    at: Nanos,
    span: Span,
}

pub(super) struct Fleet {
    placement: Placement,
    life: u32,
    peers: Vec<Peer>,
    next_probe: Nanos,
    /// Both by number, and so by age.
    parked: BTreeMap<u64, Parked>,
    claims: BTreeMap<u64, Claim>,
    arrivals: BinaryHeap<Reverse<(Nanos, u64, Entrance, Span)>>,
    /// Starts at random, so that a ticket from before a restart names nothing.
    last_number: u64,
    messages: VecDeque<Message>,
}

impl Fleet {
    pub(super) fn new(now: Nanos, placement: Placement, earlier: &[MachineReport]) -> Self {
        let peer = |name: &String| {
            let mut peer = Peer::default();
            peer.report = earlier.iter().find(|report| report.name == *name).cloned().unwrap_or_default();
            peer.report.name.clone_from(name);
            peer
        };
        let (mut peers, chance) = (Vec::from_iter(placement.machines.iter().map(peer)), crate::random());
        let (parked, claims, arrivals, messages) = Default::default();
        let (life, last_number) = (chance as u32, chance >> 1);
        peers[usize::from(placement.here)].begin_life(life);
        Self { placement, life, peers, next_probe: now, parked, claims, arrivals, last_number, messages }
    }

    pub(super) fn next_arrival(&self) -> Option<Nanos> {
        self.arrivals.peek().map(|first| first.0.0)
    }

    pub(super) fn reports(&self) -> Vec<MachineReport> {
        let state = |machine, peer: &Peer| if machine == self.placement.here { "here" } else { peer.state() }.into();
        (0..)
            .zip(&self.peers)
            .map(|(machine, peer)| MachineReport { state: state(machine, peer), ..peer.report.clone() })
            .collect()
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn post(&mut self, to: MachineId, mut header: Header, bytes: Vec<u8>) {
        let peer = &mut self.peers[usize::from(to)];
        (header.from, header.life) = (self.placement.here, self.life);
        peer.number(&mut header);
        peer.report.descriptors_sent += u64::from(header.kind == kind::DESCRIPTOR);
        peer.report.packets_sent += u64::from(!bytes.is_empty());
        peer.report.bytes_sent += bytes.len() as u64;
        self.messages.push_back(Message { to, header, bytes });
    }

    fn answer(&mut self, now: Nanos, probe: &Header) {
        // The greeting comes first, so that a new peer's answer to it is here before the first of its packets.
        if self.peers[usize::from(probe.from)].life != Some(probe.life) && probe.kind == kind::PROBE {
            self.post(probe.from, Header { kind: kind::GREETING, ..Header::default() }, Vec::new());
        }
        let Header { echo, life: addressee, .. } = *probe;
        let answer = Header { kind: kind::ANSWER, echo, addressee, wait: now as i64, ..Header::default() };
        self.post(probe.from, answer, Vec::new());
    }

    fn tell_holder(&mut self, kind: u8, ticket: Ticket, echo: u64) {
        self.post(ticket.machine as MachineId, Header { kind, ticket, echo, ..Header::default() }, Vec::new());
    }

    fn machine_of(&self, goal: Goal) -> Option<MachineId> {
        let Goal::Node(node) = goal else { return None };
        self.placement.of_node.get(node as usize).copied()
    }
}

impl Network {
    pub(super) fn is_here(&self, node: NodeId) -> bool {
        self.fleet.as_ref().is_none_or(|fleet| fleet.placement.of_node[node as usize] == fleet.placement.here)
    }

    /// For segments that end here without being delivered.
    pub(super) fn let_go(&mut self, span: Span) {
        self.tell_holder(kind::DROPPED, span);
        self.parcels.release(span);
    }

    pub(super) fn note_copy(&mut self, span: Span) {
        self.tell_holder(kind::COPIED, span);
    }

    fn tell_holder(&mut self, kind: u8, span: Span) {
        if let (Some(fleet), Cargo::Away { ticket, .. }) = (&mut self.fleet, &self.parcels[span].cargo) {
            fleet.tell_holder(kind, *ticket, 0);
        }
    }

    /// The segments are to reach the end of `step`, which is on another machine, at `at`.
    pub(super) fn send_on(&mut self, step: u32, at: Nanos, span: Span) {
        let Some(fleet) = &mut self.fleet else { return };
        let to = fleet.placement.of_node[self.steps[step as usize].0 as usize];
        if !fleet.peers[usize::from(to)].is_reachable() {
            self.count_overload(span.count.into(), Shortage::Machine);
            return self.let_go(span);
        }
        for segment in span.singly() {
            let (parcel, changes) = (&self.parcels[segment], segment.changes);
            let (Heading { goal, hop_limit, flow }, packet) = (parcel.heading, parcel.describe(segment));
            let mut header = Header {
                kind: kind::DESCRIPTOR,
                hop_limit,
                wait: at.saturating_sub(parcel.debt) as i64,
                step,
                destination: if let Goal::Node(node) = goal { node } else { NodeId::MAX },
                flow,
                bytes: packet.last_bytes,
                leg: changes.leg(),
                ecn_capable: packet.ecn_capable.into(),
                ..Header::default()
            };
            let mut bytes = Vec::new();
            match &parcel.cargo {
                Cargo::Away { ticket, .. } => {
                    (header.ticket, header.marked) = (*ticket, changes.marked().into());
                    header.flipped = changes.flipped().map_or(0, NonZeroU16::get);
                }
                Cargo::Here(frame) => {
                    let piece = frame.piece(segment, &mut self.heads[0]);
                    bytes = [piece.head, piece.body].concat();
                    if fleet.machine_of(goal) == Some(to) {
                        header.kind = kind::PACKET;
                    } else {
                        header.ticket = Ticket { number: fleet.next_number(), machine: fleet.placement.here.into() };
                        self.parcels.accounts.charge(OWNER, bytes.len() as u64 + PACKET_OVERHEAD, 0);
                        let parked = Parked { bytes: std::mem::take(&mut bytes), claims: 1, since: at };
                        fleet.parked.insert(header.ticket.number, parked);
                    }
                }
            }
            fleet.post(to, header, bytes);
        }
        self.parcels.release(span);
    }

    /// Asks for a descriptor's bytes. With them, it arrives at `node` again.
    pub(super) fn fetch(&mut self, node: NodeId, at: Nanos, span: Span) {
        self.claim(Claim { entrance: Entrance::Node(node), at, span });
    }

    fn claim(&mut self, claim: Claim) {
        if let (Some(fleet), &Cargo::Away { ticket, .. }) = (&mut self.fleet, &self.parcels[claim.span].cargo) {
            let number = fleet.next_number();
            fleet.claims.insert(number, claim);
            fleet.tell_holder(kind::FETCH, ticket, number);
        }
    }

    fn expect(&mut self, entrance: Entrance, at: Nanos, span: Span) {
        self.parcels[span].debt += self.clock.saturating_sub(at);
        if let Some(fleet) = &mut self.fleet {
            let number = fleet.next_number();
            fleet.arrivals.push(Reverse((at.max(self.clock), number, entrance, span)));
        }
    }

    pub(super) fn take_arrival(&mut self) {
        match self.fleet.as_mut().and_then(|fleet| fleet.arrivals.pop()) {
            Some(Reverse((at, _, Entrance::Step(step), span))) => self.cross(step, at, at, span),
            Some(Reverse((at, _, Entrance::Node(node), span))) => self.arrive(node, at, at, span),
            None => {}
        }
    }

    /// Takes what another engine of this topology sent, and the kernel had at `now`.
    pub(in super::super) fn handle_message(&mut self, now: Nanos, header: Header, bytes: &[u8]) {
        let Some(fleet) = &mut self.fleet else { return };
        let Some(peer) = fleet.peers.get_mut(usize::from(header.from)) else { return };
        let is_for_us = header.addressee == fleet.life;
        if header.kind == kind::ANSWER {
            if is_for_us {
                peer.note_answer(now, &header);
            }
            return;
        }
        let missing = is_for_us.then(|| peer.accept(&header)).flatten();
        self.fidelity.count_drops(self.clock, missing.unwrap_or(0), Shortage::Machine);
        let at = now.saturating_sub(peer.report.transit_ns).saturating_add_signed(header.wait);
        match header.kind {
            kind::PROBE | kind::GREETING => fleet.answer(now, &header),
            _ if missing.is_none() => {}
            kind::PACKET | kind::DESCRIPTOR => self.take_over(at, header, bytes),
            kind::BYTES => {
                if let Some(Claim { entrance, at, span }) = fleet.claims.remove(&header.echo) {
                    let Parcel { heading, debt, .. } = self.parcels[span];
                    self.parcels.release(span);
                    if let Some(whole) = self.admit_bytes(bytes, heading, debt) {
                        self.expect(entrance, at, Span { changes: span.changes, ..whole });
                    }
                }
            }
            _ => self.serve_claim(header),
        }
    }

    fn admit_bytes(&mut self, bytes: &[u8], heading: Heading, debt: Nanos) -> Option<Span> {
        let read = bytes.split_first_chunk().and_then(|(prefix, frame)| ip::read(*prefix, frame.into()).ok());
        self.count_overload(read.is_none().into(), Shortage::Machine);
        self.admit(Cargo::Here(read?.0), heading, debt)
    }

    fn take_over(&mut self, at: Nanos, header: Header, bytes: &[u8]) {
        let Header { step, ticket, hop_limit, flow, .. } = header;
        let heading = Heading { goal: Goal::Node(header.destination), hop_limit, flow };
        let Some(fleet) = self.fleet.as_ref().filter(|fleet| ticket.machine < fleet.peers.len() as u64) else { return };
        let ends_here = fleet.machine_of(heading.goal) == Some(fleet.placement.here);
        if !self.steps.get(step as usize).is_some_and(|&(to, _)| self.is_here(to)) {
            return;
        }
        let away = Cargo::Away { ticket, bytes: header.bytes, ecn_capable: header.ecn_capable != 0 };
        let admitted = match header.kind {
            kind::PACKET => self.admit_bytes(bytes, heading, 0),
            _ => self.admit(away, heading, 0),
        };
        let changes = Changes::new(header.marked != 0, NonZeroU16::new(header.flipped)).on_leg(header.leg);
        match admitted.map(|span| Span { changes, ..span }) {
            Some(span) if header.kind == kind::DESCRIPTOR && ends_here => {
                self.claim(Claim { entrance: Entrance::Step(step), at, span });
            }
            Some(span) => self.expect(Entrance::Step(step), at, span),
            None if header.kind == kind::DESCRIPTOR => {
                self.fleet.iter_mut().for_each(|fleet| fleet.tell_holder(kind::DROPPED, ticket, 0));
            }
            None => {}
        }
    }

    fn serve_claim(&mut self, Header { kind, from, ticket, echo, .. }: Header) {
        let Some(fleet) = &mut self.fleet else { return };
        let mut bytes = Vec::new();
        if let Some(parked) = fleet.parked.get_mut(&ticket.number) {
            parked.claims = if kind == kind::COPIED { parked.claims + 1 } else { parked.claims - 1 };
            if kind == kind::FETCH {
                bytes.clone_from(&parked.bytes);
            }
            if parked.claims == 0 {
                self.parcels.accounts.refund(OWNER, parked.bytes.len() as u64 + PACKET_OVERHEAD);
                fleet.parked.remove(&ticket.number);
            }
        }
        if kind == kind::FETCH {
            fleet.post(from, Header { kind: kind::BYTES, echo, ..Header::default() }, bytes);
        }
    }

    pub(in super::super) fn next_probe(&self) -> Option<Nanos> {
        self.fleet.as_ref().map(|fleet| fleet.next_probe)
    }

    fn probe(&mut self, now: Nanos) {
        let Some(fleet) = self.fleet.as_mut().filter(|fleet| now >= fleet.next_probe) else { return };
        fleet.next_probe = now + PROBE_INTERVAL;
        for machine in 0..fleet.peers.len() as MachineId {
            if machine != fleet.placement.here {
                fleet.peers[usize::from(machine)].check_silence(now);
                fleet.post(machine, Header { kind: kind::PROBE, ..Header::default() }, Vec::new());
            }
        }
        while let Some(oldest) = fleet.parked.first_entry().filter(|oldest| now > oldest.get().since + PATIENCE) {
            self.parcels.accounts.refund(OWNER, oldest.remove().bytes.len() as u64 + PACKET_OVERHEAD);
        }
        while let Some(oldest) = fleet.claims.first_entry().filter(|oldest| now > oldest.get().at + PATIENCE) {
            self.parcels.release(oldest.remove().span);
            self.fidelity.count_drops(now, 1, Shortage::Machine);
        }
    }

    /// The next message for another machine, which must be sent at `now`.
    pub(in super::super) fn take_message(&mut self, now: Nanos) -> Option<Message> {
        self.probe(now);
        loop {
            let fleet = self.fleet.as_mut()?;
            let mut message = fleet.messages.pop_front()?;
            message.header.wait -= now as i64;
            if matches!(message.header.kind, kind::PROBE | kind::GREETING) {
                message.header.echo = now;
            }
            if message.to != fleet.placement.here {
                return Some(message);
            }
            // A path may come back to the machine that holds the bytes.
            self.handle_message(now, message.header, &message.bytes);
        }
    }
}
