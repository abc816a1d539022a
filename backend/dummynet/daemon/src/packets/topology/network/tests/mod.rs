//! Whole topologies in virtual time, on one machine or on several whose clocks disagree.

mod machines;
mod paths;

use std::collections::VecDeque;

use dummynet_model::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use serde_json::{Value, json};

use super::{Network, Survey};
use crate::control::topologies::rig::Rig;
use crate::packets::core::batch::{Batching, Receipt};
use crate::packets::core::checksum;
use crate::packets::topology::messages::Message;

const TRANSIT: Nanos = 300 * MICROSECOND;
/// The time by which the machines know each other.
const START: Nanos = SECOND;

/// Hosts have capital letters. An edge is two letters and its options, and `machines` has a digit for each node.
fn plan(nodes: &str, edges: &[&str], machines: &str) -> Value {
    let place = |letter: &str| nodes.find(letter).unwrap();
    let node = |(at, name): (usize, char)| {
        let machine = machines.chars().nth(at).and_then(|digit| digit.to_digit(10));
        json!({"name": name, "host": name.is_uppercase(), "position": [100 * at, 0], "machine": machine})
    };
    let edge = |(at, text): (usize, &&str)| json!([place(&text[..1]), place(&text[1..2]), [at, at], false, null]);
    json!({
        "version": 1,
        "nodes": Vec::from_iter(nodes.chars().enumerate().map(node)),
        "edges": Vec::from_iter(edges.iter().enumerate().map(edge)),
        "options": Vec::from_iter(edges.iter().map(|text| &text[2..])),
        "machines": Vec::from_iter(machines.chars().max().into_iter().flat_map(|last| '0'..=last)),
    })
}

#[derive(Clone, Debug, PartialEq)]
struct Arrival {
    at: Nanos,
    host: u32,
    ip: Vec<u8>,
}

struct World {
    now: Nanos,
    /// The machines, each with how far its clock is ahead.
    machines: Vec<(Rig, Network, Nanos)>,
    under_way: VecDeque<(Nanos, Message)>,
    delivered: Vec<Message>,
    is_cut_off: Option<u16>,
    arrivals: Vec<Arrival>,
}

impl World {
    fn new(plan: &Value) -> Self {
        let names = plan["machines"].as_array().unwrap();
        let machine = |place: usize| {
            let ahead = place as u64 * 1000 * SECOND;
            let (rig, network) = Rig::new(plan, names.get(place).and_then(Value::as_str), ahead).unwrap();
            (rig, network, ahead)
        };
        let machines = (0..names.len().max(1)).map(machine).collect();
        let mut world = Self {
            now: 0,
            machines,
            under_way: VecDeque::new(),
            delivered: Vec::new(),
            is_cut_off: None,
            arrivals: Vec::new(),
        };
        world.run_until(START);
        world
    }

    fn send(&mut self, host: u32, (prefix, frame): ([u8; 10], Vec<u8>)) {
        for (_, network, ahead) in &mut self.machines {
            network.handle_frame(self.now + *ahead, host, prefix, frame.clone());
        }
    }

    fn change(&mut self, change: Value) {
        for (rig, network, ahead) in &mut self.machines {
            network.alter(&mut rig.change(change.clone(), self.now + *ahead).unwrap());
        }
    }

    /// Runs that long, and gives the arrivals with their times from now.
    fn wait(&mut self, time: Nanos) -> Vec<Arrival> {
        let began = self.now;
        self.run_until(began + time);
        self.arrivals.drain(..).map(|arrival| Arrival { at: arrival.at - began, ..arrival }).collect()
    }

    fn run_until(&mut self, end: Nanos) {
        loop {
            self.step();
            let deadlines = self.machines.iter().flat_map(|(_, network, ahead)| {
                [network.next_deadline(), network.next_probe()].into_iter().flatten().map(move |at| at - ahead)
            });
            let next = deadlines.chain(self.under_way.front().map(|first| first.0)).fold(end, Nanos::min);
            if std::mem::replace(&mut self.now, next) == end {
                return;
            }
        }
    }

    fn step(&mut self) {
        while self.under_way.front().is_some_and(|first| first.0 <= self.now) {
            let Message { to, header, bytes } = self.under_way.pop_front().unwrap().1;
            let (_, network, ahead) = &mut self.machines[usize::from(to)];
            if !self.is_cut_off.is_some_and(|machine| [to, header.from].contains(&machine)) {
                network.handle_message(self.now + *ahead, header, &bytes);
                self.delivered.push(Message { to, header, bytes });
            }
        }
        for (_, network, ahead) in &mut self.machines {
            let (at, now) = (self.now, self.now + *ahead);
            network.run_until(now);
            while network.has_due() {
                let batch = network.start_batch(now);
                let ip = |piece: crate::packets::Piece| [piece.head, piece.body].concat().split_off(24);
                self.arrivals.extend(batch.map(|(host, piece)| Arrival { at, host, ip: ip(piece) }));
                let sent = network.finish_batch(now, now, 0);
                network.settle(sent, Receipt::Prompt);
            }
            self.under_way.extend(std::iter::from_fn(|| network.pop_message(now)).map(|each| (at + TRANSIT, each)));
        }
    }

    fn survey(&mut self, machine: usize) -> Survey {
        self.machines[machine].1.survey(true)
    }

    fn assert_holds_nothing(&self) {
        assert!(self.machines.iter().all(|(_, network, _)| network.held_bytes() == 0));
    }
}

fn ipv4(from: u8, to: [u8; 4], protocol: u8, ttl: u8, rest: &[u8]) -> ([u8; 10], Vec<u8>) {
    let [high, low] = (20 + rest.len() as u16).to_be_bytes();
    let mut header = [&[0x45, 0, high, low, 0, 0, 0, 0, ttl, protocol, 0, 0, 10, 0, 0, from + 1][..], &to].concat();
    let sum = !checksum::sum(&header);
    header[10..12].copy_from_slice(&sum.to_be_bytes());
    ([0; 10], [&[0; 12][..], &[8, 0], &header, rest].concat())
}

/// Builds a datagram of 1000 IP bytes, which take a millisecond at 8 Mbit/s.
fn udp(from: u8, to: u8, ttl: u8) -> ([u8; 10], Vec<u8>) {
    ipv4(from, [10, 0, 0, to + 1], 17, ttl, &Vec::from_iter((0..980).map(|byte| byte as u8)))
}

/// Offloaded, in segments of 1000 IP bytes.
fn tcp(from: u8, to: u8, segments: usize) -> ([u8; 10], Vec<u8>) {
    let mut rest = vec![0; 20 + 960 * segments];
    rest[12] = 5 << 4;
    let prefix = [&[1, 1][..], &[54, 960, 34, 16].map(u16::to_ne_bytes).concat()].concat();
    (prefix.try_into().unwrap(), ipv4(from, [10, 0, 0, to + 1], 6, 64, &rest).1)
}

fn times_in_ms(arrivals: &[Arrival]) -> Vec<f64> {
    arrivals.iter().map(|arrival| arrival.at as f64 / MILLISECOND as f64).collect()
}
