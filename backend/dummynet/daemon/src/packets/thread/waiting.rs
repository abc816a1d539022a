//! How a packet thread waits for its next deadline, for packets, and for other threads.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use dummynet_model::Nanos;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::EventFd;

use super::clock::now;
use super::pacer::{Pacer, Wait};

/// Waits for a deadline by sleeping or spinning. `sleep` is given how long to sleep and when that ends, and answers as
/// [`sleep`] does.
pub(crate) fn wait_for(deadline: Nanos, pacer: &mut Pacer, sleep: impl FnOnce(Nanos, Nanos) -> bool) {
    let began = now();
    if deadline <= began {
        return;
    }
    match pacer.plan(began, deadline) {
        Wait::Spin => {
            while now() < deadline {
                std::hint::spin_loop();
            }
        }
        Wait::SleepUntil(time) => {
            if sleep(time - began, time) {
                pacer.note_overrun(now().saturating_sub(time));
            }
        }
    }
}

/// Sleeps until a packet or a wake-up comes. Returns true if the time ran out first.
pub(crate) fn sleep(packets: BorrowedFd, wakeup: &EventFd, at_most: Option<Nanos>) -> bool {
    let mut sources = [packets, wakeup.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
    let woken = ppoll(&mut sources, at_most.map(|time| Duration::from_nanos(time).into()), None);
    if sources[1].any() == Some(true) {
        wakeup.read().ok();
    }
    woken == Ok(0)
}
