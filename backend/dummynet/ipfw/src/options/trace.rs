//! How a trace is played, and the outages that a trace's states may have.

use std::sync::Arc;

use dummynet_model::config::Outage;
use dummynet_model::trace::{Content, Kind, Replay, Side, Start, Trace};
use dummynet_model::{PipeConfig, SECOND};
use jiff::Timestamp;

use super::basic::seed;
use super::values::{is_off, size_in};
use super::{Cause, Context, Setting, flag, require, set, states};
use crate::number::Decimal;
use crate::tables::recorded;
use crate::units;

/// From 2001 to 2096, which keeps sums of times within 64 bits.
const UNIX_SECONDS: std::ops::RangeInclusive<u64> = 1_000_000_000..=4_000_000_000;

pub(super) const SETTINGS: &[Setting] = &[
    Setting::new(
        "down",
        "",
        |config, _, _| set(&mut config.outage, Ok(Some(Outage::Down))),
        |config| flag(config.outage == Some(Outage::Down)),
    ),
    Setting::new(
        "stalled",
        "",
        |config, _, _| set(&mut config.outage, Ok(Some(Outage::Stalled))),
        |config| flag(config.outage == Some(Outage::Stalled)),
    ),
    Setting::new("up", "", |config, _, _| set(&mut config.outage, Ok(None)), |_| None),
    Setting::new("trace", "FILE", read_name, |config| config.replay.trace.as_ref().map(|trace| trace.name.clone())),
    Setting::new("trace-side", "downlink", read_side, |config| {
        config.replay.side.map(|side| if side == Side::Downlink { "downlink" } else { "uplink" }.into())
    })
    .checked(needs_trace),
    Setting::new(
        "trace-once",
        "",
        |config, _, _| set(&mut config.replay.once, Ok(true)),
        |config| flag(config.replay.once),
    )
    .checked(needs_trace),
    Setting::new("trace-loop", "", |config, _, _| set(&mut config.replay.once, Ok(false)), |_| None),
    Setting::new(
        "trace-offset",
        "30s",
        |config, word, _| set(&mut config.replay.offset, units::long_time(word)),
        |config| (config.replay.offset > 0).then(|| units::long_time_text(config.replay.offset)),
    )
    .checked(is_offset_within),
    Setting::new("trace-skip", "1000", read_skip, |config| {
        (config.replay.skip > 0).then(|| config.replay.skip.to_string())
    })
    .checked(|config| {
        needs_trace(config)?;
        let entries = actions(&config.replay).ok_or("this trace goes by time; write, for example, trace-offset 30s")?;
        require(config.replay.skip < entries, &format!("the trace has only {entries} entries; skip fewer"))
    }),
    Setting::new("trace-start", "first-packet", read_start, write_start).checked(needs_trace),
    Setting::new(
        "trace-per-flow",
        "",
        |config, _, _| set(&mut config.replay.per_flow, Ok(true)),
        |config| flag(config.replay.per_flow),
    )
    .checked(|config| {
        needs_trace(config)?;
        require(actions(&config.replay).is_some(), "only per-packet actions can be played for each flow; leave it out")
    }),
    Setting::new(
        "trace-opportunity",
        "1504",
        |config, word, _| set(&mut config.replay.opportunity, size_in(word, 64..=65_535).map(|size| Some(size as u32))),
        |config| config.replay.opportunity.map(|bytes| bytes.to_string()),
    )
    .checked(|config| require(config.replay.has_deliveries(), "only a Mahimahi trace has opportunities; leave it out")),
    Setting::new(
        "trace-seed",
        "7",
        |config, word, _| set(&mut config.replay.seed, seed(word).map(Some)),
        |config| config.replay.seed.map(|seed| seed.to_string()),
    )
    .checked(|config| require(config.replay.graph().is_some(), "it has no effect without a graph of states; use seed")),
];

/// The file is read last, since its states start from all the other options.
fn read_name(config: &mut PipeConfig, word: &str, context: &Context) -> Result<(), Cause> {
    let name = (!is_off(word)).then(|| word.to_string());
    match &name {
        Some(name) => drop(context.files.text(name).map_err(Cause::of_trace)?),
        None => config.replay = Replay::default(),
    }
    context.trace.replace(name);
    Ok(())
}

/// Puts in `config` the trace of the file `name`.
pub(super) fn read_file(config: &mut PipeConfig, name: &str, context: &Context) -> Result<(), Cause> {
    let text = context.files.text(name).map_err(Cause::of_trace)?;
    let (canonical, content, has_sides) = if recorded::is_description(text) {
        let (canonical, recorded) = recorded::parse(text, config.replay.side)?;
        (canonical, Content::Recorded(recorded), false)
    } else {
        let script = states::Script::parse(text)?;
        (script.canonical.clone(), Content::States(script.graph(config, context.dialect)?), script.has_sides)
    };
    config.replay.side = config.replay.side.filter(|_| has_sides);
    config.replay.trace = Some(Arc::new(Trace { name: context.files.keep(canonical), content }));
    Ok(())
}

fn needs_trace(config: &PipeConfig) -> Result<(), String> {
    require(config.replay.trace.is_some(), "it has no effect without a trace; add trace FILE")
}

/// How many there are, if the trace is of actions.
fn actions(replay: &Replay) -> Option<u64> {
    replay.recorded().filter(|recorded| recorded.kind == Kind::Actions).map(|recorded| recorded.entries)
}

fn is_offset_within(config: &PipeConfig) -> Result<(), String> {
    needs_trace(config)?;
    require(actions(&config.replay).is_none(), "this trace goes by packets; write, for example, trace-skip 1000")?;
    match config.replay.length().filter(|&length| config.replay.offset >= length) {
        Some(length) => Err(format!("the trace lasts only {}; write less", units::long_time_text(length))),
        None => Ok(()),
    }
}

fn read_side(config: &mut PipeConfig, word: &str, _: &Context) -> Result<(), Cause> {
    config.replay.side = Some(match word.to_ascii_lowercase().as_str() {
        "downlink" => Side::Downlink,
        "uplink" => Side::Uplink,
        _ => return Err("write downlink or uplink".into()),
    });
    Ok(())
}

fn read_skip(config: &mut PipeConfig, word: &str, _: &Context) -> Result<(), Cause> {
    set(&mut config.replay.skip, word.parse().map_err(|_| "write a whole number of entries".into()))
}

fn read_start(config: &mut PipeConfig, word: &str, _: &Context) -> Result<(), Cause> {
    const REMEDY: &str = "write now, first-packet, a time with its zone such as 2027-01-31T14:00:00Z, or Unix seconds";
    let unix = match (word.to_ascii_lowercase().as_str(), Decimal::split(word.trim_start_matches('@'))) {
        ("now", _) => return set(&mut config.replay.start, Ok(Start::Now)),
        ("first-packet", _) => return set(&mut config.replay.start, Ok(Start::FirstPacket)),
        (_, Some((seconds, ""))) => Some(seconds.times(SECOND)),
        _ => word.replace(',', ".").parse::<Timestamp>().ok().and_then(|time| time.as_nanosecond().try_into().ok()),
    };
    let unix = unix.filter(|unix| UNIX_SECONDS.contains(&(unix / SECOND))).ok_or(REMEDY)?;
    set(&mut config.replay.start, Ok(Start::At(unix as i64)))
}

fn write_start(config: &PipeConfig) -> Option<String> {
    match config.replay.start {
        Start::Now => None,
        Start::FirstPacket => Some("first-packet".into()),
        Start::At(unix) => Timestamp::from_nanosecond(unix.into()).ok().map(|time| time.to_string()),
    }
}
