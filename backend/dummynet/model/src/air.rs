//! The medium of an ad hoc wireless network. A transmission occupies it for all within range of the sender.
//!
//! Access is ideal: nothing collides, and those who wait take turns. A station starts once neither it nor its receiver
//! hears another, and nobody in its range is receiving. One that has to wait for that claims the medium, so that
//! later ones cannot keep it busy by turns.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::num::NonZeroU64;
use std::sync::Arc;

use crate::routes::NodeId;
use crate::{Nanos, QueueLimit, SECOND, Span};

/// The stations in each station's range, in order.
pub type Ranges = Vec<Arc<[NodeId]>>;

#[derive(Clone, Copy, Debug)]
pub struct AirFrame {
    pub span: Span,
    pub bytes: u32,
    /// The receiver, or `None` for a broadcast.
    pub to: Option<NodeId>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct StationLoad {
    pub packets: u64,
    pub bytes: u64,
    pub drops: u64,
    pub queued_bytes: u64,
}

#[derive(Clone, Copy)]
enum Layer {
    Sent,
    Claimed,
}

#[derive(Clone, Copy, Debug, Default)]
struct Occupation {
    /// The transmissions that reach a station, its own included.
    heard: i32,
    received: i32,
}

#[derive(Debug, Default)]
struct Station {
    queue: VecDeque<AirFrame>,
    /// The frame that is being sent, with the stations that were in range when it began.
    sending: Option<(AirFrame, Arc<[NodeId]>)>,
    /// How the medium is occupied here, by [`Layer`].
    occupied: [Occupation; 2],
    carry: u64,
    load: StationLoad,
}

#[derive(Debug)]
pub struct Air {
    rate: NonZeroU64,
    limit: QueueLimit,
    pub ranges: Ranges,
    stations: Vec<Station>,
    waiting: VecDeque<NodeId>,
    claims: Vec<(NodeId, AirFrame, Arc<[NodeId]>)>,
    endings: BinaryHeap<Reverse<(Nanos, NodeId)>>,
}

impl Air {
    pub fn new(rate: NonZeroU64, limit: QueueLimit, ranges: Ranges) -> Self {
        let stations = ranges.iter().map(|_| Station::default()).collect();
        Self { rate, limit, ranges, stations, waiting: VecDeque::new(), claims: Vec::new(), endings: BinaryHeap::new() }
    }

    pub fn load(&self, node: NodeId) -> StationLoad {
        self.stations[node as usize].load
    }

    /// Queues a frame at a station. Returns false if the station's queue is full.
    pub fn offer(&mut self, now: Nanos, from: NodeId, frame: AirFrame) -> bool {
        let station = &mut self.stations[from as usize];
        if !station.queue.is_empty() && self.limit.is_reached_by(station.queue.len() as u64, station.load.queued_bytes)
        {
            station.load.drops += 1;
            return false;
        }
        station.queue.push_back(frame);
        station.load.queued_bytes += u64::from(frame.bytes);
        if station.queue.len() == 1 && station.sending.is_none() && !self.try_to_start(now, from) {
            self.waiting.push_back(from);
        }
        true
    }

    pub fn next_deadline(&self) -> Option<Nanos> {
        self.endings.peek().map(|first| first.0.0)
    }

    /// Ends the first transmission, and gives those who have it: they were in range at its start and at its end.
    pub fn finish(&mut self, receivers: &mut Vec<NodeId>) -> Option<AirFrame> {
        let Reverse((now, from)) = self.endings.pop()?;
        let (frame, reached) = self.stations[from as usize].sending.take()?;
        self.occupy(Layer::Sent, from, frame, &reached, -1);
        while let Some((station, frame, reached)) = self.claims.pop() {
            self.occupy(Layer::Claimed, station, frame, &reached, -1);
        }
        let in_range = &self.ranges[from as usize];
        receivers.extend(Self::receivers(&frame, &reached).iter().filter(|to| in_range.binary_search(to).is_ok()));
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.extend((!self.stations[from as usize].queue.is_empty()).then_some(from));
        waiting.retain(|&station| !self.try_to_start(now, station));
        self.waiting = waiting;
        Some(frame)
    }

