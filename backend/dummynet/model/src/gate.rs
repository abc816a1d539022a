//! The directions and ports outside of which a rule cannot match, in a form that is quick to test.

use crate::Flow;
use crate::rule::{End, Rule, Test};

/// Source port, destination port and direction. A packet without ports counts as having zeros.
type Key = [u16; 3];

const IN_GROUP: usize = 16;

/// The gates of a list of rules, one for each rule.
#[derive(Debug, Default)]
pub(crate) struct Gates {
    each: Vec<Gate>,
    /// The gates of groups of rules. Each admits what any of its group does.
    groups: Vec<Gate>,
}

impl Gates {
    pub(crate) fn push(&mut self, rule: &Rule) {
        let gate = Gate::of(rule);
        match self.groups.get_mut(self.each.len() / IN_GROUP) {
            Some(group) => group.widen(gate),
            None => self.groups.push(gate),
        }
        self.each.push(gate);
    }

    /// The first rule from that place on which the flow could match.
    #[inline]
    pub(crate) fn first_open(&self, mut place: usize, flow: &Flow) -> Option<usize> {
        let (source, destination) = flow.ports.map_or((0, 0), |ports| (ports.source, ports.destination));
        let key = [source, destination, flow.direction as u16];
        while !self.each.get(place)?.admits(key) {
            place += 1;
            while place.is_multiple_of(IN_GROUP) && !self.groups.get(place / IN_GROUP)?.admits(key) {
                place += IN_GROUP;
            }
        }
        Some(place)
    }
}

#[derive(Clone, Copy, Debug)]
struct Gate {
    least: Key,
    most: Key,
}

impl Gate {
    fn of(rule: &Rule) -> Self {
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

    fn widen(&mut self, other: Self) {
        for place in 0..3 {
            self.least[place] = self.least[place].min(other.least[place]);
            self.most[place] = self.most[place].max(other.most[place]);
        }
    }

    #[inline]
    fn admits(&self, key: Key) -> bool {
        (0..3).fold(true, |all, place| all & (self.least[place] <= key[place]) & (key[place] <= self.most[place]))
    }
}
