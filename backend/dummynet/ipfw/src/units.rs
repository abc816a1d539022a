//! Rates, times, sizes and probabilities, as people write them. An error is the cause and the remedy.
//!
//! `netconfig/shared/units.py` reads the same spellings, and `tests/data/units.tsv` holds both to them.

use std::num::NonZeroU64;

use dummynet_model::config::Billionths;
use dummynet_model::{MICROSECOND, MILLISECOND, Nanos, Probability, QueueLimit, QueueSpan, SECOND};

use crate::number::{Decimal, decimal_text};
use crate::refusal::shown;

pub(crate) const MAX_RATE: u64 = 1_000_000_000_000;
const MAX_SPAN: Nanos = 366 * 86_400 * SECOND;
pub(crate) const MAX_DELAY: Nanos = 3600 * SECOND;
const MAX_SLOTS: u64 = 100_000_000;
const MAX_ROUND_TRIPS: i64 = 1000;
/// Above the product of the highest rate and the longest round trip, which a default queue may be.
const MAX_BYTES: u64 = 1 << 50;

/// Who wrote the words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Scripts for dummynet, where a bare rate is bit/s.
    Ipfw,
    /// A sliver's request, where what is ambiguous is refused.
    Link,
}

/// Splits a word into its number, the number's own text, and the unit after it.
pub(crate) fn split<'a>(word: &'a str, example: &str) -> Result<(Decimal, &'a str, &'a str), String> {
    match Decimal::split(word) {
        Some((_, unit)) if unit.starts_with(',') => Err(format!(
            "a comma is ambiguous; write a fraction with a point and thousands with nothing, as in {example}"
        )),
        Some((number, unit)) => Ok((number, &word[..word.len() - unit.len()], unit.trim_start())),
        None if word.starts_with('-') => Err(format!("it cannot be negative; write, for example, {example}")),
        None => Err(format!("expected a number of at most 24 digits, as in {example}")),
    }
}

/// Takes a K, M, G or T off `unit`. With an `i` after it, it is a power of 1024 whatever the `base`.
fn split_prefix(unit: &str, base: u64) -> (u64, &str) {
    let power = unit.chars().next().and_then(|first| "kmgt".find(first.to_ascii_lowercase()));
    match power.map(|index| (index as u32 + 1, &unit[1..])) {
        Some((power, rest)) if rest.starts_with('i') => (1024u64.pow(power), &rest[1..]),
        Some((power, rest)) => (base.pow(power), rest),
        None => (1, unit),
    }
}

/// Reads a rate in bit/s. `None` is unlimited, which dummynet writes as 0.
pub(crate) fn rate(word: &str, dialect: Dialect) -> Result<Option<NonZeroU64>, String> {
    if word.eq_ignore_ascii_case("unlimited") {
        return Ok(None);
    }
    let (number, digits, unit) = split(word, "1.5Mbit/s")?;
    if unit.is_empty() && dialect == Dialect::Link && !number.is_zero() {
        return Err(format!("a rate needs a unit; write {digits}Mbit/s, {digits}Kbit/s or {digits}bit/s"));
    }
    let (scale, rest) = split_prefix(unit, 1000);
    let prefix = unit[..unit.len() - rest.len()].to_uppercase().replace('I', "i");
    let spellings = format!("write {digits}{prefix}bit/s or {digits}{prefix}Byte/s");
    let lower = rest.to_ascii_lowercase();
    let bits_each = match ["/s", "/sec", "ps"].iter().find_map(|per| lower.strip_suffix(per)).unwrap_or(&lower) {
        "" | "bit" | "bits" => 1,
        "byte" | "bytes" => 8,
        "b" if matches!(rest, "BPS" | "B/S" | "B/SEC") => {
            return Err(format!("in capitals that may be bits or bytes; {spellings}"));
        }
        "b" if rest.starts_with('B') => 8,
        "b" => 1,
        _ => return Err(format!("{} is not a unit of rate; {spellings}", shown(unit))),
    };
    match number.times(scale * bits_each) {
        0 if !number.is_zero() => Err("that is below the lowest rate; write 1bit/s or more".into()),
        rate if rate > MAX_RATE => Err("that is above the highest rate; write 1000Gbit/s or less, or unlimited".into()),
        rate => Ok(NonZeroU64::new(rate)),
    }
}

pub(crate) fn rate_text(bits_per_second: u64) -> String {
    let units = [(1_000_000_000, "G"), (1_000_000, "M"), (1_000, "K")];
    let (unit, prefix) = units.into_iter().find(|&(unit, _)| bits_per_second >= unit).unwrap_or((1, ""));
    format!("{}{prefix}bit/s", decimal_text(bits_per_second, unit))
}

/// Reads a time of up to an hour. A bare number is milliseconds.
pub(crate) fn time(word: &str) -> Result<Nanos, String> {
    let time = Some(any_time(word)?).filter(|&time| time <= MAX_DELAY);
    time.ok_or_else(|| "that is above the longest time; write 3600s or less".into())
}

/// Reads a time within a trace, where a bare number could as well be seconds.
pub(crate) fn long_time(word: &str) -> Result<Nanos, String> {
    match (split(word, "10s")?, any_time(word)?) {
        ((_, digits, ""), 1..) => Err(format!("this time needs a unit; write {digits}s or {digits}ms")),
        (_, time) if time > MAX_SPAN => Err("that is above the longest time; write 8784h or less".into()),
        (_, time) => Ok(time),
    }
}

