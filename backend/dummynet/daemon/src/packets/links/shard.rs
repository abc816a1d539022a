//! A worker's shard: the owners that it serves, with all of their pipes. The classifier picks a packet's ring in the
//! same way. No I/O.

use super::pipes::PipeId;
use crate::kernel::abi::OwnerId;

#[derive(Clone, Copy, Debug)]
pub(super) struct Shard {
    pub index: usize,
    pub workers: usize,
}

impl Default for Shard {
    fn default() -> Self {
        Self { index: 0, workers: 1 }
    }
}

impl Shard {
    pub(super) fn of_owner(self, owner: OwnerId) -> usize {
        if self.workers == 1 { 0 } else { owner as usize % self.workers }
    }

    pub(super) fn of_pipe(self, id: PipeId) -> usize {
        self.of_owner(id.owner())
    }
}
