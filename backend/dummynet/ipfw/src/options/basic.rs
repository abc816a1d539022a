//! The options of a plain pipe.

use std::ops::RangeInclusive;

use dummynet_model::PipeConfig;

use super::values::{size_in, stated_time};
use super::{Cause, Context, Setting, faults, flag, require, set};
use crate::units;

/// The least leaves room for a payload behind the longest IP and TCP headers.
const MTUS: RangeInclusive<u64> = 256..=65_535;

pub(super) const SETTINGS: &[Setting] = &[
    Setting::new(
        "bw",
        "1.5Mbit/s",
        |config, word, context| set(&mut config.bandwidth, units::rate(word, context.dialect)),
        |config| config.bandwidth.map(|rate| units::rate_text(rate.get())),
    ),
    Setting::new(
        "delay",
        "20ms",
        |config, word, _| set(&mut config.delay, units::time(word)),
        |config| stated_time(config.delay),
    ),
    Setting::new("queue", "50", read_queue, |config| {
        config.queue.map(units::queue_text).or(config.queue_span.map(units::queue_span_text))
    })
    .checked(|config| {
        let is_known = config.queue_span.is_none() || config.has_bottleneck();
        require(is_known, "without a rate that is no number of bytes; add bw, or write a size")
    }),
    Setting::new("plr", "0.1%", faults::read_loss, faults::write_loss),
    Setting::new(
        "burst",
        "3000B",
        |config, word, _| set(&mut config.burst, units::size(word)),
        |config| (config.burst > 0).then(|| format!("{}B", config.burst)),
    )
    .checked(|config| {
        require(config.wifi.rate.is_none(), "an 802.11 channel saves no credit; leave out burst or wifi")?;
        require(config.netload == Default::default(), "a loaded channel is never idle; leave out burst or netload")?;
        require(config.has_rate() || config.outage.is_some(), "only bw earns credit; add, for example, bw 2Mbit/s")
    }),
    Setting::new(
        "mtu",
        "1500",
        |config, word, _| {
            config.is_mtu_stated = true;
            set(&mut config.mtu, size_in(word, MTUS).map(|bytes| bytes as u32))
        },
        |config| config.is_mtu_stated.then(|| config.mtu.to_string()),
    ),
    Setting::new("blackhole", "", |config, _, _| set(&mut config.blackhole, Ok(true)), |config| flag(config.blackhole))
        .checked(|config| require(config.is_mtu_stated, "it drops what is above the MTU; add, for example, mtu 1280")),
    Setting::new(
        "seed",
        "7",
        |config, word, _| set(&mut config.seed, seed(word).map(Some)),
        |config| config.seed.map(|seed| seed.to_string()),
    ),
    Setting::new("spill", "", |config, _, _| set(&mut config.spill, Ok(true)), |config| flag(config.spill)).checked(
        |config| {
            let has_discipline = config.aqm.discipline.is_some();
            require(!has_discipline, "a queue on disk drops only at its tail; leave out the discipline")?;
            require(!config.aqm.drops_head, "a queue on disk drops only at its tail; leave out drophead")?;
            require(config.police.rate.is_none(), "a policer cannot see what waits on disk; leave out police")?;
            require(config.sleep.is_none(), "a queue on disk cannot wait for a radio; leave out sleep")?;
            require(!config.wifi.has_contention(), "each end of this wifi has a queue of its own; write bw instead")
        },
    ),
    // dummynet's word for what always holds here.
    Setting::new("noerror", "", |_, _, _| Ok(()), |_| None),
];

fn read_queue(config: &mut PipeConfig, word: &str, context: &Context) -> Result<(), Cause> {
    (config.queue, config.queue_span) = match units::queue_span(word) {
        Some(span) => (None, Some(span?)),
        None => (Some(units::queue(word, context.dialect)?), None),
    };
    Ok(())
}

pub(super) fn seed(word: &str) -> Result<u64, String> {
    word.parse().map_err(|_| format!("write a whole number from 0 to {}", u64::MAX))
}
