//! Random Early Detection (Floyd and Jacobson, 1993), with dummynet's parameters.

use super::{Backlog, Verdict};
use crate::config::Ramp;
use crate::random::Random;
use crate::{Nanos, Probability, SECOND};

/// Lengths and probabilities are in parts of this.
const ONE: u64 = 1 << 32;
/// An empty queue's average decays as if packets of this size found it so.
const IDLE_PACKET_BITS: u64 = 512 * 8;
/// Where the queue is measured in bytes, a packet of this size gets the stated probability.
const FULL_PACKET_BYTES: u64 = 1500;

#[derive(Debug)]
pub(super) struct Curve {
    pub gentle: bool,
    pub ramp: Ramp,
    /// The probability at the ramp's top.
    pub top: Probability,
    pub in_bytes: bool,
}

#[derive(Debug)]
pub(super) struct Red {
    curve: Curve,
    weight: u64,
    idle_step: Nanos,
    marks: bool,
    average: u128,
    last_change: Nanos,
    /// Arrivals on the ramp since the last signal.
    spared: u64,
    random: Random,
}

fn fixed(probability: Probability) -> u64 {
    probability.billionths() * ONE / Probability::SCALE
}

impl Red {
    pub(super) fn new(curve: Curve, weight: Probability, rate: u64, marks: bool, random: Random) -> Self {
        let idle_step = (IDLE_PACKET_BITS * SECOND / rate).max(1);
        Self { curve, weight: fixed(weight), idle_step, marks, average: 0, last_change: 0, spared: 0, random }
    }

    pub(super) fn note_departure(&mut self, now: Nanos) {
        self.last_change = now;
    }

    pub(super) fn judge(&mut self, now: Nanos, backlog: Backlog, bytes: u32) -> Verdict {
        self.update_average(now, backlog.length(self.curve.in_bytes));
        let Some(mut base) = self.base_probability() else {
            self.spared = 0;
            return Verdict::Accept;
        };
        if self.curve.in_bytes && base < ONE {
            base = base * u64::from(bytes) / FULL_PACKET_BYTES;
        }
        // base ÷ (1 − spared × base) spreads the signals evenly.
        if self.random.below(ONE.saturating_sub(self.spared.saturating_mul(base))) < base {
            self.spared = 0;
            return Verdict::Signal { may_mark: self.marks };
        }
        self.spared += 1;
        Verdict::Accept
    }

    fn update_average(&mut self, now: Nanos, length: u64) {
        let mut samples = if length == 0 { ((now - self.last_change) / self.idle_step).max(1) } else { 1 };
        let mut kept = u128::from(ONE - self.weight);
        // Raises `kept` to the power of `samples`, by squaring.
        while samples > 0 && self.average > 0 {
            if samples & 1 == 1 {
                self.average = self.average * kept / u128::from(ONE);
            }
            (kept, samples) = (kept * kept / u128::from(ONE), samples >> 1);
        }
        self.average += u128::from(length) * u128::from(self.weight);
        self.last_change = now;
    }

    /// Returns the probability on the ramp, or `None` below it.
    fn base_probability(&self) -> Option<u64> {
        let Curve { gentle, ramp: Ramp { min, max, .. }, top, .. } = self.curve;
        let (top, average) = (fixed(top), u64::try_from(self.average).unwrap_or(u64::MAX));
        let rise = |from: u64, width: u64, height: u64| (average - from * ONE) / width * height / ONE;
        Some(match average / ONE {
            whole if whole < min => return None,
            whole if whole < max => rise(min, max - min, top),
            whole if gentle && whole < 2 * max => top + rise(max, max, ONE - top),
            _ => ONE,
        })
    }
}
