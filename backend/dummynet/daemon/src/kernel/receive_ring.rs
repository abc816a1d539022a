//! A packet socket's receive ring (`PACKET_RX_RING`), for an engine that may not enlarge the socket's buffer.
//!
//! Without privileges that buffer is limited to `net.core.rmem_max`. On most kernels it then holds six offloaded
//! packets, which one TCP flow overruns. A ring has no such limit. The frames of version 2 all have one size, but
//! version 3 hands its frames over only once in a millisecond.

#![allow(unsafe_code)]

use std::io;
use std::num::NonZeroUsize;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

use super::abi::BATCH;
use super::packet_socket::{PREFIX_BYTES, Received, set_option};

const BLOCK_BYTES: usize = 1 << 20;
const BLOCKS: usize = 64;
/// Each holds the largest offloaded packet.
const SLOTS_IN_BLOCK: usize = 15;
const SLOT_BYTES: usize = BLOCK_BYTES / SLOTS_IN_BLOCK / libc::TPACKET_ALIGNMENT * libc::TPACKET_ALIGNMENT;
const SLOTS: usize = BLOCKS * SLOTS_IN_BLOCK;
const RING_BYTES: NonZeroUsize = NonZeroUsize::new(BLOCKS * BLOCK_BYTES).unwrap();
const ADDRESS_OFFSET: usize = size_of::<libc::tpacket2_hdr>().next_multiple_of(libc::TPACKET_ALIGNMENT);

pub(super) struct ReceiveRing {
    memory: NonNull<libc::c_void>,
    next_slot: AtomicUsize,
}

// SAFETY: the mapping belongs to no thread, and a slot is read only between the kernel's release of it and ours.
unsafe impl Send for ReceiveRing {}
// SAFETY: as above.
unsafe impl Sync for ReceiveRing {}

impl ReceiveRing {
    /// Removes the ring of an earlier engine, if there is one. The socket's options cannot be set while it stands.
    pub(super) fn remove_from(socket: &OwnedFd) {
        set_blocks(socket, 0).ok();
    }

    pub(super) fn add_to(socket: &OwnedFd) -> io::Result<Self> {
        set_option(socket, libc::SOL_PACKET, libc::PACKET_VERSION, libc::tpacket_versions::TPACKET_V2 as i32)?;
        set_blocks(socket, BLOCKS)?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel picks a fresh place, and the size is the ring's.
        let memory = unsafe { mmap(None, RING_BYTES, access, MapFlags::MAP_SHARED, socket, 0)? };
        Ok(Self { memory, next_slot: AtomicUsize::new(0) })
    }

    /// Hands over one batch. True if that was all there is.
    pub(super) fn receive(&self, take: impl FnMut(Received)) -> bool {
        std::iter::from_fn(|| self.next_frame()).take(BATCH).map(take).count() < BATCH
    }

    fn next_frame(&self) -> Option<Received> {
        let number = self.next_slot.load(Relaxed);
        let offset = number / SLOTS_IN_BLOCK * BLOCK_BYTES + number % SLOTS_IN_BLOCK * SLOT_BYTES;
        // SAFETY: the slot lies within the mapping. It is aligned, and starts with its status.
        let (start, status) = unsafe {
            let start = self.memory.cast::<u8>().add(offset);
            (start, start.cast::<AtomicU32>().as_ref())
        };
        if status.load(Acquire) & libc::TP_STATUS_USER == 0 {
            return None;
        }
        // SAFETY: the kernel leaves the slot alone until its status is reset, and has put these two at its start.
        let (header, source, slot) = unsafe {
            let header = start.cast::<libc::tpacket2_hdr>().read();
            let source = start.add(ADDRESS_OFFSET).cast::<libc::sockaddr_ll>().read();
            (header, source, std::slice::from_raw_parts(start.as_ptr(), SLOT_BYTES))
        };
        let (head, rest) = slot.split_at(header.tp_mac.into());
        let frame = rest.get(..header.tp_len as usize).filter(|_| header.tp_snaplen == header.tp_len);
        let received = Received {
            interface: source.sll_ifindex as u32,
            unix_ns: Some(i64::from(header.tp_sec) * 1_000_000_000 + i64::from(header.tp_nsec)),
            prefix: head.last_chunk().copied().unwrap_or([0; PREFIX_BYTES]),
            frame: frame.unwrap_or_default().to_vec(),
        };
        status.store(libc::TP_STATUS_KERNEL, Release);
        self.next_slot.store((number + 1) % SLOTS, Relaxed);
        Some(received)
    }
}

impl Drop for ReceiveRing {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the mapping any longer.
        unsafe { munmap(self.memory, RING_BYTES.get()).ok() };
    }
}

fn set_blocks(socket: &OwnedFd, blocks: usize) -> nix::Result<()> {
    let request = libc::tpacket_req {
        tp_block_size: BLOCK_BYTES as u32,
        tp_block_nr: blocks as u32,
        tp_frame_size: SLOT_BYTES as u32,
        tp_frame_nr: (blocks * SLOTS_IN_BLOCK) as u32,
    };
    let size = size_of_val(&request) as libc::socklen_t;
    // SAFETY: the pointer is to a live local of the stated size.
    let outcome = unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_PACKET, libc::PACKET_RX_RING, (&raw const request).cast(), size)
    };
    Errno::result(outcome).map(drop)
}
