//! One ipfw command.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use dummynet_model::entries::Pattern;
use dummynet_model::rule::{Key, Rule, RuleNumber, TableNumber};
use dummynet_model::{PipeConfig, RunId, SliverId};
use ipnet::IpNet;

use crate::entry::{parse_pattern, pattern_text};
use crate::options::parse_options;
use crate::refusal::shown;
use crate::rule_parser::{absent, parse_rule};
use crate::units::Dialect;
use crate::words::{self, Words};
use crate::{Files, Names, Part, Refusal, Shaping, SliverConfig, Status, Wire, add_command, cnistnet, fields, sliver};

pub const MAX_SLIVER: SliverId = (1 << 17) - 1;
pub(crate) const SLIVERS: RangeInclusive<u32> = 1..=MAX_SLIVER;
/// The classifier keeps a sliver and its run in 32 bits, of which all ones is taken.
pub(crate) const RUNS: RangeInclusive<u32> = 1..=(1 << 15) - 2;
pub(crate) const RULES: RangeInclusive<u32> = 1..=u32::MAX - 1;
pub(crate) const PIPES: RangeInclusive<u32> = 1..=u32::MAX - 1;
pub(crate) const TABLES: RangeInclusive<u32> = 0..=127;
pub const WIRES: RangeInclusive<u32> = 1..=8192;
const MAX_COMMAND_BYTES: usize = 1 << 20;
const MAX_SPILL_DIRECTORIES: usize = 16;
/// The first whose start a shortened word is, so the original's come first.
const COMMANDS: [&str; 17] = [
    "add", "delete", "flush", "zero", "list", "show", "pipe", "queue", "sched", "table", "enable", "disable", "entry",
    "wire", "handler", "spill", "dump",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Switch {
    OnePass,
    Entries,
    Persist,
}

impl Switch {
    pub const ALL: [(&str, Self); 3] =
        [("one_pass", Self::OnePass), ("entries", Self::Entries), ("persist", Self::Persist)];
}

/// The administrator's last rule, which is fixed and allows.
pub const DEFAULT_RULE: RuleNumber = 65_535;

/// Where a list of numbers is empty, or a table is `None`, the command is about all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Add { number: Option<RuleNumber>, rule: Rule },
    Delete(Vec<RuleNumber>),
    Zero(Vec<RuleNumber>),
    Flush,
    List { counters: bool, ranges: Vec<RangeInclusive<RuleNumber>> },
    Dummynet(Part, Verb<Box<Shaping>>),
    Wire(Verb<Box<Wire>>),
    Table(TableCommand),
    Entry(EntryCommand),
    Sliver(SliverCommand),
    Switch(Switch, bool),
    SpillConfig(Vec<PathBuf>),
    SpillShow,
    HandlerShow,
    Dump,
}

