//! The way from the queue to the link, where a sleeping radio or an 802.11 channel is in between.
//!
//! Segments then wait although the link is idle, and the pipe comes back for them at `resumes_at`. A channel takes all
//! the time of sending, so its link has no rate. What holds that link up, such as a stall, holds the channel up too.

use super::Pipe;
use crate::link::NEVER;
use crate::packet::Segment;
use crate::wifi::Next;
use crate::{Nanos, RadioState};

impl Pipe {
    /// The pipe's radio, if it has one that sleeps.
    pub fn radio(&self) -> Option<RadioState> {
        self.radio.clone()
    }

    /// Returns when its radio last began to wake, or zero.
    pub fn radio_woken_at(&self) -> Nanos {
        self.radio.as_ref().map_or(0, RadioState::woken_at)
    }

    /// Makes this pipe and the one that has `radio` sleep and wake as one. It does nothing unless both can sleep.
    pub fn share_radio(&mut self, radio: Option<RadioState>) {
        if self.radio.is_some() && radio.is_some() {
            self.radio = radio;
        }
    }

    pub(super) fn admit_at_gate(&mut self, segment: Segment) {
        let queue = self.components.queue_for(segment);
        let is_first = queue.backlog().segments == 0;
        queue.push(self.clock, segment, &mut self.counters);
        if is_first && self.components.link.sending().is_none() {
            self.resumes_at = self.clock;
            self.catch_up(self.clock);
        }
    }

    /// Puts the next segment on the idle link, or notes when there may be one.
    pub(super) fn open_gate(&mut self, now: Nanos) {
        let Some((radio, stages)) = self.radio.as_ref().zip(self.components.config.sleep.as_deref()) else {
            return self.take_next(now);
        };
        if !self.components.has_waiting() {
            return;
        }
        match radio.wake(now, stages) {
            awake_at if awake_at > now => self.resumes_at = awake_at,
            _ => self.take_next(now),
        }
        let busy_until = self.components.link.sending().map_or(self.resumes_at, |sending| sending.ends);
        self.radio.iter().for_each(|radio| radio.note_busy(if busy_until < NEVER { busy_until } else { now }));
    }

    fn take_next(&mut self, now: Nanos) {
        let Some(channel) = &mut self.components.channel else {
            if let Some(segment) = self.components.queue.pop(now, &mut self.counters) {
                self.start(now, segment, self.counters.latest_wait);
            }
            return;
        };
        match channel.next(now, &mut self.components.queue, &mut self.counters) {
            Next::Segment(finished) => {
                self.start(now, finished.segment, finished.wait);
                if !finished.is_across {
                    self.components.link.spoil();
                }
            }
            Next::At(time) => self.resumes_at = time,
            Next::Nothing => {}
        }
    }

    /// When to poll while the link waits at the gate. `departure` is that of what is in flight already.
    pub(super) fn deadline_at_gate(&self, departure: Option<Nanos>) -> Nanos {
        let after_resuming = self.attention().min(self.components.least_delay);
        departure.unwrap_or(Nanos::MAX).min(self.resumes_at.saturating_add(after_resuming)).min(self.next_change)
    }
}
