//! Moves packets between a pipe's model and its spools.

use dummynet_model::{DropCause, Drops, MICROSECOND, MILLISECOND, Nanos, Span, Totals};

use super::{BuiltPipe, Emulator, TOO_LATE, Update};
use crate::packets::core::accounts::Shortage;
use crate::packets::core::taps::Fate;
use crate::packets::links::outbox::Due;
use crate::packets::links::pipes::PipeId;
use crate::packets::links::spill::{self, ReadBack, Side, Spill};

const MOST_READ_AT_ONCE: usize = 256;
/// How often to look whether a chunk has come.
const RETRY: Nanos = 250 * MICROSECOND;
const RETRY_FOR_MEMORY: Nanos = 5 * MILLISECOND;

impl Emulator {
    /// Changes a pipe in place. The model's share of the delay would be wrong for what is under way, so starting or
    /// ceasing to spill starts over.
    pub(super) fn reconfigure(&mut self, id: PipeId, built: Box<BuiltPipe>) {
        match (self.spills.get_mut(&id), built.spill) {
            (None, None) => self.pipes.reconfigure(self.clock, id, built.shaper),
            (Some(spill), Some(plan)) => {
                spill.plan = plan;
                self.pipes.reconfigure(self.clock, id, built.shaper);
                self.pipes.set_alarm(id, Some(self.clock), 0);
            }
            _ => {
                let (counters, lost) = (self.counters(id), self.close_spill(id));
                self.apply(Update::Pipe { id, built, is_new: true });
                self.pipes.set_counters(id, counters.unwrap_or_default());
                self.pipes.count_overload(id, lost, Shortage::Machine);
            }
        }
    }

    /// Returns the segments that are lost. Sending gigabytes at once would serve nobody.
    pub(super) fn close_spill(&mut self, id: PipeId) -> u64 {
        self.spills.remove(&id).map_or(0, |spill| spill.close(&mut self.store))
    }

    fn spill(&mut self, id: PipeId) -> &mut Spill {
        self.spills.get_mut(&id).expect("the caller has looked")
    }

    pub(super) fn spill_arrival(&mut self, id: PipeId, at: Nanos, span: Span) {
        let (in_model, bytes) = (self.pipes.queued(at, id), self.store[span].describe(span).bytes());
        let (limit, spilled) = (self.spill(id).plan.limit, self.spill(id).load(Side::Queue));
        let (segments, queued_bytes) = (in_model.0 + spilled.segments, in_model.1 + spilled.bytes);
        if span.count > 1 && limit.is_reached_by(segments + u64::from(span.count), queued_bytes + bytes) {
            span.singly().for_each(|segment| self.spill_arrival(id, at, segment));
        } else if limit.is_reached_by(segments, queued_bytes) {
            let drops = Drops { queue: 1, ..Drops::default() };
            self.pipes.add_totals(id, Totals { packets: 1, bytes, drops, ..Totals::default() });
            self.finish(at, span, Fate::Dropped(DropCause::Queue));
        } else if spilled.segments == 0 && !spill::fills_model(in_model) {
            self.enter(id, None, at, span);
        } else {
            self.write_out(id, Side::Queue, span, [at; 2]);
        }
    }

    pub(super) fn spill_departure(&mut self, id: PipeId, at: Nanos, due: Due) {
        match (self.spill(id).plan.delay, self.spill(id).load(Side::Flight).segments) {
            (0, 0) => self.go_on(at, due),
            (delay, _) => {
                // After the delay is lowered, a packet still lands behind the earlier ones, and is not late for that.
                let delay = delay.max(self.spill(id).last_landing.saturating_sub(at));
                self.spill(id).last_landing = at + delay;
                self.write_out(id, Side::Flight, due.span, [at + delay, due.due + delay]);
            }
        }
    }

