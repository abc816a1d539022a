//! Hands packets and counts off from one worker to another. That is needed only for a packet whose pipes or rules are
//! on two workers: it goes on at its modelled time, and its pipes here hear of its end.

use std::collections::VecDeque;

use dummynet_model::{Nanos, Span};
use ipfw::fidelity::Cause;
use smallvec::SmallVec;

use super::{BATCH_BYTES, Emulator};
use crate::kernel::abi::Record;
use crate::packets::core::accounts::Shortage;
use crate::packets::core::taps::Fate;
use crate::packets::links::outbox::Due;
use crate::packets::links::packet::LinkPacket;
use crate::packets::links::path::Stage;
use crate::packets::links::pipes::{PipeId, Pipes, Space};
use crate::packets::links::shard::Shard;

#[derive(Clone, Copy, Debug)]
pub(in crate::packets::links) enum Outcome {
    /// The segments left, with this lateness.
    Delivered(Nanos),
    Overload(Shortage),
    /// The segments waited in that interface's qdisc. Without a lateness, the qdisc dropped them.
    RealQueue {
        interface: u32,
        lateness: Option<Nanos>,
    },
}

pub(in crate::packets::links) struct HandedPacket {
    record: Record,
    bytes: Vec<u8>,
    stage: Stage,
    at: Nanos,
    due: Nanos,
    slip: Nanos,
    doublings: u8,
    /// The pipes that the packet has crossed, the last first.
    crossed: SmallVec<[PipeId; 4]>,
    /// The packet's pipes on the sending worker, whether it has crossed them or is to come back for that.
    sender_pipes: SmallVec<[PipeId; 4]>,
    /// The MTU for which the packet was cut into fragments. It travels whole, and is cut again.
    fragment_mtu: Option<u32>,
}

pub(in crate::packets::links) enum Handoff {
    Packet(Box<HandedPacket>),
    Count(PipeId, u32, Outcome),
}

#[derive(Default)]
struct Pending {
    packets: VecDeque<(Stage, Nanos, Due)>,
    counts: Vec<Handoff>,
}

#[derive(Default)]
pub(super) struct Handoffs {
    shard: Shard,
    by_worker: Vec<Pending>,
}

impl Handoffs {
    pub(super) fn new(shard: Shard) -> Self {
        Self { shard, by_worker: (0..shard.workers).map(|_| Pending::default()).collect() }
    }

    pub(super) fn is_empty(&self) -> bool {
        (0..self.by_worker.len()).all(|worker| !self.has_any_for(worker))
    }

    fn has_any_for(&self, worker: usize) -> bool {
        !(self.by_worker[worker].packets.is_empty() && self.by_worker[worker].counts.is_empty())
    }

    /// Counts an outcome on a pipe, whichever worker has it. Returns false if no pipe is there to count it.
    #[inline(always)]
    pub(super) fn count(&mut self, pipes: &mut Pipes, id: PipeId, segments: u32, outcome: Outcome) -> bool {
        match (self.shard.of_pipe(id), outcome) {
            (worker, _) if worker != self.shard.index => {
                self.by_worker[worker].counts.push(Handoff::Count(id, segments, outcome))
            }
            (_, Outcome::Delivered(lateness)) => pipes.count_delivered(id, segments, lateness, Cause::Late),
            (_, Outcome::RealQueue { interface, lateness }) => {
                pipes.count_real_queue(id, segments, interface, lateness)
            }
            (_, Outcome::Overload(shortage)) => return pipes.count_overload(id, segments.into(), shortage),
        }
        true
    }
}

impl Emulator {
    /// Queues segments for another worker. Fragments wait for the last of their datagram, since they must not leave
    /// the engine apart.
    pub(super) fn hand_over(&mut self, worker: usize, stage: Stage, at: Nanos, due: Due) {
        if !self.store[due.span].frame.is_fragmented() {
            return self.handoffs.by_worker[worker].packets.push_back((stage, at, due));
        }
        for span in due.span.singly() {
            let whole = self.reassemble(Due { span, ..due });
            self.handoffs.by_worker[worker].packets.extend(whole.map(|due| (stage, at, due)));
        }
    }

