//! Writes chunks to nameless files and reads them back, on a thread for each directory.
//!
//! Whichever thread is free takes the next write, so a directory that is slow or full is left to the others.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, at, never, select_biased, unbounded};
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::statvfs::fstatvfs;

use crate::packets::thread::tuning;

pub(super) const CHUNK_BYTES: usize = 256 << 10;
/// Direct I/O, which keeps the chunks out of the page cache, needs buffers aligned to this.
const BLOCK: usize = 4096;
/// A tenth of a disk is left free, up to this, since the database may be on it.
const MOST_SPARE: u64 = 1 << 30;
const PAUSE_WHEN_FULL: Duration = Duration::from_millis(250);
/// The most free places that keep their room. Past this, a place's room is returned to the file system.
const FREE_PLACES_KEPT: usize = 64;

/// Filled in when the chunk is on disk.
pub(super) type Written = Arc<OnceLock<Place>>;
/// Filled in when it has been read, and with nothing if that failed.
pub(super) type Read = Arc<OnceLock<Option<Vec<u8>>>>;

/// A chunk's room in one file, which is free again when this is dropped.
pub(super) struct Place {
    disk: Sender<Order>,
    offset: u64,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.disk.send(Order::Free(self.offset)).ok();
    }
}

enum Order {
    /// The buffer comes from the asker's heap, where it takes the place of a chunk that was used up.
    Read(Written, usize, Vec<u8>, Read),
    Free(u64),
}

/// A request to write a chunk. It holds nothing alive, so a chunk that is used up meanwhile is not written.
struct Write {
    bytes: Weak<Vec<u8>>,
    written: Weak<OnceLock<Place>>,
    again: Sender<Write>,
}

/// The queue of writes to the spill directories. Without directories, nothing is ever written.
#[derive(Clone, Default)]
pub(crate) struct Disks(Option<(Sender<Write>, Receiver<Write>)>);

impl Disks {
    /// A refusal has the directory.
    pub(crate) fn open(directories: &[PathBuf]) -> Result<Self, (PathBuf, io::Error)> {
        let (sender, writes) = unbounded();
        for directory in directories {
            let writes = writes.clone();
            let started = Disk::open(directory)
                .and_then(|disk| std::thread::Builder::new().name("spill".into()).spawn(move || disk.serve(writes)));
            started.map_err(|error| (directory.clone(), error))?;
        }
        Ok(Self(Some((sender, writes))))
    }

    /// What still waits for the former directories, which may be full, goes to the new ones.
    pub(in crate::packets::links) fn replace(&mut self, new: Self) {
        if let (Some((_, waiting)), Some((writes, _))) = (&self.0, &new.0) {
            waiting.try_iter().for_each(|write| _ = writes.send(Write { again: writes.clone(), ..write }));
        }
        *self = new;
    }

    pub(super) fn write(&self, bytes: &Arc<Vec<u8>>) -> Written {
        let written = Written::default();
        if let Some((writes, _)) = &self.0 {
            writes
                .send(Write { bytes: Arc::downgrade(bytes), written: Arc::downgrade(&written), again: writes.clone() })
                .ok();
        }
        written
    }
}

pub(super) fn read(written: &Written, length: usize) -> Read {
    let read = Read::default();
    let order = Order::Read(written.clone(), length, Vec::with_capacity(CHUNK_BYTES), read.clone());
    if let Some(place) = written.get() {
        place.disk.send(order).ok();
    }
    read
}

struct Disk {
    file: File,
    end: u64,
    /// The free places that still have their room, and those that have returned it to the file system.
    free: Vec<u64>,
    holes: Vec<u64>,
    buffer: Vec<u8>,
}

impl Disk {
    fn open(directory: &Path) -> io::Result<Self> {
        let open = |flags| {
            File::options().read(true).write(true).mode(0o600).custom_flags(libc::O_TMPFILE | flags).open(directory)
        };
        let file = open(libc::O_DIRECT).or_else(|_| open(0))?;
        Ok(Self { file, end: 0, free: Vec::new(), holes: Vec::new(), buffer: vec![0; CHUNK_BYTES + BLOCK] })
    }

    /// Ends when nothing can be written any more, and all has been read.
    fn serve(mut self, writes: Receiver<Write>) {
        tuning::schedule(tuning::THIS_THREAD, None, tuning::HELPER_NICENESS);
        let (own, orders) = unbounded();
        let (mut paused_until, no_writes) = (None, never());
        loop {
            let (writes, pause) = paused_until.map_or((&writes, never()), |time| (&no_writes, at(time)));
            if self.free.len() > FREE_PLACES_KEPT && orders.is_empty() && writes.is_empty() {
                self.give_room_back();
                continue;
            }
            select_biased! {
                recv(orders) -> order => order.into_iter().for_each(|order| self.obey(order)),
                recv(pause) -> _ => paused_until = None,
                recv(writes) -> write => {
                    let Ok(write) = write else { break };
                    let Some((bytes, written)) = write.bytes.upgrade().zip(write.written.upgrade()) else { continue };
                    match self.write(&bytes) {
                        Ok(offset) => _ = written.set(Place { disk: own.clone(), offset }),
                        Err(_) => {
                            paused_until = Some(Instant::now() + PAUSE_WHEN_FULL);
                            write.again.clone().send(write).ok();
                        }
                    }
                }
            }
        }
        drop(own);
        orders.iter().for_each(|order| self.obey(order));
    }

    fn aligned(buffer: &mut [u8]) -> &mut [u8] {
        let start = buffer.as_ptr().align_offset(BLOCK);
        &mut buffer[start..start + CHUNK_BYTES]
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<u64> {
        if self.free.is_empty() {
            let room = fstatvfs(&self.file)?;
            let [available, all] = [room.blocks_available(), room.blocks()].map(|blocks| blocks * room.fragment_size());
            if available < (all / 10).min(MOST_SPARE) {
                return Err(io::ErrorKind::StorageFull.into());
            }
        }
        let offset = self.free.pop().or_else(|| self.holes.pop()).unwrap_or(self.end);
        self.end = self.end.max(offset + CHUNK_BYTES as u64);
        let buffer = Self::aligned(&mut self.buffer);
        buffer[..bytes.len()].copy_from_slice(bytes);
        self.file.write_all_at(buffer, offset).map(|()| offset).inspect_err(|_| self.holes.push(offset))
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Read(written, length, mut bytes, read) => {
                let buffer = Self::aligned(&mut self.buffer);
                let place = written.get().filter(|_| Arc::strong_count(&read) > 1);
                let is_read = place.is_some_and(|place| self.file.read_exact_at(buffer, place.offset).is_ok());
                bytes.extend_from_slice(&buffer[..length]);
                read.set(is_read.then_some(bytes)).ok();
            }
            Order::Free(_) if (self.free.len() + self.holes.len() + 1) * CHUNK_BYTES == self.end as usize => {
                self.free = Vec::new();
                self.holes = Vec::new();
                self.end = 0;
                self.file.set_len(0).ok();
            }
            Order::Free(offset) => self.free.push(offset),
        }
    }

    /// Slow, and so only done while nothing waits.
    fn give_room_back(&mut self) {
        if let Some(offset) = self.free.pop() {
            let flags = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
            fallocate(&self.file, flags, offset as i64, CHUNK_BYTES as i64).ok();
            self.holes.push(offset);
        }
    }
}
