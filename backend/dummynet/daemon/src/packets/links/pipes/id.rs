//! What names a pipe, and whose it is. No I/O.

use dummynet_model::rule::PipeNumber;
use ipfw::protocol::RulesetName;

use crate::kernel::abi::{ADMIN, OwnerId};

/// The backend gives sliver S the pipes from this many times S on.
const PIPES_IN_BLOCK: u32 = 10_000;

/// A range of pipe numbers, independent of the others. The classifier knows the first three by these values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Space {
    Admin = 0,
    Slivers = 1,
    Wire = 2,
    /// The link that a pipe's weighted queues share.
    Sched,
    Entry,
}

impl Space {
    pub(crate) fn of(ruleset: RulesetName) -> Self {
        if ruleset == RulesetName::Admin { Self::Admin } else { Self::Slivers }
    }

    pub(crate) fn id(self, number: PipeNumber) -> PipeId {
        PipeId { space: self, number }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PipeId {
    pub space: Space,
    pub number: PipeNumber,
}

impl PipeId {
    pub(in crate::packets::links) fn owner(self) -> OwnerId {
        if self.space == Space::Slivers { self.number / PIPES_IN_BLOCK } else { ADMIN }
    }
}
