//! A list of items in order, of which only the two ends are in memory. It never waits for a disk.

use std::collections::VecDeque;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use dummynet_model::Nanos;

use super::disks::{self, CHUNK_BYTES, Disks, Read, Written};

/// The chunks kept in memory for reading and for writing. At 1 Gbit/s, they let a disk pause for a quarter of a second
/// in reading and for half in writing.
const CHUNKS_AHEAD: usize = 128;
const MOST_UNWRITTEN: usize = 256;
/// The chunks read ahead for an owner that is short of memory.
const LEAST_CHUNKS_AHEAD: usize = 2;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(in crate::packets::links) struct Load {
    pub segments: u64,
    pub bytes: u64,
}

impl Load {
    fn add(&mut self, other: Self) {
        (self.segments, self.bytes) = (self.segments + other.segments, self.bytes + other.bytes);
    }

    fn subtract(&mut self, other: Self) {
        (self.segments, self.bytes) = (self.segments - other.segments, self.bytes - other.bytes);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    ready: Nanos,
    length: u64,
    load: Load,
}

enum Content {
    Memory(Arc<Vec<u8>>),
    Disk,
    Coming(Read),
}

struct Chunk {
    content: Content,
    written: Option<Written>,
    length: usize,
    load: Load,
    first_ready: Nanos,
}

pub(super) enum Front<'a> {
    Empty,
    Item {
        ready: Nanos,
        bytes: &'a [u8],
    },
    /// The first chunk has not been read, or could not be.
    Unread {
        ready: Nanos,
    },
}

/// Where chunks go, and whether memory is to spare.
#[derive(Clone, Copy)]
pub(super) struct SpoolContext<'a> {
    pub disks: &'a Disks,
    pub is_roomy: bool,
}

impl SpoolContext<'_> {
    fn chunks_ahead(self) -> usize {
        if self.is_roomy { CHUNKS_AHEAD } else { LEAST_CHUNKS_AHEAD }
    }
}

#[derive(Default)]
pub(super) struct Spool {
    /// The chunks, oldest first. Only the last grows.
    chunks: VecDeque<Chunk>,
    /// The number of the first, and how far it has been used.
    first: usize,
    cursor: usize,
    /// The numbers of the chunks that are still being written.
    unwritten: Vec<usize>,
    in_memory: usize,
    last_ready: Nanos,
    pub load: Load,
}

impl Spool {
    pub(super) fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Returns the spool's bytes, and how many of them are in memory.
    pub(super) fn size(&self) -> [u64; 2] {
        [self.chunks.len(), self.in_memory].map(|chunks| (chunks * CHUNK_BYTES) as u64)
    }

    /// Whether an item of that length fits without a new chunk.
    pub(super) fn has_room(&self, length: usize) -> bool {
        self.chunks.back().is_some_and(|last| last.length + size_of::<Header>() + length <= CHUNK_BYTES)
    }

    /// An item is never ready before the one ahead of it. False if the disks are too far behind.
    pub(super) fn push(&mut self, context: SpoolContext, ready: Nanos, load: Load, parts: &[&[u8]]) -> bool {
        let length = parts.iter().map(|part| part.len()).sum::<usize>();
        let (ready, needed) =
            (ready.max(if self.is_empty() { 0 } else { self.last_ready }), size_of::<Header>() + length);
        if !self.has_room(length) {
            self.forget_written(context);
            if self.unwritten.len() == MOST_UNWRITTEN || needed > CHUNK_BYTES {
                return false;
            }
            self.begin_chunk(context, ready);
        }
        let Some(Chunk { content: Content::Memory(bytes), length: filled, load: sum, .. }) = self.chunks.back_mut()
        else {
            unreachable!("the last chunk is in memory")
        };
        let bytes = Arc::get_mut(bytes).expect("the last chunk is not being written");
        bytes.extend_from_slice(bytemuck::bytes_of(&Header { ready, length: length as u64, load }));
        parts.iter().for_each(|part| bytes.extend_from_slice(part));
        (*filled, self.last_ready) = (bytes.len(), ready);
        [sum, &mut self.load].into_iter().for_each(|sum| sum.add(load));
        true
    }

