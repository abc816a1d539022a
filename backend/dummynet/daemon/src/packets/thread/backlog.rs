//! Follows sent packets through the kernel's backlog, so that none waits or vanishes there unseen. No I/O of its own.
//!
//! The kernel usually works its backlog off within the call that sends. Before Linux 6.5 it leaves that to ksoftirqd
//! whenever that thread is runnable, and ksoftirqd cannot preempt a real-time sender. So a witness follows the packets,
//! and they count as delivered when it comes out. Until then the sender gives the CPU away.

use std::collections::VecDeque;

use dummynet_model::{MICROSECOND, MILLISECOND, Nanos};

use crate::packets::core::batch::{Receipt, TOO_LATE};

/// The most pieces, roughly, and the most time that one witness stands for. That keeps its cost under 2 %.
const PIECES_IN_GROUP: usize = 64;
const GROUP_SPAN: Nanos = 200 * MICROSECOND;
/// The most pieces in the kernel at once: a quarter of its default `netdev_max_backlog`, past which it drops.
const MOST_WAITING: usize = 256;
/// How long the sender sleeps while the kernel is behind, which is enough for the scheduler to run another thread.
const REST: Nanos = 50 * MICROSECOND;
/// How long to wait for a witness. It may have been dropped, so another is then sent to see whether the backlog has
/// cleared.
const RETRY: Nanos = MILLISECOND;

pub(crate) trait Witnesses {
    /// Returns what to ask for it by.
    fn send(&mut self) -> u32;
    fn arrival(&self, witness: u32) -> Option<Nanos>;
}

impl Witnesses for Box<dyn Witnesses + Send> {
    fn send(&mut self) -> u32 {
        self.as_mut().send()
    }

    fn arrival(&self, witness: u32) -> Option<Nanos> {
        self.as_ref().arrival(witness)
    }
}

struct Group {
    pieces: usize,
    witness: u32,
    witnessed_at: Nanos,
    is_prompt: bool,
}

pub(crate) struct Backlog<W> {
    witnesses: W,
    /// The groups whose receipts are still to be given, in the order of sending.
    groups: VecDeque<Group>,
    /// Pieces that no witness follows yet.
    unwitnessed: usize,
    last_witnessed_at: Nanos,
    /// Pieces that have been sent since the kernel was last seen to have caught up.
    waiting: usize,
}

impl<W: Witnesses> Backlog<W> {
    pub(crate) fn new(witnesses: W) -> Self {
        Self { witnesses, groups: VecDeque::new(), unwitnessed: 0, last_witnessed_at: 0, waiting: 0 }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.waiting < MOST_WAITING
    }

    pub(crate) fn note_sent(&mut self, now: Nanos, pieces: usize) {
        self.unwitnessed += pieces;
        self.waiting += pieces;
        if self.unwitnessed >= PIECES_IN_GROUP || now >= self.last_witnessed_at + GROUP_SPAN {
            self.close_group(now);
        }
    }

    /// Sends a witness after the last pieces, unless the thread is `resuming` its sending very soon.
    pub(crate) fn pause(&mut self, now: Nanos, resuming: Option<Nanos>) {
        if resuming.is_none_or(|time| time > self.last_witnessed_at + GROUP_SPAN) {
            self.close_group(now);
        }
    }

    /// Gives the number of pieces and the receipt of the oldest group, once that is known.
    pub(crate) fn next_receipt(&mut self, now: Nanos) -> Option<(usize, Receipt)> {
        let oldest = self.groups.front()?;
        let receipt = match self.witnesses.arrival(oldest.witness) {
            Some(_) if oldest.is_prompt => Receipt::Prompt,
            Some(time) => Receipt::Delayed(time),
            None if now > oldest.witnessed_at + TOO_LATE => Receipt::Lost,
            None => return None,
        };
        self.groups.pop_front().map(|group| (group.pieces, receipt))
    }

