//! Reads what a host has sent, trusting none of it, and writes what a router answers. No I/O.

use std::hash::BuildHasher;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use dummynet_model::protocol::{ICMP, ICMP6, TCP, UDP};
use dummynet_model::routes::NodeId;
use rustc_hash::FxBuildHasher;

use crate::kernel::abi::{Origin, Record};
use crate::packets::core::frame::{Frame, IP, VIRTIO_HEADER};
use crate::packets::core::{changes, icmp};

/// The networks in which node n has address n + 1. The client gives hosts the same, and every one of them this MAC
/// address.
const NETWORK_V4: u32 = 0x0a00_0000;
const NETWORK_V6: u128 = 0xfd00 << 112;
const MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
/// The one before the broadcast address. It speaks where a host has no way out, since a host ignores its own address.
pub(super) const GATEWAY: NodeId = 0xff_fffd;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Destination {
    /// The node with this number, which may not exist.
    Node(NodeId),
    Everyone,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Heading {
    pub target: Destination,
    pub hop_limit: u8,
    pub flow: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ReplyReason {
    /// The packet was for the router itself.
    Addressed,
    Expired,
    NoRoute,
}

struct Layers {
    ipv6: bool,
    protocol: u8,
    /// The offset of the transport header from the start of the IP header.
    transport: usize,
    is_fragment: bool,
    is_later_fragment: bool,
    source: IpAddr,
    destination: IpAddr,
}

fn word(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn layers(ip: &[u8]) -> Option<Layers> {
    const EXTENSIONS: [u8; 4] = [0, 43, FRAGMENTED, 60];
    const FRAGMENTED: u8 = 44;
    const MOST_EXTENSIONS: usize = 6;
    let ipv6 = ip.first()? >> 4 == 6;
    let address = |at: usize| -> Option<IpAddr> {
        let rest = ip.get(at..)?;
        Some(if ipv6 { (*rest.first_chunk::<16>()?).into() } else { (*rest.first_chunk::<4>()?).into() })
    };
    let (source, destination) = if ipv6 { (address(8)?, address(24)?) } else { (address(12)?, address(16)?) };
    let (mut protocol, mut transport, mut fragment) = (ip[6], 40, [false; 2]);
    if ipv6 {
        for _ in 0..MOST_EXTENSIONS {
            if fragment[1] || !EXTENSIONS.contains(&protocol) {
                break;
            }
            let &[next, words, high, low, ..] = ip.get(transport..)?.first_chunk::<8>()?;
            if protocol == FRAGMENTED {
                fragment = [true, u16::from_be_bytes([high, low]) & !7 != 0];
            }
            (protocol, transport) =
                (next, transport + if protocol == FRAGMENTED { 8 } else { (usize::from(words) + 1) * 8 });
        }
    } else {
        (protocol, transport) = (ip[9], usize::from(ip[0] & 15) * 4);
        fragment = [0x3fff, 0x1fff].map(|bits| word(ip, 6).is_some_and(|field| field & bits != 0));
    }
    let [is_fragment, is_later_fragment] = fragment;
    ((ipv6 || ip[0] >> 4 == 4) && (20..=ip.len()).contains(&transport)).then_some(Layers {
        ipv6,
        protocol,
        transport,
        is_fragment,
        is_later_fragment,
        source,
        destination,
    })
}

fn destination_of(address: IpAddr) -> Destination {
    let place = match address {
        _ if address.is_multicast() => return Destination::Everyone,
        IpAddr::V4(address) if address.is_broadcast() || address.to_bits() == NETWORK_V4 | 0xff_ffff => {
            return Destination::Everyone;
        }
        IpAddr::V4(address) => address.to_bits().wrapping_sub(NETWORK_V4),
        IpAddr::V6(address) => address.to_bits().wrapping_sub(NETWORK_V6).try_into().unwrap_or(0),
    };
    Destination::Node(place.wrapping_sub(1))
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unreadable {
    NotIp,
    /// An offload that cannot be re-injected, such as a tunnel's.
    Offloaded,
}

/// Parses a frame, given its virtio header.
pub(super) fn read(prefix: [u8; VIRTIO_HEADER], mut bytes: Vec<u8>) -> Result<(Frame, Heading), Unreadable> {
    let is_ip = |layers: &Layers| word(&bytes, IP - 2) == Some(if layers.ipv6 { 0x86dd } else { 0x0800 });
    let layers = bytes.get(IP..).and_then(layers).filter(is_ip).ok_or(Unreadable::NotIp)?;
    let Layers { ipv6, protocol, is_fragment, source, destination, .. } = layers;
    let transport = IP + layers.transport;
    let least = [(TCP, 20), (UDP, 8)].into_iter().find(|&(known, _)| known == protocol).map(|(_, least)| least);
    let has_ports = !is_fragment && least.is_some_and(|least| bytes.len() >= transport + least);

    let [gso_size, sum_from, sum_at] =
        [4, 6, 8].map(|at| usize::from(u16::from_ne_bytes([prefix[at], prefix[at + 1]])));
    let (gso_size, mut unfinished) = (if prefix[1] == 0 { 0 } else { gso_size }, prefix[0] & 1 == 1);
    let is_foreign = !has_ports || (unfinished && sum_from != transport);
    if is_foreign && gso_size > 0 {
        return Err(Unreadable::Offloaded);
    }
    if is_foreign && std::mem::take(&mut unfinished) && sum_from >= transport && sum_from + sum_at + 2 <= bytes.len() {
        changes::finish_checksum(&mut bytes[sum_from..], sum_at);
    }

    let flags = [(ipv6, Origin::IPV6), (has_ports, Origin::HAS_PORTS), (unfinished, Origin::UNFINISHED_CHECKSUM)];
    let origin =
        Origin { flags: flags.iter().map(|&(is_set, flag)| u32::from(is_set) * flag).sum(), ..Origin::default() };
    let (network, gso_size) = (IP as u8, gso_size as u32);
    let record = Record { origin, network, transport: transport as u16, protocol, gso_size, ..Record::default() };
    let ports = has_ports.then(|| &bytes[transport..transport + 4]);
    let heading = Heading {
        target: destination_of(destination),
        hop_limit: bytes[IP + if ipv6 { 7 } else { 8 }],
        flow: FxBuildHasher.hash_one((source, destination, protocol, ports)) as u32,
    };
    Ok((Frame::holding(&record, bytes), heading))
}

/// The frame with which a router answers this IP packet, if it does.
pub(super) fn answer(packet: &[u8], router: NodeId, reason: ReplyReason) -> Option<Vec<u8>> {
    let Layers { ipv6, protocol, transport, is_fragment, is_later_fragment, source, .. } = layers(packet)?;
    let (icmp, echo, reply) = if ipv6 { (ICMP6, 128, 129) } else { (ICMP, 8, 0) };
    let is_echo = protocol == icmp && packet.get(transport) == Some(&echo) && packet.len() >= transport + 8;
    if is_later_fragment || (protocol == icmp && !is_echo) || destination_of(source) == Destination::Everyone {
        return None;
    }
    let message = match (reason, is_echo) {
        (ReplyReason::Addressed, true) if is_fragment => return None,
        (ReplyReason::Addressed, true) => [&[reply, 0, 0, 0], &packet[transport + 4..]].concat(),
        _ => {
            let kind = match reason {
                ReplyReason::Addressed => [[3, 3], [1, 4]],
                ReplyReason::Expired => [[11, 0], [3, 0]],
                ReplyReason::NoRoute => [[3, 1], [1, 3]],
            }[usize::from(ipv6)];
            icmp::error(kind, 0, packet)
        }
    };
    let from = match source {
        IpAddr::V4(_) => Ipv4Addr::from_bits(NETWORK_V4 + router + 1).into(),
        IpAddr::V6(_) => Ipv6Addr::from_bits(NETWORK_V6 + u128::from(router) + 1).into(),
    };
    icmp::frame(&[MAC, MAC].concat(), from, source, message)
}