    fn receivers<'a>(frame: &AirFrame, reached: &'a [NodeId]) -> &'a [NodeId] {
        frame.to.map_or(reached, |to| reached.binary_search(&to).map_or(&[], |place| &reached[place..=place]))
    }

    fn is_clear(&self, layer: Layer, from: NodeId, frame: &AirFrame) -> bool {
        let (at, reached) =
            (|node: &NodeId| self.stations[*node as usize].occupied[layer as usize], &self.ranges[from as usize]);
        Self::receivers(frame, reached).iter().chain([&from]).all(|node| at(node).heard == 0)
            && reached.iter().all(|node| at(node).received == 0)
    }

    fn try_to_start(&mut self, now: Nanos, from: NodeId) -> bool {
        let Some(&frame) = self.stations[from as usize].queue.front() else { return false };
        // One that waits for a claim makes none, or a whole network could come to wait in one line.
        if !self.is_clear(Layer::Claimed, from, &frame) {
            return false;
        }
        let reached = self.ranges[from as usize].clone();
        if !self.is_clear(Layer::Sent, from, &frame) {
            self.occupy(Layer::Claimed, from, frame, &reached, 1);
            self.claims.push((from, frame, reached));
            return false;
        }
        self.occupy(Layer::Sent, from, frame, &reached, 1);
        let (station, bytes) = (&mut self.stations[from as usize], u64::from(frame.bytes));
        station.queue.pop_front();
        let load = &mut station.load;
        (load.packets, load.bytes, load.queued_bytes) =
            (load.packets + 1, load.bytes + bytes, load.queued_bytes - bytes);
        let nanobits = bytes * 8 * SECOND + station.carry;
        (station.sending, station.carry) = (Some((frame, reached)), nanobits % self.rate);
        self.endings.push(Reverse((now + nanobits / self.rate, from)));
        true
    }

    fn occupy(&mut self, layer: Layer, from: NodeId, frame: AirFrame, reached: &[NodeId], change: i32) {
        for &node in reached.iter().chain([&from]) {
            self.stations[node as usize].occupied[layer as usize].heard += change;
        }
        for &node in Self::receivers(&frame, reached) {
            self.stations[node as usize].occupied[layer as usize].received += change;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MILLISECOND;

    /// Six stations in a row, each of which reaches the next. A frame takes a millisecond.
    fn row() -> Air {
        let ranges = (0..6u32).map(|node| (0..6).filter(|&other| node.abs_diff(other) == 1).collect()).collect();
        Air::new(NonZeroU64::new(8_000_000).unwrap(), QueueLimit::Slots(2), ranges)
    }

    fn frame(to: Option<NodeId>) -> AirFrame {
        AirFrame { span: Span::default(), bytes: 1000, to }
    }

    fn drain(air: &mut Air) -> Vec<(u64, Vec<NodeId>)> {
        let mut ends = Vec::new();
        while let Some(end) = air.next_deadline() {
            let mut receivers = Vec::new();
            air.finish(&mut receivers);
            ends.push((end / MILLISECOND, receivers));
        }
        ends
    }

    #[test]
    fn a_second_transmission_waits_only_if_one_would_disturb_the_other() {
        for (why, from, to, ends) in [
            ("it hears the first", 0, Some(1), 2),
            ("it would drown the first's receiver", 3, Some(4), 2),
            ("it is far enough", 4, Some(5), 1),
            ("its receiver hears only a receiver", 4, Some(3), 1),
            ("a broadcast likewise", 4, None, 1),
        ] {
            let mut air = row();
            assert!(air.offer(0, 1, frame(Some(2))) && air.offer(0, from, frame(to)));
            assert_eq!(drain(&mut air)[1].0, ends, "{why}");
        }
    }

    #[test]
    fn neighbours_take_turns_and_a_full_queue_refuses() {
        let mut air = row();
        let taken = [0, 0, 0, 0, 1, 1].map(|from| air.offer(0, from, frame((from == 0).then_some(1))));
        assert_eq!(taken, [true, true, true, false, true, true]);
        assert_eq!(drain(&mut air), [(1, vec![1]), (2, vec![0, 2]), (3, vec![1]), (4, vec![0, 2]), (5, vec![1])]);
    }

    #[test]
    fn senders_that_never_fall_silent_together_do_not_starve_the_one_between() {
        let (mut air, flows) = (row(), [(0, 1, 0), (3, 2, MILLISECOND / 2), (1, 2, MILLISECOND / 2)]);
        for (from, to, now) in flows {
            air.offer(now, from, frame(Some(to)));
        }
        while let Some(now) = air.next_deadline().filter(|&now| now < SECOND) {
            flows.iter().for_each(|&(from, to, _)| _ = air.offer(now, from, frame(Some(to))));
            air.finish(&mut Vec::new());
        }
        let sent = flows.map(|(from, ..)| air.load(from).packets);
        assert!(sent.iter().all(|packets| (495..=505).contains(packets)), "{sent:?}");
    }

    #[test]
    fn a_receiver_that_leaves_meanwhile_gets_nothing() {
        let mut air = row();
        air.offer(0, 1, frame(Some(2)));
        air.ranges[1] = Arc::new([0]);
        assert_eq!(drain(&mut air), [(1, vec![])]);
    }
}