    /// How long to give the CPU away now, if the kernel is behind.
    pub(crate) fn rest(&mut self, now: Nanos) -> Option<Nanos> {
        if self.groups.back().is_none_or(|newest| self.witnesses.arrival(newest.witness).is_some()) {
            self.waiting = self.unwitnessed;
            return None;
        }
        if now >= self.last_witnessed_at + RETRY {
            self.send_witness(now);
        }
        Some(REST)
    }

    /// When to look again for a witness that is still out.
    pub(crate) fn next_deadline(&self, now: Nanos) -> Option<Nanos> {
        self.groups.front().map(|_| now + RETRY)
    }

    fn close_group(&mut self, now: Nanos) {
        if self.unwitnessed > 0 {
            self.send_witness(now);
        }
    }

    fn send_witness(&mut self, now: Nanos) {
        let witness = self.witnesses.send();
        let is_prompt = self.witnesses.arrival(witness).is_some();
        let pieces = std::mem::take(&mut self.unwitnessed);
        self.groups.push_back(Group { pieces, witness, witnessed_at: now, is_prompt });
        self.last_witnessed_at = now;
    }
}

#[cfg(test)]
mod tests {
    use dummynet_model::SECOND;

    use super::*;

    /// A kernel that records each witness's arrival. With `inline`, new ones come out at once.
    #[derive(Default)]
    struct Kernel {
        arrivals: Vec<Option<Nanos>>,
        inline: bool,
    }

    impl Witnesses for Kernel {
        fn send(&mut self) -> u32 {
            self.arrivals.push(self.inline.then_some(1));
            self.arrivals.len() as u32 - 1
        }

        fn arrival(&self, witness: u32) -> Option<Nanos> {
            self.arrivals[witness as usize]
        }
    }

    #[test]
    fn a_busy_thread_sends_one_witness_for_many_pieces_and_one_before_it_sleeps() {
        let mut backlog = Backlog::new(Kernel { inline: true, ..Kernel::default() });
        (0..130).for_each(|_| backlog.note_sent(SECOND, 1));
        backlog.pause(SECOND, Some(SECOND + MICROSECOND));
        assert_eq!(backlog.witnesses.arrivals.len(), 3);
        backlog.pause(SECOND, None);
        let receipts = Vec::from_iter(std::iter::from_fn(|| backlog.next_receipt(SECOND)));
        assert_eq!(receipts, [1, 64, 64, 1].map(|pieces| (pieces, Receipt::Prompt)));
        assert_eq!((backlog.rest(SECOND), backlog.next_deadline(SECOND)), (None, None));
    }

    #[test]
    fn a_kernel_that_is_behind_gets_the_cpu_and_no_more_packets_and_the_wait_is_counted() {
        let mut backlog = Backlog::new(Kernel::default());
        (0..4).for_each(|_| backlog.note_sent(SECOND, 64));
        assert_eq!((backlog.rest(SECOND), backlog.has_room(), backlog.next_receipt(SECOND)), (Some(REST), false, None));
        let later = SECOND + 3 * MILLISECOND;
        backlog.witnesses.arrivals.fill(Some(later));
        assert_eq!((backlog.rest(later), backlog.has_room()), (None, true));
        assert_eq!(backlog.next_receipt(later), Some((64, Receipt::Delayed(later))));
    }

    #[test]
    fn a_dropped_witness_holds_up_nothing_and_its_pieces_count_as_lost() {
        let mut backlog = Backlog::new(Kernel::default());
        backlog.note_sent(SECOND, 300);
        backlog.witnesses.inline = true;
        backlog.rest(SECOND + RETRY);
        assert_eq!((backlog.rest(SECOND + RETRY), backlog.has_room()), (None, true));
        assert_eq!(backlog.next_receipt(SECOND + TOO_LATE), None);
        assert_eq!(backlog.next_receipt(SECOND + TOO_LATE + 1), Some((300, Receipt::Lost)));
    }
}
