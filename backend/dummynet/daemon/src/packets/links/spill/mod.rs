//! Pipes that may hold more than memory does.
//!
//! The model keeps only the head of such a pipe's queue and the start of its delay. The rest of the queue waits in one
//! spool before it, and the rest of the delay passes in another behind it. So memory does not grow with either.

mod disks;
mod spool;

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
pub(crate) use disks::Disks;
use dummynet_model::{MILLISECOND, Nanos, PipeConfig, QueueLimit, Span};
pub(super) use spool::Load;
use spool::{Front, Spool, SpoolContext};

use super::packet::LinkPacket;
use super::path::Path;
use super::pipes::Space;
use crate::kernel::abi::{ADMIN, OwnerId, Record};
use crate::packets::core::accounts::Shortage;
use crate::packets::core::store::Store;

/// How much of the queue stays in the model. With so much, the model asks to be polled often enough to be refilled in
/// time.
const SEGMENTS_IN_MODEL: u64 = 4096 + 256;
const BYTES_IN_MODEL: u64 = 16 << 20;
const DELAY_IN_MODEL: Nanos = 10 * MILLISECOND;
/// Rules would have to change this often under one backlog.
const MOST_WAYS: usize = 1024;

/// What is taken out of the model's hands.
#[derive(Clone, Copy)]
pub(super) struct SpillPlan {
    pub delay: Nanos,
    pub limit: QueueLimit,
}

impl SpillPlan {
    /// Leaves in `config` what the model is to do.
    pub(super) fn take_from(config: &mut Arc<PipeConfig>) -> Option<Self> {
        let plan = config.spill.then(|| Self {
            delay: config.fixed_delay().saturating_sub(DELAY_IN_MODEL),
            limit: config.queue_limit(),
        })?;
        let config = Arc::make_mut(config);
        (config.delay, config.queue) = (config.delay - plan.delay, Some(QueueLimit::UNLIMITED));
        Some(plan)
    }
}

pub(super) fn fills_model((segments, bytes): (u64, u64)) -> bool {
    segments >= SEGMENTS_IN_MODEL || bytes >= BYTES_IN_MODEL
}

#[derive(Clone, Copy)]
pub(super) enum Side {
    Queue,
    Flight,
}

/// The frame follows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SpilledHeader {
    record: Record,
    due: Nanos,
    path: u32,
    hop: u32,
}

pub(super) enum ReadBack {
    Nothing,
    NotBefore(Nanos),
    /// The next packet was ready at this time, and has yet to be read from the disk.
    Unread(Nanos),
    Packet {
        span: Span,
        ready: Nanos,
        due: Nanos,
    },
}

pub(super) struct Spill {
    pub plan: SpillPlan,
    /// The time since which the link has had nothing to send, for want of a chunk.
    pub starved_since: Option<Nanos>,
    pub owner: OwnerId,
    /// When the last packet that began its delay here ends it.
    pub last_landing: Nanos,
    spools: [Spool; 2],
    /// The paths of the spilled packets. Each is kept once, and a packet on disk has its index.
    paths: Vec<Path>,
    scratch: Vec<u8>,
}

impl Spill {
    pub(super) fn new(plan: SpillPlan) -> Self {
        Self {
            plan,
            starved_since: None,
            owner: ADMIN,
            last_landing: 0,
            spools: Default::default(),
            paths: Vec::default(),
            scratch: Vec::default(),
        }
    }

    pub(super) fn load(&self, side: Side) -> Load {
        self.spools[side as usize].load
    }

    pub(super) fn first_load(&self, side: Side) -> Load {
        self.spools[side as usize].first_load()
    }