pub(crate) fn long_time_text(time: Nanos) -> String {
    format!("{}s", decimal_text(time, SECOND))
}

fn any_time(word: &str) -> Result<Nanos, String> {
    let (number, digits, unit) = split(word, "0.5ms")?;
    let scale = match unit.to_lowercase().as_str() {
        "ns" | "nsec" | "nanos" | "nanosecond" | "nanoseconds" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" | "usec" | "micros" | "microsecond" | "microseconds" => MICROSECOND,
        "" | "ms" | "msec" | "msecs" | "millis" | "millisecond" | "milliseconds" => MILLISECOND,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "min" | "mins" | "minute" | "minutes" => 60 * SECOND,
        "h" | "hour" | "hours" => 3600 * SECOND,
        _ => return Err(format!("{} is not a unit of time; write {digits}us, {digits}ms or {digits}s", shown(unit))),
    };
    Ok(number.times(scale))
}

pub(crate) fn time_text(time: Nanos) -> String {
    format!("{}ms", decimal_text(time, MILLISECOND))
}

pub(crate) fn probability(word: &str) -> Result<Probability, String> {
    let (number, digits, unit) = split(word, "0.1% or 0.001")?;
    let as_percent = number.times(Probability::SCALE / 100);
    let parts = match unit {
        "" => number.times(Probability::SCALE),
        "%" => as_percent,
        _ => return Err(format!("{} is not a unit of probability; write 0.1% or 0.001", shown(unit))),
    };
    if parts == 0 && !number.is_zero() {
        return Err("that is below the lowest probability; write 0, or 0.000000001 or more".into());
    }
    Probability::from_billionths(parts).ok_or_else(|| match Probability::from_billionths(as_percent) {
        Some(meant) => format!("a probability is at most 1; write {digits}% or {}", probability_text(meant)),
        None => "a probability is at most 1; write 100% or less".into(),
    })
}

pub(crate) fn probability_text(probability: Probability) -> String {
    decimal_text(probability.billionths(), Probability::SCALE)
}

/// Reads a size. A bare number is bytes, and K, M and G are powers of 1024, as in dummynet.
pub(crate) fn size(word: &str) -> Result<u64, String> {
    let (number, digits, unit) = split(word, "3000B or 64KB")?;
    let (scale, rest) = split_prefix(unit, 1024);
    if rest == "b" {
        return Err(format!("a small b may be bits or bytes; write {digits}{}", unit.to_uppercase().replace('I', "i")));
    }
    if !["", "b", "byte", "bytes"].contains(&rest.to_ascii_lowercase().as_str()) {
        return Err(format!("{} is not a unit of size; write {digits}B, {digits}KB or {digits}MB", shown(unit)));
    }
    match number.times(scale) {
        _ if scale == 1 && !number.is_whole() => Err("bytes are whole; write, for example, 3000B or 1.5KB".into()),
        bytes if bytes > MAX_BYTES => Err("that is above the largest size; write 1024TB or less".into()),
        bytes => Ok(bytes),
    }
}

/// Reads a queue's limit. A bare number is packets.
pub(crate) fn queue(word: &str, dialect: Dialect) -> Result<QueueLimit, String> {
    if word.eq_ignore_ascii_case("unlimited") {
        return Ok(QueueLimit::UNLIMITED);
    }
    let (number, _, unit) = split(word, "50 (packets), 64KB, 100ms, 2bdp or unlimited")?;
    let in_packets = ["", "p", "pkts", "packets", "slots"].contains(&unit.to_ascii_lowercase().as_str());
    match number.times(1) {
        _ if number.is_zero() && dialect == Dialect::Ipfw => Ok(QueueLimit::DEFAULT),
        _ if number.is_zero() => {
            Err("dummynet reads that as 50 packets; write 1 for the shortest queue, or leave the option out".into())
        }
        _ if !in_packets => size(word).map(QueueLimit::Bytes),
        slots if number.is_whole() && slots <= MAX_SLOTS => Ok(QueueLimit::Slots(slots)),
        _ => Err(format!("write a whole number of packets up to {MAX_SLOTS}, or a size such as 64KB")),
    }
}

/// Reads a queue's size in time or in round trips. Returns `None` for a word that is neither.
pub(crate) fn queue_span(word: &str) -> Option<Result<QueueSpan, String>> {
    let (number, _, unit) = split(word, "").ok().filter(|(number, _, unit)| !number.is_zero() && !unit.is_empty())?;
    if !unit.eq_ignore_ascii_case("bdp") {
        return any_time(word).is_ok().then(|| time(word).map(QueueSpan::Time));
    }
    let count = i64::try_from(number.times(Billionths::ONE.0 as u64)).map(Billionths).ok();
    let count = count.filter(|count| count.0 > 0 && count.0 / Billionths::ONE.0 <= MAX_ROUND_TRIPS);
    Some(count.map(QueueSpan::RoundTrips).ok_or(format!("write up to {MAX_ROUND_TRIPS}bdp, or unlimited")))
}

pub(crate) fn queue_span_text(span: QueueSpan) -> String {
    match span {
        QueueSpan::Time(time) => time_text(time),
        QueueSpan::RoundTrips(count) => format!("{}bdp", decimal_text(count.0 as u64, Billionths::ONE.0 as u64)),
    }
}

pub(crate) fn queue_text(limit: QueueLimit) -> String {
    match limit {
        QueueLimit::UNLIMITED => "unlimited".into(),
        QueueLimit::Slots(slots) => slots.to_string(),
        QueueLimit::Bytes(bytes) => format!("{bytes}B"),
    }
}
