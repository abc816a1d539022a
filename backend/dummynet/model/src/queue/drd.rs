//! NIST Net's Derivative Random Drop: the chance of a drop rises with the queue's length at this instant.

use super::{Backlog, Verdict};
use crate::config::Ramp;
use crate::random::Random;

#[derive(Debug)]
pub(super) struct Drd {
    pub ramp: Ramp,
    pub in_bytes: bool,
    /// The length from which even a packet that could be marked is dropped.
    pub mark_below: u64,
    pub random: Random,
}

impl Drd {
    pub(super) fn judge(&mut self, backlog: Backlog) -> Verdict {
        let (length, Ramp { min, max, .. }) = (backlog.length(self.in_bytes), self.ramp);
        if length >= max || length > min && self.random.below(max - min) < length - min {
            Verdict::Signal { may_mark: length < self.mark_below }
        } else {
            Verdict::Accept
        }
    }
}
