//! What an entry matches: `[PROTO] from ADDRESS [PORT] to ADDRESS [PORT] [FIELD VALUE]...`.

use dummynet_model::entries::Pattern;
use dummynet_model::protocol::{ICMP, ICMP6, IGMP, IPV4, IPV6, TCP, UDP};
use ipnet::IpNet;

use crate::fields::{self, dscp_text, network_text, protocol_text};
use crate::options::is_option;
use crate::refusal::shown;
use crate::words::Words;
use crate::{Names, NumericOnly, Refusal, Status};

const FIELDS: [&str; 6] = ["dscp", "type", "code", "group", "inner-src", "inner-dst"];

/// Reads a text that is one match, in numbers, and nothing more.
pub fn parse_match(text: &str) -> Result<Pattern, Refusal> {
    let words = Vec::from_iter(text.split_whitespace());
    let mut words = Words::new(&words);
    let pattern = parse_pattern(&mut words, &NumericOnly)?;
    words.finish()?;
    Ok(pattern)
}

pub(crate) fn parse_pattern(words: &mut Words, names: &dyn Names) -> Result<Pattern, Refusal> {
    let mut pattern = Pattern::default();
    if words.peek() != Some("from") && !words.accept("ip") && !words.accept("all") {
        pattern.protocol = Some(fields::protocol(words.require("from")?)?);
    }
    (pattern.source, pattern.source_port) = end(words, "from", names)?;
    (pattern.destination, pattern.destination_port) = end(words, "to", names)?;
    while let Some(field) = words.peek().filter(|word| FIELDS.contains(word)) {
        words.next();
        let value = words.require(&format!("a value for {field}"))?;
        match field {
            "dscp" => pattern.dscp = Some(fields::dscp(value)?),
            "type" => pattern.kind = Some(fields::byte(value, "a type")?),
            "code" => pattern.code = Some(fields::byte(value, "a code")?),
            "group" => pattern.group = network(value, names)?,
            "inner-src" => pattern.inner_source = network(value, names)?,
            _ => pattern.inner_destination = network(value, names)?,
        }
    }
    checked(pattern)
}

/// Refuses what no packet could match.
pub(crate) fn checked(pattern: Pattern) -> Result<Pattern, Refusal> {
    let is = |protocols: &[u8]| pattern.protocol.is_some_and(|protocol| protocols.contains(&protocol));
    let clash = |one: Option<IpNet>, other: Option<IpNet>| {
        one.zip(other).is_some_and(|(one, other)| one.addr().is_ipv6() != other.addr().is_ipv6())
    };
    let Pattern { inner_source, inner_destination, .. } = pattern;
    let faults = [
        (
            pattern.source_port.or(pattern.destination_port).is_some()
                && pattern.protocol.is_some()
                && !is(&[TCP, UDP]),
            "only tcp and udp have ports; leave the port out",
        ),
        (
            pattern.kind.or(pattern.code).is_some() && !is(&[ICMP, ICMP6, IGMP]),
            "type and code need their protocol; start with icmp, icmp6 or igmp",
        ),
        (pattern.group.is_some() && !is(&[IGMP]), "group needs its protocol; start with igmp"),
        (
            inner_source.or(inner_destination).is_some() && !is(&[IPV4, IPV6]),
            "an inner address needs its protocol; start with ipip, or 41 for IPv6",
        ),
        (
            clash(pattern.source, pattern.destination) || clash(inner_source, inner_destination),
            "one address is IPv4 and the other IPv6; write two entries",
        ),
    ];
    let refuse = |&(_, cause)| Err(Status::BadValue.because(format!("{}: {cause}", pattern_text(&pattern))));
    faults.iter().find(|fault| fault.0).map_or(Ok(pattern), refuse)
}

fn network(word: &str, names: &dyn Names) -> Result<Option<IpNet>, Refusal> {
    (word != "any").then(|| fields::one_network(word, names)).transpose()
}

fn end(words: &mut Words, keyword: &str, names: &dyn Names) -> Result<(Option<IpNet>, Option<u16>), Refusal> {
    words.expect(keyword)?;
    let network = network(words.require("an address, or any")?, names)?;
    let is_service =
        |word: &str| word != "to" && !FIELDS.contains(&word) && !is_option(word) && names.service(word).is_some();
    let word = (words.at_digit() || words.peek().is_some_and(is_service)).then(|| words.next()).flatten();
    Ok((network, word.map(|word| one_port(word, names)).transpose()?))
}

pub(crate) fn one_port(word: &str, names: &dyn Names) -> Result<u16, Refusal> {
    match fields::port_range(word, names)?.into_inner() {
        (low, high) if low == high => Ok(low),
        _ => Err(Status::BadValue.because(format!("{}: an entry has one port; for a range, use a rule", shown(word)))),
    }
}

/// It reads back as the same.
pub fn pattern_text(pattern: &Pattern) -> String {
    let address = |network: Option<IpNet>| Some(network.as_ref().map_or("any".into(), network_text));
    let stated = |name: &str, value: Option<String>| Some(format!("{name} {}", value?));
    let [group, inner_source, inner_destination] = [pattern.group, pattern.inner_source, pattern.inner_destination]
        .map(|network| network.as_ref().map(network_text));
    let [kind, code] = [pattern.kind, pattern.code].map(|byte| byte.map(|byte| byte.to_string()));
    let words = [
        pattern.protocol.map(protocol_text),
        stated("from", address(pattern.source)),
        pattern.source_port.map(|port| port.to_string()),
        stated("to", address(pattern.destination)),
        pattern.destination_port.map(|port| port.to_string()),
    ];
    let values = [pattern.dscp.map(dscp_text), kind, code, group, inner_source, inner_destination];
    let fields = FIELDS.into_iter().zip(values).map(|(name, value)| stated(name, value));
    words.into_iter().chain(fields).flatten().collect::<Vec<_>>().join(" ")
}
