//! Hands packets and counts off from one worker to another. That is needed only for a packet that meets both its
//! sliver's rules and the administrator's: it goes on at its modelled time, and its pipes here hear of its end.

use std::collections::VecDeque;

use dummynet_model::Nanos;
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
    /// The pipes that the packet has crossed, the last first.
    crossed: SmallVec<[PipeId; 4]>,
    /// The packet's pipes on the sending worker, whether it has crossed them or is to come back for that.
    sender_pipes: SmallVec<[PipeId; 4]>,
    /// The quota of the packet's sliver. It travels with the packet because the receiving worker does not hold that
    /// sliver's settings. The sliver may hold as much there again.
    memory_quota: Option<u64>,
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

    pub(super) fn hand_over(&mut self, worker: usize, stage: Stage, at: Nanos, due: Due) {
        self.by_worker[worker].packets.push_back((stage, at, due));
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
            let (crossed, sender_pipes) =
                (SmallVec::from_iter(held.path.pipes(span)), self.router.pipes_of(held, &held.flow));
            let is_metered = sender_pipes.iter().any(|id| id.space == Space::Slivers);
            let memory_quota = is_metered.then(|| self.store.accounts.memory_quota(held.owner()));
            for piece in held.frame.pieces(span) {
                let (record, parts) = held.frame.extract(held.record, piece, self.batches.scratch());
                let (bytes, crossed, sender_pipes) = (parts.concat(), crossed.clone(), sender_pipes.clone());
                size += bytes.len() as u64;
                handoffs.push(Handoff::Packet(
                    HandedPacket {
                        record,
                        bytes,
                        stage,
                        at,
                        due,
                        slip: held.slip,
                        crossed,
                        sender_pipes,
                        memory_quota,
                    }
                    .into(),
                ));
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
        let HandedPacket { record, bytes, stage, at, due, slip, crossed, sender_pipes, memory_quota } = *handed;
        self.run_until(at);
        let Some(mut held) = LinkPacket::new(&record, &bytes) else { return };
        held.slip = slip;
        let pipes = self.router.pipes_of(&held, &held.flow);
        if memory_quota.is_some_and(|quota| self.store.accounts.held_by(held.owner()) >= quota) {
            return self.refuse(held.frame.segments(), &pipes, &sender_pipes, Shortage::Quota);
        }
        if let Some(mut span) = self.admit(held, &pipes, stage, &sender_pipes) {
            for &id in crossed.iter().rev() {
                span = self.store[span].path.go_on(span, Some(id), stage).unwrap_or(span);
            }
            self.route(stage, at, Due { span, due });
        }
    }
}
