//! Loads memory into the cache ahead of its use.

#![allow(unsafe_code)]

/// Starts to load all of a value into the cache. Its lines then come together, and not one after another.
#[inline(always)]
pub(super) fn prefetch<T>(value: &T) {
    const LINE_BYTES: usize = 64;
    for offset in (0..size_of::<T>() + LINE_BYTES - 1).step_by(LINE_BYTES) {
        prefetch_line(std::ptr::from_ref(value).cast::<i8>().wrapping_add(offset));
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn prefetch_line(address: *const i8) {
    // SAFETY: every x86-64 has the instruction, and it faults at no address.
    unsafe { std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch_line(_: *const i8) {}
