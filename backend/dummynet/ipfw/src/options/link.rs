//! What a link costs beyond IP bytes: framing, air time, other stations and slots.

use dummynet_model::config::Slotting;
use dummynet_model::{MICROSECOND, PipeConfig, Probability, SECOND};

use super::values::{is_off, size_in, split_sign, stated_probability, time_in, whole};
use super::{Cause, Context, Setting, require, set};
use crate::units;

const ATM_CELL: (u32, u32) = (48, 53);

pub(super) const SETTINGS: &[Setting] = &[
    Setting::new("overhead", "40", read_overhead, |config| {
        (config.framing.overhead != 0).then(|| config.framing.overhead.to_string())
    })
    .checked(|config| if config.replay.has_capacity() { Ok(()) } else { needs_rate(config) }),
    Setting::new("cell", "48/53", read_cell, |config| {
        config.framing.cell.map(|(payload, size)| format!("{payload}/{size}"))
    })
    .checked(needs_bandwidth),
    Setting::new("atm", "", |config, _, _| set(&mut config.framing.cell, Ok(Some(ATM_CELL))), |_| None),
    Setting::new("airtime", "FILE", read_airtime, |config| config.airtime.as_ref().map(|table| table.name.clone()))
        .checked(needs_bandwidth),
    Setting::new("netload", "1%", read_netload, |config| stated_probability(config.netload)).checked(needs_rate),
    Setting::new(
        "collision",
        "0.06",
        |config, word, _| set(&mut config.collision, units::probability(word)),
        |config| stated_probability(config.collision),
    )
    .checked(needs_rate),
    Setting::new(
        "retries",
        "6",
        |config, word, _| set(&mut config.retries, whole(word, 0..=31).map(Some)),
        |config| config.retries.map(|retries| retries.to_string()),
    )
    .checked(|config| {
        let can_retry = config.wifi.rate.is_some() || config.collision != Probability::NEVER;
        require(can_retry, "nothing here fails and is retried; add wifi or collision")
    }),
    Setting::new("slot", "5ms", read_slot, write_slot),
    Setting::new(
        "slot-packets",
        "10",
        |config, word, _| {
            set(&mut config.slots.packets, whole(word, 1..=1_000_000).map(|packets| Some(packets.into())))
        },
        |config| config.slots.packets.map(|packets| packets.to_string()),
    )
    .checked(needs_slot),
    Setting::new(
        "slot-bytes",
        "16KB",
        |config, word, _| set(&mut config.slots.bytes, size_in(word, 1..=1 << 30).map(Some)),
        |config| config.slots.bytes.map(|bytes| format!("{bytes}B")),
    )
    .checked(needs_slot),
];

const NOT_ON_A_RECORDING: &str = "it acts on the link's own rate, and not on a recording's; leave it out, or add bw";

fn needs_rate(config: &PipeConfig) -> Result<(), String> {
    require(config.has_rate() || config.replay.recorded().is_none(), NOT_ON_A_RECORDING)?;
    require(config.has_rate(), "it has no effect without a rate; add bw or wifi")
}

fn needs_bandwidth(config: &PipeConfig) -> Result<(), String> {
    require(config.wifi.rate.is_none(), "wifi has its own framing and air time; keep one of them")?;
    require(config.has_rate() || config.replay.recorded().is_none(), NOT_ON_A_RECORDING)?;
    require(config.bandwidth.is_some(), "it has no effect without a rate; add, for example, bw 2Mbit/s")
}

fn needs_slot(config: &PipeConfig) -> Result<(), String> {
    require(config.slots.interval.is_some(), "it has no effect without slots; add, for example, slot 5ms")
}

fn read_overhead(config: &mut PipeConfig, word: &str, _: &Context) -> Result<(), Cause> {
    let (sign, rest) = split_sign(word);
    let bytes = size_in(rest, 0..=4096).map_err(|_| "write a size from -4096 to 4096".into());
    set(&mut config.framing.overhead, bytes.map(|bytes| sign as i32 * bytes as i32))
}

fn read_cell(config: &mut PipeConfig, word: &str, _: &Context) -> Result<(), Cause> {
    const REMEDY: &str = "write a cell's payload and its whole size, such as 48/53; the size is 1 to 4 times the payload, and 4096 at most";
    let (payload, size) = word.split_once('/').unwrap_or((word, word));
    config.framing.cell = match (whole(payload, 1..=4096), whole(size, 1..=4096)) {
        _ if is_off(word) => None,
        (Ok(payload), Ok(size)) if (payload..=4 * payload).contains(&size) => Some((payload, size)),
        _ => return Err(REMEDY.into()),
    };
    Ok(())
}

/// As in dummynet, the file's `bw` counts as if it stood here.
fn read_airtime(config: &mut PipeConfig, word: &str, context: &Context) -> Result<(), Cause> {
    if is_off(word) {
        return set(&mut config.airtime, Ok(None));
    }
    let (table, bandwidth) =
        context.files.airtime(word).map_err(|error| Cause::of_file(error, "name a file with a delay profile"))?;
    (config.airtime, config.bandwidth) = (Some(table), bandwidth.or(config.bandwidth));
    Ok(())
}

fn read_netload(config: &mut PipeConfig, word: &str, _: &Context) -> Result<(), Cause> {
    config.netload = units::probability(word)?;
    Ok(require(config.netload.as_f64() <= 0.99, "that leaves the link next to no time; write 99% or less")?)
}

fn read_slot(config: &mut PipeConfig, word: &str, _: &Context) -> Result<(), Cause> {
    if units::time(word) == Ok(0) || is_off(word) {
        return set(&mut config.slots, Ok(Slotting::default()));
    }
    let (least, most) = word.split_once('-').filter(|_| units::time(word).is_err()).unwrap_or((word, word));
    let ends_in_digit = |word: &str| word.ends_with(|last: char| last.is_ascii_digit());
    let has_one_unit = ends_in_digit(least) && least != "0" && !ends_in_digit(most) && !most.ends_with("ms");
    require(!has_one_unit, "give both times a unit, as in 100us-900us")?;
    let most = time_in(most, MICROSECOND..=60 * SECOND)?;
    set(&mut config.slots.interval, time_in(least, 0..=most).map(|least| Some((least, most))))
}

fn write_slot(config: &PipeConfig) -> Option<String> {
    let (least, most) = config.slots.interval?;
    Some(if least == most { units::time_text(most) } else { [least, most].map(units::time_text).join("-") })
}
