//! dummynet's masks, which give each flow a pipe or a queue of its own.

use std::hash::Hash;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use rustc_hash::FxHashMap;

use crate::rule::QueueNumber;
use crate::{Flow, Nanos, SECOND};

/// The most flows of one pipe or scheduler. Past this, only a flow that is empty can make room.
pub const MOST_FLOWS: usize = 8192;
/// How long an empty flow is kept before it makes room in any case.
const EXPIRY: Nanos = 10 * SECOND;
const LOOKED_AT_FOR_ROOM: usize = 16;

/// The bits that tell flows apart. Each pair is for the source and the destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mask {
    pub ipv4: [u32; 2],
    pub ipv6: [u128; 2],
    pub ports: [u16; 2],
    pub protocol: u8,
    pub flow_label: u32,
}

/// What a mask leaves of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlowKey {
    pub addresses: [IpAddr; 2],
    pub ports: [u16; 2],
    pub protocol: u8,
    pub flow_label: u32,
}

impl FlowKey {
    pub const ANY: Self =
        Self { addresses: [IpAddr::V4(Ipv4Addr::UNSPECIFIED); 2], ports: [0; 2], protocol: 0, flow_label: 0 };

    pub fn of(flow: &Flow, flow_label: u32) -> Self {
        let ports = flow.ports.map_or([0; 2], |ports| [ports.source, ports.destination]);
        Self { addresses: [flow.source, flow.destination], ports, protocol: flow.protocol, flow_label }
    }

    pub(crate) fn masked(&self, mask: Option<&Mask>) -> Self {
        let Some(mask) = mask else { return Self::ANY };
        let address = |end: usize| match self.addresses[end] {
            IpAddr::V4(address) => IpAddr::V4(address & Ipv4Addr::from(mask.ipv4[end])),
            IpAddr::V6(address) => IpAddr::V6(address & Ipv6Addr::from(mask.ipv6[end])),
        };
        Self {
            addresses: [0, 1].map(address),
            ports: [0, 1].map(|end| self.ports[end] & mask.ports[end]),
            protocol: self.protocol & mask.protocol,
            flow_label: self.flow_label & mask.flow_label,
        }
    }
}

/// One line of `pipe show` or `queue show`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FlowReport {
    pub queue: Option<QueueNumber>,
    pub key: FlowKey,
    pub packets: u64,
    pub bytes: u64,
    pub queued_packets: u64,
    pub queued_bytes: u64,
    pub drops: u64,
}

#[derive(Debug)]
pub(crate) struct Known<K, V> {
    pub key: K,
    pub value: V,
    last_used: Nanos,
}

/// A flow keeps its place for as long as it holds anything.
#[derive(Debug)]
pub(crate) struct FlowTable<K, V> {
    places: FxHashMap<K, usize>,
    pub flows: Vec<Known<K, V>>,
    hand: usize,
}

impl<K, V> Default for FlowTable<K, V> {
    fn default() -> Self {
        Self { places: FxHashMap::default(), flows: Vec::new(), hand: 0 }
    }
}

impl<K: Copy + Eq + Hash, V> FlowTable<K, V> {
    /// `make` gets the flow that has to go, if one does. `None` if there is no room.
    pub(crate) fn place(
        &mut self,
        now: Nanos,
        key: K,
        is_empty: impl Fn(&V) -> bool,
        make: impl FnOnce(Option<&V>) -> V,
    ) -> Option<usize> {
        if let Some(&place) = self.places.get(&key) {
            self.flows[place].last_used = now;
            return Some(place);
        }
        let is_full = self.flows.len() == MOST_FLOWS;
        let spare = (0..LOOKED_AT_FOR_ROOM.min(self.flows.len())).find_map(|_| {
            self.hand = (self.hand + 1) % self.flows.len();
            let known = &self.flows[self.hand];
            ((is_full || now > known.last_used + EXPIRY) && is_empty(&known.value)).then_some(self.hand)
        });
        match spare {
            Some(place) => {
                let old = &mut self.flows[place];
                self.places.remove(&old.key);
                *old = Known { key, value: make(Some(&old.value)), last_used: now };
            }
            None if is_full => return None,
            None => self.flows.push(Known { key, value: make(None), last_used: now }),
        }
        Some(*self.places.entry(key).or_insert(spare.unwrap_or(self.flows.len() - 1)))
    }
}
