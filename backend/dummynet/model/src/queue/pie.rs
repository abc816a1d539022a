//! Proportional Integral controller Enhanced (RFC 8033), with timestamps, capped steps and derandomisation.

use super::{Backlog, Verdict};
use crate::config::{Aqm, Billionths};
use crate::random::Random;
use crate::{MILLISECOND, Nanos, Probability, SECOND};

/// Probabilities are in parts of this.
const ONE: i64 = 1_000_000_000_000;
/// The most updates that are made up for at once. After so many with nothing new, one more changes nothing that
/// matters.
const MOST_UPDATES_AT_ONCE: u32 = 512;
/// Section 4.2: below each probability, steps are this many times smaller.
const DAMPING: [(i64, i64); 6] = [
    (ONE / 1_000_000, 2048),
    (ONE / 100_000, 512),
    (ONE / 10_000, 128),
    (ONE / 1000, 32),
    (ONE / 100, 8),
    (ONE / 10, 2),
];

#[derive(Debug)]
pub(super) struct Pie {
    target: Nanos,
    update_every: Nanos,
    alpha: Billionths,
    beta: Billionths,
    max_burst: Nanos,
    /// Up to this probability a packet is marked, and above it dropped.
    marks_up_to: Option<i64>,
    mtu: u64,
    probability: i64,
    /// The sum of the probabilities that arrivals have met since the last signal.
    owed: i64,
    wait: Nanos,
    last_wait: Nanos,
    burst_left: Nanos,
    next_update: Option<Nanos>,
    random: Random,
}

impl Pie {
    pub(super) fn new(aqm: &Aqm, mtu: u32, random: Random) -> Self {
        let scaled = |probability: Probability| probability.billionths() as i64 * (ONE / Probability::SCALE as i64);
        let max_burst = aqm.max_burst.unwrap_or(150 * MILLISECOND);
        Self {
            target: aqm.target(),
            update_every: aqm.update.unwrap_or(15 * MILLISECOND),
            alpha: aqm.alpha.unwrap_or(Billionths(125_000_000)),
            beta: aqm.beta.unwrap_or(Billionths(1_250_000_000)),
            max_burst,
            marks_up_to: aqm.marks().then(|| aqm.most_marked.map_or(ONE / 10, scaled)),
            mtu: mtu.into(),
            probability: 0,
            owed: 0,
            wait: 0,
            last_wait: 0,
            burst_left: max_burst,
            next_update: None,
            random,
        }
    }

    /// `wait` is that of the segment that leaves, or zero if it was the last.
    pub(super) fn note_departure(&mut self, now: Nanos, wait: Nanos) {
        self.catch_up(now);
        self.wait = wait;
    }

    pub(super) fn judge(&mut self, now: Nanos, backlog: Backlog) -> Verdict {
        self.catch_up(now);
        let was_calm = self.last_wait < self.target / 2;
        if self.probability == 0 {
            self.owed = 0;
            if was_calm && self.wait < self.target / 2 {
                self.burst_left = self.max_burst;
            }
        }
        if self.burst_left > 0 || was_calm && self.probability < ONE / 5 || backlog.bytes <= 2 * self.mtu {
            return Verdict::Accept;
        }
        // Section 5.4: signals come neither too close together nor too far apart.
        self.owed += self.probability;
        let is_due = self.owed >= ONE * 17 / 2
            || self.owed >= ONE * 17 / 20 && (self.random.below(ONE as u64) as i64) < self.probability;
        if !is_due {
            return Verdict::Accept;
        }
        self.owed = 0;
        Verdict::Signal { may_mark: self.marks_up_to.is_some_and(|most| self.probability <= most) }
    }

    /// Makes the updates that a timer would have made by `now`.
    fn catch_up(&mut self, now: Nanos) {
        let next = *self.next_update.get_or_insert(now + self.update_every);
        if now < next {
            return;
        }
        let missed = (now - next) / self.update_every + 1;
        self.next_update = Some(next + missed * self.update_every);
        self.burst_left = self.burst_left.saturating_sub(missed * self.update_every);
        for _ in 0..missed.min(MOST_UPDATES_AT_ONCE.into()) {
            self.update();
            if self.probability == 0 && self.wait == 0 {
                break;
            }
        }
    }

    fn update(&mut self) {
        let pull = |gain: Billionths, from: Nanos| i128::from(gain.0) * (i128::from(self.wait) - i128::from(from));
        let step = (pull(self.alpha, self.target) + pull(self.beta, self.last_wait))
            / (i128::from(Billionths::ONE.0) * i128::from(SECOND) / i128::from(ONE));
        let step = match DAMPING.iter().find(|&&(below, _)| self.probability < below) {
            Some(&(_, damping)) => step / i128::from(damping),
            None => step.min((ONE / 50).into()),
        };
        self.probability = (i128::from(self.probability) + step).clamp(0, ONE.into()) as i64;
        if self.wait == 0 && self.last_wait == 0 {
            self.probability = self.probability * 98 / 100;
        }
        self.last_wait = self.wait;
    }
}
