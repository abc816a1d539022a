//! The values of a packet's fields, as rules and entries write them.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use dummynet_model::protocol;
use ipnet::IpNet;

use crate::refusal::shown;
use crate::{Names, Refusal, Status, words};

const LONGEST_INTERFACE_NAME: usize = 15;
/// The first name of a number is the one that is printed.
const PROTOCOLS: [(&str, u8); 18] = [
    ("icmp", protocol::ICMP),
    ("igmp", protocol::IGMP),
    ("ipencap", protocol::IPV4),
    ("ipip", protocol::IPV4),
    ("tcp", protocol::TCP),
    ("udp", protocol::UDP),
    ("dccp", 33),
    ("rsvp", 46),
    ("gre", 47),
    ("esp", 50),
    ("ah", 51),
    ("ipv6-icmp", protocol::ICMP6),
    ("icmp6", protocol::ICMP6),
    ("ospf", 89),
    ("pim", 103),
    ("vrrp", 112),
    ("sctp", 132),
    ("udplite", 136),
];

pub(crate) fn protocol(word: &str) -> Result<u8, Refusal> {
    let named = PROTOCOLS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|pair| pair.1);
    named.or_else(|| word.parse().ok()).ok_or_else(|| {
        Status::BadValue.because(format!("{}: unknown protocol; write tcp, udp, icmp, icmp6 or a number", shown(word)))
    })
}

pub(crate) fn protocol_text(number: u8) -> String {
    PROTOCOLS.iter().find(|pair| pair.1 == number).map_or_else(|| number.to_string(), |pair| pair.0.into())
}

pub(crate) fn byte(word: &str, what: &str) -> Result<u8, Refusal> {
    words::number(word, what, 0..=u8::MAX.into()).map(|number| number as u8)
}

pub(crate) fn dscp(word: &str) -> Result<u8, Refusal> {
    let named = (0..64).find(|&class| dscp_text(class).eq_ignore_ascii_case(word));
    named.or((word == "cs0").then_some(0)).map_or_else(
        || words::number(word, "ef, af11, cs1 or the like, or a DSCP", 0..=63).map(|class| class as u8),
        Ok,
    )
}

pub(crate) fn dscp_text(class: u8) -> String {
    match (class >> 3, class & 7) {
        (0, 0) => "be".into(),
        (5, 6) => "ef".into(),
        (precedence, 0) => format!("cs{precedence}"),
        (precedence @ 1..=4, drop @ (2 | 4 | 6)) => format!("af{precedence}{}", drop / 2),
        _ => class.to_string(),
    }
}

/// An address, a prefix, an IPv4 address with a `:` and its netmask, or a host's name.
pub(crate) fn networks(item: &str, names: &dyn Names) -> Result<Vec<IpNet>, Refusal> {
    let with_netmask = || {
        let (address, netmask) = item.split_once([':', '/'])?;
        IpNet::with_netmask(address.parse().ok()?, netmask.parse().ok()?).ok()
    };
    if let Some(network) = item.parse().or_else(|_| item.parse::<IpAddr>().map(IpNet::from)).ok().or_else(with_netmask)
    {
        return Ok(vec![network.trunc()]);
    }
    if item.contains(['/', ':', '(', '{'])
        || ["me", "not", "any"].contains(&item)
        || !item.contains(char::is_alphabetic)
    {
        let examples = "10.0.0.5, 10.0.0.0/8, 2001:db8::/32 or a host name";
        return Err(Status::BadValue.because(format!("{}: not an address; write {examples}", shown(item))));
    }
    match names.host(item) {
        found if found.is_empty() => {
            Err(Status::UnknownHost
                .because(format!("{}: unknown host; check the name or write its address", shown(item))))
        }
        found => Ok(found.into_iter().map(IpNet::from).collect()),
    }
}

/// Of a host with an address of each family, that of IPv4.
pub(crate) fn one_network(item: &str, names: &dyn Names) -> Result<IpNet, Refusal> {
    match networks(item, names)?[..] {
        [only] | [only @ IpNet::V4(_), IpNet::V6(_), ..] => Ok(only),
        _ => {
            Err(Status::BadValue.because(format!("{}: the host has several addresses; write one of them", shown(item))))
        }
    }
}

pub(crate) fn network_text(network: &IpNet) -> String {
    if network.prefix_len() == network.max_prefix_len() { network.addr().to_string() } else { network.to_string() }
}

pub(crate) fn port_range(item: &str, names: &dyn Names) -> Result<RangeInclusive<u16>, Refusal> {
    if let Some(port) = item.contains(char::is_alphabetic).then(|| names.service(&item.replace('\\', ""))).flatten() {
        return Ok(port..=port);
    }
    let port = |word: &str| word.parse().ok().or_else(|| names.service(word));
    if let Some((Some(low), Some(high))) = item.split_once('-').map(|(low, high)| (port(low), port(high)))
        && low <= high
    {
        return Ok(low..=high);
    }
    let range = range(item, "a service name or a port", 0..=u16::MAX.into())?;
    Ok(*range.start() as u16..=*range.end() as u16)
}

/// `N` or `LOW-HIGH`.
pub(crate) fn range(item: &str, what: &str, bounds: RangeInclusive<u32>) -> Result<RangeInclusive<u32>, Refusal> {
    let (low, high) = item.split_once('-').unwrap_or((item, item));
    let (low, high) = (words::number(low, what, bounds.clone())?, words::number(high, what, bounds)?);
    if low > high {
        return Err(Status::BadValue.because(format!("{}: the range runs backwards; write {high}-{low}", shown(item))));
    }
    Ok(low..=high)
}

pub(crate) fn is_interface_name(word: &str) -> bool {
    let is_odd = |letter: char| letter.is_control() || "/:*".contains(letter);
    word.len() <= LONGEST_INTERFACE_NAME && !word.contains(is_odd) && !word.starts_with('#')
}
