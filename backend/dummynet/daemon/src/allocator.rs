//! The engine's allocator, chosen so that a packet thread never waits for a thread of lower priority.
//!
//! Threads share glibc's arenas, each under a lock that may be held by a thread that has lost the CPU. mimalloc gives
//! each thread pages of its own, and frees another's blocks without a lock.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

/// Blocks of this size are left to glibc, which maps each by itself. It grows one by remapping it, where mimalloc would
/// copy it, and the table of held packets can take hundreds of megabytes.
const LARGE_BYTES: usize = 1 << 20;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn allocator_for(size: usize) -> &'static dyn GlobalAlloc {
    if size < LARGE_BYTES { &MiMalloc } else { &System }
}

// SAFETY: a block's size decides which allocator has it, and callers give that size whenever they name the block.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { allocator_for(layout.size()).alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { allocator_for(layout.size()).alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { allocator_for(layout.size()).dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller promises that the new size makes a valid layout. Both blocks hold the bytes that are copied.
        unsafe {
            if (layout.size() < LARGE_BYTES) == (new_size < LARGE_BYTES) {
                return allocator_for(new_size).realloc(block, layout, new_size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(new_size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(new_size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

/// Keeps freed memory until [`return_freed_memory`]. Otherwise a packet thread might spend milliseconds on handing it
/// back.
pub(crate) fn keep_freed_memory() {
    const DAY_MS: libc::c_long = 86_400_000;
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, DAY_MS);
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets a number in the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BYTES as libc::c_int);
    }
}

/// Hands freed memory back to the kernel. Call it when there is time to spare.
pub(crate) fn return_freed_memory() {
    mimalloc::collect(true);
}
