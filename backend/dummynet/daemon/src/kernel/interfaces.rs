//! Keeps the classifier on every interface, and tells it the node's addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use anyhow::{Context, Result};
use dummynet_model::MILLISECOND;
use dummynet_model::rule::names_interface;

use super::abi::{device, role};
use super::coverage::{Coverage, Covered, Fitness};
use super::devices::Devices;
use super::hooks::{Hook, Hooks};
use super::interface_tables::InterfaceTables;
use super::netlink::{self, Link, News};
use super::wires::Wires;
use crate::log;
use crate::packets::{Surroundings, unix_now};

/// The backend's VXLAN device, which carries topologies between machines.
const TUNNEL: &str = "netconfig0";

/// A packet that crosses a port of these crosses the device above it too, which is where sockets bind.
const UPPER_DEVICES: [&str; 3] = ["bridge", "bond", "team"];

/// An interface as the last scan found it.
struct Known {
    name: String,
    is_up: bool,
    /// Or why there is none.
    hook: Result<Option<Hook>, String>,
}

impl Known {
    fn problem(&self) -> Option<String> {
        match &self.hook {
            _ if !self.is_up => None,
            Ok(Some(Hook { comes_late: true, .. })) => Some(format!(
                "a tc filter on {} runs before the classifier, so it sees packets twice and may keep them from \
                 emulation; give it a priority above 1, and restart the engine",
                self.name
            )),
            other => other.as_ref().err().cloned(),
        }
    }
}

pub(crate) struct Interfaces {
    /// The interfaces that have been seen, by index.
    known: BTreeMap<u32, Known>,
    /// When a hook was missing, as the engine reports it.
    lost_hook: Option<[i64; 2]>,
    hooks: Hooks,
    tables: InterfaceTables,
    wires: Wires,
    fitness: BTreeMap<String, Fitness>,
    pub surroundings: Surroundings,
    pub coverage: Arc<Coverage>,
}

impl Interfaces {
    pub(super) fn new(hooks: Hooks, coverage: Arc<Coverage>, tables: InterfaceTables, wires: Wires) -> Result<Self> {
        let mut interfaces = Self {
            known: BTreeMap::new(),
            lost_hook: None,
            hooks,
            tables,
            wires,
            fitness: BTreeMap::new(),
            surroundings: Surroundings::default(),
            coverage,
        };
        interfaces.scan().context("cannot list the interfaces")?;
        interfaces.publish();
        Ok(interfaces)
    }

    /// `tell` hears of a change before any request that waits for it goes on.
    pub(crate) fn catch_up(&mut self, tell: impl FnOnce(Surroundings)) {
        let news = self.coverage.take_news();
        if news.matters {
            let before = self.surroundings.clone();
            for index in &news.removed {
                self.known.remove(index);
            }
            let unix_ms = || unix_now() / MILLISECOND as i64;
            let missed_at = unix_ms();
            let unhooked = self.forget_lost_hooks(&news);
            if let Err(error) = self.scan() {
                log(&format!("cannot follow the interfaces: {error:#}"));
            }
            // An interface that is being deleted loses its filters first.
            for known in unhooked.iter().filter_map(|index| self.known.get(index)).filter(|known| known.is_up) {
                log(&format!("the classifier was taken off {}", known.name));
                self.lost_hook = Some([missed_at, unix_ms()]);
            }
            if self.surroundings != before {
                tell(self.surroundings.clone());
            }
        }
        self.publish();
    }

    /// Returns their interfaces, to which the next scan attaches anew.
    fn forget_lost_hooks(&mut self, news: &News) -> Vec<u32> {
        let is_lost = |(index, known): &(&u32, &Known)| {
            let is_suspect = news.is_incomplete || news.stripped.contains(index);
            is_suspect && matches!(&known.hook, Ok(Some(hook)) if !hook.is_in_place())
        };
        let lost = Vec::from_iter(self.known.iter().filter(is_lost).map(|(&index, _)| index));
        self.known.retain(|index, _| !lost.contains(index));
        lost
    }

    pub(crate) fn drain_private_device(&self) {
        self.hooks.device.drain();
    }

    pub(crate) fn detach_all(&mut self) {
        self.known.clear();
        self.wires.install(&[], &[]).ok();
    }

    fn publish(&self) {
        let attached = self.known.values().filter(|known| matches!(known.hook, Ok(Some(_))));
        self.coverage.publish(Covered {
            method: if self.hooks.uses_tcx { "tcx" } else { "clsact" },
            interfaces: attached.map(|known| known.name.clone()).collect(),
            problems: self.known.values().filter_map(Known::problem).collect(),
            lost_hook: self.lost_hook,
            wire_problems: self.wires.problems.iter().cloned().collect(),
            fitness: self.fitness.clone(),
        });
    }

    fn scan(&mut self) -> Result<()> {
        let placed = netlink::addresses()?;
        self.tables.set_local(placed.iter().map(|&(_, address)| address), &netlink::local_routes());

        let (links, qdiscs, wanted) = (netlink::links()?, netlink::qdiscs()?, self.coverage.wanted());
        let devices = Devices::new(&links, &qdiscs, self.hooks.device.index);
        let traits = devices.traits();
        if traits.values().any(|traits| traits & device::PACES != 0) {
            self.hooks.device.start_pacing();
        }
        self.tables.set_devices(traits)?;
        self.survey(&links, &placed, &devices);
        self.wires.install(&wanted.crossings, &links)?;
        self.tables.set_guests(self.guests(&links, &wanted.named))?;
        let mut before = std::mem::take(&mut self.known);
        for link in links {
            if is_port(&link) && !self.tables.has_guest(link.index) || link.index == self.hooks.device.index {
                continue;
            }
            // Without its filter a wire would be cut when the engine dies.
            let is_lasting = self.wires.interfaces.contains(&link.index);
            let hook = match before.remove(&link.index).map(|known| known.hook) {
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
            self.known.insert(link.index, Known { name: link.name, is_up: link.is_up, hook });
        }
        Ok(())
    }

    fn survey(&mut self, links: &[Link], addresses: &[(u32, IpAddr)], devices: &Devices) {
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
            real_queues: devices.real_queues().collect(),
        };
    }

    /// Rules look at a bridge's traffic once one of them names a port of it.
    fn guests(&self, links: &[Link], named: &[String]) -> BTreeMap<u32, [u32; 2]> {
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
        links.iter().filter_map(guest).collect()
    }

    /// Returns what to poll. One of the first two is readable when there is something to catch up on, and the last when
    /// there is something to drain.
    pub(crate) fn sources(&self) -> [BorrowedFd<'_>; 3] {
        [self.coverage.events.as_fd(), self.coverage.wakeup.as_fd(), self.hooks.device.as_fd()]
    }
}

fn is_port(link: &Link) -> bool {
    link.port_of.as_deref().is_some_and(|upper| UPPER_DEVICES.contains(&upper))
}
