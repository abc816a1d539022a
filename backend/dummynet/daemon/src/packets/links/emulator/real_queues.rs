//! Follows packets through the node's own qdiscs, which they meet after they have been re-injected. No I/O.
//!
//! The driver gives a timestamp as it takes each from the qdisc, and a packet counts as delivered then. One that
//! leaves the kernel without a timestamp was dropped, if a qdisc has dropped anything meanwhile. Otherwise its driver
//! gives none, and it counts as delivered when it was re-injected.

use std::collections::BTreeMap;
use std::sync::Arc;

use dummynet_model::{Nanos, SECOND};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Emulator;
use super::handoff::Outcome;
use crate::kernel::abi::Origin;
use crate::packets::core::taps::Fate;
use crate::packets::links::outbox::Due;
use crate::packets::links::pipes::PipeId;

/// The longest that a qdisc is assumed to hold a packet, and the most of ours that it is assumed to hold.
const LONGEST_WAIT: Nanos = 10 * SECOND;
const MOST_WAITING: u64 = 1 << 17;

/// What an interface's packets wait in.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RealQueue {
    /// The name in reports, such as `tbf on eth0`.
    pub name: Arc<str>,
    /// Whether the qdisc cuts up offloaded packets, whose parts then get no timestamp.
    pub segments: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DropSample {
    pub taken_at: Nanos,
    /// The time from which no qdisc dropped a packet, until the sample was taken.
    pub last_drop_by: Nanos,
}

struct Queued {
    pipes: SmallVec<[PipeId; 2]>,
    segments: u32,
    interface: u32,
    sent: Nanos,
    /// The lateness at re-injection.
    lateness: Nanos,
}

#[derive(Default)]
pub(super) struct RealQueues {
    by_interface: FxHashMap<u32, RealQueue>,
    /// Interfaces that have given timestamps, and those of them that gave none for an offloaded packet.
    stamping: FxHashSet<u32>,
    segmenting: FxHashSet<u32>,
    /// The pieces that await a timestamp, by the number of its request. Joined ones share one.
    waiting: BTreeMap<u64, SmallVec<[Queued; 1]>>,
    requests: u64,
    /// The requests below this number had all left the kernel by this time.
    gone: (u64, Nanos),
}

impl RealQueues {
    pub(super) fn set(&mut self, by_interface: FxHashMap<u32, RealQueue>) {
        if self.by_interface != by_interface {
            self.stamping.clear();
            self.segmenting.clear();
        }
        self.by_interface = by_interface;
    }

    #[inline(always)]
    pub(super) fn lies_ahead(&self, origin: &Origin) -> bool {
        !self.by_interface.is_empty() && origin.is_at_egress() && self.by_interface.contains_key(&origin.ifindex)
    }

    /// Whether segments have to be re-injected one by one, to be followed.
    #[inline(always)]
    pub(super) fn needs_single_segments(&self, origin: &Origin) -> bool {
        self.lies_ahead(origin)
            && (self.by_interface[&origin.ifindex].segments || self.segmenting.contains(&origin.ifindex))
    }
}

impl Emulator {
    /// Follows a piece that was re-injected with a request for a timestamp. Its bytes are no longer needed.
    /// One that was joined to the piece before shares that piece's request.
    pub(super) fn await_timestamp(&mut self, Due { span, due }: Due, sent: Nanos, was_joined: bool) {
        let held = &self.store[span];
        let queued = Queued {
            pipes: held.path.pipes(span).collect(),
            segments: span.count,
            interface: held.record.origin.ifindex,
            sent,
            lateness: sent.saturating_sub(due) + held.slip,
        };
        let queues = &mut self.real_queues;
        queues.requests += u64::from(!was_joined);
        queues.waiting.entry(queues.requests - 1).or_default().push(queued);
        self.finish(sent, span, Fate::Delivered { due });
    }

    pub(in crate::packets::links) fn awaits_timestamps(&self) -> bool {
        !self.real_queues.waiting.is_empty()
    }

    /// Counts the piece that a timestamp is for. `request` is the kernel's number, which has only 32 bits.
    pub(in crate::packets::links) fn note_timestamp(&mut self, request: u32, left: Nanos) {
        let queues = &mut self.real_queues;
        let number = queues.requests.wrapping_sub((queues.requests as u32).wrapping_sub(request).into());
        for queued in queues.waiting.remove(&number).unwrap_or_default() {
            self.real_queues.stamping.insert(queued.interface);
            self.count_queued(&queued, Some(left.saturating_sub(queued.sent)));
        }
    }

    /// Settles what will get no timestamp. With `is_drained`, the kernel held none of our packets at `now`, and all
    /// timestamps have been taken since. `sample` is called only if it is needed.
    pub(in crate::packets::links) fn settle_unstamped(
        &mut self,
        now: Nanos,
        is_drained: bool,
        sample: impl FnOnce() -> DropSample,
    ) {
        let queues = &mut self.real_queues;
        let Some((&first, _)) = queues.waiting.first_key_value() else { return };
        if first >= queues.gone.0 {
            let is_kept = |&(&number, queued): &(&u64, &SmallVec<[Queued; 1]>)| {
                !is_drained && now < queued[0].sent + LONGEST_WAIT && number + MOST_WAITING > queues.requests
            };
            queues.gone = (queues.waiting.iter().find(is_kept).map_or(queues.requests, |(&number, _)| number), now);
        }
        let (gone_below, gone_at) = queues.gone;
        let Some(sample) = (first < gone_below).then(sample).filter(|sample| sample.taken_at >= gone_at) else {
            return;
        };
        let kept = queues.waiting.split_off(&gone_below);
        for pieces in std::mem::replace(&mut queues.waiting, kept).into_values() {
            let Queued { sent, segments, interface, .. } = pieces[0];
            let is_dropped = sample.last_drop_by >= sent;
            if !is_dropped && (segments > 1 || pieces.len() > 1) && self.real_queues.stamping.contains(&interface) {
                self.real_queues.segmenting.insert(interface);
            }
            pieces.iter().for_each(|queued| self.count_queued(queued, (!is_dropped).then_some(0)));
        }
    }

    /// Stops waiting for timestamps, because the kernel's numbers start from 0 again.
    pub(in crate::packets::links) fn forget_timestamps(&mut self) {
        self.real_queues.requests = 0;
        self.real_queues.gone = (0, 0);
        for queued in std::mem::take(&mut self.real_queues.waiting).into_values().flatten() {
            self.count_queued(&queued, Some(0));
        }
    }

    /// Counts a piece that spent `wait` in a qdisc. Without a wait, the qdisc dropped it.
    fn count_queued(&mut self, queued: &Queued, wait: Option<Nanos>) {
        let outcome = match wait {
            Some(wait) if wait <= queued.lateness => Outcome::Delivered(queued.lateness + wait),
            _ => Outcome::RealQueue { interface: queued.interface, lateness: wait.map(|wait| queued.lateness + wait) },
        };
        for &id in &queued.pipes {
            self.handoffs.count(&mut self.pipes, id, queued.segments, outcome);
        }
    }
}
