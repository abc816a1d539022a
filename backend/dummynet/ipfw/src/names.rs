//! Names of hosts, services and accounts. Only the command line resolves them; the engine never waits for a server.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::LazyLock;

use nix::unistd::{Group, User};

/// By default, it knows no name.
pub trait Names {
    fn host(&self, _name: &str) -> Vec<IpAddr> {
        Vec::new()
    }

    fn service(&self, _name: &str) -> Option<u16> {
        None
    }

    fn user(&self, _name: &str) -> Option<u32> {
        None
    }

    fn group(&self, _name: &str) -> Option<u32> {
        None
    }
}

pub struct NumericOnly;

impl Names for NumericOnly {}

/// The machine's resolver, accounts and `/etc/services`.
pub struct SystemNames;

static SERVICES: LazyLock<HashMap<String, u16>> = LazyLock::new(|| {
    let mut services = HashMap::new();
    for line in std::fs::read_to_string("/etc/services").unwrap_or_default().lines().rev() {
        let fields: Vec<_> = line.split('#').next().unwrap_or_default().split_whitespace().collect();
        if let Some(port) = fields.get(1).and_then(|field| field.split_once('/')?.0.parse::<u16>().ok()) {
            services.extend(fields.iter().map(|name| (name.to_string(), port)));
        }
    }
    services
});

impl Names for SystemNames {
    fn host(&self, name: &str) -> Vec<IpAddr> {
        let mut addresses: Vec<_> = (name, 0).to_socket_addrs().into_iter().flatten().map(|found| found.ip()).collect();
        addresses.sort();
        addresses.dedup();
        addresses
    }

    fn service(&self, name: &str) -> Option<u16> {
        SERVICES.get(name).copied()
    }

    fn user(&self, name: &str) -> Option<u32> {
        Some(User::from_name(name).ok()??.uid.as_raw())
    }

    fn group(&self, name: &str) -> Option<u32> {
        Some(Group::from_name(name).ok()??.gid.as_raw())
    }
}
