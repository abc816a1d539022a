//! The classifier's maps of the node's addresses and interfaces, each kept equal to what was last found.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;
use aya::maps::lpm_trie::Key;
use aya::maps::{HashMap, LpmTrie, MapData};
use aya::{Ebpf, Pod};

use super::abi::{Kinds, mapped};
use super::take_map;
use crate::log;

/// A hash map of the kernel's, with a copy of what it holds.
struct Mirror<K, V> {
    map: HashMap<MapData, K, V>,
    held: BTreeMap<K, V>,
}

impl<K: Pod + Ord, V: Pod + PartialEq> Mirror<K, V> {
    fn new(bpf: &mut Ebpf, name: &str) -> Result<Self> {
        Ok(Self { map: take_map(bpf, name)?, held: BTreeMap::new() })
    }

    /// Returns the number of entries.
    fn set(&mut self, wanted: BTreeMap<K, V>) -> Result<u32> {
        self.held.retain(|key, _| {
            if !wanted.contains_key(key) {
                self.map.remove(key).ok();
            }
            wanted.contains_key(key)
        });
        for (key, value) in wanted {
            if self.held.get(&key) != Some(&value) {
                self.map.insert(key, value, 0)?;
                self.held.insert(key, value);
            }
        }
        Ok(self.held.len() as u32)
    }
}

pub(super) struct InterfaceTables {
    kinds: &'static Kinds,
    addresses: Mirror<[u8; 16], u8>,
    /// The sliver behind each interface, and the interface's roles, by index.
    guests: Mirror<u32, [u32; 2]>,
    devices: Mirror<u32, u32>,
    route_map: LpmTrie<MapData, [u8; 16], u8>,
    /// The local routes, each with the length of its prefix.
    routes: BTreeSet<(u32, [u8; 16])>,
}

impl InterfaceTables {
    pub(super) fn new(bpf: &mut Ebpf, kinds: &'static Kinds) -> Result<Self> {
        Ok(Self {
            kinds,
            addresses: Mirror::new(bpf, "local_addresses")?,
            guests: Mirror::new(bpf, "guests")?,
            devices: Mirror::new(bpf, "devices")?,
            route_map: take_map(bpf, "local_routes")?,
            routes: BTreeSet::new(),
        })
    }

    pub(super) fn set_local(&mut self, addresses: impl Iterator<Item = IpAddr>, routes: &[(IpAddr, u8)]) {
        if let Err(error) = self.addresses.set(addresses.map(|address| (mapped(address).to_be_bytes(), 1)).collect()) {
            log(&format!("an address is left out: {error}"));
        }
        // Most such routes only repeat an address, or are for 127.0.0.0/8, which the classifier knows.
        let is_loopback = |network: IpAddr| network.is_ipv4() && network.is_loopback();
        let prefixes = routes.iter().filter(|route| !is_loopback(route.0)).map(|&(network, length)| {
            (u32::from(length) + if network.is_ipv4() { 96 } else { 0 }, mapped(network).to_be_bytes())
        });
        let is_new = |(length, network): &(u32, [u8; 16])| *length < 128 || !self.addresses.held.contains_key(network);
        let routes: BTreeSet<_> = prefixes.filter(is_new).collect();
        for &(length, network) in self.routes.difference(&routes) {
            self.route_map.remove(&Key::new(length, network)).ok();
        }
        for &(length, network) in routes.difference(&self.routes) {
            if let Err(error) = self.route_map.insert(&Key::new(length, network), 1, 0) {
                log(&format!("a local route is left out: {error}"));
            }
        }
        self.kinds.local_routes.store(routes.len() as u32, SeqCst);
        self.routes = routes;
    }

    pub(super) fn set_guests(&mut self, guests: BTreeMap<u32, [u32; 2]>) -> Result<()> {
        self.kinds.guests.store(self.guests.set(guests)?, SeqCst);
        Ok(())
    }

    pub(super) fn has_guest(&self, interface: u32) -> bool {
        self.guests.held.contains_key(&interface)
    }

    pub(super) fn set_devices(&mut self, traits: BTreeMap<u32, u32>) -> Result<()> {
        self.kinds.devices.store(self.devices.set(traits)?, SeqCst);
        Ok(())
    }
}
