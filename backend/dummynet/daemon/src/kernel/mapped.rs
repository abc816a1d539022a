//! An array map as shared memory, so that the packet path needs no system call to use it.

#![allow(unsafe_code)]

use std::num::NonZeroUsize;
use std::os::fd::AsFd;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result, bail, ensure};
use aya::Ebpf;
use aya::maps::Map;
use nix::sys::mman::{MapFlags, ProtFlags, mmap};

use super::abi::{BATCH, INJECTORS, InterestTable, Kinds, MOST_WORKERS, OWNERS, OriginSlot, Owner, Reader};

/// Made of atomic integers alone.
///
/// # Safety
/// Any bytes must be a valid value, and stay one while the kernel writes to them.
pub(super) unsafe trait Shared: Sync {}

// SAFETY: atomic integers alone.
unsafe impl Shared for InterestTable {}
// SAFETY: atomic integers alone.
unsafe impl Shared for [Owner; OWNERS] {}
// SAFETY: atomic integers alone.
unsafe impl Shared for [Reader; MOST_WORKERS] {}
// SAFETY: atomic integers alone.
unsafe impl Shared for Kinds {}
// SAFETY: atomic integers alone.
unsafe impl<const N: usize> Shared for [AtomicU64; N] {}
// SAFETY: atomic integers alone.
unsafe impl Shared for [[OriginSlot; BATCH]; INJECTORS] {}

/// The mapping lasts as long as the process.
pub(super) fn map<T: Shared>(bpf: &Ebpf, name: &str) -> Result<&'static T> {
    let Some(Map::Array(data)) = bpf.map(name) else { bail!("the classifier has no array {name}") };
    let info = data.info()?;
    let bytes = info.max_entries() as usize * (info.value_size() as usize).next_multiple_of(8);
    ensure!(bytes == size_of::<T>().next_multiple_of(8), "the classifier's {name} is not laid out as the daemon's");
    let length = NonZeroUsize::new(bytes).context("an empty map")?;
    let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: the kernel picks a fresh, page-aligned place that holds a whole `T`, and it is never unmapped.
    Ok(unsafe { mmap(None, length, access, MapFlags::MAP_SHARED, data.fd().as_fd(), 0)?.cast::<T>().as_ref() })
}
