//! Keeps the classifier on every interface, and tells it the node's addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Context, Result};
use aya::maps::{HashMap, MapData};
use dummynet_model::rule::names_interface;

use super::abi::{Kinds, mapped, role};
use super::coverage::{Coverage, Covered, Fitness};
use super::hooks::{Hook, Hooks};
use super::netlink::{self, Link};
use super::wires::Wires;
use crate::log;
use crate::packets::Surroundings;

/// The backend's VXLAN device, which carries topologies between machines.
const TUNNEL: &str = "netconfig0";

/// A packet that crosses a port of these crosses the device above it too, which is where sockets bind.
const UPPER_DEVICES: [&str; 3] = ["bridge", "bond", "team"];

pub(super) type AddressMap = HashMap<MapData, [u8; 16], u8>;
/// By index: the sliver behind the interface, and its roles.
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
    wires: Wires,
    fitness: BTreeMap<String, Fitness>,
    pub surroundings: Surroundings,
    pub coverage: Arc<Coverage>,
}

impl Interfaces {
    pub(super) fn new(
        hooks: Hooks,
        coverage: Arc<Coverage>,
        address_map: AddressMap,
        guest_map: GuestMap,
        kinds: &'static Kinds,
        wires: Wires,
    ) -> Result<Self> {
        let (known, addresses, guests, fitness, surroundings) = Default::default();
        let mut interfaces = Self {
            known,
            hooks,
            addresses,
            address_map,
            guests,
            guest_map,
            kinds,
            wires,
            fitness,
            surroundings,
            coverage,
        };
        interfaces.scan().context("cannot list the interfaces")?;
        interfaces.publish();
        Ok(interfaces)
    }

    /// `tell` hears of a change before any request that waits for it goes on.
    pub(crate) fn catch_up(&mut self, tell: impl FnOnce(Surroundings)) {
        let before = self.surroundings.clone();
        for index in self.coverage.take_news() {
            self.known.remove(&index);
        }
        if let Err(error) = self.scan() {
            log(&format!("cannot follow the interfaces: {error:#}"));
        }
        if self.surroundings != before {
            tell(self.surroundings.clone());
        }
        self.publish();
    }

    pub(crate) fn detach_all(&mut self) {
        self.known.clear();
        self.wires.install(&[], &[]).ok();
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
            wire_problems: self.wires.problems.iter().cloned().collect(),
            fitness: self.fitness.clone(),
        });
    }

    fn scan(&mut self) -> Result<()> {
        let placed = netlink::addresses()?;
        let addresses: BTreeSet<_> = placed.iter().map(|&(_, ip)| mapped(ip).to_be_bytes()).collect();
        for gone in self.addresses.difference(&addresses) {
            self.address_map.remove(gone).ok();
        }
        for new in addresses.difference(&self.addresses) {
            self.address_map.insert(new, 1, 0).unwrap_or_else(|error| log(&format!("an address is left out: {error}")));
        }
        self.addresses = addresses;

        let (links, wishes) = (netlink::links()?, self.coverage.wishes());
        self.survey(&links, &placed);
        self.wires.install(&wishes.crossings, &links)?;
        self.list_guests(&links, &wishes.named)?;
        let mut before = std::mem::take(&mut self.known);
        for link in links {
            if is_port(&link) && !self.guests.contains_key(&link.index) || link.index == self.hooks.device.index {
                continue;
            }
            // Without its filter a wire would be cut when the engine dies.
            let is_lasting = self.wires.interfaces.contains(&link.index);
            let hook = match before.remove(&link.index).map(|(_, hook)| hook) {
                Some(Ok(hook))
                    if !self.hooks.uses_tcx || hook.as_ref().is_none_or(|hook| hook.is_lasting == is_lasting) =>
                {
                    Ok(hook)
                }
                earlier => self.hooks.attach(&link, is_lasting).map_err(|error| {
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

    fn survey(&mut self, links: &[Link], addresses: &[(u32, IpAddr)]) {
        let is_automatic = |address: &IpAddr| matches!(address, IpAddr::V6(address) if address.is_unicast_link_local());
        let addressed: BTreeSet<_> =
            addresses.iter().filter(|pair| !is_automatic(&pair.1)).map(|pair| pair.0).collect();
        let fitness = |link: &Link| match link.hardware {
            libc::ARPHRD_ETHER if link.master.is_some() => Fitness::IsPort,
            libc::ARPHRD_ETHER if addressed.contains(&link.index) => Fitness::HasAddress,
            libc::ARPHRD_ETHER if link.index != self.hooks.device.index => Fitness::Fit,
            _ => Fitness::NotEthernet,
        };
        self.fitness = links.iter().map(|link| (link.name.clone(), fitness(link))).collect();
        self.surroundings = Surroundings {
            names: links.iter().map(|link| (link.index, link.name.clone())).collect(),
            addresses: addresses.iter().map(|pair| pair.1).collect(),
        };
    }

    /// Rules look at a bridge's traffic once one of them names a port of it.
    fn list_guests(&mut self, links: &[Link], named: &[String]) -> Result<()> {
        let bridge_of = |link: &Link| link.master.filter(|_| link.port_of.as_deref() == Some("bridge"));
        let is_named =
            |link: &&Link| named.iter().any(|pattern| pattern != "*" && names_interface(pattern, &link.name));
        let bridges: BTreeSet<_> = links.iter().filter(is_named).filter_map(bridge_of).collect();
        let guest = |link: &Link| {
            let roles = (role::BRIDGED * u32::from(bridge_of(link).is_some_and(|bridge| bridges.contains(&bridge))))
                | (role::WIRED * u32::from(self.wires.interfaces.contains(&link.index)))
                | (role::SEALED * u32::from(link.name == TUNNEL));
            let sliver = self.coverage.guest(&link.name).or((roles != 0).then_some(0))?;
            Some((link.index, [sliver, roles | (role::PORT * u32::from(is_port(link)))]))
        };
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
