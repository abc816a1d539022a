//! One attempt to send a frame: the signal of the moment, the rate for it, the backoff and the chance of an error.

use super::noise::{NoiseTable, SNR_RANGE};
use super::rate::{MAC_BYTES, Timing};
use super::{MilliDecibels, Rate, RateChoice, Wifi};
use crate::Nanos;
use crate::normal::{TABLES, UNIT, Wander};
use crate::random::{Odds, Random, Stream};

/// `wifi auto` chooses anew for each such step of the SNR.
const CHOICE_STEP: MilliDecibels = 250;

#[derive(Clone, Copy, Debug)]
struct Mode {
    /// The least SNR at which this mode is chosen.
    from: MilliDecibels,
    timing: Timing,
    noise: Option<NoiseTable>,
}

impl Mode {
    fn failure(&self, snr: MilliDecibels, ip_bytes: u32) -> Odds {
        self.noise.map_or(Odds::NEVER, |noise| noise.at(snr).over(ip_bytes + MAC_BYTES))
    }
}

#[derive(Debug)]
pub(crate) struct Radio {
    /// The modes, in order of rising `from`.
    modes: Vec<Mode>,
    mean_snr: MilliDecibels,
    fading: MilliDecibels,
    wander: Option<Wander>,
}

impl Radio {
    /// Builds a link's radio, or `None` for a link that is not 802.11. Rates are chosen for packets of `full_bytes`.
    pub(crate) fn new(wifi: &Wifi, full_bytes: u32, seed: u64) -> Option<Self> {
        let mode = |rate| Mode {
            from: MilliDecibels::MIN,
            timing: Timing::new(rate, wifi),
            noise: wifi.snr.map(|_| NoiseTable::of(rate)),
        };
        let modes = match wifi.rate? {
            RateChoice::Fixed(rate) => vec![mode(rate)],
            RateChoice::Auto => best_modes(&Rate::ALL.map(mode), full_bytes),
        };
        let wander = || Wander::new(wifi.coherence(), Random::new(seed, Stream::Fading));
        Some(Self {
            modes,
            mean_snr: wifi.snr.unwrap_or(*SNR_RANGE.end()),
            fading: wifi.fading,
            wander: (wifi.fading > 0).then(wander),
        })
    }

    /// How long it holds the channel, and the chance that noise spoils it.
    pub(crate) fn attempt(&mut self, now: Nanos, ip_bytes: u32, failures: u32, random: &mut Random) -> (Nanos, Odds) {
        let faded = self.wander.as_mut().map_or(0, |wander| wander.at(now) * i64::from(self.fading) / UNIT);
        let snr = self.mean_snr + faded as MilliDecibels;
        let mode = self.mode_at(snr);
        let backoff = random.below(u64::from(mode.timing.window(failures)) + 1) as u32;
        (mode.timing.attempt(ip_bytes, backoff), mode.failure(snr, ip_bytes))
    }

    /// Returns, for equally likely signals, the mean time of an attempt after so many failures, and the chance of an
    /// error.
    pub(crate) fn outlook(&self, ip_bytes: u32) -> impl Iterator<Item = (impl Fn(u32) -> f64, f64)> {
        const ONE_IN: usize = 16;
        let deviations: &[f64] = if self.fading > 0 { &TABLES.quantiles[ONE_IN / 2..] } else { &[0.0] };
        deviations.iter().step_by(ONE_IN).map(move |z| {
            let snr = self.mean_snr + (z * f64::from(self.fading)) as MilliDecibels;
            let mode = self.mode_at(snr);
            (move |failures| mode.timing.mean_attempt(ip_bytes, failures), mode.failure(snr, ip_bytes).as_f64())
        })
    }

    fn mode_at(&self, snr: MilliDecibels) -> &Mode {
        &self.modes[self.modes.iter().filter(|mode| mode.from <= snr).count() - 1]
    }
}

/// Chooses for each range of the SNR the mode whose first attempts carry most. Where none carries anything, it is the
/// slowest.
fn best_modes(all: &[Mode], full_bytes: u32) -> Vec<Mode> {
    let mut chosen = vec![all[0]];
    for snr in SNR_RANGE.step_by(CHOICE_STEP as usize) {
        let carried =
            |mode: &Mode| (1.0 - mode.failure(snr, full_bytes).as_f64()) / mode.timing.mean_attempt(full_bytes, 0);
        let best = all.iter().fold(&all[0], |best, mode| if carried(mode) > carried(best) { mode } else { best });
        if chosen.last().is_some_and(|last| last.timing.rate != best.timing.rate) {
            chosen.push(Mode { from: snr, ..*best });
        }
    }
    chosen
}
