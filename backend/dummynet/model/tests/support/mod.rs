//! Drives a pipe in virtual time, waking it only when it asks.

use std::num::NonZeroU64;

use dummynet_model::{DropCause, Event, Nanos, Packet, Pipe, PipeConfig, Span};

pub(crate) fn rate(bits_per_second: u64) -> PipeConfig {
    PipeConfig { bandwidth: NonZeroU64::new(bits_per_second), ..PipeConfig::default() }
}

pub(crate) struct Bench {
    pub pipe: Pipe,
    pub events: Vec<Event>,
    sent: u32,
}

impl Bench {
    pub(crate) fn new(config: PipeConfig) -> Self {
        Self { pipe: Pipe::new(config, 1), events: Vec::new(), sent: 0 }
    }

    pub(crate) fn run_until(&mut self, end: Nanos) -> &mut Self {
        while let Some(deadline) = self.pipe.next_deadline().filter(|&deadline| deadline <= end) {
            let before = self.events.len();
            self.pipe.poll(deadline, &mut self.events);
            for event in &self.events[before..] {
                if let Event::Departure { at, .. } = *event {
                    assert_eq!(at, deadline, "the pipe asked to be woken at another time than a departure's");
                }
            }
        }
        self
    }

    /// Separate packets, numbered on from the last.
    pub(crate) fn send(&mut self, at: Nanos, packets: u32, bytes: u32) -> &mut Self {
        for _ in 0..packets {
            self.send_offloaded(at, 1, bytes, bytes);
        }
        self
    }

    pub(crate) fn send_offloaded(&mut self, at: Nanos, count: u32, segment_bytes: u32, last_bytes: u32) -> &mut Self {
        self.run_until(at);
        let span = Span { handle: self.sent, count, ..Span::default() };
        let packet = Packet { span, last_bytes, ..Packet::single(0, segment_bytes) };
        self.pipe.handle_packet(at, packet, &mut self.events);
        self.sent += 1;
        self
    }

    pub(crate) fn change(&mut self, at: Nanos, config: PipeConfig) -> &mut Self {
        self.run_until(at).pipe.reconfigure(at, Pipe::new(config, 1));
        self
    }

    /// Runs to the end. Each departure's segments, when the first was due, and when they left.
    pub(crate) fn departures(&mut self) -> Vec<(Span, Nanos, Nanos)> {
        let departure = |event: &Event| match *event {
            Event::Departure { span, due, at } => Some((span, due, at)),
            _ => None,
        };
        self.run_until(Nanos::MAX).events.iter().filter_map(departure).collect()
    }

    /// Runs to the end. When each segment left.
    pub(crate) fn times(&mut self) -> Vec<Nanos> {
        self.departures().iter().flat_map(|&(span, _, at)| vec![at; span.count as usize]).collect()
    }

    /// The places, in order of sending, of the dropped segments, given each packet's segment count.
    pub(crate) fn dropped(&self, wanted: DropCause, segments_each: u32) -> Vec<u32> {
        let place = |event: &Event| match *event {
            Event::Drop { span, cause } if cause == wanted => Some(span.handle * segments_each + span.first),
            _ => None,
        };
        self.events.iter().filter_map(place).collect()
    }
}