    pub(in crate::packets::links) fn has_handoffs_for(&self, worker: usize) -> bool {
        self.handoffs.has_any_for(worker)
    }

    /// Removes one batch of what waits for that worker.
    pub(in crate::packets::links) fn handoffs_for(&mut self, worker: usize) -> Vec<Handoff> {
        let (mut handoffs, mut size) = (std::mem::take(&mut self.handoffs.by_worker[worker].counts), 0);
        while size < BATCH_BYTES
            && let Some((stage, at, Due { span, due })) = self.handoffs.by_worker[worker].packets.pop_front()
        {
            let held = &self.store[span];
            let sender_pipes = self.router.pipes_of(held, &held.flow);
            let fragment_mtu = held.frame.fragment_mtu();
            let crossed = SmallVec::from_iter(held.path.pipes(span));
            let crossed_here = held.path.pipes_after(span, held.crossed_earlier).count() as u8;
            let doublings = held.doublings + if self.store.has_copies(span) { crossed_here } else { 0 };
            for piece in held.frame.pieces(span) {
                let (record, parts) = held.frame.extract_whole(held.record, piece, self.batches.scratch());
                let bytes = parts.concat();
                size += bytes.len() as u64;
                let handed = HandedPacket {
                    record,
                    bytes,
                    stage,
                    at,
                    due,
                    slip: held.slip,
                    doublings,
                    crossed: crossed.clone(),
                    sender_pipes: sender_pipes.clone(),
                    fragment_mtu,
                };
                handoffs.push(Handoff::Packet(handed.into()));
            }
            self.finish(at, span, Fate::Delivered { due });
        }
        handoffs
    }

    pub(in crate::packets::links) fn accept_handoff(&mut self, handoff: Handoff) {
        let handed = match handoff {
            Handoff::Count(id, segments, outcome) => {
                self.handoffs.count(&mut self.pipes, id, segments, outcome);
                return;
            }
            Handoff::Packet(handed) => handed,
        };
        let HandedPacket { record, bytes, stage, at, due, slip, doublings, crossed, sender_pipes, fragment_mtu } =
            *handed;
        self.run_until(at);
        let Some(mut held) = LinkPacket::new(&record, &bytes) else { return };
        held.slip = slip;
        held.crossed_earlier = crossed.len() as u16;
        held.doublings = doublings;
        if let Some(mtu) = fragment_mtu {
            held.frame.fragment(mtu, record.at as u32);
        }
        let pipes = self.router.pipes_of(&held, &held.flow);
        // It met its owner's quotas when it was read from the ring. A copy, though, had no bytes of its own until now.
        let is_metered = pipes.iter().chain(&sender_pipes).any(|id| id.space == Space::Slivers);
        if is_metered && self.store.accounts.is_past_memory_quota(held.owner()) {
            return self.refuse(held.frame.segments(), &pipes, &sender_pipes, Shortage::Quota);
        }
        let Some(span) = self.admit(held, &pipes, false, &sender_pipes) else { return };
        // The pipes that a datagram has crossed have counted all of its fragments but one. The last stands for that.
        let counted = if fragment_mtu.is_some() { span.count - 1 } else { 0 };
        if counted > 0 {
            let others = self.retrace(Span { count: counted, ..span }, crossed.iter().map(|_| None), stage);
            self.route(stage, at, Due { span: others, due });
        }
        let uncounted = Span { first: counted, count: span.count - counted, ..span };
        let span = self.retrace(uncounted, crossed.iter().rev().copied().map(Some), stage);
        self.route(stage, at, Due { span, due });
    }

    /// Gives segments the hops that they made on other workers.
    fn retrace(&mut self, span: Span, hops: impl Iterator<Item = Option<PipeId>>, next: Stage) -> Span {
        let path = &mut self.store[span].path;
        hops.fold(span, |span, pipe| path.go_on(span, pipe, next).unwrap_or(span))
    }
}
