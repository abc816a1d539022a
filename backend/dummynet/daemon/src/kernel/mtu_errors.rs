//! Sends the ICMP errors of links with a path MTU, on a thread of its own.
//!
//! The kernel would remember such an MTU for ten minutes, for every user's traffic to that address. So while an error
//! is delivered, what the kernel learns is made to expire at once. The socket still gets its error.

use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use anyhow::Result;

use super::abi::{BATCH, Origin};
use super::node_settings::{self, NodeSettings};
use super::{Injector, WitnessSocket, privileges};
use crate::packets::{Handling, MtuError, Piece, Witnesses};

/// The most errors that may wait. Past this they are lost, as a router's are past its rate limit.
const MOST_WAITING: usize = 1024;
const EXPIRY_IPV4: &str = "net/ipv4/route/mtu_expires";
const EXPIRY_IPV6: &str = "net/ipv6/route/mtu_expires";
const IN_THE_PAST: &str = "-1";
/// The setting that forgets all path MTUs. Before Linux 5.17 only the first network namespace has IPv4's expiry, so the
/// others need this.
const FLUSH_IPV4: &str = "net/ipv4/route/flush";
/// The kernel is given this many pauses to work off its backlog.
const PAUSES: usize = 1000;
const PAUSE: Duration = Duration::from_micros(100);

#[derive(Clone)]
pub(crate) struct MtuErrors(SyncSender<MtuError>);

impl MtuErrors {
    pub(crate) fn spawn(injector: Injector, witnesses: WitnessSocket, settings: Arc<NodeSettings>) -> Result<Self> {
        let (sender, errors) = mpsc::sync_channel(MOST_WAITING);
        let mut error_sender = ErrorSender { injector, witnesses, settings };
        std::thread::Builder::new().name("mtu-errors".into()).spawn(move || {
            if privileges::keep_only(privileges::FOR_PACKETS).is_ok() {
                while let Ok(first) = errors.recv() {
                    error_sender.deliver(&Vec::from_iter([first].into_iter().chain(errors.try_iter().take(BATCH - 1))));
                }
            }
        })?;
        Ok(Self(sender))
    }

    pub(crate) fn send(&self, error: MtuError) {
        self.0.try_send(error).ok();
    }
}

struct ErrorSender {
    injector: Injector,
    witnesses: WitnessSocket,
    settings: Arc<NodeSettings>,
}

impl ErrorSender {
    fn deliver(&mut self, errors: &[MtuError]) {
        let has_version = |ipv6| errors.iter().any(|error| error.origin.has(Origin::IPV6) == ipv6);
        let must_flush = has_version(false) && self.settings.set_sysctl(EXPIRY_IPV4, IN_THE_PAST).is_err();
        if has_version(true) {
            self.settings.set_sysctl(EXPIRY_IPV6, IN_THE_PAST).ok();
        }
        self.injector.send(errors.iter().map(|error| (&error.origin, Piece::of_frame(&error.frame), Handling::Plain)));
        self.await_delivery();
        if must_flush {
            std::fs::write(node_settings::sysctl(FLUSH_IPV4), "1").ok();
        }
        self.settings.restore_sysctl(EXPIRY_IPV4);
        self.settings.restore_sysctl(EXPIRY_IPV6);
    }

    fn await_delivery(&mut self) {
        let witness = self.witnesses.send();
        for _ in 0..PAUSES {
            if self.witnesses.arrival(witness).is_some() {
                return;
            }
            std::thread::sleep(PAUSE);
        }
    }
}
