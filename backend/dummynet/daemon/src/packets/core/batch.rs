//! Gathers what is due into batches for one system call each, and follows every piece to its end. No I/O.
//!
//! A piece passes three steps: [`Batching::fill_batch`] draws it from the outbox, [`Batching::finish_batch`] learns
//! whether the kernel accepted it, and [`Batching::settle`] learns from a [`Receipt`] when it really left.

use std::collections::VecDeque;

use dummynet_model::{MILLISECOND, Nanos, Span};

use super::frame::Frame;
use crate::kernel::abi::BATCH;

/// How late a packet may be before it is dropped and counted, which bounds the backlog of a machine that cannot keep
/// up. It outlasts two of the 100 ms periods for which a host stops a virtual machine that is past its CPU quota.
pub(crate) const TOO_LATE: Nanos = 250 * MILLISECOND;
/// The size at which a batch is full. It keeps one system call under about 100 µs.
pub(crate) const BATCH_BYTES: u64 = 256 << 10;
/// The most pieces drawn for one batch. Dropping is quick, but not so quick that a whole backlog can go at once.
const MOST_DRAWN: usize = 512;

/// What became of a group of pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Receipt {
    /// The pieces were through the kernel as soon as they had been sent.
    Prompt,
    /// The pieces waited in the kernel, until this time at the latest.
    Delayed(Nanos),
    /// The backlog was full, and dropped some or all of them.
    Lost,
}

impl Receipt {
    /// When a piece that was sent at that time really left, if it did.
    fn departure(self, sent: Nanos) -> Option<Nanos> {
        match self {
            Self::Prompt => Some(sent),
            Self::Delayed(until) => Some(until.max(sent)),
            Self::Lost => None,
        }
    }
}

/// The batch that is being sent, and the earlier pieces that wait for their receipts.
pub(crate) struct Batches<Due, Sent> {
    current: Vec<Due>,
    /// Room for the rewritten headers of each piece of the batch.
    heads: [Vec<u8>; BATCH],
    /// The pieces that the kernel may still hold, oldest first, with their times of sending.
    unsettled: VecDeque<(Sent, Nanos)>,
}

impl<Due, Sent> Default for Batches<Due, Sent> {
    fn default() -> Self {
        Self { current: Vec::new(), heads: Default::default(), unsettled: VecDeque::new() }
    }
}

impl<Due, Sent> Batches<Due, Sent> {
    /// Returns the pieces of the batch, each with the room for its headers.
    #[inline(always)]
    pub(crate) fn pieces(&mut self) -> impl Iterator<Item = (&Due, &mut Vec<u8>)> {
        self.current.iter().zip(&mut self.heads)
    }

    pub(crate) fn len(&self) -> usize {
        self.current.len()
    }

    /// Lends room for one piece's headers between two batches.
    pub(crate) fn scratch(&mut self) -> &mut Vec<u8> {
        &mut self.heads[0]
    }
}

/// An emulation whose packets leave in batches. It supplies its outbox and its counting, and is given the three steps.
pub(crate) trait Batching {
    /// A piece in the outbox.
    type Due: Copy;
    /// What is kept of a piece until its receipt comes.
    type Sent;

    fn batches(&mut self) -> &mut Batches<Self::Due, Self::Sent>;
    fn pop_due(&mut self) -> Option<Self::Due>;
    fn segments_of(&self, due: Self::Due) -> (&Frame, Span);
    /// Drops and counts a piece that is more than [`TOO_LATE`], and returns whether it did.
    fn drop_if_too_late(&mut self, now: Nanos, due: Self::Due) -> bool;
    /// Counts a piece that the kernel would not accept.
    fn on_refused(&mut self, now: Nanos, due: Self::Due);
    /// Notes a piece that the kernel accepted. It returns `None` for one that needs no receipt.
    fn on_sent(&mut self, at: Nanos, due: Self::Due) -> Option<Self::Sent>;
    /// Counts a piece that was sent `at` that time, and that `left` the kernel then or was lost there.
    fn on_settled(&mut self, sent: Self::Sent, at: Nanos, left: Option<Nanos>);
    /// Hears when the sending of a batch ended, before any of its pieces is counted.
    fn on_batch_end(&mut self, _ended: Nanos) {}

    /// Draws one batch from the outbox. Send it, and then call [`Self::finish_batch`].
    #[inline(always)]
    fn fill_batch(&mut self, now: Nanos) {
        let mut bytes = 0;
        let mut draws = 0..MOST_DRAWN;
        while self.batches().current.len() < BATCH
            && bytes < BATCH_BYTES
            && draws.next().is_some()
            && let Some(due) = self.pop_due()
        {
            if !self.drop_if_too_late(now, due) {
                let (frame, span) = self.segments_of(due);
                frame.prefetch();
                bytes += frame.describe(span).bytes();
                self.batches().current.push(due);
            }
        }
    }

    /// Records that the batch was sent between `began` and `ended`, but for the pieces whose bit is set in `refused`.
    /// Returns the number of pieces that wait for [`Self::settle`].
    #[inline]
    fn finish_batch(&mut self, began: Nanos, ended: Nanos, refused: u32) -> usize {
        let mut batch = std::mem::take(&mut self.batches().current);
        let count = batch.len() as u64;
        let earlier = self.batches().unsettled.len();
        self.on_batch_end(ended);
        for (place, due) in (0..).zip(batch.drain(..)) {
            let at = began + (ended - began) * (place + 1) / count;
            if refused >> place & 1 == 1 {
                self.on_refused(ended, due);
            } else if let Some(sent) = self.on_sent(at, due) {
                self.batches().unsettled.push_back((sent, at));
            }
        }
        self.batches().current = batch;
        self.batches().unsettled.len() - earlier
    }

    /// Counts the pieces that were sent longest ago, as their receipt says.
    #[inline]
    fn settle(&mut self, pieces: usize, receipt: Receipt) {
        for _ in 0..pieces {
            let (sent, at) = self.batches().unsettled.pop_front().expect("a receipt is for what was sent");
            self.on_settled(sent, at, receipt.departure(at));
        }
    }
}
