//! A packet's bytes, and how to cut any run of its segments out as a frame of its own. No I/O.

pub(crate) mod datagrams;
mod fragments;

use std::net::IpAddr;
use std::ops::Range;

use dummynet_model::protocol::{TCP, UDP};
use dummynet_model::{Changes, Ecn, Packet, Span};

use super::prefetch::prefetch;
use super::{changes, checksum};
use crate::kernel::abi::{Origin, PRIVATE_MTU, Record};
use fragments::Fragments;

/// Where the IP header starts. A packet from a device without an Ethernet header is given a blank one.
pub(crate) const IP: usize = 14;
const IPV4_HEADER: usize = 20;
const IPV6_HEADER: usize = 40;
const TCP_HEADER: usize = 20;
const UDP_HEADER: usize = 8;
const MAX_IP_LENGTH: usize = 65_535;
pub(crate) const VIRTIO_HEADER: usize = 10;
const NEEDS_CHECKSUM: u8 = 1;

const TCP_FLAGS: usize = 13;
const FIN: u8 = 0x01;
const SYN: u8 = 0x02;
const PSH: u8 = 0x08;
const CWR: u8 = 0x80;

/// One frame to send: a virtio header and any rewritten headers, then bytes of the original.
pub(crate) struct Piece<'a> {
    pub head: &'a [u8],
    pub body: &'a [u8],
    pub fits_private_device: bool,
    pub ether_type: u16,
}

impl<'a> Piece<'a> {
    /// Makes a piece, with no offload, of an Ethernet frame that holds an IP packet.
    pub(crate) fn of_frame(frame: &'a [u8]) -> Self {
        Self { head: &[0; VIRTIO_HEADER], body: frame, fits_private_device: true, ether_type: read(frame, IP - 2) }
    }
}

/// The TCP or UDP header of a packet that is not a fragment.
#[derive(Clone, Copy, Debug)]
struct Transport {
    is_tcp: bool,
    start: usize,
    end: usize,
    /// The checksum field holds only the pseudo-header's sum, and the kernel or the device is to finish it.
    unfinished: bool,
    /// Payload in each segment, if there are several.
    segment_payload: Option<usize>,
}

impl Transport {
    fn checksum_at(&self) -> usize {
        self.start + if self.is_tcp { 16 } else { 6 }
    }
}

#[derive(Debug)]
pub(crate) struct Frame {
    bytes: Vec<u8>,
    ipv6: bool,
    /// A wire carries other frames too.
    is_ip: bool,
    /// Kept apart, so that sizing a packet need not bring its bytes back into the cache.
    ecn: Ecn,
    /// Where the IP header and its extensions end.
    ip_end: usize,
    transport: Option<Transport>,
    fragments: Option<Box<Fragments>>,
}

impl Frame {
    /// Copies an intercepted packet. Any length may be a lie, so a packet that makes no sense is kept as it came, as
    /// one segment.
    pub(crate) fn new(record: &Record, intercepted: &[u8]) -> Self {
        let ipv6 = record.origin.has(Origin::IPV6);
        let mut bytes = Vec::with_capacity(intercepted.len() + IP - usize::from(record.network));
        if record.network == 0 {
            bytes.extend([0; 12].into_iter().chain(if ipv6 { [0x86, 0xdd] } else { [0x08, 0x00] }));
        }
        bytes.extend_from_slice(intercepted);
        Self::holding(record, bytes)
    }

    /// Adopts bytes that start with an Ethernet header.
    #[inline(always)]
    pub(crate) fn holding(record: &Record, bytes: Vec<u8>) -> Self {
        let ipv6 = record.origin.has(Origin::IPV6);
        let ecn = if record.origin.has(Origin::NOT_IP) { Ecn::NotEct } else { changes::ecn(&bytes[IP..], ipv6) };
        let mut frame = Self {
            bytes,
            ipv6,
            is_ip: !record.origin.has(Origin::NOT_IP),
            ecn,
            ip_end: 0,
            transport: None,
            fragments: None,
        };
        let start = usize::from(record.transport) + IP - usize::from(record.network) - frame.remove_jumbo_option();
        frame.ip_end = start;
        frame.remove_padding(record);
        if record.origin.has(Origin::HAS_PORTS) && !record.origin.has(Origin::FRAGMENT) {
            frame.transport = frame.find_transport(record, start);
        }
        if record.origin.has(Origin::VERIFIED) {
            frame.keep_verified();
        }
        frame
    }

