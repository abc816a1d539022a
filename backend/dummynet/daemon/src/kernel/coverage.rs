//! Which interfaces have the classifier, for threads other than the one that attaches it.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use super::netlink::LinkEvents;

/// Attaching takes tens of milliseconds an interface, and hundreds may appear at once. The backend would take an
/// engine that waited for them all to be stuck.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(crate) struct Covered {
    pub interfaces: Vec<String>,
    pub problems: Vec<String>,
}

pub(crate) struct Coverage {
    pub method: &'static str,
    pub(super) events: LinkEvents,
    /// With whether news is being worked through.
    state: Mutex<(Covered, bool)>,
    caught_up: Condvar,
}

impl Coverage {
    pub(super) fn new(events: LinkEvents, method: &'static str) -> Self {
        Self { method, events, state: Mutex::default(), caught_up: Condvar::new() }
    }

    /// Waits a little for interfaces and addresses that appeared just before the call.
    pub(crate) fn await_news(&self) {
        drop(self.caught_up.wait_timeout_while(self.lock(), PATIENCE, |(_, busy)| *busy || self.events.are_pending()));
    }

    pub(crate) fn covered(&self) -> Covered {
        self.lock().0.clone()
    }

    /// Returns the interfaces that went away. Follow it with [`Self::publish`].
    pub(super) fn take_news(&self) -> Vec<u32> {
        self.lock().1 = true;
        self.events.drain()
    }

    pub(super) fn publish(&self, covered: Covered) {
        *self.lock() = (covered, false);
        self.caught_up.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, (Covered, bool)> {
        self.state.lock().expect("a panic ends the process")
    }
}
