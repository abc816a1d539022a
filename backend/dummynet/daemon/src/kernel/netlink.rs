//! Interfaces, addresses and qdiscs, through rtnetlink.
//!
//! Replies are read one attribute at a time, so that one that a newer kernel adds or lengthens spoils nothing.

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd};

use netlink_packet_core::{NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, NetlinkBuffer, NetlinkMessage, NlasIterator};
use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkHeader, LinkMessage};
use netlink_packet_route::tc::{TcHandle, TcHeader, TcMessage};
use netlink_packet_route::{AddressFamily, address::AddressMessage};
use netlink_sys::protocols::NETLINK_ROUTE;
use netlink_sys::{Socket, SocketAddr};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const LINK_HEADER: usize = 16;
const ADDRESS_HEADER: usize = 8;
const TC_HEADER: usize = 20;

pub(super) struct Link {
    pub index: u32,
    pub name: String,
    /// `ARPHRD_*`.
    pub hardware: u16,
    /// The kind of device that this one is a port of.
    pub port_of: Option<String>,
    pub master: Option<u32>,
    pub is_promiscuous: bool,
}

pub(super) fn links() -> io::Result<Vec<Link>> {
    let link = |payload: &Vec<u8>| {
        let (header, attributes) = (LinkHeader::parse(payload).ok()?, payload.get(LINK_HEADER..)?);
        let info = attribute(attributes, libc::IFLA_LINKINFO);
        Some(Link {
            index: header.index,
            name: text(attribute(attributes, libc::IFLA_IFNAME)?),
            hardware: header.link_layer_type.into(),
            port_of: info.and_then(|info| attribute(info, libc::IFLA_INFO_SLAVE_KIND)).map(text),
            master: attribute(attributes, libc::IFLA_MASTER)
                .and_then(|bytes| bytes.try_into().ok())
                .map(u32::from_ne_bytes),
            is_promiscuous: header.flags.contains(LinkFlags::Promisc),
        })
    };
    Ok(ask(Message::GetLink(LinkMessage::default()), NLM_F_DUMP)?.iter().filter_map(link).collect())
}

/// Each with its interface.
pub(super) fn addresses() -> io::Result<Vec<(u32, IpAddr)>> {
    let address = |payload: &Vec<u8>| {
        let attributes = payload.get(ADDRESS_HEADER..)?;
        // On a point-to-point link `IFA_ADDRESS` is the peer's.
        let bytes = attribute(attributes, libc::IFA_LOCAL).or_else(|| attribute(attributes, libc::IFA_ADDRESS))?;
        let address =
            <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from));
        Some((u32::from_ne_bytes(*payload[..ADDRESS_HEADER].last_chunk()?), address.ok()?))
    };
    Ok(ask(Message::GetAddress(AddressMessage::default()), NLM_F_DUMP)?.iter().filter_map(address).collect())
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

/// `clsact` or `ingress`, which exclude each other.
pub(super) fn filter_qdisc(index: u32) -> io::Result<Option<String>> {
    let kind = |payload: &Vec<u8>| {
        TcHeader::parse(payload)
            .ok()
            .filter(|qdisc| qdisc.index as u32 == index && qdisc.parent == TcHandle::CLSACT)?;
        attribute(payload.get(TC_HEADER..)?, libc::TCA_KIND).map(text)
    };
    Ok(ask(Message::GetQueueDiscipline(TcMessage::default()), NLM_F_DUMP)?.iter().find_map(kind))
}

pub(super) fn delete_clsact_if_empty(index: u32) -> io::Result<()> {
    let under = |parent| {
        let mut message = TcMessage::with_index(index as i32);
        message.header.parent = parent;
        message
    };
    for minor in [TcHandle::MIN_INGRESS, TcHandle::MIN_EGRESS] {
        if !ask(Message::GetTrafficFilter(under(TcHandle { minor, ..TcHandle::CLSACT })), NLM_F_DUMP)?.is_empty() {
            return Ok(());
        }
    }
    ask(Message::DelQueueDiscipline(under(TcHandle::CLSACT)), NLM_F_ACK).map(drop)
}

/// News of interfaces and addresses.
pub(super) struct LinkEvents(Socket);

impl LinkEvents {
    pub(super) fn subscribe() -> io::Result<Self> {
        let mut socket = Socket::new(NETLINK_ROUTE)?;
        socket.bind(&SocketAddr::new(
            0,
            (libc::RTMGRP_LINK | libc::RTMGRP_IPV4_IFADDR | libc::RTMGRP_IPV6_IFADDR) as u32,
        ))?;
        socket.set_non_blocking(true)?;
        Ok(Self(socket))
    }

    pub(super) fn are_pending(&self) -> bool {
        poll(&mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
    }

    /// Returns the interfaces that went away, though they may be back by now.
    pub(super) fn drain(&self) -> Vec<u32> {
        let mut removed = Vec::new();
        loop {
            let datagram = match self.0.recv_from_full() {
                Ok((datagram, _)) => datagram,
                // Some news was lost, which the caller's fresh look makes up for.
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => Vec::new(),
                Err(_) => return removed,
            };
            let deletions = messages(&datagram).filter(|(kind, _)| *kind == libc::RTM_DELLINK);
            let links = deletions.filter_map(|(_, payload)| LinkHeader::parse(payload).ok());
            // A bridge reports a port that leaves it in the same way, under its own family.
            let gone = links.filter(|link| link.interface_family == AddressFamily::Unspec);
            removed.extend(gone.map(|link| link.index));
        }
    }
}

impl AsFd for LinkEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Returns the payloads of the replies.
fn ask(message: Message, flags: u16) -> io::Result<Vec<Vec<u8>>> {
    let mut request = NetlinkMessage::from(message);
    request.header.flags = NLM_F_REQUEST | flags;
    request.finalize();
    let mut bytes = vec![0; request.buffer_len()];
    request.serialize(&mut bytes);
    let socket = Socket::new(NETLINK_ROUTE)?;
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

/// Each message's type and payload.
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

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').into()
}
