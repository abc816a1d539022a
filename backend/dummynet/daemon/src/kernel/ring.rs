//! The ring in which the classifier hands packets over.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use aya::maps::{MapData, RingBuf};
use dummynet_model::Nanos;

use super::abi::{OWNERS, Owner, OwnerId, Reader, Record};
use super::trials::Verdicts;

pub(crate) struct Ring {
    buffer: RingBuf<MapData>,
    reader: &'static Reader,
    owners: &'static [Owner; OWNERS],
    verdicts: Verdicts,
    /// The owner of the latest records, and how many of their bytes the classifier has not yet been told of.
    unreported: (OwnerId, u64),
}

impl Ring {
    pub(super) fn new(
        buffer: RingBuf<MapData>,
        reader: &'static Reader,
        owners: &'static [Owner; OWNERS],
        verdicts: Verdicts,
    ) -> Self {
        Self { buffer, reader, owners, verdicts, unreported: (0, 0) }
    }

    /// Lends the next record and its frame to `receive`. `None` when the ring is empty.
    pub(crate) fn read<T>(&mut self, receive: impl FnOnce(&Record, &[u8]) -> T) -> Option<T> {
        let item = self.buffer.next()?;
        let (head, room) = item.split_at(size_of::<Record>());
        let mut record: Record = bytemuck::pod_read_unaligned(head);
        // The classifier uses the same cache line for each packet, so it is written once for a run of records.
        if self.unreported.0 != record.charged_to {
            report_drained(self.owners, std::mem::replace(&mut self.unreported, (record.charged_to, 0)));
        }
        self.unreported.1 += room.len() as u64;
        if record.trial != 0 {
            self.verdicts.settle(&mut record);
        }
        Some(receive(&record, &room[..record.length as usize]))
    }

    /// The classifier drops most of a crowded owner's packets itself, so that others do not wait behind them.
    pub(crate) fn set_crowded(&self, owner: OwnerId, is_crowded: bool) {
        let workers = &self.owners[owner as usize].crowded_workers;
        if is_crowded {
            workers.fetch_add(1, Relaxed);
        } else {
            workers.fetch_sub(1, Relaxed);
        }
    }

    /// Tells the classifier what has been read, and that the daemon is not stalled.
    pub(crate) fn finish_reading(&mut self) {
        report_drained(self.owners, std::mem::take(&mut self.unreported));
        self.reader.waiting_since.store(0, Relaxed);
    }

    /// The classifier wakes the daemon only for packets that cannot wait until then.
    pub(crate) fn promise_to_read_by(&self, time: Nanos) {
        self.reader.awake_by.store(time, SeqCst);
    }
}

fn report_drained(owners: &[Owner; OWNERS], (owner, bytes): (OwnerId, u64)) {
    if bytes > 0 {
        owners[owner as usize].drained.fetch_add(bytes, Release);
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.buffer.as_fd()
    }
}
