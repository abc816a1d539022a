//! The directions and ports outside of which a rule cannot match, in a form that is quick to test.

use crate::Flow;
use crate::rule::{End, Rule, Test};

/// Source port, destination port and direction. A packet without ports counts as having zeros.
type Key = [u16; 3];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Gate {
    least: Key,
    most: Key,
}

impl Gate {
    pub(crate) fn of(rule: &Rule) -> Self {
        let mut gate = Self { least: [0; 3], most: [u16::MAX; 3] };
        for clause in &rule.clauses {
            match &clause[..] {
                [Test::Direction(only)] => (gate.least[2], gate.most[2]) = (*only as u16, *only as u16),
                [Test::Port(end, ranges)] => {
                    let place = usize::from(*end == End::Destination);
                    gate.least[place] = ranges.iter().map(|range| *range.start()).min().unwrap_or(0);
                    gate.most[place] = ranges.iter().map(|range| *range.end()).max().unwrap_or(0);
                }
                _ => {}
            }
        }
        gate
    }

    pub(crate) fn key(flow: &Flow) -> Key {
        let (source, destination) = flow.ports.map_or((0, 0), |ports| (ports.source, ports.destination));
        [source, destination, flow.direction as u16]
    }

    #[inline]
    pub(crate) fn admits(&self, key: Key) -> bool {
        (0..3).fold(true, |all, place| all & (self.least[place] <= key[place]) & (key[place] <= self.most[place]))
    }
}
