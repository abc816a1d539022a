//! An 802.11b or g channel, after Carbone and Rizzo, section 4: the MAC's timing, and errors from noise.

mod noise;
mod radio;
mod rate;

pub use noise::{SNR_RANGE, survival};
pub(crate) use radio::Radio;
pub use rate::Rate;

use crate::{MILLISECOND, Nanos};

/// Thousandths of a decibel.
pub type MilliDecibels = i32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RateChoice {
    Fixed(Rate),
    /// Whichever carries most at the signal of the moment.
    Auto,
}

/// The settings of an 802.11 link. Unless told otherwise, 802.11b has the short preamble and ACKs at the data rate, and
/// 802.11g ACKs at 6 Mbit/s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wifi {
    /// The data rate, or `None` for a link that is not 802.11.
    pub rate: Option<RateChoice>,
    pub long_preamble: Option<bool>,
    pub ack_rate: Option<Rate>,
    /// The most slots that a first attempt backs off.
    pub window: Option<u32>,
    /// The signal-to-noise ratio, or `None` for no noise.
    pub snr: Option<MilliDecibels>,
    /// The deviation of the SNR, which is normal in decibels.
    pub fading: MilliDecibels,
    /// The time from one independent SNR to the next.
    pub coherence: Option<Nanos>,
}

impl Wifi {
    /// Returns the coherence time. By default that is about the time in which a walker moves one wavelength at 2.4 GHz.
    pub(crate) fn coherence(&self) -> Nanos {
        self.coherence.unwrap_or(100 * MILLISECOND)
    }
}
