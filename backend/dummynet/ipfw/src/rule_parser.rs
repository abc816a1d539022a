//! Reads a rule: `ACTION [PROTO from ADDR [PORTS] to ADDR [PORTS]] [OPTIONS] [// comment]`.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use dummynet_model::rule::{Action, Clause, End, Rule, Test};
use dummynet_model::{Direction, protocol};
use ipnet::IpNet;

use crate::command::{PIPES, RULES, RUNS, SLIVERS, table_number};
use crate::refusal::shown;
use crate::words::{self, Words};
use crate::{Names, Refusal, Status};

const OPTIONS: [&str; 11] =
    ["in", "out", "proto", "src-ip", "dst-ip", "src-port", "dst-port", "sliver", "jail", "run", "lookup"];
pub(crate) const PROTOCOLS: [(&str, u8); 5] = [
    ("icmp", protocol::ICMP),
    ("tcp", protocol::TCP),
    ("udp", protocol::UDP),
    ("ipv6-icmp", protocol::ICMP6),
    ("icmp6", protocol::ICMP6),
];
const MAX_COMMENT_BYTES: usize = 8192;

pub(crate) fn parse_rule(words: &mut Words, names: &dyn Names) -> Result<Rule, Refusal> {
    let action = action(words)?;
    let mut clauses = if words.peek_second() == Some("from") { body(words, names)? } else { Vec::new() };
    while words.peek().is_some_and(|word| word != "//") {
        clauses.push(clause(words, names)?);
    }
    let comment = words.accept("//").then(|| words.collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty());
    if comment.as_ref().is_some_and(|text| text.len() > MAX_COMMENT_BYTES || text.contains(char::is_control)) {
        return Err(Status::BadValue.because(format!("a comment is one line of at most {MAX_COMMENT_BYTES} bytes")));
    }
    let looks_up = clauses.iter().flatten().any(|test| matches!(test, Test::LookupSliver(_)));
    if action == Action::SkipToTableArg && !looks_up {
        return Err(Status::Usage.because("tablearg: the rule looks nothing up; add, for example, lookup sliver 1"));
    }
    Ok(Rule { action, clauses, comment })
}

fn action(words: &mut Words) -> Result<Action, Refusal> {
    const ACTIONS: &str = "allow, deny, count, pipe or skipto";
    Ok(match words.require(ACTIONS)? {
        "allow" | "accept" | "pass" | "permit" => Action::Allow,
        "deny" | "drop" => Action::Deny,
        "count" => Action::Count,
        "pipe" => Action::Pipe(words.number("a pipe number", PIPES)?),
        "skipto" if words.accept("tablearg") => Action::SkipToTableArg,
        "skipto" => Action::SkipTo(words.number("a rule number", RULES)?),
        word => return Err(Status::BadValue.because(format!("{}: unknown action; write {ACTIONS}", shown(word)))),
    })
}

fn body(words: &mut Words, names: &dyn Names) -> Result<Vec<Clause>, Refusal> {
    let mut tests = Vec::new();
    if !words.accept("ip") && !words.accept("all") {
        tests.push(protocol(words)?);
    }
    for (keyword, end) in [("from", End::Source), ("to", End::Destination)] {
        let word = words.require(keyword)?;
        if word != keyword {
            return Err(Status::Usage.because(format!("{}: expected {keyword}", shown(word))));
        }
        if !words.accept("any") {
            tests.push(addresses(words, end, names)?);
        }
        let names_service = |word: &str| word != "to" && !OPTIONS.contains(&word) && is_service(word, names);
        if words.at_digit() || words.peek().is_some_and(names_service) {
            tests.push(ports(words, end, names)?);
        }
    }
    Ok(tests.into_iter().map(|test| vec![test]).collect())
}

fn is_service(list: &str, names: &dyn Names) -> bool {
    list.split(',').next().is_some_and(|first| names.service(first).is_some())
}

fn clause(words: &mut Words, names: &dyn Names) -> Result<Clause, Refusal> {
    let braced = words.accept("{");
    let mut tests = vec![test(words, names)?];
    while braced && !words.accept("}") {
        match words.require("or, or a closing }")? {
            "or" => tests.push(test(words, names)?),
            word => return Err(Status::Usage.because(format!("{}: expected or, or a closing }}", shown(word)))),
        }
    }
    Ok(tests)
}

fn test(words: &mut Words, names: &dyn Names) -> Result<Test, Refusal> {
    match words.require("a rule option")? {
        "in" => Ok(Test::Direction(Direction::In)),
        "out" => Ok(Test::Direction(Direction::Out)),
        "proto" => protocol(words),
        "src-ip" => addresses(words, End::Source, names),
        "dst-ip" => addresses(words, End::Destination, names),
        "src-port" => ports(words, End::Source, names),
        "dst-port" => ports(words, End::Destination, names),
        "sliver" | "jail" => words.number("a sliver id", SLIVERS).map(Test::Sliver),
        "run" => words.number("a run's number", RUNS).map(|run| Test::Run(run as u16)),
        "lookup" => match words.require("sliver")? {
            "sliver" | "jail" => table_number(words).map(Test::LookupSliver),
            word => Err(Status::Usage.because(format!("lookup {}: only sliver can be looked up", shown(word)))),
        },
        word => Err(Status::Usage.because(format!(
            "{}: unknown rule option; the options are {}",
            shown(word),
            OPTIONS.join(", ")
        ))),
    }
}

fn protocol(words: &mut Words) -> Result<Test, Refusal> {
    let word = words.require("a protocol")?;
    let number = PROTOCOLS.iter().find(|(name, _)| *name == word).map(|pair| pair.1).or_else(|| word.parse().ok());
    number.map(Test::Protocol).ok_or_else(|| {
        Status::BadValue.because(format!("{}: unknown protocol; write tcp, udp, icmp, icmp6 or a number", shown(word)))
    })
}

fn addresses(words: &mut Words, end: End, names: &dyn Names) -> Result<Test, Refusal> {
    let mut networks = Vec::new();
    for item in words.list("an address")? {
        networks.extend(networks_of(item, names)?);
    }
    Ok(Test::Address(end, networks))
}

fn networks_of(item: &str, names: &dyn Names) -> Result<Vec<IpNet>, Refusal> {
    if let Ok(network) = item.parse::<IpNet>().or_else(|_| item.parse::<IpAddr>().map(IpNet::from)) {
        return Ok(vec![network.trunc()]);
    }
    if item.contains(['/', ':', '(']) || ["me", "not", "any"].contains(&item) || !item.contains(char::is_alphabetic) {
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

fn ports(words: &mut Words, end: End, names: &dyn Names) -> Result<Test, Refusal> {
    let ranges = words.list("a port")?.into_iter().map(|item| port_range(item, names));
    Ok(Test::Port(end, ranges.collect::<Result<_, _>>()?))
}

fn port_range(item: &str, names: &dyn Names) -> Result<RangeInclusive<u16>, Refusal> {
    if let Some(port) = item.contains(char::is_alphabetic).then(|| names.service(item)).flatten() {
        return Ok(port..=port);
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
