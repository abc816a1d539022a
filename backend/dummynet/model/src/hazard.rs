//! The chance that a packet of a given size holds an error, through a table.

use std::sync::LazyLock;

use crate::random::Odds;

const FRACTION_BITS: u32 = 40;
/// The table has a row for each 256th of the exponent, up to where one packet in nine million survives.
const STEP_BITS: u32 = 8;
const LARGEST_EXPONENT: usize = 16;

/// 1 − e⁻ˣ, in parts of 2³².
static FAILURE: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let row = |step| (-libm::expm1(-(step as f64) / f64::from(1 << STEP_BITS)) * f64::from(u32::MAX)) as u32;
    (0..=LARGEST_EXPONENT << STEP_BITS).map(row).collect()
});

/// A byte survives with chance e^−hazard, so hazards add up over a packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hazard(u64);

impl Hazard {
    /// `error_rate` is for each symbol of `bits` bits.
    pub(crate) fn new(error_rate: f64, bits: u32) -> Self {
        // The packet thread must find it built.
        LazyLock::force(&FAILURE);
        let per_byte = -libm::log1p(-error_rate.clamp(0.0, 1.0)) * 8.0 / f64::from(bits);
        Self((per_byte.min(LARGEST_EXPONENT as f64) * (1u64 << FRACTION_BITS) as f64).round() as u64)
    }

    /// `part` of `whole` of the way to `other`.
    pub(crate) fn toward(self, other: Self, part: u64, whole: u64) -> Self {
        Self((self.0 * (whole - part) + other.0 * part) / whole)
    }

    pub(crate) fn over(self, bytes: u32) -> Odds {
        let exponent = self.0.saturating_mul(bytes.into());
        let (row, between) = ((exponent >> (FRACTION_BITS - STEP_BITS)) as usize, u64::from(exponent as u32));
        match FAILURE.get(row..row + 2) {
            Some(&[low, high]) => Odds((u64::from(low) << 32) + u64::from(high - low) * between),
            _ => Odds::ALWAYS,
        }
    }
}