    /// A device that merges TCP's segments vouches for them, and may leave a checksum that no longer holds.
    fn keep_verified(&mut self) {
        if let Some(tcp) = self.tcp().filter(|&tcp| !tcp.unfinished && !self.checksum_holds(tcp)) {
            let sum = self.pseudo_header_sum(tcp, self.bytes.len() - tcp.start);
            write(&mut self.bytes, tcp.checksum_at(), sum);
            self.transport = Some(Transport { unfinished: true, ..tcp });
        }
    }

    /// Source and destination. The classifier has checked that the IP header is whole.
    pub(crate) fn addresses(record: &Record, intercepted: &[u8]) -> Option<(IpAddr, IpAddr)> {
        fn pair<const N: usize>(bytes: &[u8]) -> Option<(IpAddr, IpAddr)>
        where
            IpAddr: From<[u8; N]>,
        {
            let (source, rest) = bytes.split_first_chunk::<N>()?;
            Some(((*source).into(), (*rest.first_chunk::<N>()?).into()))
        }
        if record.origin.has(Origin::NOT_IP) {
            return Some(([0; 4].into(), [0; 4].into()));
        }
        let ip = intercepted.get(record.network.into()..)?;
        if record.origin.has(Origin::IPV6) { pair::<16>(ip.get(8..)?) } else { pair::<4>(ip.get(12..)?) }
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The destination's and the source's.
    pub(crate) fn macs(&self) -> (&[u8], &[u8]) {
        self.bytes[..12].split_at(6)
    }

    /// The IP header with its extensions, and what follows.
    pub(crate) fn layers(&self) -> (&[u8], &[u8]) {
        self.bytes[IP..].split_at(self.ip_end.min(self.bytes.len()) - IP)
    }

    pub(crate) fn set_hop_limit(&mut self, hops: u8) {
        changes::set_hop_limit(&mut self.bytes[IP..], self.ipv6, hops);
    }

    /// Some kernels mark IPv6 packets above 64 KiB with this option, which no segment carries. Returns its length.
    fn remove_jumbo_option(&mut self) -> usize {
        const OPTION: Range<usize> = IP + IPV6_HEADER..IP + IPV6_HEADER + 8;
        if !self.ipv6 || self.bytes[IP + 4..IP + 7] != [0; 3] {
            return 0;
        }
        let Some(&[next, 0, 0xc2, ..]) = self.bytes.get(OPTION) else { return 0 };
        self.bytes[IP + 6] = next;
        self.bytes.drain(OPTION).count()
    }

    /// Ethernet pads short frames, and a link is charged for IP bytes only.
    fn remove_padding(&mut self, record: &Record) {
        if !self.is_ip {
            return;
        }
        let stated = usize::from(read(&self.bytes, if self.ipv6 { IP + 4 } else { IP + 2 }));
        if record.gso_size == 0 && (self.ipv6 || stated >= IPV4_HEADER) {
            self.bytes.truncate(IP + stated + if self.ipv6 { IPV6_HEADER } else { 0 });
        }
    }

    fn find_transport(&self, record: &Record, start: usize) -> Option<Transport> {
        let is_tcp = record.protocol == TCP;
        let length = if is_tcp { usize::from(self.bytes.get(start + 12)? >> 4) * 4 } else { UDP_HEADER };
        let end = start + length;
        let payload = self.bytes.len().checked_sub(end).filter(|_| !is_tcp || length >= TCP_HEADER)?;
        let unfinished = record.origin.has(Origin::UNFINISHED_CHECKSUM) || record.gso_size > 0;
        let segment_payload = (record.gso_size > 0).then(|| (record.gso_size as usize).min(payload.max(1)));
        Some(Transport { is_tcp, start, end, unfinished, segment_payload })
    }

    fn tcp(&self) -> Option<Transport> {
        self.transport.filter(|transport| transport.is_tcp)
    }

    pub(crate) fn is_syn(&self) -> bool {
        self.tcp().is_some_and(|tcp| self.bytes[tcp.start + TCP_FLAGS] & SYN != 0)
    }

    /// Lowers a SYN's MSS, so that the other end sends packets of at most `mtu`.
    pub(crate) fn clamp_mss(&mut self, mtu: u32) {
        const END: u8 = 0;
        const NO_OPERATION: u8 = 1;
        const MSS: u8 = 2;
        let Some(tcp) = self.tcp() else { return };
        let most = (mtu as usize - TCP_HEADER - if self.ipv6 { IPV6_HEADER } else { IPV4_HEADER }) as u16;
        let before = checksum::sum(&self.bytes[tcp.start..tcp.end]);
        let mut at = tcp.start + TCP_HEADER;
        loop {
            at += match self.bytes[..tcp.end].get(at..).unwrap_or_default() {
                [MSS, 4, _, _, ..] => break,
                [] | [END, ..] => return,
                [NO_OPERATION, ..] => 1,
                [_, length @ 2..=255, ..] => usize::from(*length),
                _ => return,
            };
        }
        if read(&self.bytes, at + 2) > most {
            write(&mut self.bytes, at + 2, most);
            if !tcp.unfinished {
                let after = checksum::sum(&self.bytes[tcp.start..tcp.end]);
                let mended = !checksum::add(&[!read(&self.bytes, tcp.checksum_at()), !before, after]);
                write(&mut self.bytes, tcp.checksum_at(), mended);
            }
        }
    }

    /// Cuts TCP into packets of at most `mtu`, for a connection whose MSS was agreed before the link was set.
    pub(crate) fn limit_segments(&mut self, mtu: u32) {
        let Some(tcp) = self.tcp() else { return };
        let room = (mtu as usize + IP).saturating_sub(tcp.end);
        let too_long = room > 0 && tcp.segment_payload.unwrap_or(self.bytes.len() - tcp.end) > room;
        // Segments get new checksums, which must not hide damage.
        if too_long && !self.is_syn() && (tcp.unfinished || self.checksum_holds(tcp)) {
            self.transport = Some(Transport { unfinished: true, segment_payload: Some(room), ..tcp });
        }
    }

    fn checksum_holds(&self, transport: Transport) -> bool {
        let segment = &self.bytes[transport.start..];
        checksum::add(&[self.pseudo_header_sum(transport, segment.len()), checksum::sum(segment)]) == 0xffff
    }

    pub(crate) fn segments(&self) -> u32 {
        match self.cut() {
            Some((transport, each)) => (self.bytes.len() - transport.end).div_ceil(each).max(1) as u32,
            None => self.fragment_count().unwrap_or(1),
        }
    }

    pub(crate) fn is_offloaded(&self) -> bool {
        self.cut().is_some()
    }

    /// Returns the size of the longest segment, in IP bytes.
    pub(crate) fn longest_segment(&self) -> u32 {
        self.describe(Span { count: 1, ..Span::default() }).segment_bytes
    }

    /// How many segments one piece may hold. UDP goes singly, and a worker joins it again where the kernel can.
    pub(crate) fn segments_in_piece(&self) -> u32 {
        let tcp = self.cut().filter(|(transport, _)| transport.is_tcp);
        tcp.map_or(1, |(tcp, each)| ((MAX_IP_LENGTH + IP).saturating_sub(tcp.end) / each).max(1) as u32)
    }

    /// Cuts `span` into spans that each fit one piece.
    pub(crate) fn pieces(&self, span: Span) -> impl Iterator<Item = Span> + use<> {
        let most = self.segments_in_piece();
        (span.first..span.end()).step_by(most as usize).map(move |first| Span {
            first,
            count: most.min(span.end() - first),
            ..span
        })
    }

    /// Starts to load a frame that is about to be sent. The processor itself follows on through a long one.
    pub(crate) fn prefetch(&self) {
        self.bytes.iter().step_by(64).take(2).for_each(prefetch);
    }

    /// Describes these segments as the model sees them.
    pub(crate) fn describe(&self, span: Span) -> Packet {
        let size = |index| match self.cut() {
            Some((transport, _)) => transport.end - IP + self.payload(Span { first: index, count: 1, ..span }).len(),
            None => self.fragment_size(index).unwrap_or(self.bytes.len() - IP),
        };
        let (segment_bytes, last_bytes) = (size(span.first) as u32, size(span.end() - 1) as u32);
        Packet { span, segment_bytes, last_bytes, flow: 0, ecn: self.ecn, is_reverse: false }
    }

    fn cut(&self) -> Option<(Transport, usize)> {
        self.transport.and_then(|transport| Some((transport, transport.segment_payload?)))
    }

    /// The bytes of a piece that need no rewriting.
    fn payload(&self, span: Span) -> &[u8] {
        let Some((transport, each)) = self.cut() else { return &self.bytes };
        let payload = &self.bytes[transport.end..];
        &payload[span.first as usize * each..payload.len().min(span.end() as usize * each)]
    }

    /// Builds these segments as they cross the link. `head` is scratch space, which the piece borrows.
    fn piece_on_link<'a>(&'a self, span: Span, head: &'a mut Vec<u8>) -> Piece<'a> {
        match &self.fragments {
            Some(fragments) => self.fragment_piece(fragments, span, head),
            None => self.piece(span, head),
        }
    }

    /// Builds these segments as they leave. For a fragment, that is the datagram which it has completed.
    pub(crate) fn piece<'a>(&'a self, span: Span, head: &'a mut Vec<u8>) -> Piece<'a> {
        let mut body = self.payload(span);
        head.clear();
        head.resize(VIRTIO_HEADER, 0);
        if let Some((transport, each)) = self.cut() {
            head.extend_from_slice(&self.bytes[..transport.end]);
            self.rewrite_headers(&mut head[VIRTIO_HEADER..], transport, span, each);
        }
        if span.changes.touch_bytes() {
            head.extend_from_slice(std::mem::take(&mut body));
            self.change(&mut head[VIRTIO_HEADER..], span.changes);
        }
        if let Some(transport) =
            self.transport.filter(|transport| transport.unfinished && span.changes.flipped().is_none())
        {
            self.write_virtio_header(&mut head[..VIRTIO_HEADER], transport, span);
        }
        let fits_private_device = span.count > 1 || head.len() - VIRTIO_HEADER + body.len() <= IP + PRIVATE_MTU;
        Piece { head, body, fits_private_device, ether_type: self.ether_type() }
    }

    fn ether_type(&self) -> u16 {
        match (self.is_ip, self.ipv6) {
            (false, _) => read(&self.bytes, IP - 2),
            (true, ipv6) => [0x0800, 0x86dd][usize::from(ipv6)],
        }
    }

    /// Returns one segment from its IP header on, in two parts.
    pub(crate) fn ip_packet<'a>(&'a self, segment: Span, scratch: &'a mut Vec<u8>) -> [&'a [u8]; 2] {
        let Piece { head, body, .. } = self.piece_on_link(segment, scratch);
        head.get(VIRTIO_HEADER + IP..).map_or_else(|| [&[], &body[IP..]], |headers| [headers, body])
    }

