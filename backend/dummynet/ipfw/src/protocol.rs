//! The messages of the engine's control socket, as `docs/engine-protocol.md` gives them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;

use dummynet_model::rule::PipeNumber;
use dummynet_model::trace::{Progress, Side};
use dummynet_model::{Footprint, Forecast, Nanos, Performance, QueueLimit, QueueSpan, Totals};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fidelity::{Cause, Episode, Faults, JudgedLink};
use crate::listing::Style;
use crate::script::Script;
use crate::tables::recorded;
use crate::{Course, Files, Refusal, Status, options_text, parse_link_options};

pub const VERSION: u32 = 1;
const MAX_REQUEST_BYTES: u64 = 256 << 20;
pub const DEFAULT_RUN_DIR: &str = "/run/netconfig";
pub const SOCKET_NAME: &str = "dummynet.sock";
pub const FAILURE_FILE_NAME: &str = "dummynet.failure";
pub const HANDLER_SOCKET_NAME: &str = "handler.sock";
pub const TOPOLOGY_SOCKET_NAME: &str = "topology.sock";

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
    LinkOptions {
        words: Vec<String>,
        #[serde(default)]
        files: BTreeMap<String, String>,
        /// Add one way through the trace's states.
        #[serde(default)]
        course: bool,
    },
    /// Builds pipes ahead of time, for the batches that give the same `stock` id. They last as long as the connection.
    Prepare {
        stock: u64,
        pipes: Vec<String>,
        #[serde(default)]
        files: BTreeMap<String, String>,
        recordings: Option<PathBuf>,
    },
    /// Makes a saved ruleset the administrator's, and has it persist. Without a text, the ruleset is emptied.
    RestoreRuleset {
        text: Option<String>,
        #[serde(default)]
        check: bool,
    },
    /// Names the recordings that a saved ruleset plays, and the directories in which it looks for them.
    RulesetRecordings {
        text: String,
    },
    /// Starts a capture of each pipe, goes on with it or stops it, and gives what it has gathered.
    Capture {
        ruleset: RulesetName,
        pipes: Vec<PipeNumber>,
        #[serde(flatten)]
        order: CaptureOrder,
    },
    Stats {
        ruleset: RulesetName,
        pipes: Option<Vec<PipeNumber>>,
    },
    /// The pipes whose counters have moved since this was last asked.
    Moved {
        ruleset: RulesetName,
    },
    /// Lists a page of the router entries whose text holds `search`, the most specific first.
    Entries {
        #[serde(default)]
        search: String,
        /// Only the entry with this match, however it is spelled.
        #[serde(rename = "match")]
        pattern: Option<String>,
        #[serde(default)]
        offset: usize,
        limit: usize,
    },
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
    /// Continues what a batch with `replace` began, and is as lenient.
    #[serde(default)]
    pub continues: bool,
    /// The counters that new pipes start from, by pipe number, which JSON can only carry as text.
    #[serde(default)]
    pub restore: BTreeMap<String, PipeStats>,
    /// How to judge the pipes that the commands make or change.
    #[serde(default)]
    pub links: Vec<JudgedLink>,
    /// The text of each table that the commands name.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// The bytes that the engine may hold for all owners together.
    #[serde(default)]
    pub node_memory: Option<u64>,
    /// Where the recordings of the traces are. Without it, a check leaves them unread.
    #[serde(default)]
    pub recordings: Option<PathBuf>,
    /// More such directories.
    #[serde(default)]
    pub more_recordings: Vec<PathBuf>,
    #[serde(default)]
    pub style: Style,
    /// The id of pipes that `Prepare` has built. Their options need no `files`.
    #[serde(default)]
    pub stock: Option<u64>,
}

