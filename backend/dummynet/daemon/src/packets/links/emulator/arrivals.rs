//! Packets on their way into the model. One waits if the node's fq would have held it until its time of departure, or
//! if its owner has had its share of the round. No I/O.

use std::collections::BTreeMap;

use dummynet_model::Nanos;

use super::{Emulator, TOO_LATE};
use crate::packets::core::accounts::Shortage;
use crate::packets::core::taps::Fate;
use crate::packets::links::outbox::Due;
use crate::packets::links::shares::Arrival;

/// The most arrivals of one owner that a round resumes. Dropping is quick, but a whole backlog must not go at once.
const MOST_RESUMED_IN_ROUND: usize = 512;

#[derive(Default)]
pub(super) struct Paced {
    /// The packets that wait for their time of departure, by that time and their order of arrival.
    waiting: BTreeMap<(Nanos, u64), Arrival>,
    arrivals: u64,
}

impl Paced {
    pub(super) fn next_deadline(&self) -> Option<Nanos> {
        self.waiting.first_key_value().map(|(&(time, _), _)| time)
    }
}

impl Emulator {
    #[inline(always)]
    pub(super) fn arrive(&mut self, arrival: Arrival) {
        let Arrival { at, span, stage, .. } = arrival;
        if self.pipes.shares.puts_off_arrival(self.store[span].owner(), arrival) {
            self.count_waiting(arrival, 1);
        } else {
            self.route(stage, at, Due { span, due: at });
        }
    }

    /// Goes on with those that earlier rounds have put off, as far as their owners' shares allow.
    pub(super) fn resume_arrivals(&mut self) {
        let overdue = self.clock.saturating_sub(TOO_LATE);
        for owner in self.pipes.shares.owners_with_arrivals() {
            for _ in 0..MOST_RESUMED_IN_ROUND {
                let Some(arrival) = self.pipes.shares.take_arrival(owner, overdue) else { break };
                self.resume(arrival, overdue);
            }
        }
    }

    fn resume(&mut self, arrival: Arrival, overdue: Nanos) {
        let Arrival { at, span, stage, first_pipe } = arrival;
        self.count_waiting(arrival, -1);
        if let Some(id) = first_pipe {
            if at < overdue && self.pipes.count_overload(id, span.count.into(), Shortage::Machine) {
                self.taps.note_missed(&[id], span.count);
                return self.finish(self.clock, span, Fate::Overload);
            }
            self.store[span].slip = self.pipes.clock(id).saturating_sub(at);
        }
        self.route(stage, at, Due { span, due: at });
    }

    pub(super) fn pace(&mut self, arrival: Arrival) {
        self.paced.arrivals += 1;
        self.paced.waiting.insert((arrival.at, self.paced.arrivals), arrival);
        self.count_waiting(arrival, 1);
    }

    /// Sends on the first, if its time has come by `until`. True if it had.
    pub(super) fn release_paced(&mut self, until: Nanos) -> bool {
        let Some(first) = self.paced.waiting.first_entry().filter(|first| first.key().0 <= until) else { return false };
        let mut arrival = first.remove();
        self.count_waiting(arrival, -1);
        arrival.at = arrival.at.min(self.clock);
        self.store[arrival.span].record.at = arrival.at;
        self.arrive(arrival);
        true
    }

    fn count_waiting(&mut self, Arrival { span, first_pipe, .. }: Arrival, sign: i64) {
        first_pipe.inspect(|&id| self.pipes.count_paced(id, sign * i64::from(span.count)));
    }
}
