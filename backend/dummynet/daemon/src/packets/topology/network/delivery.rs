//! From a packet's last hop to its host.

use dummynet_model::routes::NodeId;
use dummynet_model::{Nanos, Span};
use ipfw::fidelity::Cause;

use super::{Network, hops_made};
use crate::packets::core::accounts::Shortage;
use crate::packets::core::batch::{Batches, Batching, TOO_LATE};
use crate::packets::core::frame::{Frame, Piece};
use crate::packets::core::judge::Thresholds;
use crate::packets::core::store::Stored;
use crate::packets::topology::packet::{Payload, TopologyPacket};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Delivery {
    host: NodeId,
    span: Span,
    due: Nanos,
}

/// A piece that the kernel is not yet known to be done with.
pub(crate) struct Sent {
    segments: u64,
    due: Nanos,
    thresholds: Thresholds,
}

impl Network {
    pub(super) fn deliver(&mut self, host: NodeId, at: Nanos, due: Nanos, span: Span) {
        let TopologyPacket { payload: Payload::Local(frame), heading, lag, .. } = &mut self.store[span] else {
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
                _ => self.outbox.push_back(Delivery { host, span, due: due.saturating_sub(*lag) }),
            }
        }
    }

    pub(in super::super) fn has_due(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Draws one batch of what is due, and returns each piece with its host.
    pub(in super::super) fn start_batch(&mut self, now: Nanos) -> impl Iterator<Item = (NodeId, Piece<'_>)> {
        self.fill_batch(now);
        let store = &self.store;
        self.batches.pieces().map(move |(due, head)| (due.host, frame_of(&store[due.span]).piece(due.span, head)))
    }
}

fn frame_of(packet: &TopologyPacket) -> &Frame {
    packet.frame().expect("only a frame is delivered")
}

impl Batching for Network {
    type Due = Delivery;
    type Sent = Sent;

    #[inline(always)]
    fn batches(&mut self) -> &mut Batches<Delivery, Sent> {
        &mut self.batches
    }

    #[inline(always)]
    fn pop_due(&mut self) -> Option<Delivery> {
        self.outbox.pop_front()
    }

    #[inline(always)]
    fn segments_of(&self, due: Delivery) -> (&Frame, Span) {
        (frame_of(&self.store[due.span]), due.span)
    }

    #[inline(always)]
    fn drop_if_too_late(&mut self, now: Nanos, delivery: Delivery) -> bool {
        let is_dropped = now > delivery.due + self.store[delivery.span].lag + TOO_LATE;
        if is_dropped {
            self.on_refused(self.clock, delivery);
        }
        is_dropped
    }

    fn on_refused(&mut self, now: Nanos, Delivery { span, .. }: Delivery) {
        self.fidelity.count_drops(now, span.count.into(), Shortage::Machine);
        self.store.release(span);
    }

    #[inline(always)]
    fn on_sent(&mut self, _: Nanos, Delivery { span, due, .. }: Delivery) -> Option<Sent> {
        // Each path has a round trip of its own, which is taken to be twice this packet's time in the topology.
        let round_trip = 2 * due.saturating_sub(self.store[span].entered);
        let thresholds = self.thresholds.unwrap_or_else(|| Thresholds::new(round_trip, None));
        self.store.release(span);
        Some(Sent { segments: span.count.into(), due, thresholds })
    }

    #[inline(always)]
    fn on_settled(&mut self, Sent { segments, due, thresholds }: Sent, at: Nanos, left: Option<Nanos>) {
        let Some(left) = left else { return self.fidelity.count_drops(at, segments, Shortage::Machine) };
        let lateness = left.saturating_sub(due);
        self.fidelity.lateness.record(lateness, segments, thresholds.tolerance);
        self.fidelity.judge.deliver(left, segments, lateness, Cause::Late, thresholds);
    }
}
