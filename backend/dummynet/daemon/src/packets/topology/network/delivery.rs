//! From a packet's last hop to its host.

use dummynet_model::routes::NodeId;
use dummynet_model::{Nanos, Span};
use ipfw::fidelity::Cause;

use super::{Network, hops_made};
use crate::kernel::abi::BATCH;
use crate::packets::Piece;
use crate::packets::accounts::Shortage;
use crate::packets::backlog::Receipt;
use crate::packets::emulator::{BATCH_BYTES, TOO_LATE};
use crate::packets::judge::Standard;
use crate::packets::topology::parcels::{Cargo, Parcel};

#[derive(Clone, Copy, Debug)]
pub(super) struct Delivery {
    host: NodeId,
    span: Span,
    due: Nanos,
}

/// A piece that the kernel is not yet known to be done with.
pub(super) struct Sent {
    segments: u64,
    due: Nanos,
    at: Nanos,
    standard: Standard,
}

impl Network {
    pub(super) fn deliver(&mut self, host: NodeId, at: Nanos, due: Nanos, span: Span) {
        let Parcel { cargo: Cargo::Here(frame), heading, debt, .. } = &mut self.parcels[span] else {
            return self.fetch(host, at, span);
        };
        let routers = hops_made(span).saturating_sub(1) as u8;
        frame.set_hop_limit(heading.hop_limit.saturating_sub(routers));
        for span in frame.pieces(span) {
            match self.outbox.back_mut() {
                // What is waiting anyway may as well go in one piece.
                Some(last)
                    if last.host == host
                        && last.span.is_followed_by(span)
                        && last.span.count + span.count <= frame.segments_in_piece() =>
                {
                    last.span.count += span.count;
                }
                _ => self.outbox.push_back(Delivery { host, span, due: due.saturating_sub(*debt) }),
            }
        }
    }

    pub(in super::super) fn has_due(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Takes one batch of what is due. Report its fate with [`Self::finish_batch`].
    pub(in super::super) fn start_batch(&mut self, now: Nanos) -> impl Iterator<Item = (NodeId, Piece<'_>)> {
        let mut bytes = 0;
        while self.batch.len() < BATCH
            && bytes < BATCH_BYTES
            && let Some(delivery @ Delivery { span, due, .. }) = self.outbox.pop_front()
        {
            if now > due + self.parcels[span].debt + TOO_LATE {
                self.count_overload(span.count.into(), Shortage::Machine);
                self.parcels.release(span);
            } else {
                bytes += self.parcels[span].describe(span).bytes();
                self.batch.push(delivery);
            }
        }
        let parcels = &self.parcels;
        self.batch.iter().zip(&mut self.heads).map(move |(&Delivery { host, span, .. }, head)| {
            (host, parcels[span].frame().expect("only a frame is delivered").piece(span, head))
        })
    }

    /// The batch was sent between `began` and `ended`, but for the pieces whose bit is set in `refused`.
    /// Returns the number of the others, which wait for [`Self::settle`].
    pub(in super::super) fn finish_batch(&mut self, began: Nanos, ended: Nanos, refused: u32) -> usize {
        let count = self.batch.len() as u64;
        for (place, Delivery { span, due, .. }) in (0..).zip(self.batch.drain(..)) {
            if refused >> place & 1 == 1 {
                self.fidelity.count_drops(ended, span.count.into(), Shortage::Machine);
            } else {
                // Each path has a round trip of its own, which is taken to be twice this packet's way.
                let standard = Standard::new(2 * due.saturating_sub(self.parcels[span].entered), None);
                let at = began + (ended - began) * (place + 1) / count;
                self.sent.push_back(Sent { segments: span.count.into(), due, at, standard });
            }
            self.parcels.release(span);
        }
        count as usize - refused.count_ones() as usize
    }

    /// Counts the pieces that were sent longest ago.
    pub(in super::super) fn settle(&mut self, pieces: usize, receipt: Receipt) {
        for Sent { segments, due, at, standard } in self.sent.drain(..pieces) {
            let Some(left) = receipt.departure(at) else {
                self.fidelity.count_drops(at, segments, Shortage::Machine);
                continue;
            };
            let lateness = left.saturating_sub(due);
            self.fidelity.lateness.record(lateness, segments, standard.tolerance);
            self.fidelity.judge.deliver(left, segments, lateness, Cause::Late, standard);
        }
    }
}
