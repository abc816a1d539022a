//! Captures: copies of a pipe's segments, each with its fate, kept until the control side fetches them. No I/O.

use dummynet_model::{Direction, DropCause, Nanos, SECOND, Span};
use rustc_hash::FxHashMap;

use super::packet::LinkPacket;
use super::pipes::PipeId;

/// The most that a capture keeps between two fetches. Past this, segments are only counted.
const MOST_BYTES: usize = 4 << 20;
/// The size of each buffer. The allocator can reuse one so small, whereas mapping fresh memory would hold up the packet
/// thread.
const PART_BYTES: usize = 128 << 10;
/// How long a capture may go unfetched before it is assumed to have lost its reader.
const LAPSE: Nanos = 15 * SECOND;

#[derive(Clone, Copy)]
pub(super) enum Fate {
    Delivered { due: Nanos },
    Dropped(DropCause),
    Overload,
}

#[derive(Clone, Copy)]
pub(crate) struct TapOrder {
    pub pipe: PipeId,
    pub id: u64,
    pub snap_bytes: u32,
    pub stop: bool,
}

/// What a capture has gathered since its last fetch. `docs/engine-protocol.md` gives the form of `records`.
#[derive(Default)]
pub(crate) struct Gathered {
    pub records: Vec<Vec<u8>>,
    pub missed: u64,
    pub since: Nanos,
    pub until: Nanos,
    pub rate: Option<u64>,
}

struct Tap {
    order: TapOrder,
    gathered: Gathered,
    /// The fates still to come of each segment that was duplicated, and whether a copy has arrived.
    copies: FxHashMap<(u32, u32), (u32, bool)>,
}

#[derive(Default)]
pub(super) struct Taps {
    open: FxHashMap<PipeId, Tap>,
    scratch: Vec<u8>,
}

impl Taps {
    /// Gives what was gathered under the order's id, and goes on gathering unless told to stop.
    pub(super) fn fetch(&mut self, now: Nanos, order: TapOrder) -> Gathered {
        let fresh = || Gathered { since: now, ..Gathered::default() };
        let (gathered, copies) = match self.open.remove(&order.pipe).filter(|tap| tap.order.id == order.id) {
            Some(tap) => (tap.gathered, tap.copies),
            None => (fresh(), FxHashMap::default()),
        };
        if !order.stop {
            self.open.insert(order.pipe, Tap { order, gathered: fresh(), copies });
        }
        Gathered { until: now, ..gathered }
    }

    pub(super) fn close(&mut self, pipe: PipeId) {
        self.open.remove(&pipe);
    }

    pub(super) fn close_lapsed(&mut self, now: Nanos) {
        self.open.retain(|_, tap| now < tap.gathered.since + LAPSE);
    }

    pub(super) fn note_missed(&mut self, pipes: &[PipeId], segments: u32) {
        for &pipe in pipes {
            self.open.entry(pipe).and_modify(|tap| tap.gathered.missed += u64::from(segments));
        }
    }

    pub(super) fn note_duplicate(&mut self, pipe: Option<PipeId>, span: Span) {
        if let Some(tap) = pipe.and_then(|pipe| self.open.get_mut(&pipe)) {
            tap.copies.entry((span.handle, span.first)).or_insert((1, false)).0 += 1;
        }
    }

    /// Forgets the copies of segments that are spilled, since they come back from the disk as another packet's.
    pub(super) fn forget_copies(&mut self, pipe: PipeId, span: Span) {
        if let Some(tap) = self.open.get_mut(&pipe) {
            span.singly().for_each(|segment| _ = tap.settle_copy(segment, false));
        }
    }

    #[inline(always)]
    pub(super) fn note(
        &mut self,
        pipes: impl Iterator<Item = PipeId>,
        now: Nanos,
        held: &LinkPacket,
        span: Span,
        fate: Fate,
    ) {
        if self.open.is_empty() {
            return;
        }
        for pipe in pipes {
            if let Some(tap) = self.open.get_mut(&pipe) {
                span.singly().for_each(|segment| tap.keep(now, held, segment, fate, &mut self.scratch));
            }
        }
    }
}

impl Tap {
    fn keep(&mut self, now: Nanos, held: &LinkPacket, segment: Span, fate: Fate, scratch: &mut Vec<u8>) {
        let is_copy = self.settle_copy(segment, matches!(fate, Fate::Delivered { .. }));
        let Gathered { records, missed, .. } = &mut self.gathered;
        if records.last().is_none_or(|last| last.len() >= PART_BYTES) {
            if records.len() == MOST_BYTES / PART_BYTES {
                return *missed += 1;
            }
            records.push(Vec::new());
        }
        let records = records.last_mut().expect("there is a part");
        let (code, delay, late) = match fate {
            Fate::Delivered { due } => (u8::from(is_copy), due.saturating_sub(held.record.at), now.saturating_sub(due)),
            Fate::Dropped(DropCause::Mtu) => (7, 0, 0),
            Fate::Dropped(cause) => (2 + cause as u8, 0, 0),
            Fate::Overload => (6, 0, 0),
        };
        let flags = u8::from(held.flow.direction == Direction::Out)
            | u8::from(segment.changes.marked()) << 1
            | u8::from(segment.changes.flipped().is_some()) << 2;
        let parts = held.frame.ip_packet(segment, scratch);
        let size = parts.iter().map(|part| part.len() as u32).sum::<u32>();
        let mut room = size.min(self.order.snap_bytes);
        records.extend([now, delay, late].iter().flat_map(|time| time.to_le_bytes()));
        records.extend([size, room].iter().flat_map(|bytes| bytes.to_le_bytes()).chain([code, flags]));
        for part in parts {
            let kept = room.min(part.len() as u32);
            records.extend_from_slice(&part[..kept as usize]);
            room -= kept;
        }
    }

    /// Whether a copy of the segment has arrived before.
    fn settle_copy(&mut self, segment: Span, arrives: bool) -> bool {
        let key = (segment.handle, segment.first);
        let Some((to_come, has_arrived)) = self.copies.remove(&key) else { return false };
        if to_come > 1 {
            self.copies.insert(key, (to_come - 1, has_arrived || arrives));
        }
        has_arrived
    }
}
