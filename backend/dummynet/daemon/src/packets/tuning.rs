//! What the packet thread asks of the scheduler and the cache.

#![allow(unsafe_code)]

/// Above every ordinary program, and below the kernel's threads for interrupts.
pub(super) const PRIORITY: libc::c_int = 10;
/// For threads that packets wait for, but that are not to run in real time.
pub(super) const HELPER_NICENESS: libc::c_int = -10;
pub(super) const THIS_THREAD: libc::pid_t = 0;

/// For the calling thread. False where real time is not allowed, as in some containers.
pub(super) fn ask_for_real_time() -> bool {
    wake_punctually();
    schedule(THIS_THREAD, Some(PRIORITY), -20)
}

/// So that threads can take `HELPER_NICENESS` after the engine has given up its capabilities.
pub(super) fn allow_helpers_ahead() {
    let limit = (20 - HELPER_NICENESS) as libc::rlim_t;
    // SAFETY: the pointer is to a live value.
    unsafe { libc::setrlimit(libc::RLIMIT_NICE, &libc::rlimit { rlim_cur: limit, rlim_max: limit }) };
}

pub(super) fn wake_punctually() {
    nix::sys::prctl::set_timerslack(1).ok();
}

/// Gives a thread that real-time priority or, without one or without the right, that niceness. True for the first.
pub(super) fn schedule(thread: libc::pid_t, priority: Option<libc::c_int>, niceness: libc::c_int) -> bool {
    // SAFETY: `sched_param` is plain data, for which zeros are valid, and it outlives the calls. On Linux both calls
    // act on one thread.
    unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        parameters.sched_priority = priority.unwrap_or(0);
        let policy = if priority.is_some() { libc::SCHED_FIFO } else { libc::SCHED_OTHER };
        if libc::sched_setscheduler(thread, policy, &parameters) == 0 && priority.is_some() {
            return true;
        }
        libc::setpriority(libc::PRIO_PROCESS, thread as _, niceness);
    }
    false
}

/// The clock of the calling thread's CPU time, which other threads can read.
pub(super) fn own_cpu_clock() -> nix::time::ClockId {
    let mut clock = 0;
    // SAFETY: the thread is the caller, and `clock` outlives the call.
    unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &raw mut clock) };
    clock.into()
}

/// For a thread that works for one sliver, which must not run ahead of the others' own processes.
pub(crate) fn give_up_priority() {
    // SAFETY: it takes no pointer. On Linux it concerns the calling thread alone.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, 0) };
}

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
