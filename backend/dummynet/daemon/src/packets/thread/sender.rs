//! Sends an emulation's batches, and settles them as the kernel finishes with them.

use dummynet_model::Nanos;

use super::backlog::{Backlog, Witnesses};
use super::clock::now;
use crate::packets::core::batch::Batching;

pub(crate) struct Sender<W> {
    backlog: Backlog<W>,
}

impl<W: Witnesses> Sender<W> {
    pub(crate) fn new(witnesses: W) -> Self {
        Self { backlog: Backlog::new(witnesses) }
    }

    /// Sends one batch through `transmit`, which is given the time and returns a bit for each piece that was refused.
    /// Returns those bits, or `None` if nothing may be sent until the kernel has caught up.
    #[inline(always)]
    pub(crate) fn send<E: Batching>(
        &mut self,
        emulation: &mut E,
        transmit: impl FnOnce(&mut E, Nanos) -> u32,
    ) -> Option<u32> {
        if !self.backlog.has_room() {
            return None;
        }
        let began = now();
        let refused = transmit(emulation, began);
        let ended = now();
        self.backlog.note_sent(ended, emulation.finish_batch(began, ended, refused));
        Some(refused)
    }

    /// Settles what the kernel has finished with. Returns how long to give the CPU away, if the kernel is behind.
    #[inline]
    pub(crate) fn end_round(&mut self, emulation: &mut impl Batching, now: Nanos) -> Option<Nanos> {
        let rest = self.backlog.rest(now);
        self.settle(emulation, now);
        rest
    }

    /// Brings the counters up to date, unless sending is `resuming` very soon. Returns when to look at them again.
    pub(crate) fn pause(
        &mut self,
        emulation: &mut impl Batching,
        now: Nanos,
        resuming: Option<Nanos>,
    ) -> Option<Nanos> {
        self.backlog.pause(now, resuming);
        self.settle(emulation, now);
        self.backlog.next_deadline(now)
    }

    fn settle(&mut self, emulation: &mut impl Batching, now: Nanos) {
        while let Some((pieces, receipt)) = self.backlog.next_receipt(now) {
            emulation.settle(pieces, receipt);
        }
    }
}
