//! Keeps the classifier on every interface, and tells it the node's addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Context, Result};
use aya::maps::{HashMap, MapData};

use super::abi::{Kinds, mapped};
use super::coverage::{Coverage, Covered};
use super::hooks::{Hook, Hooks};
use super::netlink::{self, Link};
use crate::log;

/// A packet that crosses a port of these crosses the device above it too, which is where sockets bind.
const UPPER_DEVICES: [&str; 3] = ["bridge", "bond", "team"];

pub(super) type AddressMap = HashMap<MapData, [u8; 16], u8>;
/// By index: the sliver behind the interface, and whether that is a port.
pub(super) type GuestMap = HashMap<MapData, u32, [u32; 2]>;

pub(crate) struct Interfaces {
    /// By index: the name, and the hook or why there is none.
    known: BTreeMap<u32, (String, Result<Option<Hook>, String>)>,
    hooks: Hooks,
    addresses: BTreeSet<[u8; 16]>,
    address_map: AddressMap,
    guests: BTreeMap<u32, [u32; 2]>,
    guest_map: GuestMap,
    kinds: &'static Kinds,
    pub coverage: Arc<Coverage>,
}

impl Interfaces {
    pub(super) fn new(
        hooks: Hooks,
        coverage: Arc<Coverage>,
        address_map: AddressMap,
        guest_map: GuestMap,
        kinds: &'static Kinds,
    ) -> Result<Self> {
        let (known, addresses, guests) = Default::default();
        let mut interfaces = Self { known, hooks, addresses, address_map, guests, guest_map, kinds, coverage };
        interfaces.scan().context("cannot list the interfaces")?;
        interfaces.publish();
        Ok(interfaces)
    }

    pub(crate) fn catch_up(&mut self) {
        for index in self.coverage.take_news() {
            self.known.remove(&index);
        }
        if let Err(error) = self.scan() {
            log(&format!("cannot follow the interfaces: {error:#}"));
        }
        self.publish();
    }

    pub(crate) fn detach_all(&mut self) {
        self.known.clear();
    }

    fn publish(&self) {
        let attached = self.known.values().filter(|(_, hook)| matches!(hook, Ok(Some(_))));
        let problem = |(name, hook): &(String, Result<Option<Hook>, String>)| match hook {
            Ok(Some(Hook { comes_late: true, .. })) => Some(format!(
                "a tc filter on {name} runs before the classifier, so it sees packets twice and may keep them from \
                 emulation; give it a priority above 1, and restart the engine"
            )),
            other => other.as_ref().err().cloned(),
        };
        self.coverage.publish(Covered {
            method: if self.hooks.uses_tcx { "tcx" } else { "clsact" },
            interfaces: attached.map(|(name, _)| name.clone()).collect(),
            problems: self.known.values().filter_map(problem).collect(),
        });
    }

    fn scan(&mut self) -> Result<()> {
        let addresses: BTreeSet<_> = netlink::addresses()?.into_iter().map(|ip| mapped(ip).to_be_bytes()).collect();
        for gone in self.addresses.difference(&addresses) {
            self.address_map.remove(gone).ok();
        }
        for new in addresses.difference(&self.addresses) {
            self.address_map.insert(new, 1, 0).unwrap_or_else(|error| log(&format!("an address is left out: {error}")));
        }
        self.addresses = addresses;

        let links = netlink::links()?;
        self.list_guests(&links)?;
        let mut before = std::mem::take(&mut self.known);
        for link in links {
            if is_port(&link) && !self.guests.contains_key(&link.index) || link.index == self.hooks.device.index {
                continue;
            }
            let hook = match before.remove(&link.index).map(|(_, hook)| hook) {
                Some(Ok(hook)) => Ok(hook),
                earlier => self.hooks.attach(&link).map_err(|error| {
                    let problem = format!("traffic on {} is not emulated: {error:#}", link.name);
                    if earlier.is_none() {
                        log(&problem);
                    }
                    problem
                }),
            };
            self.known.insert(link.index, (link.name, hook));
        }
        Ok(())
    }

    fn list_guests(&mut self, links: &[Link]) -> Result<()> {
        let guest = |link: &Link| Some((link.index, [self.coverage.guest(&link.name)?, is_port(link).into()]));
        let guests: BTreeMap<_, _> = links.iter().filter_map(guest).collect();
        for gone in self.guests.keys().filter(|index| !guests.contains_key(index)) {
            self.guest_map.remove(gone).ok();
        }
        for (index, guest) in guests.iter().filter(|&(index, guest)| self.guests.get(index) != Some(guest)) {
            self.guest_map.insert(index, guest, 0)?;
        }
        self.kinds.guests.store(guests.len() as u32, SeqCst);
        self.guests = guests;
        Ok(())
    }

    /// One of these is readable when there is something to catch up on.
    pub(crate) fn sources(&self) -> [BorrowedFd<'_>; 2] {
        [self.coverage.events.as_fd(), self.coverage.bell.as_fd()]
    }
}

fn is_port(link: &Link) -> bool {
    link.port_of.as_deref().is_some_and(|upper| UPPER_DEVICES.contains(&upper))
}