/// What can be done to things that have numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verb<T> {
    Config(u32, T),
    Delete(Vec<u32>),
    Zero(Vec<u32>),
    Show(Vec<u32>),
    Flush,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TableCommand {
    Add(TableNumber, IpNet, u32),
    Delete(TableNumber, IpNet),
    List(Option<TableNumber>),
    Flush(Option<TableNumber>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryCommand {
    /// With the options as they were written.
    Add(Box<(Pattern, PipeConfig, String)>),
    Delete(Box<Pattern>),
    Zero,
    Flush,
    Dump,
    Show,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SliverCommand {
    Config(SliverId, SliverConfig),
    /// Without a cgroup, it deletes the run.
    Run(SliverId, RunId, Option<u64>),
    Delete(SliverId),
    List,
}

impl Command {
    /// Reads words that blanks separate.
    pub fn parse(line: &str, names: &dyn Names, files: &Files) -> Result<Self, Refusal> {
        if line.len() > MAX_COMMAND_BYTES {
            return Err(Status::Usage.because(format!("a command is at most {MAX_COMMAND_BYTES} bytes")));
        }
        let mut words: Vec<_> = line.split_ascii_whitespace().collect();
        match words.first().copied() {
            Some(first) if cnistnet::is_program(first) => {
                return Self::parse(&cnistnet::translate(&words[1..], names)?, names, files);
            }
            Some(first @ ("nat" | "nat64lsn" | "nptv6" | "set" | "resetlog")) => {
                return Err(absent(Status::Usage, first));
            }
            _ => put_verb_first(&mut words),
        }
        let words = &mut Words::new(&words);
        let command = match if words.accept("sliver") { "sliver" } else { words.verb(&COMMANDS)? } {
            "add" => {
                let number = words.at_digit().then(|| words.number("a rule number", RULES)).transpose()?;
                Self::Add { number, rule: parse_rule(words, names)? }
            }
            "delete" => Self::Delete(at_least_one(words, "a rule number", RULES)?),
            "zero" => Self::Zero(numbers(words, "a rule number", RULES)?),
            "flush" => Self::Flush,
            verb @ ("list" | "show") => {
                let ranges = words.map(|word| fields::range(word, "a rule number", RULES)).collect::<Result<_, _>>()?;
                Self::List { counters: verb == "show", ranges }
            }
            name @ ("pipe" | "queue" | "sched") => {
                let part =
                    [Part::Pipe, Part::Queue].into_iter().find(|part| part.name() == name).unwrap_or(Part::Sched);
                Self::Dummynet(part, verb(words, name, PIPES, |words| Shaping::parse(part, words, files))?)
            }
            "wire" => Self::Wire(verb(words, "wire", WIRES, |words| Wire::parse(words, files))?),
            "table" => Self::Table(table_command(words, names)?),
            "entry" => Self::Entry(entry_command(words, names, files)?),
            "sliver" => Self::Sliver(sliver_command(words)?),
            verb @ ("enable" | "disable") => Self::Switch(switch(words)?, verb == "enable"),
            "spill" if words.verb(&["config", "show", "list"])? == "config" => Self::SpillConfig(directories(words)?),
            "spill" => Self::SpillShow,
            "handler" => words.verb(&["show", "list"]).map(|_| Self::HandlerShow)?,
            _ => Self::Dump,
        };
        words.finish().map(|()| command)
    }

    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::List { .. }
                | Self::Dummynet(_, Verb::Show(_))
                | Self::Wire(Verb::Show(_))
                | Self::Table(TableCommand::List(_))
                | Self::Entry(EntryCommand::Dump | EntryCommand::Show)
                | Self::Sliver(SliverCommand::List)
                | Self::SpillShow
                | Self::HandlerShow
                | Self::Dump
        )
    }

    /// The command written anew, with numbers for names. `None` if it can have none.
    pub fn numeric(&self) -> Option<String> {
        Some(match self {
            Self::Add { number, rule } => add_command(*number, rule),
            Self::Table(TableCommand::Add(table, key, value)) => format!("table {table} add {key} {value}"),
            Self::Table(TableCommand::Delete(table, key)) => format!("table {table} delete {key}"),
            Self::Entry(EntryCommand::Add(entry)) => format!("entry add {} {}", pattern_text(&entry.0), entry.2),
            Self::Entry(EntryCommand::Delete(pattern)) => format!("entry delete {}", pattern_text(pattern)),
            _ => return None,
        })
    }
}

/// `100 add` is `add 100`, and `pipe 1 show` is `pipe show 1`.
fn put_verb_first(words: &mut [&str]) {
    let is_number = |word: &str| word.starts_with(|first: char| first.is_ascii_digit()) || word == "all";
    let has_verbs = |word: &str| ["pipe", "queue", "sched", "table", "sliver", "wire"].contains(&word);
    let at = usize::from(words.first().is_some_and(|first| has_verbs(first)));
    if words.len() > at + 1 && is_number(words[at]) {
        words.swap(at, at + 1);
    }
}

fn verb<T>(
    words: &mut Words,
    name: &str,
    bounds: RangeInclusive<u32>,
    config: impl FnOnce(&mut Words) -> Result<T, Refusal>,
) -> Result<Verb<Box<T>>, Refusal> {
    let what = &format!("a {name} number");
    Ok(match words.verb(&["config", "show", "list", "zero", "delete", "flush"])? {
        "config" => Verb::Config(words.number(what, bounds)?, config(words)?.into()),
        "delete" => Verb::Delete(at_least_one(words, what, bounds)?),
        "zero" => Verb::Zero(numbers(words, what, bounds)?),
        "flush" => Verb::Flush,
        _ => Verb::Show(numbers(words, what, bounds)?),
    })
}

fn table_command(words: &mut Words, names: &dyn Names) -> Result<TableCommand, Refusal> {
    let verb = words.verb(&["add", "delete", "list", "flush"])?;
    let takes_all = matches!(verb, "list" | "flush") && words.accept("all");
    let table =
        (!takes_all).then(|| words.number("a table number", TABLES)).transpose()?.map(|table| table as TableNumber);
    let mut key = || match words.require("a key")? {
        word if word.parse::<IpAddr>().is_err()
            && !word.contains(['.', '/'])
            && word.starts_with(|first: char| first.is_ascii_digit()) =>
        {
            words::number(word, "a key", 0..=u32::MAX).map(|number| Key::of_number(number).into())
        }
        word => fields::one_network(word, names),
    };
    Ok(match (verb, table) {
        ("add", Some(table)) => TableCommand::Add(
            table,
            key()?,
            words.next().map_or(Ok(0), |word| words::number(word, "a value", 0..=u32::MAX))?,
        ),
        ("delete", Some(table)) => TableCommand::Delete(table, key()?),
        ("list", _) => TableCommand::List(table),
        _ => TableCommand::Flush(table),
    })
}

fn entry_command(words: &mut Words, names: &dyn Names, files: &Files) -> Result<EntryCommand, Refusal> {
    Ok(match words.verb(&["add", "delete", "show", "list", "dump", "zero", "flush"])? {
        "add" => {
            let (pattern, written) = (parse_pattern(words, names)?, words.rest().join(" "));
            EntryCommand::Add((pattern, parse_options(words, Dialect::Ipfw, files)?, written).into())
        }
        "delete" => EntryCommand::Delete(parse_pattern(words, names)?.into()),
        "dump" => EntryCommand::Dump,
        "zero" => EntryCommand::Zero,
        "flush" => EntryCommand::Flush,
        _ => EntryCommand::Show,
    })
}

fn sliver_command(words: &mut Words) -> Result<SliverCommand, Refusal> {
    let verb = words.verb(&["config", "run", "delete", "list", "show"])?;
    if matches!(verb, "list" | "show") {
        return Ok(SliverCommand::List);
    }
    let sliver = words.number("a sliver id", SLIVERS)?;
    Ok(match verb {
        "config" => SliverCommand::Config(sliver, SliverConfig::parse(words)?),
        "run" => {
            let run = words.number("a run's number", RUNS)? as RunId;
            let has_cgroup = words.verb(&["cgroup", "delete"])? == "cgroup";
            SliverCommand::Run(sliver, run, has_cgroup.then(|| sliver::cgroup(words)).transpose()?)
        }
        _ => SliverCommand::Delete(sliver),
    })
}

fn switch(words: &mut Words) -> Result<Switch, Refusal> {
    const KNOWN: &str = "one_pass, entries or persist";
    let word = words.require(KNOWN)?;
    let found = Switch::ALL.iter().find(|(name, _)| *name == word).map(|pair| pair.1);
    found.ok_or_else(|| Status::Usage.because(format!("{}: no such switch; write {KNOWN}", shown(word))))
}

fn directories(words: &mut Words) -> Result<Vec<PathBuf>, Refusal> {
    let mut directories: Vec<PathBuf> =
        words.flat_map(|word| word.split(',')).filter(|word| !word.is_empty()).map(Into::into).collect();
    directories.dedup();
    if directories.len() > MAX_SPILL_DIRECTORIES || !directories.iter().all(|directory| directory.is_absolute()) {
        let cause = format!("write up to {MAX_SPILL_DIRECTORIES} absolute paths, without blanks or commas in them");
        return Err(Status::BadValue.because(format!("spill config: {cause}")));
    }
    Ok(directories)
}

fn numbers(words: &mut Words, what: &str, bounds: RangeInclusive<u32>) -> Result<Vec<u32>, Refusal> {
    words.map(|word| words::number(word, what, bounds.clone())).collect()
}

fn at_least_one(words: &mut Words, what: &str, bounds: RangeInclusive<u32>) -> Result<Vec<u32>, Refusal> {
    Ok([vec![words.number(what, bounds.clone())?], numbers(words, what, bounds)?].concat())
}
