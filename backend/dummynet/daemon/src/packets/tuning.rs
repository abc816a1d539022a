//! What the packet thread asks of the scheduler and the allocator.

#![allow(unsafe_code)]

/// Above every ordinary program, and below the kernel's threads for interrupts.
const PRIORITY: libc::c_int = 10;

/// For the calling thread. False where real time is not allowed, as in some containers.
pub(super) fn ask_for_real_time() -> bool {
    nix::sys::prctl::set_timerslack(1).ok();
    // SAFETY: `sched_param` is plain data, for which zeros are valid, and it outlives the call.
    unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        parameters.sched_priority = PRIORITY;
        if libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_FIFO, &parameters) == 0 {
            return true;
        }
        // On Linux this too is the calling thread's alone.
        libc::setpriority(libc::PRIO_PROCESS, 0, -20);
    }
    false
}

/// Without this, glibc hands packets' memory back to the kernel and faults it in again many times a second.
pub(super) fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: both calls only set numbers in the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 30);
    }
}

/// Hands freed memory back, once there is time for it.
pub(super) fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: this only looks at the allocator's free lists.
    unsafe {
        libc::malloc_trim(0);
    }
}