    pub(super) fn front(&self) -> Front<'_> {
        let Some(chunk) = self.chunks.front() else { return Front::Empty };
        match self.first_item() {
            Some((header, bytes)) => Front::Item { ready: header.ready, bytes },
            None => Front::Unread { ready: chunk.first_ready },
        }
    }

    pub(super) fn pop(&mut self, context: SpoolContext) {
        let Some((header, _)) = self.first_item() else { return };
        self.cursor += size_of::<Header>() + header.length as usize;
        [&mut self.chunks[0].load, &mut self.load].into_iter().for_each(|sum| sum.subtract(header.load));
        if self.cursor == self.chunks[0].length {
            self.drop_chunk(context);
        }
    }

    pub(super) fn first_load(&self) -> Load {
        self.chunks.front().map_or_else(Load::default, |chunk| chunk.load)
    }

    /// Gives up what is left of the first chunk.
    pub(super) fn drop_chunk(&mut self, context: SpoolContext) {
        let Some(chunk) = self.chunks.pop_front() else { return };
        self.load.subtract(chunk.load);
        self.in_memory -= usize::from(!matches!(chunk.content, Content::Disk));
        (self.first, self.cursor) = (self.first + 1, 0);
        self.forget_written(context);
        for chunk in self.chunks.iter_mut().take(context.chunks_ahead()) {
            if let (Content::Disk, Some(written)) = (&chunk.content, &chunk.written) {
                chunk.content = Content::Coming(disks::read(written, chunk.length));
                self.in_memory += 1;
            }
        }
    }

    #[cfg(test)]
    pub(super) fn is_waiting_for_disk(&self) -> bool {
        self.chunks.iter().any(|chunk| match (&chunk.content, &chunk.written) {
            (Content::Coming(read), _) => read.get().is_none(),
            (_, written) => written.as_ref().is_some_and(|written| written.get().is_none()),
        })
    }

    fn first_item(&self) -> Option<(Header, &[u8])> {
        let bytes: &[u8] = match &self.chunks.front()?.content {
            Content::Memory(bytes) => bytes,
            Content::Coming(read) => read.get()?.as_ref()?,
            Content::Disk => return None,
        };
        let (header, rest) = bytes[self.cursor..].split_at(size_of::<Header>());
        let header: Header = bytemuck::pod_read_unaligned(header);
        Some((header, rest.get(..header.length as usize)?))
    }

    fn begin_chunk(&mut self, context: SpoolContext, first_ready: Nanos) {
        let is_far = self.chunks.len() > context.chunks_ahead();
        if let Some(Chunk { content: Content::Memory(bytes), written, .. }) = self.chunks.back_mut().filter(|_| is_far)
        {
            *written = Some(context.disks.write(bytes));
            self.unwritten.push(self.first + self.chunks.len() - 1);
        }
        let content = Content::Memory(Vec::with_capacity(CHUNK_BYTES).into());
        self.chunks.push_back(Chunk { content, written: None, length: 0, load: Load::default(), first_ready });
        self.in_memory += 1;
    }

    /// Frees the memory of chunks that have reached the disk, unless they are needed soon.
    fn forget_written(&mut self, context: SpoolContext) {
        self.unwritten.retain(|number| {
            let Some(place) = number.checked_sub(self.first).filter(|&place| place >= context.chunks_ahead()) else {
                return false;
            };
            let chunk = &mut self.chunks[place];
            let is_written = chunk.written.as_ref().is_some_and(|written| written.get().is_some());
            if is_written {
                (chunk.content, self.in_memory) = (Content::Disk, self.in_memory - 1);
            }
            !is_written
        });
    }
}
