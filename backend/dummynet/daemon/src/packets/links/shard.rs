//! Which worker has which pipe. The classifier picks a packet's ring in the same way. No I/O.
//!
//! The administrator has the first worker. A sliver has two neighbouring ones: one for its even pipes and one for its
//! odd pipes. The backend gives inbound pipes even numbers and outbound ones odd numbers.

use super::pipes::PipeId;
use crate::kernel::abi::{ADMIN, OwnerId};

/// The worker of the administrator's pipes, rules, entries and handlers.
pub(super) const FIRST: usize = 0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Shard {
    pub index: usize,
    pub workers: usize,
}

impl Default for Shard {
    fn default() -> Self {
        Self { index: FIRST, workers: 1 }
    }
}

impl Shard {
    /// Returns the worker of the owner's even pipes, and that of its odd ones. Both have its rules.
    pub(super) fn of_owner(self, owner: OwnerId) -> [usize; 2] {
        if self.workers == 1 || owner == ADMIN {
            return [FIRST; 2];
        }
        [0, 1].map(|parity| (owner as usize + parity) % self.workers)
    }

    pub(super) fn of_pipe(self, id: PipeId) -> usize {
        self.of_owner(id.owner())[id.number as usize % 2]
    }

    pub(super) fn serves(self, owner: OwnerId) -> bool {
        self.of_owner(owner).contains(&self.index)
    }
}
