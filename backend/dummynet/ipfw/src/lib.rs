//! The ipfw command language, and the only parser of link options.
//!
//! [`Command::parse`] turns words into typed values and `Display` turns them back into canonical text. [`listing`] has
//! the original's output formats, and [`protocol`] the messages of the engine's control socket. [`simulate`] runs a
//! pipe offline. [`script`] reads a file of commands.

#![forbid(unsafe_code)]

mod cnistnet;
mod command;
mod course;
mod entry;
pub mod fidelity;
mod fields;
pub mod listing;
mod names;
mod number;
mod options;
pub mod protocol;
mod recordings;
mod refusal;
mod rule_parser;
mod rule_text;
pub mod script;
mod shaping;
pub mod simulate;
mod sliver;
mod tables;
mod units;
mod wire;
mod words;

pub use command::{Command, DEFAULT_RULE, EntryCommand, MAX_SLIVER, SliverCommand, Switch, TableCommand, Verb, WIRES};
pub use course::Course;
pub use entry::{parse_match, pattern_text};
pub use names::{Names, NumericOnly, SystemNames};
pub use options::{LinkOption, link_options, options_text, parse_link_options};
pub use recordings::Recordings;
pub use refusal::{Refusal, Status};
pub use rule_text::{RuleText, add_command};
pub use shaping::{Part, SchedulerType, Shaping};
pub use sliver::{Identity, Quota, SliverConfig};
pub use tables::{Files, MAX_FILE_BYTES, table_names};
pub use wire::{LABELS, Tag, VLANS, Wire, WireEnd};
