//! Interfaces, addresses, routes and qdiscs, through rtnetlink.
//!
//! Replies are read one attribute at a time, so that one that a newer kernel adds or lengthens spoils nothing.

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd};

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_CREATE, NLM_F_DUMP, NLM_F_REPLACE, NLM_F_REQUEST, NetlinkBuffer, NetlinkMessage, NlasIterator,
};
use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkHeader, LinkMessage};
use netlink_packet_route::route::{RouteHeader, RouteMessage, RouteType};
use netlink_packet_route::tc::{TcAttribute, TcHandle, TcHeader, TcMessage};
use netlink_packet_route::{AddressFamily, address::AddressMessage};
use netlink_sys::protocols::NETLINK_ROUTE;
use netlink_sys::{Socket, SocketAddr};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const LINK_HEADER: usize = 16;
const ADDRESS_HEADER: usize = 8;
const ROUTE_HEADER: usize = 12;
const TC_HEADER: usize = 20;
const RTM_DELCHAIN: u16 = 101;

pub(super) struct Link {
    pub index: u32,
    pub name: String,
    /// `ARPHRD_*`.
    pub hardware: u16,
    /// The kind of device that this one is a port of.
    pub port_of: Option<String>,
    pub master: Option<u32>,
    pub kind: Option<String>,
    /// The interface of this namespace that it sends through.
    pub lower: Option<u32>,
    pub is_up: bool,
    pub is_point_to_point: bool,
    pub is_promiscuous: bool,
}

pub(super) struct Qdisc {
    pub interface: u32,
    pub kind: String,
    /// Whether the qdisc is `clsact` or `ingress`, which exclude each other.
    pub holds_filters: bool,
    pub drops: u32,
}

pub(super) fn links() -> io::Result<Vec<Link>> {
    let link = |payload: &Vec<u8>| {
        let (header, attributes) = (LinkHeader::parse(payload).ok()?, payload.get(LINK_HEADER..)?);
        let info = attribute(attributes, libc::IFLA_LINKINFO);
        let number = |kind| Some(u32::from_ne_bytes(attribute(attributes, kind)?.try_into().ok()?));
        let kind = info.and_then(|info| attribute(info, libc::IFLA_INFO_KIND)).map(text);
        // A veth's link is its peer, which receives what it sends.
        let has_lower = kind.as_deref() != Some("veth") && number(libc::IFLA_LINK_NETNSID).is_none();
        Some(Link {
            index: header.index,
            name: text(attribute(attributes, libc::IFLA_IFNAME)?),
            hardware: header.link_layer_type.into(),
            port_of: info.and_then(|info| attribute(info, libc::IFLA_INFO_SLAVE_KIND)).map(text),
            master: number(libc::IFLA_MASTER),
            kind,
            lower: number(libc::IFLA_LINK).filter(|&lower| has_lower && lower != header.index),
            is_up: header.flags.contains(LinkFlags::Up),
            is_point_to_point: header.flags.contains(LinkFlags::Pointopoint),
            is_promiscuous: header.flags.contains(LinkFlags::Promisc),
        })
    };
    Ok(ask(Message::GetLink(LinkMessage::default()), NLM_F_DUMP)?.iter().filter_map(link).collect())
}

/// Lists the node's addresses, each with its interface.
pub(super) fn addresses() -> io::Result<Vec<(u32, IpAddr)>> {
    let address = |payload: &Vec<u8>| {
        let attributes = payload.get(ADDRESS_HEADER..)?;
        // On a point-to-point link `IFA_ADDRESS` is the peer's.
        let bytes = attribute(attributes, libc::IFA_LOCAL).or_else(|| attribute(attributes, libc::IFA_ADDRESS))?;
        Some((u32::from_ne_bytes(*payload[..ADDRESS_HEADER].last_chunk()?), ip_address(bytes)?))
    };
    Ok(ask(Message::GetAddress(AddressMessage::default()), NLM_F_DUMP)?.iter().filter_map(address).collect())
}