    fn write_out(&mut self, id: PipeId, side: Side, span: Span, times: [Nanos; 2]) {
        for piece in self.store[span].frame.pieces(span) {
            let spill = self.spills.get_mut(&id).expect("the caller has looked");
            match spill.write_out((id.space, side), &mut self.store, &self.disks, piece, times) {
                Ok(()) => {
                    self.taps.forget(id, piece);
                    self.store.release(piece);
                }
                Err(shortage) => {
                    self.count_overload(piece, shortage);
                    self.finish(self.clock, piece, Fate::Overload);
                }
            }
        }
    }

    /// Follows each poll of a pipe at `now`.
    #[inline]
    pub(super) fn tend_spill(&mut self, id: PipeId, now: Nanos) {
        if self.spills.contains_key(&id) {
            for (alarm, work) in [self.refill(id, now), self.land(id, now)] {
                self.pipes.set_alarm(id, alarm, work);
            }
        }
    }

    fn read_back(&mut self, id: PipeId, side: Side, now: Nanos) -> ReadBack {
        self.spills
            .get_mut(&id)
            .map_or(ReadBack::Nothing, |spill| spill.read_back(side, &mut self.store, &self.disks, now))
    }

    /// Tops up the model's queue. Returns when to come back, and the work done.
    fn refill(&mut self, id: PipeId, now: Nanos) -> (Option<Nanos>, usize) {
        for work in 0..MOST_READ_AT_ONCE {
            let (in_model, clock) = (self.pipes.queued(now, id), self.clock);
            if spill::fills_model(in_model) {
                return (None, work);
            }
            let (chunk, owner) = (self.spill(id).first_load(Side::Queue), self.spill(id).owner);
            // The model's delay may hold any amount, so a full queue is not the only bound.
            if chunk.segments > 0 && !self.store.accounts.may_readmit(owner) {
                if in_model.0 == 0 {
                    self.spill(id).starved_since.get_or_insert(now);
                }
                return (Some(clock + RETRY_FOR_MEMORY), work);
            }
            match self.read_back(id, Side::Queue, Nanos::MAX) {
                ReadBack::Packet { span, ready, .. } => {
                    let was_idle = self.spill(id).starved_since.take().is_some_and(|since| now > since + MILLISECOND);
                    if let Some(model) = self.pipes.model(id) {
                        model.earlier_wait = now.saturating_sub(ready);
                    }
                    if was_idle {
                        self.pipes.count_starved(id, chunk.segments);
                    }
                    self.enter(id, None, now, span);
                }
                ReadBack::Unread(_)
                    if in_model.0 == 0 && clock > *self.spill(id).starved_since.get_or_insert(now) + TOO_LATE =>
                {
                    self.spill(id).starved_since = Some(clock);
                    self.give_up_chunk(id, Side::Queue);
                }
                ReadBack::Unread(_) => return (Some(clock + RETRY), work),
                ReadBack::Nothing | ReadBack::NotBefore(_) => return (None, work),
            }
        }
        (Some(now), MOST_READ_AT_ONCE)
    }

    /// Sends on what has waited out its delay. Returns when to come back, and the work done.
    fn land(&mut self, id: PipeId, now: Nanos) -> (Option<Nanos>, usize) {
        for work in 0..MOST_READ_AT_ONCE {
            match self.read_back(id, Side::Flight, now) {
                ReadBack::Packet { span, ready, due } => self.go_on(ready, Due { span, due }),
                ReadBack::Unread(ready) if self.clock > ready + TOO_LATE => self.give_up_chunk(id, Side::Flight),
                ReadBack::Unread(_) => return (Some(self.clock + RETRY), work),
                ReadBack::NotBefore(ready) => return (Some(ready), work),
                ReadBack::Nothing => return (None, work),
            }
        }
        (Some(now), MOST_READ_AT_ONCE)
    }

    fn give_up_chunk(&mut self, id: PipeId, side: Side) {
        let spill = self.spills.get_mut(&id).expect("the caller has looked");
        let lost = spill.drop_chunk(side, &mut self.store, &self.disks);
        self.pipes.count_overload(id, lost.segments, Shortage::Machine);
    }
}
