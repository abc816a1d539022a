//! A pipe's settings, apart from its running state.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use crate::{Nanos, Probability};

/// How much may wait for the link. The segment being sent does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum QueueLimit {
    Slots(u64),
    /// As in dummynet, an arrival is refused once the queue holds *more* than this.
    Bytes(u64),
}

impl QueueLimit {
    pub const DEFAULT: Self = Self::Slots(50);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PipeConfig {
    /// IP bits a second; `None` is unlimited.
    pub bandwidth: Option<NonZeroU64>,
    /// One way.
    pub delay: Nanos,
    /// `None` stands for [`QueueLimit::DEFAULT`].
    pub queue: Option<QueueLimit>,
    pub loss: Probability,
    /// Bytes that may leave at once after idle time.
    pub burst: u64,
    /// The largest TCP packet, in IP bytes. The caller cuts segments to it.
    pub mtu: u32,
    /// `None` leaves the choice to whoever creates the pipe.
    pub seed: Option<u64>,
}

impl PipeConfig {
    pub const DEFAULT_MTU: u32 = 1500;

    pub fn queue_limit(&self) -> QueueLimit {
        self.queue.unwrap_or(QueueLimit::DEFAULT)
    }
}

impl Default for PipeConfig {
    fn default() -> Self {
        Self {
            bandwidth: None,
            delay: 0,
            queue: None,
            loss: Probability::NEVER,
            burst: 0,
            mtu: Self::DEFAULT_MTU,
            seed: None,
        }
    }
}