/// The networks that the table `local` makes this node's own, each with the length of its prefix.
pub(super) fn local_routes() -> Vec<(IpAddr, u8)> {
    let network = |payload: &Vec<u8>| {
        let destination = attribute(payload.get(ROUTE_HEADER..)?, libc::RTA_DST)?;
        Some((ip_address(destination)?, RouteHeader::parse(payload).ok()?.destination_prefix_length))
    };
    let of_family = |address_family| {
        let mut request = RouteMessage::default();
        request.header =
            RouteHeader { address_family, table: libc::RT_TABLE_LOCAL, kind: RouteType::Local, ..request.header };
        // The kernel refuses where that table is still empty, or it has no IPv6.
        exchange(Message::GetRoute(request), NLM_F_DUMP, true).unwrap_or_default()
    };
    [AddressFamily::Inet, AddressFamily::Inet6]
        .into_iter()
        .flat_map(of_family)
        .filter_map(|route| network(&route))
        .collect()
}

pub(super) fn bring_up(index: u32, mtu: u32) -> io::Result<()> {
    let mut link = LinkMessage::default();
    link.header = LinkHeader { index, flags: LinkFlags::Up, change_mask: LinkFlags::Up, ..link.header };
    link.attributes.push(LinkAttribute::Mtu(mtu));
    ask(Message::SetLink(link), NLM_F_ACK).map(drop)
}

/// Turning it on also brings the interface up.
pub(super) fn set_promiscuous(index: u32, is_on: bool) -> io::Result<()> {
    let flags = if is_on { LinkFlags::Promisc | LinkFlags::Up } else { LinkFlags::empty() };
    let mut link = LinkMessage::default();
    link.header = LinkHeader { index, flags, change_mask: flags | LinkFlags::Promisc, ..link.header };
    ask(Message::SetLink(link), NLM_F_ACK).map(drop)
}

pub(super) fn qdiscs() -> io::Result<Vec<Qdisc>> {
    /// Where `struct tc_stats` has them.
    const DROPS: usize = 12;
    let qdisc = |payload: &Vec<u8>| {
        let (header, attributes) = (TcHeader::parse(payload).ok()?, payload.get(TC_HEADER..)?);
        let drops = attribute(attributes, libc::TCA_STATS).and_then(|stats| stats.get(DROPS..)?.first_chunk());
        Some(Qdisc {
            interface: header.index as u32,
            kind: text(attribute(attributes, libc::TCA_KIND)?),
            holds_filters: header.parent == TcHandle::CLSACT,
            drops: drops.map_or(0, |bytes| u32::from_ne_bytes(*bytes)),
        })
    };
    Ok(ask(Message::GetQueueDiscipline(TcMessage::default()), NLM_F_DUMP)?.iter().filter_map(qdisc).collect())
}

pub(super) fn set_root_qdisc(index: u32, kind: &str) -> io::Result<()> {
    let mut request = under(index, TcHandle::ROOT);
    request.attributes.push(TcAttribute::Kind(kind.into()));
    ask(Message::NewQueueDiscipline(request), NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE).map(drop)
}

/// The eBPF filters on either side of an interface, by name. Those of other kinds have none.
pub(super) fn filter_names(index: u32) -> io::Result<Vec<String>> {
    const BPF_NAME: u16 = 7;
    let name = |payload: Vec<u8>| {
        let options = payload.get(TC_HEADER..).and_then(|attributes| attribute(attributes, libc::TCA_OPTIONS));
        options.and_then(|options| attribute(options, BPF_NAME)).map(text).unwrap_or_default()
    };
    let mut names = Vec::new();
    for minor in [TcHandle::MIN_INGRESS, TcHandle::MIN_EGRESS] {
        let request = under(index, TcHandle { minor, ..TcHandle::CLSACT });
        names.extend(ask(Message::GetTrafficFilter(request), NLM_F_DUMP)?.into_iter().map(name));
    }
    Ok(names)
}

pub(super) fn delete_clsact_if_empty(index: u32) -> io::Result<()> {
    if filter_names(index)?.is_empty() {
        ask(Message::DelQueueDiscipline(under(index, TcHandle::CLSACT)), NLM_F_ACK)?;
    }
    Ok(())
}

fn under(index: u32, parent: TcHandle) -> TcMessage {
    let mut message = TcMessage::with_index(index as i32);
    message.header.parent = parent;
    message
}

/// What has happened to the interfaces since it was last asked.
#[derive(Default)]
pub(super) struct News {
    /// Anything but a change of routes that are not the node's own.
    pub matters: bool,
    /// Interfaces that went away, though they may be back by now.
    pub removed: Vec<u32>,
    /// The interfaces that lost a qdisc or a filter.
    pub stripped: Vec<u32>,
    /// The kernel had no room for some of it.
    pub is_incomplete: bool,
}

