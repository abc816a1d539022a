//! What rules can see of a packet.

use std::net::IpAddr;

/// A sliver's number, allocated by the backend.
pub type SliverId = u32;

/// The number of a sliver's command that has links of its own, counted from 1.
pub type RunId = u16;

/// IP protocol numbers.
pub mod protocol {
    pub const ICMP: u8 = 1;
    pub const IGMP: u8 = 2;
    pub const IPV4: u8 = 4;
    pub const TCP: u8 = 6;
    pub const UDP: u8 = 17;
    pub const IPV6: u8 = 41;
    pub const ICMP6: u8 = 58;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    In,
    Out,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::In, Self::Out];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ports {
    pub source: u16,
    pub destination: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Flow {
    pub direction: Direction,
    pub protocol: u8,
    pub source: IpAddr,
    pub destination: IpAddr,
    /// TCP and UDP only. A later fragment has those of its first.
    pub ports: Option<Ports>,
    /// The owner of the local socket.
    pub sliver: Option<SliverId>,
    pub run: Option<RunId>,
    /// Seen from the container behind a sliver's interface, and not from this node.
    pub of_guest: bool,
}

impl Flow {
    /// The flow of the packets that answer this one.
    pub fn reversed(&self) -> Self {
        Self {
            direction: match self.direction {
                Direction::In => Direction::Out,
                Direction::Out => Direction::In,
            },
            source: self.destination,
            destination: self.source,
            ports: self.ports.map(|ports| Ports { source: ports.destination, destination: ports.source }),
            ..*self
        }
    }
}

/// What only the administrator's rules and entries ask about.
#[derive(Clone, Copy, Debug, Default)]
pub struct Details<'a> {
    /// The credentials of the local socket.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    /// The interfaces by which it came and leaves.
    pub recv: Option<&'a str>,
    pub xmit: Option<&'a str>,
    pub from_me: bool,
    pub to_me: bool,
    pub dscp: u8,
    pub flow_label: u32,
    /// The type and code of ICMP and IGMP.
    pub message: Option<[u8; 2]>,
    pub group: Option<IpAddr>,
    /// The source and destination inside IP-in-IP.
    pub inner: Option<[IpAddr; 2]>,
}
