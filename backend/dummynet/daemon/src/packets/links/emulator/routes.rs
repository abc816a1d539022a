//! From one pipe to the next.

use dummynet_model::masks::FlowKey;
use dummynet_model::rule::QueueNumber;
use dummynet_model::{Event, Nanos, Span};

use super::Emulator;
use super::handoff::Outcome;
use crate::packets::core::accounts::Shortage;
use crate::packets::core::store::MOST_COPIES;
use crate::packets::core::taps::Fate;
use crate::packets::links::headers;
use crate::packets::links::outbox::Due;
use crate::packets::links::path::Stage;
use crate::packets::links::pipes::{PipeId, Space};
use crate::packets::links::router::RouteVerdict;

impl Emulator {
    /// Sends on what has left a pipe, or with `None` a handler or a pipe that has been deleted.
    pub(super) fn pass_on(&mut self, from: Option<PipeId>) {
        let mut departures = std::mem::take(&mut self.departures);
        for event in departures.drain(..) {
            match event {
                Event::Drop { span, .. } if from.is_none() => {
                    let span = self.store[span].path.without_last_pipe(span);
                    self.discard(span);
                }
                Event::Drop { span, cause } => self.finish(self.clock, span, Fate::Dropped(cause)),
                Event::Duplicate { span } => self.duplicate(from, span),
                Event::Waited { span, wait } => from.into_iter().for_each(|id| self.note_wait(id, span, wait)),
                Event::Departure { span, due, at } => match from {
                    Some(id) if self.spills.contains_key(&id) => self.spill_departure(id, at, Due { span, due }),
                    Some(id) => {
                        self.taps.note_exit(id, span, due);
                        self.go_on(at, Due { span, due });
                    }
                    None => {
                        let span = self.store[span].path.without_last_pipe(span);
                        self.go_on(at, Due { span, due });
                    }
                },
            }
        }
        self.departures = departures;
    }

    pub(super) fn go_on(&mut self, at: Nanos, due: Due) {
        self.store.prefetch(due.span);
        self.route(self.store[due.span].path.next(due.span), at, due);
    }

    /// Puts the segments in the next pipe from `stage` on, or else in the outbox.
    pub(super) fn route(&mut self, stage: Stage, at: Nanos, due: Due) {
        let (span, held) = (due.span, &self.store[due.span]);
        if span.count > 1 && stage != Stage::Exit && self.router.has_chances() {
            return span.singly().for_each(|span| self.route(stage, at, Due { span, ..due }));
        }
        let tally = (at, span.count.into(), held.frame.describe(span).bytes());
        match self.router.decide(held, &held.flow, stage, Some(tally)) {
            RouteVerdict::Exit if held.frame.is_fragmented() => {
                let owner = held.owner();
                for span in span.singly() {
                    if let Some(whole) = self.reassemble(Due { span, ..due }) {
                        self.outbox.push(owner, whole);
                    }
                }
            }
            RouteVerdict::Exit if self.real_queues.needs_single_segments(&held.record.origin) => {
                span.singly().for_each(|span| self.outbox.push(held.owner(), Due { span, ..due }));
            }
            RouteVerdict::Exit => {
                held.frame.pieces(span).for_each(|span| self.outbox.push(held.owner(), Due { span, ..due }))
            }
            RouteVerdict::Worker(worker, stage) => self.hand_over(worker, stage, at, due),
            RouteVerdict::Deny => self.discard(span),
            RouteVerdict::Pipe(id, queue, next) => match self.begin_hop(at, span, Some(id), next) {
                Some(span) if self.store[span].is_oversized && self.refuse_oversized(id, at, span) => {}
                Some(span) if self.spills.contains_key(&id) => {
                    self.taps.note_entry(id, || self.store[span].describe(span), at);
                    self.spill_arrival(id, at, span);
                }
                Some(span) => {
                    self.taps.note_entry(id, || self.store[span].describe(span), at);
                    // Only what comes out of another pipe or from another worker can be so far behind.
                    if due.span.changes.hop() > 0 || self.router.shard.workers > 1 {
                        let slip = &mut self.store[span].slip;
                        *slip = self.pipes.clock(id).saturating_sub(at).max(*slip);
                    }
                    self.enter(id, queue, at, span);
                }
                None => {}
            },
            RouteVerdict::Handler(number, next) => {
                for segment in self.begin_hop(at, span, None, next).into_iter().flat_map(Span::singly) {
                    self.handlers.offer(at, number, &self.store[segment], segment);
                }
            }
        }
    }