    /// Copies one piece to the spool's end. The caller then releases it.
    pub(super) fn write_out(
        &mut self,
        (space, side): (Space, Side),
        store: &mut Store<LinkPacket>,
        disks: &Disks,
        span: Span,
        [ready, due]: [Nanos; 2],
    ) -> Result<(), Shortage> {
        let held = &store[span];
        if self.spools.iter().all(Spool::is_empty) {
            self.owner = if space == Space::Slivers { held.owner() } else { ADMIN };
            self.paths.clear();
        }
        let path = self.paths.iter().position(|known| *known == held.path).unwrap_or(self.paths.len());
        match path {
            MOST_WAYS => return Err(Shortage::Machine),
            _ if path == self.paths.len() => self.paths.push(held.path.clone()),
            _ => {}
        }
        let load = Load { segments: span.count.into(), bytes: held.describe(span).bytes() };
        let (record, [head, body]) = held.frame.extract(held.record, span, &mut self.scratch);
        let header = SpilledHeader { record, due, path: path as u32, hop: span.changes.hop().into() };
        // What only moves on from the other spool must not have to compete with arrivals.
        let is_paid_for = self.spools[side as usize].has_room(size_of::<SpilledHeader>() + head.len() + body.len())
            || (matches!(side, Side::Flight) && !self.spools[Side::Queue as usize].is_empty());
        if !is_paid_for && !store.accounts.may_spill(self.owner) {
            return Err(Shortage::Quota);
        }
        let (spool, context) =
            (&mut self.spools[side as usize], SpoolContext { disks, is_roomy: store.accounts.is_roomy(self.owner) });
        let before = spool.size();
        let is_kept = spool.push(context, ready, load, &[bytemuck::bytes_of(&header), head, body]);
        store.accounts.follow_spill(self.owner, before, spool.size());
        if is_kept { Ok(()) } else { Err(Shortage::Machine) }
    }

    /// Brings the first packet back, if it is ready by `now`.
    pub(super) fn read_back(
        &mut self,
        side: Side,
        store: &mut Store<LinkPacket>,
        disks: &Disks,
        now: Nanos,
    ) -> ReadBack {
        let (ready, bytes) = match self.spools[side as usize].front() {
            Front::Empty => return ReadBack::Nothing,
            Front::Item { ready, .. } | Front::Unread { ready } if ready > now => return ReadBack::NotBefore(ready),
            Front::Unread { ready } => return ReadBack::Unread(ready),
            Front::Item { ready, bytes } => (ready, bytes),
        };
        let (header, frame) = bytes.split_at(size_of::<SpilledHeader>());
        let SpilledHeader { record, due, path, hop } = bytemuck::pod_read_unaligned(header);
        let mut held = LinkPacket::new(&record, frame).expect("it was a packet before");
        held.path = self.paths[path as usize].clone();
        let span = store.readmit(held);
        self.change(side, store, disks, Spool::pop);
        ReadBack::Packet { span: Span { changes: span.changes.on_hop(hop as u16), ..span }, ready, due }
    }

    /// Returns what is lost with it.
    pub(super) fn drop_chunk(&mut self, side: Side, store: &mut Store<LinkPacket>, disks: &Disks) -> Load {
        let load = self.first_load(side);
        self.change(side, store, disks, Spool::drop_chunk);
        load
    }

    /// Returns the segments that are lost with it.
    pub(super) fn close(self, store: &mut Store<LinkPacket>) -> u64 {
        self.spools.iter().for_each(|spool| store.accounts.follow_spill(self.owner, spool.size(), [0; 2]));
        self.spools.iter().map(|spool| spool.load.segments).sum()
    }

    #[cfg(test)]
    pub(super) fn is_waiting_for_disk(&self) -> bool {
        self.spools.iter().any(Spool::is_waiting_for_disk)
    }

    fn change(
        &mut self,
        side: Side,
        store: &mut Store<LinkPacket>,
        disks: &Disks,
        change: fn(&mut Spool, SpoolContext),
    ) {
        let spool = &mut self.spools[side as usize];
        let before = spool.size();
        change(spool, SpoolContext { disks, is_roomy: store.accounts.is_roomy(self.owner) });
        store.accounts.follow_spill(self.owner, before, spool.size());
    }
}
