//! Translates a line of NIST Net's `cnistnet` into a command of ours.

use std::net::Ipv4Addr;

use dummynet_model::entries::Pattern;
use dummynet_model::protocol::{ICMP, IGMP};
use ipnet::{IpNet, Ipv4Net};

use crate::entry::{checked, one_port, pattern_text};
use crate::number::Decimal;
use crate::refusal::shown;
use crate::words::Words;
use crate::{Names, Refusal, Status, fields};

/// NIST Net's queues have no limit.
const LONG_QUEUE: &str = "1000000";
const ICMP_TYPES: [(&str, u8); 6] = [
    ("echo-reply", 0),
    ("destination-unreachable", 3),
    ("source-quench", 4),
    ("redirect", 5),
    ("echo-request", 8),
    ("time-exceeded", 11),
];

pub(crate) fn is_program(word: &str) -> bool {
    word.rsplit('/').next() == Some("cnistnet")
}

/// Takes the words after the program's name.
pub(crate) fn translate(words: &[&str], names: &dyn Names) -> Result<String, Refusal> {
    let words: Vec<_> = words.iter().copied().filter(|word| !["add", "new", "-n"].contains(word)).collect();
    let words = &mut Words::new(&words);
    Ok(match words.require("-a, -r, -u, -d or -R")? {
        "-a" => format!("entry add {} {}", pattern_text(&pattern(words, names)?), options(words)?),
        "-r" => format!("entry delete {}", pattern_text(&pattern(words, names)?)),
        "-u" => words.finish().map(|()| "enable entries".into())?,
        "-d" => words.finish().map(|()| "disable entries".into())?,
        "-R" | "-s" | "-S" | "-G" => "entry show".into(),
        word => {
            return Err(
                Status::Usage.because(format!("cnistnet {}: not supported; write -a, -r, -u, -d or -R", shown(word)))
            );
        }
    })
}

/// `SOURCE[:PORT[.PROTOCOL]] DESTINATION[:PORT[.PROTOCOL]] [TOS]`, in which zeros stand for any.
fn pattern(words: &mut Words, names: &dyn Names) -> Result<Pattern, Refusal> {
    let ends = [words.require("a source")?, words.require("a destination")?];
    let [(source, source_port), (destination, destination_port)] =
        ends.map(|word| word.split_once(':').unwrap_or((word, "")));
    let [(source_port, first), (destination_port, second)] =
        [source_port, destination_port].map(|word| word.split_once('.').unwrap_or((word, "")));
    let is_stated = |word: &&str| !["", "0"].contains(word);
    let [first, second] = [first, second].map(|word| Some(word).filter(is_stated).map(fields::protocol).transpose());
    let mut pattern =
        Pattern { source: network(source, names)?, destination: network(destination, names)?, ..Pattern::default() };
    pattern.protocol = match (first?, second?) {
        (Some(one), Some(other)) if one != other => {
            return Err(Status::BadValue.because("the two ends name different protocols; write one"));
        }
        (one, other) => one.or(other),
    };
    let ports = [source_port, destination_port].map(|word| Some(word).filter(is_stated));
    if matches!(pattern.protocol, Some(ICMP | IGMP)) {
        let named = |word: &str| {
            ICMP_TYPES
                .iter()
                .find(|pair| pair.0 == word)
                .map_or_else(|| fields::byte(word, "a type"), |pair| Ok(pair.1))
        };
        pattern.kind = ports[1].or(ports[0]).map(named).transpose()?;
    } else {
        let [source, destination] = ports.map(|word| word.map(|word| one_port(word, names)).transpose());
        (pattern.source_port, pattern.destination_port) = (source?, destination?);
    }
    if words.at_digit() {
        pattern.dscp =
            Some(words.number("a type of service", 0..=255)? as u8).map(|byte| byte >> 2).filter(|&dscp| dscp > 0);
    }
    checked(pattern)
}

/// An address that ends in zero bytes stands for the network.
fn network(word: &str, names: &dyn Names) -> Result<Option<IpNet>, Refusal> {
    match word.parse::<Ipv4Addr>() {
        _ if ["default", "0", "0.0.0.0"].contains(&word) => Ok(None),
        Ok(address) => {
            Ok(Some(Ipv4Net::new_assert(address, 32 - address.to_bits().trailing_zeros() as u8 / 8 * 8).into()))
        }
        Err(_) => fields::one_network(word, names).map(Some),
    }
}

/// The last value. Ours stay below 1, at which nothing would ever change.
fn correlation<'a>(values: &[&'a str]) -> &'a str {
    values.last().copied().filter(|value| value.parse() != Ok(1.0)).unwrap_or("0.9999")
}

fn options(words: &mut Words) -> Result<String, Refusal> {
    let mut options = Vec::new();
    while let Some(flag) = words.next() {
        let mut values = Vec::new();
        while words.peek().is_some_and(|word| !word.starts_with("--")) {
            values.extend(words.next().unwrap_or_default().split('/').map(|value| value.trim_end_matches('%')));
        }
        let is_set = |place: usize| {
            values.get(place).is_some_and(|value| !Decimal::split(value).is_some_and(|(number, _)| number.is_zero()))
        };
        let stated = match (flag, &values[..]) {
            ("--delay", [mean, ..]) if values.len() <= 3 => vec![
                (true, format!("delay {mean}")),
                (is_set(1), format!("jitter {} distribution heavytail overtake", values.get(1).unwrap_or(mean))),
                (is_set(1) && is_set(2), format!("correlation {}", correlation(&values))),
            ],
            ("--drop" | "--dup", [share] | [share, _]) => {
                let (name, family) = if flag == "--drop" { ("plr", "loss") } else { ("duplicate", "duplicate") };
                let correlation = format!("{family}-correlation {}", correlation(&values));
                vec![(true, format!("{name} {share}%")), (is_set(0) && is_set(1), correlation)]
            }
            ("--bandwidth", [rate]) => vec![(is_set(0), format!("bw {rate}Byte/s queue {LONG_QUEUE}"))],
            ("--drd", [_, _] | [_, _, _]) => {
                vec![(is_set(1), format!("drd {}", values[..2 + usize::from(is_set(2))].join("/")))]
            }
            _ => {
                let forms = "--delay MS [SIGMA[/CORRELATION]], --drop or --dup PERCENT[/CORRELATION], --bandwidth BYTES, or --drd MIN MAX [ECN]";
                return Err(
                    Status::Usage.because(format!("{}: write {forms}", shown(&format!("{flag} {}", values.join(" ")))))
                );
            }
        };
        options.extend(stated.into_iter().filter_map(|(is_set, text)| is_set.then_some(text)));
    }
    Ok(options.join(" "))
}
