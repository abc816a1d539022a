//! The link: one segment at a time, at the configured rate.
//!
//! Work is counted in nanobits (bits × 10⁹), so that work ÷ rate is nanoseconds, and the remainder can be carried.

use std::num::NonZeroU64;

use crate::config::Framing;
use crate::medium::Medium;
use crate::packet::Segment;
use crate::{Nanos, PipeConfig, SECOND, Totals};

pub(crate) const NANOBITS_PER_BYTE: u64 = 8 * SECOND;
/// A time that does not come, and to which a delay can still be added.
pub(crate) const NEVER: Nanos = 1 << 62;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Transmission {
    pub segment: Segment,
    pub ends: Nanos,
    pub gets_across: bool,
}

#[derive(Debug)]
pub(crate) struct Link {
    bucket: TokenBucket,
    framing: Framing,
    medium: Option<Box<Medium>>,
    /// The transmission's time is that of its bits and nothing else.
    is_serialising: bool,
    sending: Option<Transmission>,
}

impl Link {
    pub(crate) fn new(config: &PipeConfig, seed: u64) -> Self {
        let burst = u128::from(config.burst) * u128::from(NANOBITS_PER_BYTE);
        let bucket = TokenBucket { rate: config.bandwidth, burst, credit: burst, carry: 0, idle_since: 0 };
        Self {
            bucket,
            framing: config.framing,
            medium: Medium::new(config, seed),
            is_serialising: false,
            sending: None,
        }
    }

    /// The rest of the segment on the wire goes at the new rate, so a very slow link can be sped up at once. Where
    /// more than a rate is involved, it takes no longer than a new segment would.
    pub(crate) fn take_from(&mut self, now: Nanos, old: &mut Self) {
        self.bucket.idle_since = old.bucket.idle_since;
        let Some(sending) = old.sending.take() else { return };
        let left = sending.ends.saturating_sub(now);
        self.is_serialising = old.is_serialising && self.medium.is_none();
        let left = match old.bucket.rate.filter(|_| self.is_serialising) {
            Some(old_rate) => self.bucket.time_for(left * old_rate.get() + old.bucket.carry),
            None => left.min(self.send(now, sending.segment, &mut Totals::default()).0),
        };
        self.sending = Some(Transmission { ends: now + left, ..sending });
    }

    pub(crate) fn idle_since(&self) -> Nanos {
        self.bucket.idle_since
    }

    pub(crate) fn sending(&self) -> Option<&Transmission> {
        self.sending.as_ref()
    }

    /// Puts `segment` on the idle link.
    #[inline(always)]
    pub(crate) fn start(&mut self, now: Nanos, segment: Segment, totals: &mut Totals) {
        let (time, gets_across) = self.send(now, segment, totals);
        self.is_serialising = self.medium.is_none();
        self.sending = Some(Transmission { segment, ends: now + time, gets_across });
    }

    /// Takes the segment off the link if it has been sent by `now`.
    #[inline(always)]
    pub(crate) fn finish(&mut self, now: Nanos) -> Option<Transmission> {
        let sent = self.sending.take_if(|sending| sending.ends <= now)?;
        self.bucket.idle_since = sent.ends;
        Some(sent)
    }

    /// Takes back a segment that cannot go on before `until`.
    pub(crate) fn stall(&mut self, sent: Transmission, until: Nanos) {
        self.is_serialising = false;
        self.sending = Some(Transmission { ends: until, ..sent });
    }

    /// Keeps the segment that is being sent on the link until `until` at least.
    pub(crate) fn hold(&mut self, until: Nanos) {
        if let Some(sending) = self.sending.filter(|sending| sending.ends < until) {
            self.stall(sending, until);
        }
    }

    pub(crate) fn spoil(&mut self) {
        self.sending.iter_mut().for_each(|sending| sending.gets_across = false);
    }

    #[inline(always)]
    fn send(&mut self, now: Nanos, segment: Segment, totals: &mut Totals) -> (Nanos, bool) {
        let bytes = self.framing.on_wire(segment.bytes);
        match &mut self.medium {
            None => (self.bucket.send(now, bytes), true),
            Some(medium) => medium.send(now, bytes, &mut self.bucket, totals),
        }
    }
}

#[derive(Debug)]
pub(crate) struct TokenBucket {
    rate: Option<NonZeroU64>,
    /// The most credit that idle time can earn.
    burst: u128,
    credit: u128,
    /// Work that rounding left out of the last transmission, owed by the next.
    carry: u64,
    idle_since: Nanos,
}

impl TokenBucket {
    /// Returns the time that it takes.
    pub(crate) fn send(&mut self, now: Nanos, bytes: u32) -> Nanos {
        let work = self.spend_credit(now, u64::from(bytes) * NANOBITS_PER_BYTE);
        self.time_for(work)
    }

    /// Returns the work that credit does not cover.
    fn spend_credit(&mut self, now: Nanos, work: u64) -> u64 {
        let Some(rate) = self.rate.filter(|_| self.burst > 0) else { return work };
        let earned = u128::from(now - std::mem::replace(&mut self.idle_since, now)) * u128::from(rate.get());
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
