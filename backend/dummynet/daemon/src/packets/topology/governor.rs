//! Decides which topologies' threads run in real time.
//!
//! A user can make the kernel's work for their own packets as slow as they like, and it is done on their topology's
//! thread. So another thread watches: the lightest get real time, within a share of the machine, and the rest do not.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::time::Duration;

use anyhow::Result;
use dummynet_model::{MILLISECOND, Nanos};
use nix::time::ClockId;

use crate::kernel::privileges;
use crate::packets::thread::clock::read_clock;
use crate::packets::thread::tuning;

const WINDOW: Nanos = 100 * MILLISECOND;
/// The budget of all real-time topologies together: one part in this many of the cores.
const SHARE: u64 = 4;

struct GovernedThread {
    clock: ClockId,
    cpu_time: Nanos,
    is_favoured: Option<bool>,
}

#[derive(Clone, Default)]
pub(crate) struct Governor(Arc<(Mutex<BTreeMap<libc::pid_t, GovernedThread>>, Condvar)>);

/// A thread's place among the governed. The thread must drop it before it ends, since its number may be another's then.
pub(super) struct Registration(Governor, libc::pid_t);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.threads().remove(&self.1);
    }
}

impl Governor {
    /// Starts the governor's thread. Call this while the engine still has `CAP_SYS_NICE`.
    pub(crate) fn spawn() -> Result<Self> {
        let (governor, (ready, is_ready)) = (Self::default(), mpsc::channel());
        let own = governor.clone();
        std::thread::Builder::new().name("governor".into()).spawn(move || {
            tuning::schedule(tuning::THIS_THREAD, Some(tuning::PRIORITY), -20);
            ready.send(privileges::keep_only(privileges::FOR_GOVERNOR)).ok();
            own.run();
        })?;
        is_ready.recv()?.map(|()| governor)
    }

    pub(super) fn register_this_thread(&self) -> Registration {
        let (thread, clock) = (nix::unistd::gettid().as_raw(), tuning::own_cpu_clock());
        self.threads().insert(thread, GovernedThread { clock, cpu_time: read_clock(clock), is_favoured: None });
        self.0.1.notify_one();
        Registration(self.clone(), thread)
    }

    fn threads(&self) -> MutexGuard<'_, BTreeMap<libc::pid_t, GovernedThread>> {
        self.0.0.lock().expect("a panic ends the process")
    }

    fn run(&self) -> ! {
        let budget = WINDOW * std::thread::available_parallelism().map_or(1, usize::from) as u64 / SHARE;
        loop {
            let waited = self.0.1.wait_while(self.threads(), |threads| threads.is_empty());
            let mut threads = waited.expect("a panic ends the process");
            let mut by_use = Vec::from_iter(threads.iter_mut().map(|(&thread, governed)| {
                let before = std::mem::replace(&mut governed.cpu_time, read_clock(governed.clock));
                (governed.cpu_time - before, thread, governed)
            }));
            by_use.sort_unstable_by_key(|&(used, ..)| used);
            let mut sum = 0;
            for (used, thread, governed) in by_use {
                sum += used;
                // Linux would stop a real-time thread that takes a whole core for 50 ms at a time.
                let is_favoured = sum <= budget && used <= WINDOW * 3 / 4;
                if governed.is_favoured.replace(is_favoured) != Some(is_favoured) {
                    tuning::schedule(thread, is_favoured.then_some(tuning::PRIORITY - 1), tuning::HELPER_NICENESS);
                }
            }
            drop(threads);
            std::thread::sleep(Duration::from_nanos(WINDOW));
        }
    }
}
