//! Keeps the packet thread a little below a whole core. No I/O.
//!
//! Linux stops a real-time thread for 50 ms of every second in which it leaves others no time. One owner's flood would
//! then make everybody's packets that late, so the thread gives that time itself, in slices too short to matter.

use dummynet_model::{MICROSECOND, MILLISECOND, Nanos};

const PERCENT: u64 = 90;
/// What a burst may use beyond that: a whole core for a tenth of a second.
const OVERDRAFT: Nanos = 10 * MILLISECOND;
const BETWEEN_CHECKS: Nanos = MILLISECOND;
const REST: Nanos = 120 * MICROSECOND;

#[derive(Debug, Default)]
pub(crate) struct CpuBudget {
    /// The time, and the thread's CPU time, at the last check.
    checked: (Nanos, Nanos),
    overdrawn: Nanos,
}

impl CpuBudget {
    /// How long to rest now, if at all. Reading the CPU time takes a system call, so it is done only now and then.
    pub(crate) fn rest(&mut self, now: Nanos, cpu_time: impl FnOnce() -> Nanos) -> Option<Nanos> {
        let (then, used_then) = self.checked;
        if now - then < BETWEEN_CHECKS {
            return None;
        }
        self.checked = (now, cpu_time());
        let allowed = (now - then) / 100 * PERCENT;
        self.overdrawn = (self.overdrawn + self.checked.1 - used_then).saturating_sub(allowed).min(2 * OVERDRAFT);
        (self.overdrawn > OVERDRAFT).then_some(REST)
    }
}

#[cfg(test)]
mod tests {
    use dummynet_model::SECOND;

    use super::*;

    /// The time rested in each second, by a thread that works for `busy` of every 100 µs unless it rests.
    fn rested(busy: Nanos) -> Vec<Nanos> {
        let (mut budget, mut now, mut used, mut rested) = (CpuBudget::default(), 0, 0, vec![0; 3]);
        while now < 3 * SECOND {
            let rest = budget.rest(now, || used).unwrap_or(0);
            rested[(now / SECOND) as usize] += rest;
            (now, used) = (now + rest + 100 * MICROSECOND, used + busy);
        }
        rested
    }

    #[test]
    fn a_busy_thread_leaves_more_than_the_kernel_would_take_and_another_never_rests() {
        assert!(rested(100 * MICROSECOND).iter().all(|rest| (80 * MILLISECOND..110 * MILLISECOND).contains(rest)));
        assert_eq!(rested(85 * MICROSECOND), [0; 3]);
    }
}
