//! The twelve rates, and how long an attempt takes at each (IEEE 802.11-2016).

use super::Wifi;
use crate::{MICROSECOND, Nanos};

/// The MAC header, LLC/SNAP and the frame check sequence.
pub(super) const MAC_BYTES: u32 = 24 + 8 + 4;
const ACK_BYTES: u32 = 14;
const SIFS_US: u32 = 10;
const MOST_SLOTS: u32 = 1023;

/// A data rate in units of 500 kbit/s, as the standard counts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rate(pub(super) u32);

impl Rate {
    pub const ALL: [Self; 12] = [
        Self(2),
        Self(4),
        Self(11),
        Self(12),
        Self(18),
        Self(22),
        Self(24),
        Self(36),
        Self(48),
        Self(72),
        Self(96),
        Self(108),
    ];
    /// The lowest rate, which has no short preamble.
    pub const LOWEST: Self = Self(2);
    const LOWEST_OFDM: Self = Self(12);

    pub fn bits_per_second(self) -> u64 {
        u64::from(self.0) * 500_000
    }

    /// 802.11g's own rates, as against those of 802.11b.
    pub fn is_ofdm(self) -> bool {
        !matches!(self.0, 2 | 4 | 11 | 22)
    }

    fn frame_us(self, bytes: u32, long_preamble: bool) -> u32 {
        if self.is_ofdm() {
            // Preamble and header, 4 µs symbols that also hold 22 service and tail bits, and the signal extension.
            20 + 4 * (8 * bytes + 22).div_ceil(2 * self.0) + 6
        } else {
            (16 * bytes).div_ceil(self.0) + if long_preamble || self == Self::LOWEST { 192 } else { 96 }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    pub rate: Rate,
    long_preamble: bool,
    slot_us: u32,
    first_window: u32,
    /// DIFS before the frame, and SIFS and the ACK after it. A sender waits as long for an ACK that does not come.
    around_us: u32,
}

impl Timing {
    pub(super) fn new(rate: Rate, wifi: &Wifi) -> Self {
        let (slot_us, window, ack_rate) = if rate.is_ofdm() { (9, 15, Rate::LOWEST_OFDM) } else { (20, 31, rate) };
        let long_preamble = wifi.long_preamble.unwrap_or(false);
        let ack_us = wifi.ack_rate.unwrap_or(ack_rate).frame_us(ACK_BYTES, long_preamble);
        let around_us = (SIFS_US + 2 * slot_us) + SIFS_US + ack_us;
        Self { rate, long_preamble, slot_us, first_window: wifi.window.unwrap_or(window), around_us }
    }

    /// The most slots of backoff, after that many failures.
    pub(super) fn window(&self, failures: u32) -> u32 {
        (((self.first_window + 1) << failures.min(10)) - 1).min(MOST_SLOTS)
    }

    pub(super) fn attempt(&self, ip_bytes: u32, backoff_slots: u32) -> Nanos {
        let frame_us = self.rate.frame_us(ip_bytes + MAC_BYTES, self.long_preamble);
        Nanos::from(self.around_us + backoff_slots * self.slot_us + frame_us) * MICROSECOND
    }

    pub(super) fn mean_attempt(&self, ip_bytes: u32, failures: u32) -> f64 {
        (self.attempt(ip_bytes, 0) + self.attempt(ip_bytes, self.window(failures))) as f64 / 2.0
    }
}
