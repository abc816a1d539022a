//! The clocks.

use dummynet_model::{Nanos, SECOND};
use nix::time::ClockId;

/// Returns the time on the classifier's clock.
pub(crate) fn now() -> Nanos {
    read_clock(ClockId::CLOCK_MONOTONIC)
}

pub(crate) fn unix_now() -> i64 {
    read_clock(ClockId::CLOCK_REALTIME) as i64
}

/// What to add to a time of ours for the time since the Unix epoch.
pub(crate) fn unix_at_zero() -> i64 {
    unix_now() - now() as i64
}

pub(crate) fn read_clock(clock: ClockId) -> Nanos {
    let time = clock.now().expect("Linux has this clock");
    time.tv_sec() as u64 * SECOND + time.tv_nsec() as u64
}
