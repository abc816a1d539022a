//! What the packet thread asks of the scheduler.

#![allow(unsafe_code)]

/// The workers' real-time priority: above every ordinary program, and below the kernel's threads for interrupts.
pub(crate) const PRIORITY: libc::c_int = 10;
/// The niceness of threads that packets wait for, but that are not to run in real time.
pub(crate) const HELPER_NICENESS: libc::c_int = -10;
pub(crate) const THIS_THREAD: libc::pid_t = 0;

/// Gives the calling thread real-time priority. Returns false where that is not allowed, as in some containers.
pub(crate) fn ask_for_real_time() -> bool {
    wake_punctually();
    schedule(THIS_THREAD, Some(PRIORITY), -20)
}

/// Raises the limit on niceness, so that threads can have `HELPER_NICENESS` after the engine has given up its
/// capabilities.
pub(crate) fn allow_helpers_ahead() {
    let limit = (20 - HELPER_NICENESS) as libc::rlim_t;
    // SAFETY: the pointer is to a live value.
    unsafe { libc::setrlimit(libc::RLIMIT_NICE, &libc::rlimit { rlim_cur: limit, rlim_max: limit }) };
}

/// Lets the calling thread, and those that it starts, preempt ordinary programs on waking, without any privilege.
/// The scheduler runs the thread with the shortest time slice first. Kernels before Linux 6.12 ignore the request.
pub(crate) fn ask_for_short_slices() {
    const SHORTEST_SLICE_NS: u64 = 100_000;
    // SAFETY: `sched_attr` is plain data, for which zeros are valid, and it outlives the calls.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, THIS_THREAD, &raw mut attributes, size_of_val(&attributes), 0) == 0 {
            attributes.sched_runtime = SHORTEST_SLICE_NS;
            libc::syscall(libc::SYS_sched_setattr, THIS_THREAD, &raw const attributes, 0);
        }
    }
}

pub(crate) fn wake_punctually() {
    nix::sys::prctl::set_timerslack(1).ok();
}

/// Gives a thread that real-time priority or, without one or without the right, that niceness. True for the first.
pub(crate) fn schedule(thread: libc::pid_t, priority: Option<libc::c_int>, niceness: libc::c_int) -> bool {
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
pub(crate) fn own_cpu_clock() -> nix::time::ClockId {
    let mut clock = 0;
    // SAFETY: the thread is the caller, and `clock` outlives the call.
    unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &raw mut clock) };
    clock.into()
}

/// Returns the calling thread to ordinary priority. A thread that works for one sliver must not run ahead of the
/// others' own processes.
pub(crate) fn give_up_priority() {
    // SAFETY: it takes no pointer. On Linux it concerns the calling thread alone.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, 0) };
}
