//! Takes a pipe through the states of its trace, each of which has components of its own.

use super::{EFFORT_OF_SWAP, Pipe};
use crate::components::Components;
use crate::trace::Player;
use crate::{DropCause, Nanos};

impl Pipe {
    pub(super) fn change_states(&mut self, now: Nanos, most_effort: u32) -> bool {
        let mut effort = 0;
        while now >= self.next_change && effort < most_effort && self.run_to(self.next_change) {
            let Some(player) = &self.player else { break };
            let may_skip = !self.is_busy() && player.may_skip_states();
            effort += self.step_state() + EFFORT_OF_SWAP;
            while may_skip
                && effort < most_effort
                && let Some(change) = self.player.as_deref().and_then(Player::next_change).filter(|&at| at <= now)
            {
                self.clock = self.clock.max(change);
                effort += self.step_state();
            }
            self.follow_state();
        }
        self.effort = self.effort.saturating_add(effort);
        // An idle link keeps nothing waiting, and catches up in its timers.
        self.is_behind |= now >= self.next_change && self.is_busy();
        now < self.next_change
    }

    /// Moves the trace on to its next state, and returns the effort of that.
    fn step_state(&mut self) -> u32 {
        self.settle_capacity();
        self.player.as_mut().map_or(0, |player| player.step())
    }

    /// Puts in the components of the state that the trace is in.
    pub(super) fn follow_state(&mut self) {
        let Some(player) = &self.player else { return };
        self.next_change = player.next_change().unwrap_or(Nanos::MAX);
        let vacant = self.spare.iter().position(Option::is_none);
        if let Some((vacant, mut other)) = vacant.zip(player.setting().and_then(|place| self.spare[place].take())) {
            let same_discipline = self.components.config.aqm == other.config.aqm;
            self.swap_components(&mut other, same_discipline);
            self.spare[vacant] = Some(other);
            self.hold_link(self.clock, false);
        }
    }

    pub(super) fn swap_components(&mut self, other: &mut Components, same_discipline: bool) {
        for finished in self.components.swap(self.clock, other, same_discipline) {
            match finished.is_across {
                true => self.launch(self.clock, finished.segment),
                false => self.counters.discard(finished.segment, DropCause::Channel),
            }
        }
        if self.resumes_at != Nanos::MAX {
            self.resumes_at = self.clock;
        }
    }
}
