//! A pipe's options. The grammar cannot name a pipe, a scheduler or a path, so a sliver's words are safe in it.

use std::ops::RangeInclusive;

use dummynet_model::{PipeConfig, Probability};

use crate::refusal::shown;
use crate::units::{self, Dialect};
use crate::words::{Words, nearest};
use crate::{Refusal, Status};

const MAX_WORDS: usize = 256;
/// The least leaves room for a payload behind the longest IP and TCP headers.
const MTUS: RangeInclusive<u64> = 256..=65_535;

struct Setting {
    name: &'static str,
    example: &'static str,
    read: fn(&mut PipeConfig, &str, Dialect) -> Result<(), String>,
    /// `None` at the default.
    write: fn(&PipeConfig) -> Option<String>,
}

/// In canonical order.
const SETTINGS: [Setting; 7] = [
    Setting {
        name: "bw",
        example: "1.5Mbit/s",
        read: |config, word, dialect| units::rate(word, dialect).map(|rate| config.bandwidth = rate),
        write: |config| config.bandwidth.map(|rate| units::rate_text(rate.get())),
    },
    Setting {
        name: "delay",
        example: "20ms",
        read: |config, word, _| units::time(word).map(|delay| config.delay = delay),
        write: |config| (config.delay > 0).then(|| units::time_text(config.delay)),
    },
    Setting {
        name: "queue",
        example: "50",
        read: |config, word, dialect| units::queue(word, dialect).map(|limit| config.queue = Some(limit)),
        write: |config| config.queue.map(units::queue_text),
    },
    Setting {
        name: "plr",
        example: "0.1%",
        read: |config, word, _| units::probability(word).map(|loss| config.loss = loss),
        write: |config| (config.loss != Probability::NEVER).then(|| units::probability_text(config.loss)),
    },
    Setting {
        name: "burst",
        example: "3000B",
        read: |config, word, _| units::size(word).map(|bytes| config.burst = bytes),
        write: |config| (config.burst > 0).then(|| format!("{}B", config.burst)),
    },
    Setting {
        name: "mtu",
        example: "1500",
        read: |config, word, _| mtu(word).map(|mtu| config.mtu = mtu),
        write: |config| (config.mtu != PipeConfig::DEFAULT_MTU).then(|| config.mtu.to_string()),
    },
    Setting {
        name: "seed",
        example: "7",
        read: |config, word, _| seed(word).map(|seed| config.seed = Some(seed)),
        write: |config| config.seed.map(|seed| seed.to_string()),
    },
];

/// dummynet's words for what always holds here.
const ALWAYS_ON: [&str; 2] = ["noerror", "droptail"];
/// What other emulators call our options.
const FOREIGN: [(&str, &str); 5] =
    [("rate", "bw"), ("speed", "bw"), ("latency", "delay"), ("loss", "plr"), ("limit", "queue")];

fn mtu(word: &str) -> Result<u32, String> {
    let bytes = units::size(word).ok().filter(|bytes| MTUS.contains(bytes));
    bytes.map(|bytes| bytes as u32).ok_or_else(|| format!("write a size from {} to {}", MTUS.start(), MTUS.end()))
}

fn seed(word: &str) -> Result<u64, String> {
    word.parse().map_err(|_| format!("write a whole number from 0 to {}", u64::MAX))
}

fn setting(word: &str) -> Option<&'static Setting> {
    let name = if word.eq_ignore_ascii_case("bandwidth") { "bw" } else { word };
    SETTINGS.iter().find(|setting| setting.name.eq_ignore_ascii_case(name))
}

fn unknown_option(word: &str) -> Refusal {
    let names = SETTINGS.map(|setting| setting.name);
    let foreign = FOREIGN.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(word)).map(|(_, ours)| *ours);
    let joined = word.split_once(['=', ':', ' ']).filter(|(name, _)| setting(name).is_some());
    let remedy = match (joined, foreign.or_else(|| nearest(word, names.into_iter().chain(["bandwidth"])))) {
        (Some((name, value)), _) => format!("write two words: {name} {}", shown(value)),
        (None, Some(name)) => format!("write {name}"),
        (None, None) => format!("the options are {}", names.join(", ")),
    };
    Status::BadValue.because(format!("{}: unknown option; {remedy}", shown(word)))
}

pub(crate) fn parse_options(words: &mut Words, dialect: Dialect) -> Result<PipeConfig, Refusal> {
    let mut config = PipeConfig::default();
    while let Some(word) = words.next() {
        if ALWAYS_ON.iter().any(|name| name.eq_ignore_ascii_case(word)) {
            continue;
        }
        let Setting { name, example, read, .. } = setting(word).ok_or_else(|| unknown_option(word))?;
        let value = words.next().filter(|value| setting(value).is_none()).ok_or_else(|| {
            Status::Usage.because(format!("{word}: the value is missing; write, for example, {name} {example}"))
        })?;
        let refuse = |cause| Status::BadValue.because(format!("{word} {}: {cause}", shown(value)));
        if let Some(unit) = words.peek().filter(|unit| !unit.is_empty() && !unit.starts_with(char::is_numeric))
            && read(&mut config.clone(), &format!("{value}{unit}"), dialect).is_ok()
        {
            return Err(refuse(format!("the unit stands apart; write {name} {}", shown(&format!("{value}{unit}")))));
        }
        read(&mut config, value, dialect).map_err(refuse)?;
    }
    Ok(config)
}

/// Reads the words that a sliver gave for one side of a link.
pub fn parse_link_options(words: &[&str]) -> Result<PipeConfig, Refusal> {
    if words.len() > MAX_WORDS {
        return Err(Status::Usage.because(format!("{} words of options; write at most {MAX_WORDS}", words.len())));
    }
    parse_options(&mut Words::new(words), Dialect::Link)
}

/// The canonical form, which reads back as the same values. Defaults are left out.
pub fn options_text(config: &PipeConfig) -> String {
    let stated = SETTINGS.iter().filter_map(|setting| Some(format!("{} {}", setting.name, (setting.write)(config)?)));
    stated.collect::<Vec<_>>().join(" ")
}
