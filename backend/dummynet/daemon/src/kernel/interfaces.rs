//! Keeps the classifier on every interface, and tells it the node's addresses.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use aya::maps::{HashMap, MapData};

use super::abi::mapped;
use super::hooks::{Hook, Hooks};
use super::netlink::{self, LinkEvents};
use crate::log;

/// A packet that crosses a port of these crosses the device above it too, which is where sockets bind.
const UPPER_DEVICES: [&str; 3] = ["bridge", "bond", "team"];

pub(super) type AddressMap = HashMap<MapData, [u8; 16], u8>;

pub(crate) struct Interfaces {
    /// By index: the name, and the hook or why there is none.
    known: BTreeMap<u32, (String, Result<Option<Hook>, String>)>,
    hooks: Hooks,
    addresses: BTreeSet<[u8; 16]>,
    address_map: AddressMap,
    events: LinkEvents,
}

impl Interfaces {
    pub(super) fn new(hooks: Hooks, address_map: AddressMap, events: LinkEvents) -> Result<Self> {
        let mut interfaces = Self { known: BTreeMap::new(), hooks, addresses: BTreeSet::new(), address_map, events };
        interfaces.scan().context("cannot list the interfaces")?;
        Ok(interfaces)
    }

    pub(crate) fn catch_up(&mut self) {
        let Some(removed) = self.events.drain() else { return };
        for index in removed {
            self.known.remove(&index);
        }
        if let Err(error) = self.scan() {
            log(&format!("cannot follow the interfaces: {error:#}"));
        }
    }

    pub(crate) fn detach_all(&mut self) {
        self.known.clear();
    }

    pub(crate) fn method(&self) -> &'static str {
        if self.hooks.uses_tcx { "tcx" } else { "clsact" }
    }

    pub(crate) fn attached(&self) -> Vec<String> {
        self.known.values().filter(|(_, hook)| matches!(hook, Ok(Some(_)))).map(|(name, _)| name.clone()).collect()
    }

    pub(crate) fn problems(&self) -> Vec<String> {
        self.known.values().filter_map(|(_, hook)| hook.as_ref().err().cloned()).collect()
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
        let mut before = std::mem::take(&mut self.known);
        for link in links {
            let is_port = link.port_of.as_deref().is_some_and(|upper| UPPER_DEVICES.contains(&upper));
            if is_port || link.index == self.hooks.device.index {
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
}
