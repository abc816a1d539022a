//! The wire: one segment at a time, at the configured rate.
//!
//! Work is counted in nanobits (bits × 10⁹), so that work ÷ rate is nanoseconds, and the remainder can be carried.

use std::num::NonZeroU64;

use crate::packet::Segment;
use crate::{Nanos, PipeConfig, SECOND};

const NANOBITS_PER_BYTE: u64 = 8 * SECOND;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Transmission {
    pub segment: Segment,
    pub ends: Nanos,
}

#[derive(Debug)]
pub(crate) struct Link {
    rate: Option<NonZeroU64>,
    /// The most credit that idle time can earn.
    burst: u128,
    credit: u128,
    /// Work that rounding left out of the last transmission, owed by the next.
    carry: u64,
    idle_since: Nanos,
    sending: Option<Transmission>,
}

impl Link {
    pub(crate) fn new(config: &PipeConfig) -> Self {
        let burst = u128::from(config.burst) * u128::from(NANOBITS_PER_BYTE);
        Self { rate: config.bandwidth, burst, credit: burst, carry: 0, idle_since: 0, sending: None }
    }

    /// The rest of the segment on the wire goes at the new rate, so a very slow link can be sped up at once.
    pub(crate) fn reconfigure(&mut self, now: Nanos, config: &PipeConfig) {
        let old = std::mem::replace(self, Self::new(config));
        if let (Some(sending), Some(old_rate)) = (old.sending, old.rate) {
            let work = (sending.ends - now) * old_rate.get() + old.carry;
            self.sending = Some(Transmission { ends: now + self.time_for(work), ..sending });
        }
    }

    pub(crate) fn sending(&self) -> Option<Transmission> {
        self.sending
    }

    /// Puts `segment` on the idle wire.
    pub(crate) fn start(&mut self, now: Nanos, segment: Segment) {
        let work = self.spend_credit(now, u64::from(segment.bytes) * NANOBITS_PER_BYTE);
        self.sending = Some(Transmission { segment, ends: now + self.time_for(work) });
    }

    /// Takes the segment off the wire if it has been sent by `now`.
    pub(crate) fn finish(&mut self, now: Nanos) -> Option<Transmission> {
        let sent = self.sending.take_if(|sending| sending.ends <= now)?;
        self.idle_since = sent.ends;
        Some(sent)
    }

    /// Returns the work that credit does not cover.
    fn spend_credit(&mut self, now: Nanos, work: u64) -> u64 {
        let Some(rate) = self.rate.filter(|_| self.burst > 0) else { return work };
        let earned = u128::from(now - self.idle_since) * u128::from(rate.get());
        let credit = (self.credit + earned).min(self.burst);
        let covered = credit.min(work.into());
        self.credit = credit - covered;
        work - covered as u64
    }

    fn time_for(&mut self, work: u64) -> Nanos {
        let Some(rate) = self.rate else { return 0 };
        let owed = work + self.carry;
        self.carry = owed % rate;
        owed / rate
    }
}
