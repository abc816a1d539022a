//! The ipfw command language, and the only parser of link options.
//!
//! [`Command::parse`] turns words into typed values and `Display` turns them back into canonical text. [`listing`] has
//! the original's output formats, and [`protocol`] the messages of the engine's control socket. [`simulate`] runs a
//! pipe offline. Not in the language: `not`, weighted queues, masks, address tables and firewall features.

#![forbid(unsafe_code)]

mod command;
mod course;
pub mod listing;
mod names;
mod number;
mod options;
pub mod protocol;
mod recordings;
mod refusal;
mod rule_parser;
mod rule_text;
pub mod simulate;
mod sliver;
mod tables;
mod units;
mod words;

pub use command::{Command, MAX_SLIVER};
pub use course::Course;
pub use names::{Names, NumericOnly, SystemNames};
pub use options::{options_text, parse_link_options};
pub use recordings::Recordings;
pub use refusal::{Refusal, Status};
pub use rule_text::RuleText;
pub use sliver::{Identity, Quota, SliverConfig};
pub use tables::{Files, MAX_FILE_BYTES};
