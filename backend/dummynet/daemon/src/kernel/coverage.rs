//! Which interfaces have the classifier, for threads other than the one that attaches it.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use dummynet_model::SliverId;
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::netlink::{LinkEvents, News};
use super::wires::Crossing;

/// Attaching takes tens of milliseconds an interface, and hundreds may appear at once. The backend would take an
/// engine that waited for them all to be stuck.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(crate) struct Covered {
    pub method: &'static str,
    pub interfaces: Vec<String>,
    pub problems: Vec<String>,
    pub lost_hook: Option<[i64; 2]>,
    /// What is wrong with wires, which concerns only the administrator.
    pub wire_problems: Vec<String>,
    /// The fitness of every interface, by name.
    pub fitness: BTreeMap<String, Fitness>,
}

/// Whether an interface can be an end of a wire.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fitness {
    Fit,
    HasAddress,
    IsPort,
    NotEthernet,
}

/// What the administrator's ruleset asks of the classifier and the interfaces.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct WantedAttachments {
    pub credentials: bool,
    pub transit: bool,
    /// The interfaces that rules name, among which may be a bridge's ports.
    pub named: Vec<String>,
    pub crossings: Vec<Crossing>,
}

#[derive(Default)]
struct State {
    covered: Covered,
    /// The interfaces that are slivers, by name.
    guests: BTreeMap<String, SliverId>,
    wanted: WantedAttachments,
    has_orders: bool,
    is_working: bool,
}

pub(crate) struct Coverage {
    pub(super) events: LinkEvents,
    /// Wakes the interfaces' thread when the guests or the wanted attachments change.
    pub(super) wakeup: EventFd,
    state: Mutex<State>,
    caught_up: Condvar,
}

impl Coverage {
    pub(super) fn new(events: LinkEvents) -> nix::Result<Self> {
        let wakeup = EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC)?;
        Ok(Self { events, wakeup, state: Mutex::default(), caught_up: Condvar::new() })
    }

    /// Waits a little for interfaces and addresses that appeared just before the call.
    pub(crate) fn await_news(&self) {
        let has_news = |state: &mut State| state.is_working || state.has_orders || self.events.are_pending();
        drop(self.caught_up.wait_timeout_while(self.lock(), PATIENCE, has_news));
    }

    pub(crate) fn covered(&self) -> Covered {
        self.lock().covered.clone()
    }

    /// The problems and the lost hook of [`Covered`], which is dear to copy whole.
    pub(crate) fn faults(&self) -> (Vec<String>, Option<[i64; 2]>) {
        self.await_news();
        let covered = &self.lock().covered;
        (covered.problems.clone(), covered.lost_hook)
    }

    pub(crate) fn fitness(&self, interface: &str) -> Option<Fitness> {
        self.lock().covered.fitness.get(interface).copied()
    }

    pub(super) fn set_guest(&self, interface: String, sliver: Option<SliverId>) {
        let mut state = self.lock();
        match sliver {
            Some(sliver) => state.guests.insert(interface, sliver),
            None => state.guests.remove(&interface),
        };
        self.ring(state);
    }

    pub(super) fn set_wanted(&self, wanted: WantedAttachments) {
        let mut state = self.lock();
        if state.wanted != wanted {
            state.wanted = wanted;
            self.ring(state);
        }
    }

    pub(super) fn wanted(&self) -> WantedAttachments {
        self.lock().wanted.clone()
    }

    fn ring(&self, mut state: MutexGuard<'_, State>) {
        state.has_orders = true;
        self.wakeup.write(1).ok();
    }

    pub(super) fn guest(&self, interface: &str) -> Option<SliverId> {
        self.lock().guests.get(interface).copied()
    }

    /// Follow it with [`Self::publish`].
    pub(super) fn take_news(&self) -> News {
        let mut state = self.lock();
        state.is_working = true;
        let has_orders = std::mem::take(&mut state.has_orders);
        self.wakeup.read().ok();
        drop(state);
        let news = self.events.drain();
        News { matters: news.matters || has_orders, ..news }
    }

    pub(super) fn publish(&self, covered: Covered) {
        let mut state = self.lock();
        (state.covered, state.is_working) = (covered, false);
        self.caught_up.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }
}
