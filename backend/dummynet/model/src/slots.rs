//! Slotted delivery: what has crossed the link goes on only at certain moments, and only so much at each.

use crate::Nanos;
use crate::config::Slotting;
use crate::random::{Random, Stream};

/// The number of longest intervals after which the past no longer tells when the next slot comes.
const FORGOTTEN_AFTER: u64 = 8;

pub(crate) enum Boarding {
    LeavesAt(Nanos),
    /// The slot is full. The link waits, so that the backlog forms in the queue.
    TryAgainAt(Nanos),
}

#[derive(Debug)]
pub(crate) struct Slots {
    least: Nanos,
    most: Nanos,
    /// Packets and bytes: what a slot takes, and what the next still does. As in netem, the last packet may overdraw.
    capacity: (u64, u64),
    room: (u64, u64),
    /// The slots start with the first segment.
    next: Option<Nanos>,
    random: Random,
}

impl Slots {
    pub(crate) fn new(settings: &Slotting, seed: u64) -> Option<Box<Self>> {
        let (least, most) = settings.interval?;
        let capacity = (settings.packets.unwrap_or(u64::MAX), settings.bytes.unwrap_or(u64::MAX));
        let random = Random::new(seed, Stream::Slots);
        Some(Box::new(Self { least, most, capacity, room: capacity, next: None, random }))
    }

    pub(crate) fn board(&mut self, now: Nanos, bytes: u32) -> Boarding {
        let next = match self.next {
            Some(next) if now <= next => next,
            past => {
                self.room = self.capacity;
                self.first_slot_from(now, past.unwrap_or(now))
            }
        };
        self.next = Some(next);
        if self.room.0 == 0 || self.room.1 == 0 {
            return Boarding::TryAgainAt(next + 1);
        }
        self.room = (self.room.0 - 1, self.room.1.saturating_sub(bytes.into()));
        Boarding::LeavesAt(next)
    }

    fn first_slot_from(&mut self, now: Nanos, last: Nanos) -> Nanos {
        if self.least == self.most {
            return last + (now - last).div_ceil(self.most).max(1) * self.most;
        }
        let mut slot = last.max(now.saturating_sub(FORGOTTEN_AFTER * self.most + self.random.below(self.most)));
        loop {
            slot += self.least + self.random.below(self.most - self.least + 1);
            if slot >= now {
                return slot;
            }
        }
    }
}
