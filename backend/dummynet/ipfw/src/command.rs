//! One ipfw command.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use dummynet_model::rule::{PipeNumber, Rule, RuleNumber, TableNumber};
use dummynet_model::{PipeConfig, RunId, SliverId};

use crate::options::parse_options;
use crate::refusal::shown;
use crate::rule_parser::{parse_rule, range};
use crate::units::Dialect;
use crate::words::{self, Words};
use crate::{Files, Names, Refusal, SliverConfig, Status, sliver};

pub const MAX_SLIVER: SliverId = (1 << 17) - 1;
pub(crate) const SLIVERS: RangeInclusive<u32> = 1..=MAX_SLIVER;
/// The classifier keeps a sliver and its run in 32 bits, of which all ones is taken.
pub(crate) const RUNS: RangeInclusive<u32> = 1..=(1 << 15) - 2;
pub(crate) const RULES: RangeInclusive<u32> = 1..=u32::MAX - 1;
pub(crate) const PIPES: RangeInclusive<u32> = 1..=u32::MAX - 1;
const MAX_COMMAND_BYTES: usize = 1 << 20;

/// Where a list of numbers is empty, the command is about all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Add {
        number: Option<RuleNumber>,
        rule: Rule,
    },
    Delete(Vec<RuleNumber>),
    Zero(Vec<RuleNumber>),
    Flush,
    List {
        counters: bool,
        ranges: Vec<RangeInclusive<RuleNumber>>,
    },
    PipeConfig(PipeNumber, Box<PipeConfig>),
    PipeDelete(Vec<PipeNumber>),
    PipeZero(Vec<PipeNumber>),
    PipeShow(Vec<PipeNumber>),
    PipeFlush,
    TableAdd {
        table: TableNumber,
        key: u32,
        value: u32,
    },
    TableDelete {
        table: TableNumber,
        key: u32,
    },
    TableList(TableNumber),
    TableFlush(TableNumber),
    SliverConfig(SliverId, SliverConfig),
    /// Without a cgroup, it deletes the run.
    SliverRun {
        sliver: SliverId,
        run: RunId,
        cgroup: Option<u64>,
    },
    SliverDelete(SliverId),
    SliverList,
}

impl Command {
    /// Reads words that blanks separate.
    pub fn parse(line: &str, names: &dyn Names, files: &Files) -> Result<Self, Refusal> {
        const COMMANDS: &str = "add, delete, list, show, zero, flush, pipe, table or sliver";
        if line.len() > MAX_COMMAND_BYTES {
            return Err(Status::Usage.because(format!("a command is at most {MAX_COMMAND_BYTES} bytes")));
        }
        let mut words: Vec<_> = line.split_ascii_whitespace().collect();
        put_verb_first(&mut words);
        let words = &mut Words::new(&words);
        let command = match words.require(COMMANDS)? {
            "add" => {
                let number = words.at_digit().then(|| words.number("a rule number", RULES)).transpose()?;
                Self::Add { number, rule: parse_rule(words, names)? }
            }
            "delete" => Self::Delete(at_least_one(words, "a rule number", RULES)?),
            "zero" => Self::Zero(numbers(words, "a rule number", RULES)?),
            "flush" => Self::Flush,
            verb @ ("list" | "show") => {
                let ranges = words.map(|word| range(word, "a rule number", RULES)).collect::<Result<_, _>>()?;
                Self::List { counters: verb == "show", ranges }
            }
            "pipe" => pipe_command(words, files)?,
            "table" => table_command(words)?,
            "sliver" => sliver_command(words)?,
            word => return Err(unknown_command(word, COMMANDS)),
        };
        words.finish().map(|()| command)
    }
}

/// `100 add` is `add 100`, and `pipe 1 show` is `pipe show 1`.
fn put_verb_first(words: &mut [&str]) {
    let at = usize::from(matches!(words.first(), Some(&("pipe" | "table" | "sliver"))));
    if words.len() > at + 1 && Words::new(&words[at..]).at_digit() {
        words.swap(at, at + 1);
    }
}

fn pipe_command(words: &mut Words, files: &Files) -> Result<Command, Refusal> {
    const VERBS: &str = "config, show, zero, delete or flush";
    const NUMBER: &str = "a pipe number";
    Ok(match words.require(VERBS)? {
        "config" => {
            Command::PipeConfig(words.number(NUMBER, PIPES)?, parse_options(words, Dialect::Ipfw, files)?.into())
        }
        "delete" => Command::PipeDelete(at_least_one(words, NUMBER, PIPES)?),
        "zero" => Command::PipeZero(numbers(words, NUMBER, PIPES)?),
        "show" | "list" => Command::PipeShow(numbers(words, NUMBER, PIPES)?),
        "flush" => Command::PipeFlush,
        word => return Err(unknown_command(word, VERBS)),
    })
}

fn table_command(words: &mut Words) -> Result<Command, Refusal> {
    const VERBS: &str = "add, delete, list or flush";
    Ok(match words.require(VERBS)? {
        "add" => {
            let (table, key) = (table_number(words)?, table_key(words)?);
            let value = words.next().map_or(Ok(0), |word| words::number(word, "a value", 0..=u32::MAX))?;
            Command::TableAdd { table, key, value }
        }
        "delete" => Command::TableDelete { table: table_number(words)?, key: table_key(words)? },
        "list" => Command::TableList(table_number(words)?),
        "flush" => Command::TableFlush(table_number(words)?),
        word => return Err(unknown_command(word, VERBS)),
    })
}

fn sliver_command(words: &mut Words) -> Result<Command, Refusal> {
    const VERBS: &str = "config, run, delete or list";
    Ok(match words.require(VERBS)? {
        "config" => Command::SliverConfig(words.number("a sliver id", SLIVERS)?, SliverConfig::parse(words)?),
        "run" => {
            let (sliver, run) = (words.number("a sliver id", SLIVERS)?, words.number("a run's number", RUNS)? as RunId);
            match words.require("cgroup or delete")? {
                "cgroup" => Command::SliverRun { sliver, run, cgroup: Some(sliver::cgroup(words)?) },
                "delete" => Command::SliverRun { sliver, run, cgroup: None },
                word => return Err(unknown_command(word, "cgroup or delete")),
            }
        }
        "delete" => Command::SliverDelete(words.number("a sliver id", SLIVERS)?),
        "list" | "show" => Command::SliverList,
        word => return Err(unknown_command(word, VERBS)),
    })
}

pub(crate) fn table_number(words: &mut Words) -> Result<TableNumber, Refusal> {
    words.number("a table number", 0..=127).map(|table| table as TableNumber)
}

/// An integer, which `list` prints as an address; that form reads back.
fn table_key(words: &mut Words) -> Result<u32, Refusal> {
    let word = words.require("a key")?;
    match word.trim_end_matches("/32").parse::<Ipv4Addr>() {
        Ok(address) => Ok(address.into()),
        Err(_) => words::number(word, "a key", 0..=u32::MAX),
    }
}

fn numbers(words: &mut Words, what: &str, bounds: RangeInclusive<u32>) -> Result<Vec<u32>, Refusal> {
    words.map(|word| words::number(word, what, bounds.clone())).collect()
}

fn at_least_one(words: &mut Words, what: &str, bounds: RangeInclusive<u32>) -> Result<Vec<u32>, Refusal> {
    Ok([vec![words.number(what, bounds.clone())?], numbers(words, what, bounds)?].concat())
}

fn unknown_command(word: &str, known: &str) -> Refusal {
    Status::Usage.because(format!("{}: unknown command; write {known}", shown(word)))
}