    /// Collects a fragment. The one that completes its datagram is returned, and goes on as the whole of it.
    pub(super) fn reassemble(&mut self, Due { span, due }: Due) -> Option<Due> {
        let Some(changes) = self.store[span].frame.reassemble(span) else {
            self.deliver(self.clock, Due { span, due });
            return None;
        };
        Some(Due { span: Span { changes, ..span }, due })
    }

    /// Drops segments whose cascade has gone too far.
    fn begin_hop(&mut self, at: Nanos, span: Span, pipe: Option<PipeId>, next: Stage) -> Option<Span> {
        let most_copies = MOST_COPIES.unbounded_shr(self.store[span].doublings.into());
        let is_bounded = span.changes.hop() == 0 || self.store.segments_left(span) <= most_copies;
        let begun = self.store[span].path.go_on(span, pipe, next).filter(|_| is_bounded);
        if begun.is_none() {
            pipe.inspect(|&id| _ = self.pipes.count_overload(id, span.count.into(), Shortage::Machine));
            self.count_crossed(span, 0);
            self.finish(at, span, Fate::Overload);
        }
        begun
    }

    /// Puts segments into a pipe's model. As in dummynet, a pipe that does not exist drops them.
    pub(super) fn enter(&mut self, id: PipeId, queue: Option<QueueNumber>, at: Nanos, span: Span) {
        let held = &self.store[span];
        let key = || FlowKey::of(&held.flow, headers::in_headers(&held.flow, &held.frame).flow_label);
        let is_reverse = || self.router.surroundings.is_reverse(&held.flow, &held.record, id.space == Space::Slivers);
        let packet = (held.describe(span), is_reverse);
        if !self.pipes.handle_packet(at, id, held.owner(), packet, (queue, key), &mut self.drops) {
            self.count_crossed(span, 1);
            self.finish(at, span, Fate::Overload);
        }
        let mut drops = std::mem::take(&mut self.drops);
        for event in drops.drain(..) {
            match event {
                Event::Duplicate { span } => self.duplicate(Some(id), span),
                Event::Drop { span, cause } => self.finish(at, span, Fate::Dropped(cause)),
                Event::Waited { span, wait } => self.note_wait(id, span, wait),
                Event::Departure { span, .. } => self.store.release(span),
            }
        }
        self.drops = drops;
    }

    /// Frees segments that a rule or a handler has dropped.
    fn discard(&mut self, span: Span) {
        self.count_crossed(span, 0);
        self.store.release(span);
    }

    /// Counts segments that end early as delivered by the pipes that they had left: all but the last `unfinished`.
    pub(super) fn count_crossed(&mut self, span: Span, unfinished: usize) {
        let held = &self.store[span];
        for id in held.path.pipes(span).skip(unfinished) {
            self.handoffs.count(&mut self.pipes, id, span.count, Outcome::Delivered(held.slip));
        }
    }

    fn duplicate(&mut self, pipe: Option<PipeId>, span: Span) {
        pipe.inspect(|&id| self.taps.note_duplicate(id, span));
        self.store.duplicate(span);
    }

    /// A pipe whose capture has ended stops reporting its waits at the first that nobody wants.
    fn note_wait(&mut self, id: PipeId, span: Span, wait: Nanos) {
        if !self.taps.note_wait(id, span, wait)
            && let Some(model) = self.pipes.model(id)
        {
            model.reports_waits = false;
        }
    }
}
