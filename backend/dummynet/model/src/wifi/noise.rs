//! Errors by signal-to-noise ratio: the DSSS formulas and NIST's for OFDM, which ns-3 also uses, through a table.

use std::f64::consts::{PI, SQRT_2};
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use super::{MilliDecibels, Rate};
use crate::hazard::Hazard;
use crate::normal;

/// The SNRs that the tables cover. Below them every rate fails, and above them none does.
pub const SNR_RANGE: RangeInclusive<MilliDecibels> = -12_000..=32_000;
const STEP: MilliDecibels = 50;

/// A convolutional code: its k, its free distance, the step between distances, and each distance's bit errors.
struct Code(f64, i32, i32, &'static [u32]);

const HALF: Code = Code(1.0, 10, 2, &[36, 211, 1404, 11_633, 77_433, 502_690, 3_322_763, 21_292_910, 134_365_911]);
const TWO_THIRDS: Code = Code(2.0, 6, 1, &[3, 70, 285, 1276, 6160, 27_128, 117_019, 498_860, 2_103_891, 8_784_123]);
const THREE_QUARTERS: Code =
    Code(3.0, 5, 1, &[42, 201, 1492, 10_469, 62_935, 379_644, 2_253_373, 13_073_811, 75_152_755, 428_005_675]);

/// One rate's hazard at each step of the SNR.
#[derive(Clone, Copy, Debug)]
pub(super) struct NoiseTable(&'static [Hazard]);

impl NoiseTable {
    pub(super) fn of(rate: Rate) -> Self {
        static BUILT: [OnceLock<Vec<Hazard>>; Rate::ALL.len()] = [const { OnceLock::new() }; Rate::ALL.len()];
        let row = |snr| hazard(rate, libm::exp10(f64::from(snr) / 10_000.0));
        let rows = || (*SNR_RANGE.start()..=SNR_RANGE.end() + STEP).step_by(STEP as usize).map(row).collect();
        Self(BUILT[Rate::ALL.partition_point(|&slower| slower < rate)].get_or_init(rows))
    }

    pub(super) fn at(self, snr: MilliDecibels) -> Hazard {
        let above = snr.clamp(*SNR_RANGE.start(), *SNR_RANGE.end()) - SNR_RANGE.start();
        let row = (above / STEP) as usize;
        self.0[row].toward(self.0[row + 1], (above % STEP) as u64, STEP as u64)
    }
}

/// The chance that a frame of that many bytes has no error, as a packet meets it.
pub fn survival(rate: Rate, snr: MilliDecibels, frame_bytes: u32) -> f64 {
    1.0 - NoiseTable::of(rate).at(snr).over(frame_bytes).as_f64()
}

/// `snr` is a plain ratio.
fn hazard(rate: Rate, snr: f64) -> Hazard {
    let ofdm =
        |factor: f64, divisor: f64, code| Hazard::new(decoded(factor * libm::erfc((snr / divisor).sqrt()), code), 1);
    match rate.0 {
        2 => Hazard::new(libm::exp(-22.0 * snr) / 2.0, 1),
        4 => Hazard::new(dqpsk(11.0 * snr), 1),
        11 => Hazard::new(cck(8.0 * snr), 4),
        22 => Hazard::new(cck(4.0 * snr), 4),
        12 => ofdm(0.5, 1.0, HALF),
        18 => ofdm(0.5, 1.0, THREE_QUARTERS),
        24 => ofdm(0.5, 2.0, HALF),
        36 => ofdm(0.5, 2.0, THREE_QUARTERS),
        48 => ofdm(3.0 / 8.0, 10.0, HALF),
        72 => ofdm(3.0 / 8.0, 10.0, THREE_QUARTERS),
        96 => ofdm(7.0 / 24.0, 42.0, TWO_THIRDS),
        _ => ofdm(7.0 / 24.0, 42.0, THREE_QUARTERS),
    }
}

/// The approximation grows without bound as the signal fades, hence the cap.
fn dqpsk(energy: f64) -> f64 {
    ((SQRT_2 + 1.0) / (8.0 * PI * SQRT_2 * energy).sqrt() * libm::exp((SQRT_2 - 2.0) * energy)).min(0.5)
}

/// A symbol's error rate. The integrand is smooth, so a coarse midpoint sum will do.
fn cck(energy: f64) -> f64 {
    const WIDTH: f64 = 0.1;
    let distance = (2.0 * energy).sqrt();
    let wrong_at = |step: u32| {
        let received = (f64::from(step) + 0.5) * WIDTH;
        (1.0 - libm::pow(libm::erf(received / SQRT_2), 7.0)) * normal::density(received - distance) * WIDTH
    };
    normal::cumulative(-distance) + (0..100).map(wrong_at).sum::<f64>()
}

/// The bit error rate after decoding, by the union bound.
fn decoded(raw: f64, Code(k, free_distance, step, errors): Code) -> f64 {
    let base = (4.0 * raw * (1.0 - raw)).sqrt();
    let term =
        |(index, &errors): (i32, &u32)| f64::from(errors) * libm::pow(base, (free_distance + step * index).into());
    (0..).zip(errors).map(term).sum::<f64>() / (2.0 * k)
}
