//! Links that change in time.
//!
//! A [`Trace`] describes what is to be played, and [`Replay`] says how. A recording's entries are too many for a pipe's
//! settings, so they come apart, with the [`Cue`] that also sets the pipe's clock.

mod actions;
mod curve;
mod graph;
mod player;

use std::sync::Arc;

pub use actions::{PAGE_ENTRIES, Page, Pages};
pub use curve::{Curve, Row};
pub use graph::{Dwell, Graph, LEAST_DWELL, Node, Setting, Walk};
pub(crate) use player::Player;
use serde::{Deserialize, Serialize};

use crate::{Nanos, Probability};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replay {
    pub trace: Option<Arc<Trace>>,
    /// Which of a file's two directions.
    pub side: Option<Side>,
    pub once: bool,
    pub offset: Nanos,
    /// The offset of a trace of actions, in entries.
    pub skip: u64,
    pub start: Start,
    pub per_flow: bool,
    /// Pipes with the same one take the same walk through a graph.
    pub seed: Option<u64>,
    /// The bytes that may leave at each delivery, in place of [`OPPORTUNITY_BYTES`].
    pub opportunity: Option<u32>,
}

pub const OPPORTUNITY_BYTES: u32 = 1500;

impl Replay {
    pub fn recorded(&self) -> Option<&Recorded> {
        match &self.trace.as_ref()?.content {
            Content::Recorded(recorded) => Some(recorded),
            Content::States(_) => None,
        }
    }

    pub fn graph(&self) -> Option<&Graph> {
        match &self.trace.as_ref()?.content {
            Content::States(graph) => Some(graph),
            Content::Recorded(_) => None,
        }
    }

    /// Whether a recording limits the rate.
    pub fn has_capacity(&self) -> bool {
        self.recorded().is_some_and(|recorded| recorded.rate.is_some())
    }

    /// Whether it is a recording of the moments at which packets may leave.
    pub fn has_deliveries(&self) -> bool {
        self.recorded().is_some_and(|recorded| recorded.kind == Kind::Deliveries)
    }

    /// By how much its capacity exceeds the recording's own.
    pub(crate) fn capacity_factor(&self) -> f64 {
        self.opportunity.map_or(1.0, |bytes| f64::from(bytes) / f64::from(OPPORTUNITY_BYTES))
    }

    /// The time after which it repeats or ends, if there is one.
    pub fn length(&self) -> Option<Nanos> {
        self.recorded()
            .map(|recorded| recorded.length)
            .filter(|&length| length > 0)
            .or(self.graph().and_then(Graph::length))
    }

    /// The memory that a recording takes: in each pipe that plays it, and once for all of them.
    pub(crate) fn recording_bytes(&self) -> (u64, u64) {
        match self.recorded() {
            None => (0, 0),
            Some(Recorded { kind: Kind::Actions, entries, .. }) => (actions::memory_bytes(*entries, self.per_flow), 0),
            Some(Recorded { kind: Kind::Deliveries, entries, .. }) => (0, entries * 4),
            Some(Recorded { kind: Kind::Series, entries, .. }) => (0, entries * curve::ROW_MEMORY),
        }
    }

    /// Identifies the trace. While the key stays the same, a pipe keeps its place.
    fn key(&self) -> String {
        let Self { side, once, offset, skip, start, per_flow, seed, .. } = self;
        let name = self.trace.as_ref().map_or("", |trace| &trace.name);
        format!("{name} {side:?} {once} {offset} {skip} {start:?} {per_flow} {seed:?}")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Downlink,
    Uplink,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Now,
    FirstPacket,
    /// Nanoseconds since the Unix epoch.
    At(i64),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Trace {
    /// The caller's name for it.
    pub name: String,
    pub content: Content,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Content {
    Recorded(Recorded),
    States(Graph),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Moments at which 1500 bytes may leave.
    Deliveries,
    /// Rate, delay and loss, each constant for a while.
    Series,
    /// What to do with each packet.
    Actions,
}

/// What a recording is said to hold. The means serve forecasts, and are `None` for what it does not set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recorded {
    pub kind: Kind,
    /// The caller's name for the entries.
    pub hash: String,
    pub entries: u64,
    pub length: Nanos,
    pub rate: Option<u64>,
    pub delay: Option<Nanos>,
    pub least_delay: Nanos,
    pub loss: Option<Probability>,
}

#[derive(Clone, Debug)]
pub enum Recording {
    Curve(Arc<Curve>),
    Actions(Arc<dyn Pages>),
}

#[derive(Default)]
pub struct Cue<'a> {
    pub now: Nanos,
    /// The same moment since the Unix epoch. Without it, a start at a time of day is `now`.
    pub unix_now: Option<i64>,
    /// The recording to play. Without it, each packet counts as an underrun.
    pub recording: Option<Recording>,
    /// Where an earlier pipe was. It counts only if that one played the same.
    pub resume: Option<&'a Progress>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Waiting,
    #[default]
    Playing,
    Ended,
    /// The recording could not be had.
    Missing,
}

/// Where a pipe is in its trace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub key: String,
    pub phase: Phase,
    /// The start since the Unix epoch, or `None` until a first packet that the trace waits for.
    pub started_ns: Option<i64>,
    /// Within the current round; `None` for actions.
    pub position_ns: Option<Nanos>,
    pub length_ns: Option<Nanos>,
    /// The actions used so far, by all flows.
    pub entries: u64,
    pub state: Option<String>,
    /// A state's rate, or a recording's mean over the window that was asked for.
    pub rate_bps: Option<u64>,
    pub delay_ns: Option<Nanos>,
    pub loss: Option<f64>,
}
