//! What a link could have carried, what it did carry, and how long that waited: the figures that a paper quotes.

use serde::{Deserialize, Serialize};

use crate::components::Components;
use crate::trace::Player;
use crate::{Nanos, SECOND, Waits};

/// Sums over the active time, which runs from the first arrival until the link has done with the last.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Performance {
    pub active_ns: Nanos,
    pub carried_bytes: u64,
    /// The IP bytes of the full packets that the link could have carried.
    pub capacity_bytes: u64,
    /// Whether it had no limit for some of that time.
    pub was_unlimited: bool,
    pub waits: Waits,
}

/// A stretch of time, and the link's capacity in it, which is infinite without a limit.
#[derive(Clone, Copy, Debug, Default)]
struct Stretch {
    time: Nanos,
    bytes: f64,
}

impl Stretch {
    fn extended(self, from: Nanos, to: Nanos, capacity: impl Fn(Nanos, Nanos) -> f64) -> Self {
        if to <= from {
            return self;
        }
        Self { time: self.time + (to - from), bytes: self.bytes + capacity(from, to) }
    }
}

/// Sums a link's capacity only when its settings change or someone asks, so that a packet pays nothing for that.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    /// The time up to which the two sums go; `None` before the first arrival.
    settled_at: Option<Nanos>,
    last_arrival: Nanos,
    /// The sum until the latest activity.
    active: Stretch,
    /// The sum with the idle time after that, which counts only once more traffic comes.
    elapsed: Stretch,
    /// What the pipe's totals had carried before the active time.
    earlier_bytes: u64,
    pub waits: Waits,
}

impl Meter {
    /// Goes on from stored figures. `carried_bytes` are those of the pipe's totals.
    pub(crate) fn resume(stored: Performance, carried_bytes: u64) -> Self {
        let bytes = if stored.was_unlimited { f64::INFINITY } else { stored.capacity_bytes as f64 };
        let active = Stretch { time: stored.active_ns, bytes };
        let earlier_bytes = carried_bytes.saturating_sub(stored.carried_bytes);
        Self { active, elapsed: active, earlier_bytes, waits: stored.waits, ..Self::default() }
    }

    #[inline(always)]
    pub(crate) fn note_arrival(&mut self, now: Nanos) {
        self.settled_at.get_or_insert(now);
        self.last_arrival = now;
    }

    /// Brings the sums up to `now`. `capacity` gives the bytes between two times since the last call.
    pub(crate) fn settle(&mut self, now: Nanos, link_idle_since: Nanos, capacity: impl Fn(Nanos, Nanos) -> f64) {
        let Some(from) = self.settled_at else { return };
        self.active = self.until_last_activity(link_idle_since, &capacity);
        self.elapsed = self.elapsed.extended(from, now, &capacity);
        self.settled_at = Some(now.max(from));
    }

    /// Returns the time since the first arrival, and the capacity in it, idle time included.
    pub(crate) fn elapsed(&self, now: Nanos, capacity: impl Fn(Nanos, Nanos) -> f64) -> (Nanos, f64) {
        let Stretch { time, bytes } = self.elapsed.extended(self.settled_at.unwrap_or(now), now, capacity);
        (time, bytes)
    }

    pub(crate) fn read(
        &self,
        carried_bytes: u64,
        link_idle_since: Nanos,
        capacity: impl Fn(Nanos, Nanos) -> f64,
    ) -> Performance {
        let Stretch { time, bytes } = self.until_last_activity(link_idle_since, capacity);
        Performance {
            active_ns: time,
            carried_bytes: carried_bytes.saturating_sub(self.earlier_bytes),
            capacity_bytes: if bytes.is_finite() { bytes.round() as u64 } else { 0 },
            was_unlimited: bytes.is_infinite(),
            waits: self.waits.clone(),
        }
    }

    fn until_last_activity(&self, link_idle_since: Nanos, capacity: impl Fn(Nanos, Nanos) -> f64) -> Stretch {
        let last = self.last_arrival.max(link_idle_since);
        match self.settled_at {
            Some(from) if last >= from => self.elapsed.extended(from, last, capacity),
            _ => self.active,
        }
    }
}

/// Returns what gives the IP bytes of full packets that a link with these settings carries between two times.
pub(crate) fn capacity_of(components: &Components, player: Option<&Player>) -> impl Fn(Nanos, Nanos) -> f64 {
    move |from, to| {
        let at_rate = |rate: Option<u64>| {
            rate.map_or(f64::INFINITY, |bits| bits as f64 / 8.0 * (to - from) as f64 / SECOND as f64)
        };
        // An idle pipe steps through states without taking on their components.
        if let Some(state) = player.and_then(Player::forecast_of_state) {
            return at_rate(state.rate);
        }
        let config = &components.config;
        match player.and_then(|player| player.recorded_capacity(from, to)).filter(|_| config.outage.is_none()) {
            Some(on_wire) => {
                let share_of_ip = f64::from(config.mtu) / f64::from(config.framing.on_wire(config.mtu));
                on_wire.min(at_rate(config.bandwidth.map(Into::into))) * share_of_ip
            }
            None => at_rate(components.mean_rate),
        }
    }
}
