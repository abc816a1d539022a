//! What one worker has for another. That is needed only for a packet that meets both its sliver's rules and the
//! administrator's: it goes on at its modelled time, and its pipes here hear of its end.

use std::collections::VecDeque;

use dummynet_model::Nanos;
use ipfw::fidelity::Cause;
use smallvec::SmallVec;

use super::{BATCH_BYTES, Emulator};
use crate::kernel::abi::Record;
use crate::packets::accounts::Shortage;
use crate::packets::outbox::Due;
use crate::packets::pipes::{PipeId, Pipes, Space};
use crate::packets::seat::Seat;
use crate::packets::store::Held;
use crate::packets::taps::Fate;
use crate::packets::way::Stop;

#[derive(Clone, Copy, Debug)]
pub(in crate::packets) enum Outcome {
    /// With its lateness.
    Delivered(Nanos),
    Overload(Shortage),
    /// It waited in that interface's qdisc. Without a lateness, that dropped it.
    RealQueue {
        interface: u32,
        lateness: Option<Nanos>,
    },
}

pub(in crate::packets) struct Handed {
    record: Record,
    bytes: Vec<u8>,
    stop: Stop,
    at: Nanos,
    due: Nanos,
    slip: Nanos,
    /// The last first.
    crossed: SmallVec<[PipeId; 4]>,
    /// The giver's own, whether it has crossed them or is to come back for that.
    givers: SmallVec<[PipeId; 4]>,
    /// Its sliver's, which the taker does not know. The sliver may hold as much there again.
    memory_quota: Option<u64>,
}

pub(in crate::packets) enum Errand {
    Packet(Box<Handed>),
    Count(PipeId, u32, Outcome),
}

#[derive(Default)]
struct Pending {
    packets: VecDeque<(Stop, Nanos, Due)>,
    counts: Vec<Errand>,
}

#[derive(Default)]
pub(super) struct Errands {
    seat: Seat,
    by_worker: Vec<Pending>,
}

impl Errands {
    pub(super) fn new(seat: Seat) -> Self {
        Self { seat, by_worker: (0..seat.workers).map(|_| Pending::default()).collect() }
    }

    pub(super) fn is_empty(&self) -> bool {
        (0..self.by_worker.len()).all(|worker| !self.has_any_for(worker))
    }

    fn has_any_for(&self, worker: usize) -> bool {
        !(self.by_worker[worker].packets.is_empty() && self.by_worker[worker].counts.is_empty())
    }

    pub(super) fn hand_over(&mut self, worker: usize, stop: Stop, at: Nanos, due: Due) {
        self.by_worker[worker].packets.push_back((stop, at, due));
    }

    /// On that pipe, whichever worker has it. False if no pipe is there to count it.
    #[inline(always)]
    pub(super) fn count(&mut self, pipes: &mut Pipes, id: PipeId, segments: u32, outcome: Outcome) -> bool {
        match (self.seat.of_pipe(id), outcome) {
            (worker, _) if worker != self.seat.index => {
                self.by_worker[worker].counts.push(Errand::Count(id, segments, outcome))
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
    pub(in crate::packets) fn has_errands_for(&self, worker: usize) -> bool {
        self.errands.has_any_for(worker)
    }

    /// Takes one batch.
    pub(in crate::packets) fn errands_for(&mut self, worker: usize) -> Vec<Errand> {
        let (mut errands, mut size) = (std::mem::take(&mut self.errands.by_worker[worker].counts), 0);
        while size < BATCH_BYTES
            && let Some((stop, at, Due { span, due })) = self.errands.by_worker[worker].packets.pop_front()
        {
            let held = &self.store[span];
            let (crossed, givers) = (SmallVec::from_iter(held.way.pipes(span)), self.router.pipes_of(held, &held.flow));
            let is_metered = givers.iter().any(|id| id.space == Space::Slivers);
            let memory_quota = is_metered.then(|| self.store.accounts.memory_quota(held.owner()));
            for piece in held.frame.pieces(span) {
                let (record, parts) = held.frame.extract(held.record, piece, &mut self.heads[0]);
                let (bytes, crossed, givers) = (parts.concat(), crossed.clone(), givers.clone());
                size += bytes.len() as u64;
                errands.push(Errand::Packet(
                    Handed { record, bytes, stop, at, due, slip: held.slip, crossed, givers, memory_quota }.into(),
                ));
            }
            self.finish(at, span, Fate::Delivered { due });
        }
        errands
    }

    pub(in crate::packets) fn run_errand(&mut self, errand: Errand) {
        let handed = match errand {
            Errand::Count(id, segments, outcome) => {
                self.errands.count(&mut self.pipes, id, segments, outcome);
                return;
            }
            Errand::Packet(handed) => handed,
        };
        let Handed { record, bytes, stop, at, due, slip, crossed, givers, memory_quota } = *handed;
        self.run_until(at);
        let Some(mut held) = Held::new(&record, &bytes) else { return };
        held.slip = slip;
        let pipes = self.router.pipes_of(&held, &held.flow);
        if memory_quota.is_some_and(|quota| self.store.accounts.held_by(held.owner()) >= quota) {
            return self.refuse(held.frame.segments(), &pipes, &givers, Shortage::Quota);
        }
        if let Some(mut span) = self.admit(held, &pipes, stop, &givers) {
            for &id in crossed.iter().rev() {
                span = self.store[span].way.go_on(span, Some(id), stop).unwrap_or(span);
            }
            self.route(stop, at, Due { span, due });
        }
    }
}
