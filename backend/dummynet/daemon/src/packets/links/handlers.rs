//! Packets whose fate a program outside decides. Whatever goes wrong with the program, they go on. No I/O.

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::SyncSender;

use dummynet_model::rule::HandlerNumber;
use dummynet_model::{DropCause, Event, Flow, Nanos, SECOND, Span};

use super::packet::LinkPacket;
use crate::packets::core::deadlines::Deadlines;

/// The most questions that may be open, and the most verdicts that may be given ahead.
pub(crate) const MOST_OPEN: usize = 4096;
/// How long packets bypass a program after it has been too slow.
const BYPASS: Nanos = SECOND;

pub(crate) struct Attachment {
    pub notices: SyncSender<Notice>,
    pub timeout: Nanos,
    pub snap_bytes: usize,
    /// The program gives fates before their packets come, and is not asked.
    pub is_ahead: bool,
}

pub(crate) enum Notice {
    Packet {
        id: u64,
        at: Nanos,
        flow: Flow,
        bytes: usize,
        content: Vec<u8>,
    },
    /// The engine has room for so many more verdicts.
    Wanted(usize),
}

#[derive(Clone, Copy)]
pub(crate) struct HandlerVerdict {
    pub copies: u8,
    /// The delay, counted from the packet's arrival so that the time that the answer took is not added.
    pub delay: Nanos,
}

impl HandlerVerdict {
    const PASS: Self = Self { copies: 1, delay: 0 };
}

#[derive(Clone, Copy, Default)]
pub(crate) struct HandlerCounts {
    pub is_attached: bool,
    pub packets: u64,
    pub drops: u64,
    /// The packets that went on without a verdict.
    pub undecided: u64,
}

#[derive(Default)]
struct Handler {
    attachment: Option<Attachment>,
    open: BTreeMap<u64, (Span, Nanos)>,
    ahead: VecDeque<HandlerVerdict>,
    used_ahead: usize,
    bypassed_until: Nanos,
    counts: HandlerCounts,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Leave(Span, u8),
    /// Gives up on the question whose id is the timer's.
    Expire(HandlerNumber),
}

#[derive(Default)]
struct Timers {
    by_time: Deadlines<(u64, Timer)>,
    last_id: u64,
}

impl Timers {
    fn add(&mut self, time: Nanos, timer: Timer) -> u64 {
        self.last_id += 1;
        self.by_time.push(time, (self.last_id, timer));
        self.last_id
    }
}

#[derive(Default)]
pub(super) struct Handlers {
    by_number: BTreeMap<HandlerNumber, Handler>,
    timers: Timers,
    scratch: Vec<u8>,
}

impl Handlers {
    /// Attaches a program to a handler. Returns false if the number is in use.
    pub(super) fn attach(&mut self, number: HandlerNumber, attachment: Attachment) -> bool {
        let handler = self.by_number.entry(number).or_default();
        if handler.attachment.is_some() {
            return false;
        }
        if attachment.is_ahead {
            attachment.notices.try_send(Notice::Wanted(MOST_OPEN)).ok();
        }
        *handler = Handler { attachment: Some(attachment), counts: handler.counts, ..Handler::default() };
        true
    }

    pub(super) fn detach(&mut self, now: Nanos, number: HandlerNumber) {
        let handler = self.by_number.entry(number).or_default();
        handler.give_up(now, &mut self.timers);
        *handler = Handler { counts: handler.counts, ..Handler::default() };
    }

    pub(super) fn offer(&mut self, now: Nanos, number: HandlerNumber, held: &LinkPacket, segment: Span) {
        let (handler, timers) = (self.by_number.entry(number).or_default(), &mut self.timers);
        handler.counts.packets += 1;
        match &handler.attachment {
            Some(Attachment { is_ahead: true, notices, .. }) if !handler.ahead.is_empty() => {
                handler.used_ahead += 1;
                if handler.used_ahead >= MOST_OPEN / 8 && notices.try_send(Notice::Wanted(handler.used_ahead)).is_ok() {
                    handler.used_ahead = 0;
                }
                let verdict = handler.ahead.pop_front().unwrap_or(HandlerVerdict::PASS);
                return handler.carry_out(now, (segment, now), verdict, timers);
            }
            Some(Attachment { is_ahead: false, notices, timeout, snap_bytes }) if now >= handler.bypassed_until => {
                let parts = held.frame.ip_packet(segment, &mut self.scratch);
                let content = parts.iter().flat_map(|part| part.iter().copied()).take(*snap_bytes).collect();
                let (id, bytes) = (timers.add(now + timeout, Timer::Expire(number)), parts[0].len() + parts[1].len());
                let question = Notice::Packet { id, at: now, flow: held.flow, bytes, content };
                if handler.open.len() < MOST_OPEN && notices.try_send(question).is_ok() {
                    handler.open.insert(id, (segment, now));
                    return;
                }
                handler.give_up(now, timers);
            }
            _ => {}
        }
        handler.counts.undecided += 1;
        handler.carry_out(now, (segment, now), HandlerVerdict::PASS, timers);
    }

    /// Applies a verdict. An answer that comes too late is ignored, as is a fate for which there is no room.
    pub(super) fn apply_verdict(
        &mut self,
        now: Nanos,
        number: HandlerNumber,
        id: Option<u64>,
        verdict: HandlerVerdict,
    ) {
        let handler = self.by_number.entry(number).or_default();
        match id.map(|id| handler.open.remove(&id)) {
            Some(Some(asked)) => handler.carry_out(now, asked, verdict, &mut self.timers),
            None if handler.ahead.len() < MOST_OPEN => handler.ahead.push_back(verdict),
            _ => {}
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Nanos> {
        self.timers.by_time.first()
    }

    /// Runs the first timer, if it is due by `until`. Nothing leaves later than `now`.
    pub(super) fn poll(&mut self, until: Nanos, now: Nanos, events: &mut Vec<Event>) -> bool {
        let Some((time, (id, timer))) = self.timers.by_time.pop_due(until) else { return false };
        match timer {
            Timer::Leave(span, 0) => events.push(Event::Drop { span, cause: DropCause::Loss }),
            Timer::Leave(span, copies) => {
                events.extend((1..copies).map(|_| Event::Duplicate { span }));
                events.extend((0..copies).map(|_| Event::Departure { span, due: time.min(now), at: time.min(now) }));
            }
            Timer::Expire(number) => {
                if let Some(handler) = self.by_number.get_mut(&number).filter(|handler| handler.open.contains_key(&id))
                {
                    handler.give_up(time.min(now), &mut self.timers);
                }
            }
        }
        true
    }

    pub(super) fn counts(&self) -> Vec<(HandlerNumber, HandlerCounts)> {
        let counts = |handler: &Handler| HandlerCounts { is_attached: handler.attachment.is_some(), ..handler.counts };
        self.by_number.iter().map(|(&number, handler)| (number, counts(handler))).collect()
    }
}

impl Handler {
    fn carry_out(&mut self, now: Nanos, (segment, since): (Span, Nanos), verdict: HandlerVerdict, timers: &mut Timers) {
        self.counts.drops += u64::from(verdict.copies == 0);
        timers.add(now.max(since + verdict.delay), Timer::Leave(segment, verdict.copies));
    }

    /// Lets all that waits go on, in order.
    fn give_up(&mut self, now: Nanos, timers: &mut Timers) {
        self.bypassed_until = now + BYPASS;
        for asked in std::mem::take(&mut self.open).into_values() {
            self.counts.undecided += 1;
            self.carry_out(now, asked, HandlerVerdict::PASS, timers);
        }
    }
}
