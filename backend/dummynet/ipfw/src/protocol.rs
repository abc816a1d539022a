//! The messages of the engine's control socket, as `docs/engine-protocol.md` gives them.

use std::collections::BTreeMap;

use dummynet_model::rule::PipeNumber;
use dummynet_model::{Nanos, PipeConfig, QueueLimit, Totals};
use serde::{Deserialize, Serialize};

use crate::{Refusal, options_text};

pub const VERSION: u32 = 1;
pub const DEFAULT_RUN_DIR: &str = "/run/netconfig";
pub const SOCKET_NAME: &str = "dummynet.sock";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RulesetName {
    Admin,
    Slivers,
}

/// A request or a reply, with the protocol's version.
#[derive(Debug, Serialize, Deserialize)]
pub struct Versioned<T> {
    pub version: u32,
    #[serde(flatten)]
    pub body: T,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Request {
    Run(Batch),
    LinkOptions { words: Vec<String> },
    Stats { ruleset: RulesetName, pipes: Option<Vec<PipeNumber>> },
    Status,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Batch {
    pub ruleset: RulesetName,
    pub commands: Vec<String>,
    #[serde(default)]
    pub check: bool,
    #[serde(default)]
    pub quiet: bool,
    #[serde(default)]
    pub replace: bool,
    /// By pipe number, which JSON can only carry as text.
    #[serde(default)]
    pub restore: BTreeMap<String, PipeStats>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    pub ok: bool,
    #[serde(flatten)]
    pub answer: Answer,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Answer {
    Refused { error: Refusal },
    Output { output: String },
    LinkOptions { text: String, options: OptionValues },
    Stats { pipes: BTreeMap<PipeNumber, PipeStats> },
    Status(EngineStatus),
}

/// What the backend applies its policy to.
#[derive(Debug, Serialize, Deserialize)]
pub struct OptionValues {
    pub bandwidth_bps: Option<u64>,
    pub delay_ns: Nanos,
    pub queue: Option<QueueLimit>,
    pub loss: f64,
    pub burst_bytes: u64,
    pub mtu: u32,
    pub seed: Option<u64>,
}

impl From<&PipeConfig> for Answer {
    fn from(config: &PipeConfig) -> Self {
        let options = OptionValues {
            bandwidth_bps: config.bandwidth.map(Into::into),
            delay_ns: config.delay,
            queue: config.queue,
            loss: config.loss.as_f64(),
            burst_bytes: config.burst,
            mtu: config.mtu,
            seed: config.seed,
        };
        Self::LinkOptions { text: options_text(config), options }
    }
}

/// What the model did (`totals`) and what the machine did (the rest).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PipeStats {
    #[serde(flatten)]
    pub totals: Totals,
    pub queued_packets: u64,
    pub queued_bytes: u64,
    pub overload_drops: u64,
    pub unemulated: u64,
    pub delivered: u64,
    pub late: u64,
    pub lateness_us: Percentiles,
    /// Bucket and count. Backends store these, so the buckets' bounds never change.
    pub lateness_buckets: Vec<(u16, u64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50: u64,
    pub p99: u64,
    pub max: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EngineStatus {
    pub instance: String,
    pub pid: u32,
    pub release: String,
    pub attach: String,
    pub realtime: bool,
    pub interfaces: Vec<String>,
    pub problems: Vec<String>,
}