    /// Returns one piece as the classifier would have intercepted it, in two parts, so that it can be read as a frame
    /// of its own.
    pub(crate) fn extract<'a>(
        &'a self,
        record: Record,
        span: Span,
        scratch: &'a mut Vec<u8>,
    ) -> (Record, [&'a [u8]; 2]) {
        let (mut record, parts) = self.as_intercepted(record, span, self.piece_on_link(span, scratch));
        if let Some(end) = self.fragment_header_end() {
            record.transport = end as u16;
            record.origin.flags |= Origin::FRAGMENT;
        }
        (record, parts)
    }

    /// Like [`Self::extract`], but a fragment stands for the datagram which it has completed.
    pub(crate) fn extract_whole<'a>(
        &'a self,
        record: Record,
        span: Span,
        scratch: &'a mut Vec<u8>,
    ) -> (Record, [&'a [u8]; 2]) {
        self.as_intercepted(record, span, self.piece(span, scratch))
    }

    fn as_intercepted<'a>(&self, mut record: Record, span: Span, piece: Piece<'a>) -> (Record, [&'a [u8]; 2]) {
        let Piece { head, body, .. } = piece;
        record.network = IP as u8;
        record.transport = self.ip_end as u16;
        record.gso_size = self.cut().filter(|_| span.count > 1).map_or(0, |(_, each)| each as u32);
        record.origin.flags &= !(Origin::UNFINISHED_CHECKSUM | Origin::VERIFIED);
        record.origin.flags |= if head[0] == 0 { 0 } else { Origin::UNFINISHED_CHECKSUM };
        (record, [&head[VIRTIO_HEADER..], body])
    }

    /// Damage spares the headers, so that it cannot steer a packet to another's socket.
    fn change(&self, frame: &mut [u8], changes: Changes) {
        if let Some(ecn) = changes.ecn() {
            changes::set_ecn(&mut frame[IP..], self.ipv6, ecn);
        }
        let Some(place) = changes.flipped() else { return };
        let exposed = match self.transport {
            Some(transport) => {
                let (field, length) = (transport.checksum_at(), frame.len() - transport.start);
                // UDP may go without a checksum, and then nothing would catch the damage.
                let lacks_one = !transport.is_tcp && !transport.unfinished && read(frame, field) == 0;
                if lacks_one {
                    write(frame, field, self.pseudo_header_sum(transport, length));
                }
                if transport.unfinished || lacks_one {
                    changes::finish_checksum(&mut frame[transport.start..], field - transport.start);
                }
                let has_payload = transport.end < frame.len();
                if has_payload {
                    transport.end..frame.len()
                } else {
                    transport.checksum_at()..transport.checksum_at() + 2
                }
            }
            None => exposed_payload(self.ip_end, frame.len()),
        };
        changes::flip_bit(&mut frame[exposed], place);
    }

    /// Does to the headers what segmentation offload would have done.
    fn rewrite_headers(&self, headers: &mut [u8], transport: Transport, span: Span, each: usize) {
        let Transport { start, end, .. } = transport;
        let length = end + self.payload(span).len();
        if self.ipv6 {
            write(headers, IP + 4, (length - IP - IPV6_HEADER) as u16);
        } else {
            write(headers, IP + 2, (length - IP) as u16);
            write(headers, IP + 4, read(headers, IP + 4).wrapping_add(span.first as u16));
            write(headers, IP + 10, 0);
            write(headers, IP + 10, !checksum::sum(&headers[IP..start]));
        }
        if transport.is_tcp {
            let sequence = u32::from(read(headers, start + 4)) << 16 | u32::from(read(headers, start + 6));
            let sequence = sequence.wrapping_add(span.first * each as u32);
            headers[start + 4..start + 8].copy_from_slice(&sequence.to_be_bytes());
            headers[start + TCP_FLAGS] &= if span.first > 0 { !CWR } else { !0 };
            headers[start + TCP_FLAGS] &= if span.end() < self.segments() { !(FIN | PSH) } else { !0 };
        } else {
            write(headers, start + 4, (length - start) as u16);
        }
        // Always written anew: a packet merged by `rx-gro-list` holds its first segment's checksum.
        write(headers, transport.checksum_at(), self.pseudo_header_sum(transport, length - start));
    }

    fn write_virtio_header(&self, header: &mut [u8], transport: Transport, span: Span) {
        const GSO_TCP4: u8 = 1;
        const GSO_TCP6: u8 = 4;
        const GSO_ECN: u8 = 0x80;
        let each = transport.segment_payload.filter(|_| span.count > 1);
        header[0] = NEEDS_CHECKSUM;
        if each.is_some() {
            let signals_congestion = span.first == 0 && self.bytes[transport.start + TCP_FLAGS] & CWR != 0;
            header[1] = if self.ipv6 { GSO_TCP6 } else { GSO_TCP4 } | if signals_congestion { GSO_ECN } else { 0 };
        }
        let fields = [transport.end, each.unwrap_or(0), transport.start, transport.checksum_at() - transport.start];
        for (place, value) in header[2..].chunks_mut(2).zip(fields) {
            place.copy_from_slice(&(value as u16).to_ne_bytes());
        }
    }

    fn pseudo_header_sum(&self, transport: Transport, length: usize) -> u16 {
        let (source, destination) = match self.ipv6 {
            true => (&self.bytes[IP + 8..IP + 24], self.final_destination(transport)),
            false => (&self.bytes[IP + 12..IP + 16], &self.bytes[IP + 16..IP + 20]),
        };
        let protocol = if transport.is_tcp { TCP } else { UDP };
        checksum::add(&[checksum::sum(source), checksum::sum(destination), protocol.into(), length as u16])
    }

    /// An IPv6 routing header with hops left holds the address that the checksum covers.
    fn final_destination(&self, transport: Transport) -> &[u8] {
        const ROUTING: u8 = 43;
        let (mut kind, mut rest) = (self.bytes[IP + 6], &self.bytes[IP + IPV6_HEADER..transport.start]);
        while let [next, words, _, hops_left, ..] = *rest {
            if let Some(address) = rest.get(8..24).filter(|_| kind == ROUTING && hops_left > 0) {
                return address;
            }
            (kind, rest) = (next, rest.get((usize::from(words) + 1) * 8..).unwrap_or_default());
        }
        &self.bytes[IP + 24..IP + 40]
    }
}

/// Returns the bytes that may be corrupted. The first are spared, since they hold a first fragment's ports and identify
/// an echo.
fn exposed_payload(ip_end: usize, length: usize) -> Range<usize> {
    (ip_end + TCP_HEADER).min(length - 1).max(ip_end.min(length))..length
}

fn read(bytes: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([bytes[at], bytes[at + 1]])
}

fn write(bytes: &mut [u8], at: usize, value: u16) {
    bytes[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

#[cfg(test)]
pub(crate) mod tests;
