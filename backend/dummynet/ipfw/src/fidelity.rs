//! What the engine reports of a link's fidelity. `docs/fidelity.md` explains it to users.

use dummynet_model::Nanos;
use dummynet_model::rule::PipeNumber;
use serde::{Deserialize, Serialize};

/// Why packets did not meet the link that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Late,
    /// They waited in a qdisc of the node's, or were dropped there.
    RealQueue,
    Overload,
    Quota,
    // For all of the rest, they went on unemulated.
    Stalled,
    Ipsec,
    Route,
    TlsOffload,
    Timestamping,
    Offload,
    Multicast,
    Nat,
    LinkLocal,
    Fragment,
    DepartureTime,
    Device,
    /// The classifier had no room to remember whose they would be.
    Forgotten,
}

/// A stretch of time that has degraded a link. Times are in milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Episode {
    pub cause: Cause,
    pub start_ms: i64,
    pub end_ms: i64,
    pub packets: u64,
    /// The greatest lateness among them.
    pub worst_us: u64,
}

/// Pipes that are judged together, as one link.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JudgedLink {
    pub pipes: Vec<PipeNumber>,
    pub round_trip_ns: Nanos,
    /// The user's own.
    #[serde(default)]
    pub tolerance_ns: Option<Nanos>,
}

/// What may keep any link's packets from the classifier.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Faults {
    pub problems: Vec<String>,
    /// When a hook was last missed on an interface that was up, and when that had been dealt with, in Unix milliseconds.
    pub lost_hook: Option<[i64; 2]>,
    /// Whether the kernel tells a new socket's cgroup.
    pub socket_cgroups: bool,
}
