//! Works out what each interface does to a packet after the classifier's hook. No I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::abi::device;
use super::netlink::{Link, Qdisc};
use crate::packets::RealQueue;

/// The qdiscs that hold no packet.
const NO_QUEUE: [&str; 4] = ["noqueue", "noop", "clsact", "ingress"];
/// The qdiscs that cut an offloaded packet into new ones, which lose its request for a timestamp.
const SEGMENTING: [&str; 4] = ["tbf", "cake", "netem", "taprio"];
/// The devices that may go by a packet's route, or by a key that came with it.
const TUNNELS: [&str; 11] =
    ["vxlan", "geneve", "bareudp", "gretap", "ip6gretap", "erspan", "ip6erspan", "ipip", "sit", "ip6tnl", "macsec"];
/// The devices that send by whichever interface a route then names.
const ROUTED: [&str; 5] = ["wireguard", "xfrm", "vti", "vti6", "vrf"];
/// The kernel allows no more.
const DEEPEST_STACK: usize = 8;

pub(super) struct Devices<'a> {
    links: &'a [Link],
    /// The kinds of each interface's qdiscs that can hold a packet.
    qdiscs: BTreeMap<u32, Vec<&'a str>>,
    /// The interfaces that each interface sends through.
    lowers: BTreeMap<u32, Vec<u32>>,
}

impl<'a> Devices<'a> {
    pub(super) fn new(links: &'a [Link], qdiscs: &'a [Qdisc], private_device: u32) -> Self {
        let mut devices = Self { links, qdiscs: BTreeMap::new(), lowers: BTreeMap::new() };
        for qdisc in qdiscs.iter().filter(|qdisc| qdisc.interface != private_device) {
            if !NO_QUEUE.contains(&qdisc.kind.as_str()) {
                devices.qdiscs.entry(qdisc.interface).or_default().push(&qdisc.kind);
            }
        }
        for link in links {
            if let Some(master) = link.master {
                devices.lowers.entry(master).or_default().push(link.index);
            }
            devices.lowers.entry(link.index).or_default().extend(link.lower);
        }
        devices
    }

    /// The bits of [`device`], for each interface that has any.
    pub(super) fn traits(&self) -> BTreeMap<u32, u32> {
        let traits = self.links.iter().map(|link| (link.index, self.traits_of(link)));
        traits.filter(|&(_, traits)| traits != 0).collect()
    }

    /// Returns the queue of each interface whose packets may have to wait in a qdisc.
    pub(super) fn real_queues(&self) -> impl Iterator<Item = (u32, RealQueue)> {
        self.links.iter().filter_map(|link| {
            let is_routed = is_of_kind(link, &TUNNELS) || is_of_kind(link, &ROUTED);
            let mut met = self.qdiscs_met(link.index, DEEPEST_STACK);
            let name = match met.first() {
                Some((interface, kind)) => format!("{kind} on {}", self.name_of(*interface)),
                None if is_routed && !self.qdiscs.is_empty() => format!("a qdisc below {}", link.name),
                None => return None,
            };
            if is_routed {
                met.extend(self.qdiscs.keys().flat_map(|&interface| self.qdiscs_met(interface, 0)));
            }
            let segments = met.iter().any(|(_, kind)| SEGMENTING.contains(kind));
            Some((link.index, RealQueue { name: Arc::from(name), segments }))
        })
    }

    fn traits_of(&self, link: &Link) -> u32 {
        let met = self.qdiscs_met(link.index, DEEPEST_STACK);
        let meets = |kinds: &[&str]| met.iter().any(|(_, kind)| kinds.contains(kind));
        // Such a tunnel has no remote end of its own, and sends to the gateway of each packet's route.
        let is_multipoint = is_of_kind(link, &["ipip", "sit", "ip6tnl"]) && !link.is_point_to_point;
        let traits = [
            (is_of_kind(link, &TUNNELS), device::TUNNEL),
            (is_multipoint, device::NEEDS_ROUTE),
            (meets(&["fq"]), device::PACES),
            (meets(&["etf", "taprio"]), device::LAUNCHES),
            (!can_be_sent_on(link), device::FOREIGN),
        ];
        traits.into_iter().filter(|&(holds, _)| holds).map(|(_, bit)| bit).sum()
    }

    /// Lists the qdiscs that an interface's packets meet, each with its own interface, the nearest first.
    fn qdiscs_met(&self, interface: u32, depth: usize) -> Vec<(u32, &'a str)> {
        let own = self.qdiscs.get(&interface).into_iter().flatten().map(|&kind| (interface, kind));
        let lowers = self.lowers.get(&interface).filter(|_| depth > 0).into_iter().flatten();
        own.chain(lowers.flat_map(|&lower| self.qdiscs_met(lower, depth - 1))).collect()
    }

    fn name_of(&self, interface: u32) -> &str {
        self.links.iter().find(|link| link.index == interface).map_or("an interface", |link| &link.name)
    }
}

fn is_of_kind(link: &Link, kinds: &[&str]) -> bool {
    link.kind.as_deref().is_some_and(|kind| kinds.contains(&kind))
}

/// Whether its frames have an Ethernet header or none, which are the two that the engine can re-inject.
fn can_be_sent_on(link: &Link) -> bool {
    const RAW_IP: u16 = 519;
    use libc::{ARPHRD_ETHER, ARPHRD_LOOPBACK, ARPHRD_NONE, ARPHRD_PPP, ARPHRD_SIT, ARPHRD_TUNNEL, ARPHRD_TUNNEL6};
    [ARPHRD_ETHER, ARPHRD_LOOPBACK, ARPHRD_NONE, ARPHRD_PPP, RAW_IP, ARPHRD_TUNNEL, ARPHRD_TUNNEL6, ARPHRD_SIT]
        .contains(&link.hardware)
}
