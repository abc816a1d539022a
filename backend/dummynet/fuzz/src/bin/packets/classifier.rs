//! The record that `classifier/packet.h` and `take.h` would make, since the daemon relies on what they have checked.

use dummynet_model::protocol::{TCP, UDP};

use crate::Circumstances;
use crate::kernel::abi::{Origin, Record};

struct Network {
    protocol: u8,
    header_bytes: usize,
    fragment_start: u16,
    more_fragments: bool,
}

/// `None` for a packet that stays in the kernel.
pub(crate) fn record_of(taken: &[u8], given: &Circumstances) -> Option<Record> {
    let network = if given.has_ethernet_header { 14 } else { 0 };
    let ip = &taken[network..];
    let ipv6 = ip.first()? >> 4 == 6;
    let Network { protocol, header_bytes, fragment_start, more_fragments } =
        if ipv6 { parse_ipv6(ip) } else { parse_ipv4(ip) }?;
    let bytes_read = match protocol {
        _ if fragment_start > 0 => 0,
        TCP => 14,
        UDP => 8,
        icmp => usize::from(icmp == if ipv6 { 58 } else { 1 }),
    };
    let has_ports = bytes_read > 1;
    let is_offloaded = given.unfinished_checksum || given.gso_size > 0;
    if (bytes_read > 0 && ip.len() < header_bytes + bytes_read) || (is_offloaded && !has_ports) {
        return None;
    }
    let flags = [
        (ipv6, Origin::IPV6),
        (has_ports, Origin::HAS_PORTS),
        (fragment_start > 0 || more_fragments, Origin::FRAGMENT),
        (given.unfinished_checksum, Origin::UNFINISHED_CHECKSUM),
    ];
    let flags = flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag).sum();
    Some(Record {
        origin: Origin { flags, ..Origin::default() },
        length: taken.len() as u32,
        gso_size: given.gso_size.into(),
        network: network as u8,
        transport: (network + header_bytes) as u16,
        protocol,
        ..Record::default()
    })
}

fn parse_ipv4(ip: &[u8]) -> Option<Network> {
    let header = ip.first_chunk::<20>().filter(|header| (0x45..=0x4f).contains(&header[0]))?;
    let fragment = u16::from_be_bytes([header[6], header[7]]);
    Some(Network {
        protocol: header[9],
        header_bytes: usize::from(header[0] & 15) * 4,
        fragment_start: fragment & 0x1fff,
        more_fragments: fragment & 0x2000 != 0,
    })
}

fn parse_ipv6(ip: &[u8]) -> Option<Network> {
    const FRAGMENTED: u8 = 44;
    const EXTENSIONS: [u8; 4] = [0, 43, FRAGMENTED, 60];
    let protocol = ip.first_chunk::<40>()?[6];
    let mut found = Network { protocol, header_bytes: 40, fragment_start: 0, more_fragments: false };
    for _ in 0..6 {
        if found.fragment_start > 0 || !EXTENSIONS.contains(&found.protocol) {
            break;
        }
        let extension = ip.get(found.header_bytes..)?.first_chunk::<8>()?;
        if found.protocol == FRAGMENTED {
            let fragment = u16::from_be_bytes([extension[2], extension[3]]);
            (found.fragment_start, found.more_fragments) = (fragment & !7, fragment & 1 != 0);
            found.header_bytes += 8;
        } else {
            found.header_bytes += (usize::from(extension[1]) + 1) * 8;
        }
        found.protocol = extension[0];
    }
    Some(found)
}
