//! One direction of a link: loss, then a queue, a link and a delay line.

use serde::{Deserialize, Serialize};

use crate::delay_line::DelayLine;
use crate::link::Link;
use crate::packet::Segment;
use crate::queue::Queue;
use crate::random::Random;
use crate::{DropCause, Event, Nanos, Packet, PipeConfig, Probability, Span};

/// The room that an empty pipe keeps, in segments.
const IDLE_CAPACITY: usize = 16;

/// Segments that the model dropped, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Drops {
    pub loss: u64,
    pub queue: u64,
}

impl Drops {
    pub fn total(&self) -> u64 {
        self.loss + self.queue
    }
}

/// Segments and IP bytes that entered, those dropped included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub packets: u64,
    pub bytes: u64,
    pub drops: Drops,
}

#[derive(Debug)]
pub struct Pipe {
    pub totals: Totals,
    config: PipeConfig,
    random: Random,
    /// The latest time seen. An earlier one is taken as this, since arrivals are stamped on several CPUs.
    clock: Nanos,
    queue: Queue,
    link: Link,
    line: DelayLine,
}

impl Pipe {
    /// `spare_seed` serves where `config` names none.
    pub fn new(config: PipeConfig, spare_seed: u64) -> Self {
        Self {
            totals: Totals::default(),
            random: Random::new(config.seed.unwrap_or(spare_seed)),
            clock: 0,
            queue: Queue::default(),
            link: Link::new(&config),
            line: DelayLine::default(),
            config,
        }
    }

    pub fn config(&self) -> &PipeConfig {
        &self.config
    }

    /// Changes the pipe in place. All that it holds stays, even in a queue that is now too long.
    pub fn reconfigure(&mut self, now: Nanos, config: PipeConfig, spare_seed: u64) {
        self.advance(now);
        self.random = Random::new(config.seed.unwrap_or(spare_seed));
        self.link.reconfigure(self.clock, &config);
        self.config = config;
    }

    /// Takes an arrival, and adds to `events` the segments that it drops.
    pub fn handle_packet(&mut self, now: Nanos, packet: Packet, events: &mut Vec<Event>) {
        self.advance(now);
        self.totals.packets += u64::from(packet.span.count);
        self.totals.bytes += packet.bytes();
        if self.config.bandwidth.is_none() && self.config.loss == Probability::NEVER {
            self.line.push(packet.span, self.clock + self.config.delay);
            return;
        }
        for segment in packet.segments() {
            if let Err(cause) = self.admit(segment) {
                match cause {
                    DropCause::Loss => self.totals.drops.loss += 1,
                    DropCause::Queue => self.totals.drops.queue += 1,
                }
                events.push(Event::Drop { span: segment.span(), cause });
            }
        }
    }

    /// Adds to `events` what has left by `now`, with its modelled time however late the call is.
    pub fn poll(&mut self, now: Nanos, events: &mut Vec<Event>) {
        self.advance(now);
        while let Some(deadline) = self.next_deadline() {
            if deadline > self.clock {
                return;
            }
            events.extend(self.line.pop(deadline));
        }
        self.queue.shrink_to(IDLE_CAPACITY);
        self.line.shrink_to(IDLE_CAPACITY);
    }

    /// When to call [`Self::poll`] next; `None` while the pipe is empty.
    pub fn next_deadline(&self) -> Option<Nanos> {
        self.line.next_departure(self.coming())
    }

    /// Lets everything go at `now`, in order, as a pipe that is deleted does.
    pub fn release(mut self, now: Nanos, events: &mut Vec<Event>) {
        self.reconfigure(now, PipeConfig::default(), 0);
        self.advance(now);
        events.extend(std::iter::from_fn(|| self.line.pop(self.clock)));
    }

    /// Segments and bytes that wait for the link at `now`.
    pub fn queued(&mut self, now: Nanos) -> (u64, u64) {
        self.advance(now);
        (self.queue.len(), self.queue.bytes())
    }

    fn admit(&mut self, segment: Segment) -> Result<(), DropCause> {
        if self.random.happens(self.config.loss) {
            return Err(DropCause::Loss);
        }
        if self.link.sending().is_none() {
            self.link.start(self.clock, segment);
            // Burst credit or an unlimited rate frees the link at once, before the next segment looks at the queue.
            self.advance(self.clock);
        } else if self.queue.is_full(self.config.queue_limit()) {
            return Err(DropCause::Queue);
        } else {
            self.queue.push(segment);
        }
        Ok(())
    }

    /// Runs the link up to `now`. Each transmission starts where the last one ended.
    fn advance(&mut self, now: Nanos) {
        self.clock = self.clock.max(now);
        while let Some(sent) = self.link.finish(self.clock) {
            self.line.push(sent.segment.span(), sent.ends + self.config.delay);
            if let Some(next) = self.queue.pop() {
                self.link.start(sent.ends, next);
            }
        }
    }

    fn coming(&self) -> Option<(Span, Nanos)> {
        self.link.sending().map(|sending| (sending.segment.span(), sending.ends + self.config.delay))
    }
}