impl Batch {
    pub fn new(ruleset: RulesetName, commands: Vec<String>) -> Self {
        Self {
            ruleset,
            commands,
            check: false,
            quiet: false,
            replace: false,
            continues: false,
            restore: BTreeMap::new(),
            links: Vec::new(),
            files: BTreeMap::new(),
            node_memory: None,
            recordings: None,
            more_recordings: Vec::new(),
            style: Style::default(),
            stock: None,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reply<A = Answer> {
    pub ok: bool,
    #[serde(flatten)]
    pub answer: A,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Answer {
    Refused { error: Refusal },
    Output { output: String },
    LinkOptions { text: String, options: OptionValues, files: BTreeMap<String, String>, course: Option<Course> },
    Captured { captured: BTreeMap<PipeNumber, Captured> },
    Stats { pipes: BTreeMap<PipeNumber, PipeStats>, faults: Faults },
    RulesetRecordings { recordings: BTreeSet<String>, directories: Vec<PathBuf> },
    Moved { moved: Vec<PipeNumber> },
    Entries { entries: Vec<EntryReport>, total: usize, enabled: bool, persists: bool },
    Status(EngineStatus),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EntryReport {
    #[serde(rename = "match")]
    pub pattern: String,
    pub options: String,
    pub counters: PipeStats,
}

/// What the backend applies its policy to.
#[derive(Debug, Serialize, Deserialize)]
pub struct OptionValues {
    pub bandwidth_bps: Option<u64>,
    pub delay_ns: Nanos,
    pub queue: Option<QueueLimit>,
    /// The queue's size, if it is stated as a time or in round trips.
    pub queue_ns: Option<Nanos>,
    pub queue_round_trips: Option<f64>,
    pub loss: f64,
    pub burst_bytes: u64,
    pub mtu: u32,
    pub seed: Option<u64>,
    pub jitter_ns: Nanos,
    pub mean_rate_bps: Option<u64>,
    pub mean_goodput_bps: Option<u64>,
    pub mean_loss: f64,
    pub least_queue_bytes: u64,
    pub trace_memory_bytes: u64,
    /// What its recording takes besides, once for all pipes that play it.
    pub recording_bytes: u64,
    pub recording: Option<String>,
    /// The trace's states are random, and no `trace-seed` says which way they go.
    pub wants_trace_seed: bool,
    pub replaced_by_states: Vec<String>,
    pub fits_radio: bool,
    pub spill: bool,
    /// The name of the trace's table.
    pub trace: Option<String>,
    pub trace_seed: Option<u64>,
    /// The name and the canonical value of each option that is not at its default.
    pub stated: Vec<(String, String)>,
    /// The recordings that the request's files describe, in either direction.
    pub described_recordings: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CaptureOrder {
    /// Tells one capture from the next.
    pub id: u64,
    pub snap_bytes: u32,
    /// The most to keep for each pipe between two fetches.
    pub buffer_bytes: Option<usize>,
    #[serde(default)]
    pub stop: bool,
    /// With `stop`, also list the segments that are still under way.
    #[serde(default)]
    pub with_held: bool,
}

/// What a pipe's capture has gathered since it was last asked.
#[derive(Debug, Serialize, Deserialize)]
pub struct Captured {
    /// Base64.
    pub records: String,
    /// Segments for which there was no room.
    pub missed: u64,
    /// What to add to the records' times for the time since the Unix epoch.
    pub unix_at_zero_ns: i64,
    pub now_ns: Nanos,
    /// The link's mean capacity meanwhile, if it has a trace or has had a packet.
    pub rate_bps: Option<u64>,
}

impl Answer {
    pub fn ruleset_recordings(text: &str) -> Result<Self, Refusal> {
        let script = Script::parse(text)?;
        Ok(Self::RulesetRecordings { recordings: described_recordings(&script.files), directories: script.recordings })
    }

    pub fn link_options(
        words: &[String],
        texts: &BTreeMap<String, String>,
        with_course: bool,
    ) -> Result<Self, Refusal> {
        let files = Files::new(texts);
        let config = &parse_link_options(&words.iter().map(String::as_str).collect::<Vec<_>>(), &files)?;
        let (forecast, footprint) = (Forecast::of(config), Footprint::of(config));
        let (queue_ns, queue_round_trips) = match config.queue_span {
            Some(QueueSpan::Time(time)) => (Some(time), None),
            Some(QueueSpan::RoundTrips(count)) => (None, Some(count.as_f64())),
            None => (None, None),
        };
        let options = OptionValues {
            bandwidth_bps: config.bandwidth.map(Into::into),
            delay_ns: forecast.delay,
            queue: config.queue,
            queue_ns,
            queue_round_trips,
            loss: config.loss.chance.probability.as_f64(),
            burst_bytes: config.burst,
            mtu: config.mtu,
            seed: config.seed,
            jitter_ns: config.jitter.deviation,
            mean_rate_bps: forecast.rate,
            mean_goodput_bps: forecast.goodput,
            mean_loss: forecast.loss,
            least_queue_bytes: forecast.least_queue_bytes,
            trace_memory_bytes: config.replay.trace.as_ref().map_or(0, |_| footprint.own + footprint.shared),
            recording_bytes: footprint.recording,
            recording: config.replay.recorded().map(|recorded| recorded.hash.clone()),
            wants_trace_seed: config.replay.seed.is_none()
                && config.replay.graph().is_some_and(|graph| graph.is_random()),
            replaced_by_states: crate::options::replaced_by_states(config),
            fits_radio: config.beside_radio().is_some(),
            spill: config.spill,
            trace: config.replay.trace.as_ref().map(|trace| trace.name.clone()),
            trace_seed: config.replay.seed,
            stated: crate::options::stated_options(config),
            described_recordings: described_recordings(texts),
        };
        let course = with_course.then(|| Course::of(config)).flatten();
        Ok(Self::LinkOptions { text: options_text(config), options, files: files.cited_by(config), course })
    }
}

/// Returns the hashes of the recordings that these files describe. The backend checks that a sliver owns each one.
pub fn described_recordings(files: &BTreeMap<String, String>) -> BTreeSet<String> {
    let sides = files.values().flat_map(|text| [Side::Downlink, Side::Uplink].map(|side| (text, side)));
    sides.filter_map(|(text, side)| recorded::parse(text, Some(side)).ok()).map(|(_, found)| found.hash).collect()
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
    /// The overload drops that the owner's own quota caused.
    pub quota_drops: u64,
    /// The overload drops that a qdisc of the node's caused.
    pub real_queue_drops: u64,
    /// The last qdisc that has dropped packets or made them late.
    pub real_queue: Option<String>,
    pub unemulated: u64,
    pub unemulated_by_cause: BTreeMap<Cause, u64>,
    /// What waits for its time of departure, before it enters.
    pub paced_packets: u64,
    pub tolerance_ns: Nanos,
    /// A link's episodes of lateness are all on its first pipe.
    pub episodes: Vec<Episode>,
    pub delivered: u64,
    pub late: u64,
    pub lateness_us: Percentiles,
    /// Bucket and count. Backends store these, so the buckets' bounds never change.
    pub lateness_buckets: Vec<(u16, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub performance: Option<Performance>,
    /// The median, p95 and p99 of the waits in `performance`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_delay_us: Option<[u64; 3]>,
}

impl PipeStats {
    /// Adds a pipe's performance, unless it has had no packet.
    pub fn with_performance(self, performance: Performance) -> Self {
        let percentile = |percent| performance.waits.percentile(percent);
        let queue_delay_us = percentile(50).zip(percentile(95)).zip(percentile(99));
        Self {
            queue_delay_us: queue_delay_us.map(|((p50, p95), p99)| [p50, p95, p99]),
            performance: (self.totals.packets > 0).then_some(performance),
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50: u64,
    pub p99: u64,
    pub max: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct EngineStatus {
    pub instance: String,
    pub pid: u32,
    pub release: String,
    pub attach: String,
    pub realtime: bool,
    pub workers: usize,
    pub interfaces: Vec<String>,
    #[serde(flatten)]
    pub faults: Faults,
    /// The problems of the administrator's own ruleset.
    pub admin_problems: Vec<String>,
    /// The packets that went past the administrator's ruleset unseen.
    pub unseen: u64,
    #[serde(flatten)]
    pub usage: Usage,
    pub rules: usize,
    pub slivers: usize,
    pub selector_chunks: usize,
}

/// What the packet thread has seen and holds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub taken: u64,
    /// Of those, the packets that entered no pipe.
    pub returned: u64,
    /// By owner, which JSON can only carry as text.
    pub held_bytes: BTreeMap<String, u64>,
    /// Likewise, what pipes with `spill` hold, on disk or on its way there.
    pub spilled_bytes: BTreeMap<String, u64>,
    pub pipes: usize,
}

/// Answers each line of `input` until it ends.
pub fn converse<Q: DeserializeOwned, A: Serialize>(
    mut input: impl BufRead,
    mut output: impl Write,
    mut answer: impl FnMut(Q) -> Result<A, Refusal>,
) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(MAX_REQUEST_BYTES).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        let reply = match decode(&line).and_then(&mut answer) {
            Ok(answer) => encode(true, answer),
            Err(error) => encode(false, Answer::Refused { error }),
        };
        output.write_all((reply? + "\n").as_bytes())?;
        if !line.ends_with(b"\n") {
            return Ok(());
        }
    }
}

fn encode(ok: bool, answer: impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string(&Versioned { version: VERSION, body: Reply { ok, answer } })
}

fn decode<Q: DeserializeOwned>(line: &[u8]) -> Result<Q, Refusal> {
    #[derive(Deserialize)]
    struct Envelope {
        version: u32,
    }
    if !line.ends_with(b"\n") {
        return Err(Status::Usage.because(format!("a request is one whole line of at most {MAX_REQUEST_BYTES} bytes")));
    }
    let malformed = |error| Status::Usage.because(format!("malformed request: {error}"));
    match serde_json::from_slice::<Envelope>(line).map_err(malformed)?.version {
        VERSION => serde_json::from_slice(line).map_err(malformed),
        other => Err(Status::Usage.because(format!(
            "the request speaks protocol {other} and this engine {VERSION}; restart both from the same release"
        ))),
    }
}
