//! Tells systemd that the engine serves, and that it still does.

use std::env;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use crate::log;

pub(crate) fn notify(state: &str) {
    let Ok(place) = env::var("NOTIFY_SOCKET") else { return };
    let address =
        place.strip_prefix('@').map_or_else(|| SocketAddr::from_pathname(&place), SocketAddr::from_abstract_name);
    if let Err(error) = address.and_then(|address| UnixDatagram::unbound()?.send_to_addr(state.as_bytes(), &address)) {
        log(&format!("cannot notify systemd at {place}: {error}"));
    }
}

/// Feeds the unit's watchdog, if it has one, each time that `prove_alive` returns. A stuck engine is then replaced.
pub(crate) fn feed_watchdog(prove_alive: impl Fn() + Send + 'static) {
    let Some(microseconds) = env::var("WATCHDOG_USEC").ok().and_then(|text| text.parse().ok()) else { return };
    std::thread::spawn(move || {
        loop {
            prove_alive();
            notify("WATCHDOG=1");
            std::thread::sleep(Duration::from_micros(microseconds) / 4);
        }
    });
}
