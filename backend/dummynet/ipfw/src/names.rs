//! Host and service names. Only the command line resolves them; the engine never waits for a name server.

use std::net::{IpAddr, ToSocketAddrs};

pub trait Names {
    /// Empty if the name is unknown.
    fn host(&self, name: &str) -> Vec<IpAddr>;
    fn service(&self, name: &str) -> Option<u16>;
}

/// Knows no name.
pub struct NumericOnly;

impl Names for NumericOnly {
    fn host(&self, _: &str) -> Vec<IpAddr> {
        Vec::new()
    }

    fn service(&self, _: &str) -> Option<u16> {
        None
    }
}

/// The machine's resolver and `/etc/services`.
pub struct SystemNames;

impl Names for SystemNames {
    fn host(&self, name: &str) -> Vec<IpAddr> {
        let mut addresses: Vec<_> = (name, 0).to_socket_addrs().into_iter().flatten().map(|found| found.ip()).collect();
        addresses.sort();
        addresses.dedup();
        addresses
    }

    fn service(&self, name: &str) -> Option<u16> {
        std::fs::read_to_string("/etc/services").ok()?.lines().find_map(|line| {
            let fields: Vec<_> = line.split('#').next()?.split_whitespace().collect();
            let port = fields.get(1)?.split_once('/')?.0.parse().ok()?;
            fields.contains(&name).then_some(port)
        })
    }
}
