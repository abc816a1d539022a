//! Rules, as data.

use std::ops::RangeInclusive;

use ipnet::IpNet;

use crate::{Direction, Flow, RunId, SliverId};

pub type RuleNumber = u32;
pub type PipeNumber = u32;
pub type TableNumber = u8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    Source,
    Destination,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Direction(Direction),
    Protocol(u8),
    Address(End, Vec<IpNet>),
    Port(End, Vec<RangeInclusive<u16>>),
    Sliver(SliverId),
    Run(RunId),
    /// The table has an entry for the packet's sliver, whose value becomes `tablearg`.
    LookupSliver(TableNumber),
}

impl Test {
    /// `lookup` reads a sliver's entry in a table.
    pub fn holds(&self, flow: &Flow, lookup: &mut impl FnMut(TableNumber, SliverId) -> bool) -> bool {
        match self {
            Self::Direction(direction) => flow.direction == *direction,
            Self::Protocol(protocol) => flow.protocol == *protocol,
            Self::Address(end, networks) => {
                let address = if *end == End::Source { &flow.source } else { &flow.destination };
                networks.iter().any(|network| network.contains(address))
            }
            Self::Port(end, ranges) => flow.ports.is_some_and(|ports| {
                let port = if *end == End::Source { ports.source } else { ports.destination };
                ranges.iter().any(|range| range.contains(&port))
            }),
            Self::Sliver(sliver) => flow.sliver == Some(*sliver),
            Self::Run(run) => flow.run == Some(*run),
            Self::LookupSliver(table) => flow.sliver.is_some_and(|sliver| lookup(*table, sliver)),
        }
    }
}

/// Alternatives, of which one must hold.
pub type Clause = Vec<Test>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Allow,
    Deny,
    Count,
    Pipe(PipeNumber),
    SkipTo(RuleNumber),
    SkipToTableArg,
}

/// A rule without its number. It matches when all of its clauses hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    pub action: Action,
    pub clauses: Vec<Clause>,
    pub comment: Option<String>,
}

impl Rule {
    /// The one sliver whose packets alone can match.
    pub fn sliver(&self) -> Option<SliverId> {
        self.clauses.iter().find_map(|clause| match clause.as_slice() {
            [Test::Sliver(sliver)] => Some(*sliver),
            _ => None,
        })
    }
}