/// News of interfaces, addresses, qdiscs and routes.
pub(super) struct LinkEvents(Socket);

impl LinkEvents {
    pub(super) fn subscribe() -> io::Result<Self> {
        let mut socket = Socket::new(NETLINK_ROUTE)?;
        let addresses = libc::RTMGRP_IPV4_IFADDR | libc::RTMGRP_IPV6_IFADDR;
        let routes = libc::RTMGRP_IPV4_ROUTE | libc::RTMGRP_IPV6_ROUTE;
        socket.bind(&SocketAddr::new(0, (libc::RTMGRP_LINK | libc::RTMGRP_TC | addresses | routes) as u32))?;
        socket.set_non_blocking(true)?;
        Ok(Self(socket))
    }

    pub(super) fn are_pending(&self) -> bool {
        poll(&mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
    }

    pub(super) fn drain(&self) -> News {
        let mut news = News::default();
        loop {
            match self.0.recv_from_full() {
                Ok((datagram, _)) => messages(&datagram).for_each(|(kind, payload)| news.add(kind, payload)),
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => {
                    news.matters = true;
                    news.is_incomplete = true;
                }
                Err(_) => return news,
            }
        }
    }
}

impl News {
    fn add(&mut self, kind: u16, payload: &[u8]) {
        match kind {
            libc::RTM_NEWROUTE | libc::RTM_DELROUTE => {
                self.matters |= RouteHeader::parse(payload).is_ok_and(|route| route.table == libc::RT_TABLE_LOCAL);
                return;
            }
            libc::RTM_DELLINK => {
                // A bridge reports a port that leaves it in the same way, under its own family.
                let gone =
                    LinkHeader::parse(payload).ok().filter(|link| link.interface_family == AddressFamily::Unspec);
                self.removed.extend(gone.map(|link| link.index));
            }
            libc::RTM_DELQDISC | libc::RTM_DELTFILTER | RTM_DELCHAIN => {
                self.stripped.extend(TcHeader::parse(payload).ok().map(|header| header.index as u32));
            }
            _ => {}
        }
        self.matters = true;
    }
}

impl AsFd for LinkEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Returns the payloads of the replies.
fn ask(message: Message, flags: u16) -> io::Result<Vec<Vec<u8>>> {
    exchange(message, flags, false)
}

/// Sends a request and returns the answers. With `is_filtered`, a dump holds only what fits the request's header.
fn exchange(message: Message, flags: u16, is_filtered: bool) -> io::Result<Vec<Vec<u8>>> {
    let mut request = NetlinkMessage::from(message);
    request.header.flags = NLM_F_REQUEST | flags;
    request.finalize();
    let mut bytes = vec![0; request.buffer_len()];
    request.serialize(&mut bytes);
    let socket = Socket::new(NETLINK_ROUTE)?;
    socket.set_netlink_get_strict_chk(is_filtered)?;
    socket.send_to(&bytes, &SocketAddr::new(0, 0), 0)?;
    let mut replies = Vec::new();
    loop {
        for (kind, payload) in messages(&socket.recv_from_full()?.0) {
            if ![libc::NLMSG_DONE, libc::NLMSG_ERROR].contains(&kind.into()) {
                replies.push(payload.to_vec());
                continue;
            }
            return match payload.first_chunk().map_or(0, |code| i32::from_ne_bytes(*code)) {
                0 => Ok(replies),
                code => Err(io::Error::from_raw_os_error(-code)),
            };
        }
    }
}

/// Splits a datagram into each message's type and payload.
fn messages(mut datagram: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let message = NetlinkBuffer::new_checked(datagram).ok()?;
        datagram = datagram.get((message.length() as usize).next_multiple_of(4)..).unwrap_or_default();
        Some((message.message_type(), message.payload()))
    })
}

fn attribute(attributes: &[u8], kind: u16) -> Option<&[u8]> {
    let found = NlasIterator::new(attributes).map_while(Result::ok).find(|attribute| attribute.kind() == kind)?;
    let end = found.length().into();
    found.into_inner().get(4..end)
}

fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').into()
}
