//! Packets whose fate a program outside decides. Whatever goes wrong with the program, they go on. No I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::sync::mpsc::SyncSender;

use dummynet_model::rule::HandlerNumber;
use dummynet_model::{DropCause, Event, Flow, Nanos, SECOND, Span};

use super::store::Held;

/// Questions that may be open, and fates that may be given ahead.
pub(crate) const MOST_OPEN: usize = 4096;
/// After a program has been too slow, packets go past it for this long.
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
    /// There is room for so many more fates.
    Wanted(usize),
}

#[derive(Clone, Copy)]
pub(crate) struct Ruling {
    pub copies: u8,
    /// From the packet's arrival, so that the time that the answer took is not added.
    pub delay: Nanos,
}

impl Ruling {
    const PASS: Self = Self { copies: 1, delay: 0 };
}

#[derive(Clone, Copy, Default)]
pub(crate) struct HandlerCounts {
    pub is_attached: bool,
    pub packets: u64,
    pub drops: u64,
    /// They went on without a ruling.
    pub undecided: u64,
}

#[derive(Default)]
struct Handler {
    attachment: Option<Attachment>,
    open: BTreeMap<u64, (Span, Nanos)>,
    ahead: VecDeque<Ruling>,
    used_ahead: usize,
    bypassed_until: Nanos,
    counts: HandlerCounts,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Chore {
    Leave(Span, u8),
    /// Gives up on the question whose id is the chore's.
    Expire(HandlerNumber),
}

#[derive(Default)]
struct Chores {
    by_time: BinaryHeap<Reverse<(Nanos, u64, Chore)>>,
    last_id: u64,
}

impl Chores {
    fn add(&mut self, time: Nanos, chore: Chore) -> u64 {
        self.last_id += 1;
        self.by_time.push(Reverse((time, self.last_id, chore)));
        self.last_id
    }
}

#[derive(Default)]
pub(super) struct Handlers {
    by_number: BTreeMap<HandlerNumber, Handler>,
    chores: Chores,
    scratch: Vec<u8>,
}

impl Handlers {
    /// False if the number is taken.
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
        handler.give_up(now, &mut self.chores);
        *handler = Handler { counts: handler.counts, ..Handler::default() };
    }

    pub(super) fn offer(&mut self, now: Nanos, number: HandlerNumber, held: &Held, segment: Span) {
        let (handler, chores) = (self.by_number.entry(number).or_default(), &mut self.chores);
        handler.counts.packets += 1;
        match &handler.attachment {
            Some(Attachment { is_ahead: true, notices, .. }) if !handler.ahead.is_empty() => {
                handler.used_ahead += 1;
                if handler.used_ahead >= MOST_OPEN / 8 && notices.try_send(Notice::Wanted(handler.used_ahead)).is_ok() {
                    handler.used_ahead = 0;
                }
                let ruling = handler.ahead.pop_front().unwrap_or(Ruling::PASS);
                return handler.carry_out(now, (segment, now), ruling, chores);
            }
            Some(Attachment { is_ahead: false, notices, timeout, snap_bytes }) if now >= handler.bypassed_until => {
                let parts = held.frame.ip_packet(segment, &mut self.scratch);
                let content = parts.iter().flat_map(|part| part.iter().copied()).take(*snap_bytes).collect();
                let (id, bytes) = (chores.add(now + timeout, Chore::Expire(number)), parts[0].len() + parts[1].len());
                let question = Notice::Packet { id, at: now, flow: held.flow, bytes, content };
                if handler.open.len() < MOST_OPEN && notices.try_send(question).is_ok() {
                    handler.open.insert(id, (segment, now));
                    return;
                }
                handler.give_up(now, chores);
            }
            _ => {}
        }
        handler.counts.undecided += 1;
        handler.carry_out(now, (segment, now), Ruling::PASS, chores);
    }

    /// An answer that comes too late is ignored, as is a fate for which there is no room.
    pub(super) fn rule(&mut self, now: Nanos, number: HandlerNumber, id: Option<u64>, ruling: Ruling) {
        let handler = self.by_number.entry(number).or_default();
        match id.map(|id| handler.open.remove(&id)) {
            Some(Some(asked)) => handler.carry_out(now, asked, ruling, &mut self.chores),
            None if handler.ahead.len() < MOST_OPEN => handler.ahead.push_back(ruling),
            _ => {}
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Nanos> {
        self.chores.by_time.peek().map(|first| first.0.0)
    }

    /// Does the first chore, if it is due by `until`. Nothing leaves later than `now`.
    pub(super) fn poll(&mut self, until: Nanos, now: Nanos, events: &mut Vec<Event>) -> bool {
        let Some(&Reverse((time, id, chore))) = self.chores.by_time.peek().filter(|first| first.0.0 <= until) else {
            return false;
        };
        self.chores.by_time.pop();
        match chore {
            Chore::Leave(span, 0) => events.push(Event::Drop { span, cause: DropCause::Loss }),
            Chore::Leave(span, copies) => {
                events.extend((1..copies).map(|_| Event::Duplicate { span }));
                events.extend((0..copies).map(|_| Event::Departure { span, due: time.min(now), at: time.min(now) }));
            }
            Chore::Expire(number) => {
                if let Some(handler) = self.by_number.get_mut(&number).filter(|handler| handler.open.contains_key(&id))
                {
                    handler.give_up(time.min(now), &mut self.chores);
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
    fn carry_out(&mut self, now: Nanos, (segment, since): (Span, Nanos), ruling: Ruling, chores: &mut Chores) {
        self.counts.drops += u64::from(ruling.copies == 0);
        chores.add(now.max(since + ruling.delay), Chore::Leave(segment, ruling.copies));
    }

    /// Lets all that waits go on, in order.
    fn give_up(&mut self, now: Nanos, chores: &mut Chores) {
        self.bypassed_until = now + BYPASS;
        for asked in std::mem::take(&mut self.open).into_values() {
            self.counts.undecided += 1;
            self.carry_out(now, asked, Ruling::PASS, chores);
        }
    }
}
