//! From one pipe to the next.

use dummynet_model::masks::FlowKey;
use dummynet_model::rule::QueueNumber;
use dummynet_model::{Event, Nanos, Span};

use super::Emulator;
use super::errands::Outcome;
use crate::packets::accounts::Shortage;
use crate::packets::headers;
use crate::packets::outbox::Due;
use crate::packets::pipes::PipeId;
use crate::packets::router::Turn;
use crate::packets::store::MOST_COPIES;
use crate::packets::taps::Fate;
use crate::packets::way::Stop;

impl Emulator {
    /// Sends on what has left a pipe, or with `None` a handler or a pipe that has been deleted.
    pub(super) fn pass_on(&mut self, from: Option<PipeId>) {
        let mut departures = std::mem::take(&mut self.departures);
        for event in departures.drain(..) {
            match event {
                Event::Drop { span, .. } if from.is_none() => {
                    let span = self.store[span].way.without_last_pipe(span);
                    self.discard(span);
                }
                Event::Drop { span, cause } => self.finish(self.clock, span, Fate::Dropped(cause)),
                Event::Duplicate { span } => self.duplicate(from, span),
                Event::Departure { span, due, at } => match from {
                    Some(id) if self.spills.contains_key(&id) => self.spill_departure(id, at, Due { span, due }),
                    Some(_) => self.go_on(at, Due { span, due }),
                    None => {
                        let span = self.store[span].way.without_last_pipe(span);
                        self.go_on(at, Due { span, due });
                    }
                },
            }
        }
        self.departures = departures;
    }

    pub(super) fn go_on(&mut self, at: Nanos, due: Due) {
        self.store.prefetch(due.span);
        self.route(self.store[due.span].way.next(due.span), at, due);
    }

    /// Puts the segments in the next pipe from `stop` on, or else in the outbox.
    pub(super) fn route(&mut self, stop: Stop, at: Nanos, due: Due) {
        let (span, held) = (due.span, &self.store[due.span]);
        if span.count > 1 && stop != Stop::Exit && self.router.has_chances() {
            return span.singly().for_each(|span| self.route(stop, at, Due { span, ..due }));
        }
        let tally = (at, span.count.into(), held.frame.describe(span).bytes());
        match self.router.turn(held, &held.flow, stop, Some(tally)) {
            Turn::Exit if held.frame.is_fragmented() => {
                span.singly().for_each(|span| self.reassemble(Due { span, ..due }))
            }
            Turn::Exit if self.real_queues.needs_single_segments(&held.record.origin) => {
                span.singly().for_each(|span| self.outbox.push(held.owner(), Due { span, ..due }));
            }
            Turn::Exit => held.frame.pieces(span).for_each(|span| self.outbox.push(held.owner(), Due { span, ..due })),
            Turn::Worker(worker, stop) => self.errands.hand_over(worker, stop, at, due),
            Turn::Deny => self.discard(span),
            Turn::Pipe(id, queue, next) => match self.begin_leg(at, span, Some(id), next) {
                Some(span) if self.store[span].is_oversized && self.refuse_oversized(id, at, span) => {}
                Some(span) if self.spills.contains_key(&id) => self.spill_arrival(id, at, span),
                Some(span) => {
                    // Only what comes out of another pipe can be so far behind.
                    if due.span.changes.leg() > 0 {
                        let slip = &mut self.store[span].slip;
                        *slip = self.pipes.clock(id).saturating_sub(at).max(*slip);
                    }
                    self.enter(id, queue, at, span);
                }
                None => {}
            },
            Turn::Handler(number, next) => {
                for segment in self.begin_leg(at, span, None, next).into_iter().flat_map(Span::singly) {
                    self.handlers.offer(at, number, &self.store[segment], segment);
                }
            }
        }
    }

    /// The fragment that completes its datagram leaves as the whole of it.
    fn reassemble(&mut self, Due { span, due }: Due) {
        let held = &mut self.store[span];
        if let Some(changes) = held.frame.reassemble(span) {
            self.outbox.push(held.owner(), Due { span: Span { changes, ..span }, due });
        } else {
            self.deliver(self.clock, Due { span, due });
        }
    }

    /// Drops segments whose cascade has gone too far.
    fn begin_leg(&mut self, at: Nanos, span: Span, pipe: Option<PipeId>, next: Stop) -> Option<Span> {
        let is_bounded = span.changes.leg() == 0 || self.store.segments_left(span) <= MOST_COPIES;
        let begun = self.store[span].way.go_on(span, pipe, next).filter(|_| is_bounded);
        if begun.is_none() {
            pipe.inspect(|&id| _ = self.pipes.count_overload(id, span.count.into(), Shortage::Machine));
            self.count_crossed(span, 0);
            self.finish(at, span, Fate::Overload);
        }
        begun
    }

    /// As in dummynet, a pipe that does not exist drops.
    pub(super) fn enter(&mut self, id: PipeId, queue: Option<QueueNumber>, at: Nanos, span: Span) {
        let held = &self.store[span];
        let key = || FlowKey::of(&held.flow, headers::in_headers(&held.flow, &held.frame).flow_label);
        if !self.pipes.handle_packet(at, id, held.owner(), held.describe(span), (queue, key), &mut self.drops) {
            self.count_crossed(span, 1);
            self.finish(at, span, Fate::Overload);
        }
        let mut drops = std::mem::take(&mut self.drops);
        for event in drops.drain(..) {
            match event {
                Event::Duplicate { span } => self.duplicate(Some(id), span),
                Event::Drop { span, cause } => self.finish(at, span, Fate::Dropped(cause)),
                Event::Departure { span, .. } => self.store.release(span),
            }
        }
        self.drops = drops;
    }

    /// For segments that a rule or a handler has dropped.
    fn discard(&mut self, span: Span) {
        self.count_crossed(span, 0);
        self.store.release(span);
    }

    /// For segments that end on their way. The pipes that they had left, all but the last `unfinished`, delivered them.
    pub(super) fn count_crossed(&mut self, span: Span, unfinished: usize) {
        let held = &self.store[span];
        for id in held.way.pipes(span).skip(unfinished) {
            self.errands.count(&mut self.pipes, id, span.count, Outcome::Delivered(held.slip));
        }
    }

    fn duplicate(&mut self, pipe: Option<PipeId>, span: Span) {
        self.taps.note_duplicate(pipe, span);
        self.store.duplicate(span);
    }
}
