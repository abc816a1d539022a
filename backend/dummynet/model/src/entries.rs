//! NIST Net's table, in which the most specific entry takes a packet.
//!
//! Entries that ask for the same bits share a hash table, so a lookup's cost does not grow with their number.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use rustc_hash::FxHashMap;

use crate::{Details, Flow};

/// The most shapes that are searched for each packet. With more, it is quicker to remember the flows.
const FEW_SHAPES: usize = 3;
const REMEMBERED_FLOWS: usize = 8192;

/// What an entry asks of a packet. `None` takes any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern {
    pub source: Option<IpNet>,
    pub destination: Option<IpNet>,
    pub protocol: Option<u8>,
    pub source_port: Option<u16>,
    pub destination_port: Option<u16>,
    pub dscp: Option<u8>,
    pub kind: Option<u8>,
    pub code: Option<u8>,
    pub group: Option<IpNet>,
    pub inner_source: Option<IpNet>,
    pub inner_destination: Option<IpNet>,
}

/// Four addresses, and a word with the numbers and with a bit for each field that is there.
type Bits = [u128; 5];

impl Pattern {
    fn of(flow: &Flow, details: &Details) -> Self {
        Self {
            source: Some(flow.source.into()),
            destination: Some(flow.destination.into()),
            protocol: Some(flow.protocol),
            source_port: flow.ports.map(|ports| ports.source),
            destination_port: flow.ports.map(|ports| ports.destination),
            dscp: Some(details.dscp),
            kind: details.message.map(|[kind, _]| kind),
            code: details.message.map(|[_, code]| code),
            group: details.group.map(Into::into),
            inner_source: details.inner.map(|[source, _]| source.into()),
            inner_destination: details.inner.map(|[_, destination]| destination.into()),
        }
    }

    /// Returns the networks that are matched. No packet has both a group and an inner header.
    fn networks(&self) -> [Option<IpNet>; 4] {
        [self.destination, self.source, self.inner_destination.or(self.group), self.inner_source]
    }

    fn numbers(&self) -> [Option<u16>; 6] {
        let [protocol, dscp, kind, code] =
            [self.protocol, self.dscp, self.kind, self.code].map(|byte| byte.map(Into::into));
        [protocol, self.destination_port, self.source_port, kind, code, dscp]
    }

    /// The bits that it asks for or, with `as_mask`, which those are.
    fn bits(&self, as_mask: bool) -> Bits {
        const NUMBER_BITS: u128 = (1 << 17) - 1;
        let mut bits = Bits::default();
        for number in self.numbers() {
            let stated = number.map_or(0, |number| if as_mask { NUMBER_BITS } else { u128::from(number) << 1 | 1 });
            bits[4] = bits[4] << 17 | stated;
        }
        for (place, network) in self.networks().into_iter().enumerate() {
            let (address, family) =
                match network.map(|network| if as_mask { network.netmask() } else { network.addr() }) {
                    None => (0, 0),
                    Some(IpAddr::V4(address)) => (u32::from(address).into(), 1),
                    Some(IpAddr::V6(address)) => (address.into(), 2),
                };
            bits[place] = address;
            bits[4] = bits[4] << 2 | if as_mask && family > 0 { 3 } else { family };
        }
        bits
    }

    /// The higher wins. It gives the order of the table in section 3.1 of Carson and Santay.
    pub fn specificity(&self) -> impl Ord + use<> {
        let lengths = self.networks().map(|network| network.map_or(0, |network| network.prefix_len()));
        let numbers = self.numbers().map(|number| number.is_some());
        let addresses = lengths.iter().filter(|&&length| length > 0).count();
        let fields = addresses + numbers.iter().filter(|&&is_stated| is_stated).count();
        let is_protocol_alone = fields == 1 && self.protocol.is_some();
        let bits: u32 = lengths.into_iter().map(u32::from).sum();
        (fields, is_protocol_alone, addresses, bits, lengths, numbers, self.networks().map(|network| network.is_some()))
    }
}

#[derive(Debug, Default)]
pub struct EntryTable {
    /// The masks, each with its entries, the most specific first.
    shapes: Vec<(Bits, FxHashMap<Bits, u32>)>,
    remembered: FxHashMap<Bits, Option<u32>>,
}

impl EntryTable {
    /// Builds the table. Each entry comes with the caller's number for it.
    pub fn new<'a>(entries: impl IntoIterator<Item = (&'a Pattern, u32)>) -> Self {
        let mut shapes = BTreeMap::<_, FxHashMap<_, _>>::new();
        for (pattern, number) in entries {
            let shape = shapes.entry((Reverse(pattern.specificity()), pattern.bits(true))).or_default();
            shape.insert(pattern.bits(false), number);
        }
        let room = if shapes.len() > FEW_SHAPES { REMEMBERED_FLOWS } else { 0 };
        Self {
            shapes: shapes.into_iter().map(|((_, mask), entries)| (mask, entries)).collect(),
            remembered: FxHashMap::with_capacity_and_hasher(room, Default::default()),
        }
    }

    pub fn find(&mut self, flow: &Flow, details: &Details) -> Option<u32> {
        let bits = Pattern::of(flow, details).bits(false);
        let search = || {
            let masked = |mask: &Bits| std::array::from_fn::<_, 5, _>(|place| bits[place] & mask[place]);
            self.shapes.iter().find_map(|(mask, entries)| entries.get(&masked(mask)).copied())
        };
        if self.shapes.len() <= FEW_SHAPES {
            return search();
        }
        if self.remembered.len() == REMEMBERED_FLOWS {
            self.remembered.clear();
        }
        *self.remembered.entry(bits).or_insert_with(search)
    }
}
