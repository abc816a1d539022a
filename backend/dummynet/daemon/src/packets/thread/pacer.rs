//! How to wait for a deadline: sleep, and spin for the last stretch that a sleeping thread cannot hit. No I/O.

use dummynet_model::{MICROSECOND, MILLISECOND, Nanos};

/// The CPU budget for spinning: one part in this many of a core.
const SPIN_SHARE: Nanos = 10;
const MOST_SAVED: Nanos = 2 * MILLISECOND;
const LONGEST_SPIN: Nanos = 200 * MICROSECOND;
/// A sleep shorter than this, overrun included, costs more than it waits.
/// At high rates this also gathers packets into batches.
const SHORTEST_SLEEP: Nanos = 10 * MICROSECOND;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    SleepUntil(Nanos),
    Spin,
}

#[derive(Debug, Default)]
pub(crate) struct Pacer {
    /// How early to wake in order to spin. Nine sleeps in ten overrun by less than this.
    lead: Nanos,
    /// How early to wake without spinning. Nine sleeps in ten overrun by more than this.
    free_lead: Nanos,
    /// Spinning is paid for up to this time.
    paid_until: Nanos,
}

impl Pacer {
    pub(crate) fn plan(&mut self, now: Nanos, deadline: Nanos) -> Wait {
        let left = deadline.saturating_sub(now);
        let spin = left.min(self.lead + SHORTEST_SLEEP);
        let paid_until = self.paid_until.max(now.saturating_sub(MOST_SAVED * SPIN_SHARE)) + spin * SPIN_SHARE;
        if paid_until > deadline {
            let shortest = SHORTEST_SLEEP.saturating_sub(self.free_lead).max(MICROSECOND);
            Wait::SleepUntil(deadline.saturating_sub(self.free_lead).max(now + shortest))
        } else if spin < left {
            Wait::SleepUntil(deadline - self.lead)
        } else {
            self.paid_until = paid_until;
            Wait::Spin
        }
    }

    /// Learns from a sleep's overrun. Nine steps up for each one down settle on the ninth decile, and the reverse on
    /// the first.
    pub(crate) fn note_overrun(&mut self, overrun: Nanos) {
        const STEP: Nanos = MICROSECOND / 2;
        self.lead =
            if overrun > self.lead { (self.lead + 9 * STEP).min(LONGEST_SPIN) } else { self.lead.saturating_sub(STEP) };
        let free = self.free_lead;
        self.free_lead = if overrun > free { (free + STEP / 9).min(self.lead) } else { free.saturating_sub(STEP) };
    }
}

#[cfg(test)]
mod tests {
    use dummynet_model::SECOND;

    use super::*;

    /// Waits for regular deadlines on a machine whose sleeps overrun by 50 µs. Returns time spun and median lateness.
    fn run(gap: Nanos) -> (Nanos, Nanos) {
        let (mut pacer, mut now, mut spun, mut lateness) = (Pacer::default(), SECOND, 0, Vec::new());
        for deadline in (SECOND..11 * SECOND).step_by(gap as usize) {
            while now < deadline {
                match pacer.plan(now, deadline) {
                    Wait::Spin => (spun, now) = (spun + deadline - now, deadline),
                    Wait::SleepUntil(time) => {
                        now = time + 50 * MICROSECOND;
                        pacer.note_overrun(now - time);
                    }
                }
            }
            lateness.push(now - deadline);
        }
        lateness.sort();
        (spun, lateness[lateness.len() / 2])
    }

    #[test]
    fn sparse_deadlines_are_hit() {
        assert_eq!(run(5 * MILLISECOND).1, 0);
    }

    #[test]
    fn deadlines_too_dense_to_spin_for_are_not_late_by_the_overrun() {
        for gap in [70, 100, 200] {
            assert!(run(gap * MICROSECOND).1 <= MICROSECOND, "with a deadline every {gap} us");
        }
    }

    #[test]
    fn spinning_takes_a_tenth_at_most() {
        for gap in [5, 20, 55, 100, 1000] {
            assert!(run(gap * MICROSECOND).0 <= SECOND + MOST_SAVED, "with a deadline every {gap} us");
        }
    }
}
