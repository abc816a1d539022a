//! Rules, as data.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;

use ipnet::IpNet;

use crate::{Details, Direction, Flow, Probability, RunId, SliverId, protocol};

pub type RuleNumber = u32;
pub type PipeNumber = u32;
pub type QueueNumber = u32;
pub type HandlerNumber = u8;
pub type TableNumber = u8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    Source,
    Destination,
}

impl End {
    fn of<T>(self, source: T, destination: T) -> T {
        if self == Self::Source { source } else { destination }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InterfaceRole {
    Recv,
    Xmit,
    Via,
}

/// What a table can be asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Address(End),
    Port(End),
    Uid,
    Sliver,
    Dscp,
}

impl Key {
    /// Converts a number to the address as which it is kept, as in the original.
    pub fn of_number(number: u32) -> IpAddr {
        Ipv4Addr::from(number).into()
    }

    fn of(self, flow: &Flow, details: &Details) -> Option<IpAddr> {
        Some(Self::of_number(match self {
            Self::Address(end) => return Some(end.of(flow.source, flow.destination)),
            Self::Port(end) => flow.ports.map(|ports| end.of(ports.source, ports.destination))?.into(),
            Self::Uid => details.uid?,
            Self::Sliver => flow.sliver?,
            Self::Dscp => details.dscp.into(),
        }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Direction(Direction),
    Protocol(u8),
    IsIpv6(bool),
    Address(End, Vec<IpNet>),
    Me(End),
    /// Like [`Self::Lookup`], and may ask for one value.
    InTable(End, TableNumber, Option<u32>),
    Port(End, Vec<RangeInclusive<u16>>),
    Sliver(SliverId),
    Run(RunId),
    /// The table has an entry for this, whose value becomes `tablearg`.
    Lookup(Key, TableNumber),
    Uid(u32),
    Gid(u32),
    /// See [`names_interface`].
    Interface(InterfaceRole, String),
    Dscp(Vec<u8>),
    /// Matches these types of this protocol's messages.
    Types(u8, Vec<u8>),
    IcmpCodes(Vec<u8>),
    Group(Vec<IpNet>),
    Inner(End, Vec<IpNet>),
    Not(Box<Test>),
}

/// A `*` at the end stands for any rest.
pub fn names_interface(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}

impl Test {
    pub(crate) fn holds(
        &self,
        flow: &Flow,
        details: &Details,
        lookup: &mut impl FnMut(TableNumber, IpAddr) -> Option<u32>,
    ) -> bool {
        let has = |networks: &[IpNet], address| networks.iter().any(|network| network.contains(&address));
        match self {
            Self::Direction(direction) => flow.direction == *direction,
            Self::Protocol(protocol) => flow.protocol == *protocol,
            Self::IsIpv6(is_ipv6) => flow.source.is_ipv6() == *is_ipv6,
            Self::Address(end, networks) => has(networks, end.of(flow.source, flow.destination)),
            Self::Me(end) => end.of(details.from_me, details.to_me),
            Self::InTable(end, table, wanted) => lookup(*table, end.of(flow.source, flow.destination))
                .is_some_and(|value| wanted.is_none_or(|wanted| wanted == value)),
            Self::Port(end, ranges) => flow.ports.is_some_and(|ports| {
                let port = end.of(ports.source, ports.destination);
                ranges.iter().any(|range| range.contains(&port))
            }),
            Self::Sliver(sliver) => flow.sliver == Some(*sliver),
            Self::Run(run) => flow.run == Some(*run),
            Self::Lookup(key, table) => key.of(flow, details).and_then(|key| lookup(*table, key)).is_some(),
            Self::Uid(uid) => details.uid == Some(*uid),
            Self::Gid(gid) => details.gid == Some(*gid),
            Self::Interface(role, pattern) => {
                let leaves =
                    *role == InterfaceRole::Xmit || (*role == InterfaceRole::Via && flow.direction == Direction::Out);
                if leaves { details.xmit } else { details.recv }.is_some_and(|name| names_interface(pattern, name))
            }
            Self::Dscp(classes) => classes.contains(&details.dscp),
            Self::Types(protocol, types) => {
                flow.protocol == *protocol && details.message.is_some_and(|[kind, _]| types.contains(&kind))
            }
            Self::IcmpCodes(codes) => {
                flow.protocol != protocol::IGMP && details.message.is_some_and(|[_, code]| codes.contains(&code))
            }
            Self::Group(networks) => details.group.is_some_and(|group| has(networks, group)),
            Self::Inner(end, networks) => details.inner.is_some_and(|[from, to]| has(networks, end.of(from, to))),
            Self::Not(test) => !test.holds(flow, details, lookup),
        }
    }

    /// Returns the test without its `not`.
    pub fn bare(&self) -> &Self {
        if let Self::Not(test) = self { test } else { self }
    }
}

/// Alternatives, of which one must hold.
pub type Clause = Vec<Test>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Number(u32),
    /// `tablearg`: the value that the rule's last lookup found.
    Found,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Action {
    #[default]
    Allow,
    Deny,
    Count,
    Pipe(Argument),
    Queue(Argument),
    SkipTo(Argument),
    Handler(HandlerNumber),
}

/// A rule without its number. It matches when all of its clauses hold, and then only by its `chance`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rule {
    pub action: Action,
    pub clauses: Vec<Clause>,
    pub chance: Option<Probability>,
    pub set: u8,
    pub comment: Option<String>,
    /// Whether the rule was written with the original's word for a sliver.
    pub says_jail: bool,
    /// Whether the rule is a server's link: of a connection with both ends on it, the one that accepted counts.
    pub is_accepting: bool,
}

impl Rule {
    /// The one sliver whose packets alone can match.
    pub fn sliver(&self) -> Option<SliverId> {
        self.clauses.iter().find_map(|clause| match clause.as_slice() {
            [Test::Sliver(sliver)] => Some(*sliver),
            _ => None,
        })
    }

    pub fn is_of_run(&self) -> bool {
        self.clauses.iter().flatten().any(|test| matches!(test, Test::Run(_)))
    }

    /// Returns the rule's tests without their `not`.
    pub fn tests(&self) -> impl Iterator<Item = &Test> {
        self.clauses.iter().flatten().map(Test::bare)
    }
}
