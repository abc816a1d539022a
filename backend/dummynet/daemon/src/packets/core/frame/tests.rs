//! Frames are built here from the RFCs' layouts, and pieces are checked as a receiver would check them.

use super::datagrams::{Datagram, JoinedHeader};
use super::*;

pub(crate) struct Sample {
    pub ipv6: bool,
    pub protocol: u8,
    pub tcp_flags: u8,
    pub tcp_options: &'static [u8],
    pub payload: usize,
    pub gso_size: u32,
    /// The first header's type, and the IPv6 extension headers.
    pub extensions: Option<(u8, Vec<u8>)>,
}

pub(crate) const PLAIN: Sample =
    Sample { ipv6: false, protocol: TCP, tcp_flags: 0x10, tcp_options: &[], payload: 0, gso_size: 0, extensions: None };
const SEQUENCE: u32 = 0xffff_ff00;

impl Sample {
    /// Builds the packet with a finished checksum, as it would come off a wire.
    pub(crate) fn intercepted(&self) -> (Record, Vec<u8>) {
        let mut segment = vec![0x9c, 0x40, 0, 80];
        if self.protocol == TCP {
            segment.extend(SEQUENCE.to_be_bytes());
            segment.extend([0, 0, 0, 0, (5 + self.tcp_options.len() as u8 / 4) << 4, self.tcp_flags, 1, 0, 0, 0, 0, 0]);
            segment.extend(self.tcp_options);
        } else {
            segment.extend(((self.payload + 8) as u16).to_be_bytes().into_iter().chain([0, 0]));
        }
        segment.extend((0..self.payload).map(|place| (place % 251) as u8));
        let stated = |length: usize| u16::try_from(length).unwrap_or(0).to_be_bytes();
        let mut bytes = vec![0; IP];
        if self.ipv6 {
            let (first, extensions) = self.extensions.clone().unwrap_or((self.protocol, Vec::new()));
            bytes.extend([[0x60, 0], [0, 0], stated(extensions.len() + segment.len()), [first, 64]].concat());
            bytes.extend([[0xfd; 16], [0xfc; 16]].concat().into_iter().chain(extensions));
        } else {
            bytes.extend(
                [[0x45, 0], stated(20 + segment.len()), [0, 7], [0x40, 0], [64, self.protocol], [0, 0]].concat(),
            );
            bytes.extend([10, 0, 0, 1, 10, 0, 0, 2]);
        }
        let start = bytes.len();
        bytes.extend(segment);
        let sum = self.receivers_sum(&bytes, start);
        write(&mut bytes, start + if self.protocol == TCP { 16 } else { 6 }, !sum);
        let origin =
            Origin { flags: Origin::HAS_PORTS | if self.ipv6 { Origin::IPV6 } else { 0 }, ..Origin::default() };
        let (network, transport, protocol, gso_size) = (IP as u8, start as u16, self.protocol, self.gso_size);
        let record = Record { origin, network, transport, protocol, gso_size, ..Record::default() };
        (Record { local_port: 40_000, remote_port: 80, ..record }, bytes)
    }

    fn frame(&self) -> Frame {
        let (record, bytes) = self.intercepted();
        Frame::new(&record, &bytes)
    }

    fn receivers_sum(&self, bytes: &[u8], start: usize) -> u16 {
        let addresses = match &self.extensions {
            Some((43, routing)) => [&bytes[IP + 8..IP + 24], &routing[8..24]].concat(),
            _ => bytes[if self.ipv6 { IP + 8..IP + 40 } else { IP + 12..IP + 20 }].to_vec(),
        };
        let length = ((bytes.len() - start) as u32).to_be_bytes();
        checksum::sum(&[&addresses[..], &length, &[0, self.protocol], &bytes[start..]].concat())
    }
}

/// The piece as the kernel would finish it, with its offload type, segment size and transport offset.
fn on_the_wire(frame: &Frame, first: u32, count: u32) -> (Vec<u8>, u8, usize, usize) {
    changed_on_the_wire(frame, Span { first, count, ..Span::default() })
}

fn changed_on_the_wire(frame: &Frame, span: Span) -> (Vec<u8>, u8, usize, usize) {
    let mut scratch = Vec::new();
    let piece = frame.piece(span, &mut scratch);
    let field = |at: usize| usize::from(u16::from_ne_bytes([piece.head[at], piece.head[at + 1]]));
    let mut bytes = [&piece.head[10..], piece.body].concat();
    if piece.head[0] == 1 {
        let sum = checksum::sum(&bytes[field(6)..]);
        write(&mut bytes, field(6) + field(8), !sum);
    }
    (bytes, piece.head[1], field(4), field(6))
}

#[test]
fn the_sum_is_that_of_rfc_1071() {
    assert_eq!(checksum::sum(&[0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7]), 0xddf2);
}

#[test]
fn every_segment_is_a_valid_packet_and_together_they_are_the_payload() {
    let options = |next| Some((60, vec![next, 0, 1, 4, 0, 0, 0, 0]));
    let routing = Some((43, [&[TCP, 2, 4, 1, 0, 0, 0, 0][..], &[0xab; 16]].concat()));
    let jumbo = Some((0, vec![TCP, 0, 0xc2, 4, 0, 3, 0, 0]));
    let table = [
        (false, TCP, None, 5000),
        (false, UDP, None, 4001),
        (true, UDP, options(UDP), 5000),
        (true, TCP, routing, 5000),
        (false, TCP, None, 200_000),
        (true, TCP, jumbo, 200_000),
    ];
    for (ipv6, protocol, extensions, payload) in table {
        let sample = Sample { ipv6, protocol, extensions, payload, gso_size: 1000, ..PLAIN };
        let (frame, mut received) = (sample.frame(), Vec::new());
        for index in 0..frame.segments() {
            let (bytes, offload, _, start) = on_the_wire(&frame, index, 1);
            assert_eq!((offload, sample.receivers_sum(&bytes, start)), (0, 0xffff));
            assert_eq!(
                frame.describe(Span { first: index, count: 1, ..Span::default() }).bytes() as usize,
                bytes.len() - IP
            );
            if ipv6 {
                assert_eq!(usize::from(read(&bytes, IP + 4)), bytes.len() - IP - 40);
            } else {
                assert_eq!(
                    (usize::from(read(&bytes, IP + 2)), read(&bytes, IP + 4)),
                    (bytes.len() - IP, 7 + index as u16)
                );
                assert_eq!(checksum::sum(&bytes[IP..start]), 0xffff);
            }
            if protocol == TCP {
                assert_eq!(bytes[start + 4..start + 8], SEQUENCE.wrapping_add(received.len() as u32).to_be_bytes());
            } else {
                assert_eq!(usize::from(read(&bytes, start + 4)), bytes.len() - start);
            }
            received.extend_from_slice(&bytes[start + if protocol == TCP { 20 } else { 8 }..]);
        }
        assert!(sample.intercepted().1.ends_with(&received) && received.len() == payload);
    }
}

#[test]
fn fragments_fit_the_mtu_and_add_up_to_the_datagram_which_leaves_once_all_have_crossed() {
    for (ipv6, header, offset_at, mtu) in [(false, 20, 6, 576), (false, 20, 6, 1499), (true, 48, 42, 1280)] {
        let sample = Sample { ipv6, protocol: UDP, payload: 4001, ..PLAIN };
        let (mut frame, mut received) = (sample.frame(), Vec::new());
        frame.fragment(mtu, 7);
        let spans = Vec::from_iter((0..frame.segments()).map(|first| Span { first, count: 1, ..Span::default() }));
        for &span in &spans {
            let packet = frame.ip_packet(span, &mut Vec::new()).concat();
            assert!(packet.len() <= mtu as usize && frame.describe(span).bytes() as usize == packet.len());
            let field = read(&packet, offset_at);
            let (offset, has_more) =
                if ipv6 { (field & !7, field & 1 != 0) } else { ((field & 0x1fff) * 8, field & 0x2000 != 0) };
            assert_eq!((usize::from(offset), has_more), (received.len(), span.first + 1 < frame.segments()));
            received.extend_from_slice(&packet[header..]);
        }
        assert!(sample.intercepted().1.ends_with(&received) && received.len() == 4009);

        let (&last, others) = spans.split_last().unwrap();
        assert!(others.iter().chain(others).all(|&span| frame.reassemble(span).is_none()));
        assert!(frame.reassemble(last).is_some() && frame.reassemble(last).is_none());
    }
}

#[test]
fn flags_go_with_the_segments_that_they_belong_to() {
    let frame = Sample { tcp_flags: CWR | PSH | FIN | 0x10, payload: 5000, gso_size: 1000, ..PLAIN }.frame();
    for (first, count, flags, offload, size) in
        [(0, 2, CWR | 0x10, 0x81, 1000), (2, 1, 0x10, 0, 0), (3, 2, PSH | FIN | 0x10, 1, 1000)]
    {
        let (bytes, its_offload, its_size, start) = on_the_wire(&frame, first, count);
        assert_eq!((bytes[start + TCP_FLAGS], its_offload, its_size), (flags, offload, size));
    }
}

#[test]
fn a_piece_stays_within_64_kib() {
    assert_eq!(Sample { payload: 200_000, gso_size: 1000, ..PLAIN }.frame().segments_in_piece(), 65);
}

#[test]
fn a_plain_packet_goes_back_as_it_came_less_its_padding() {
    let (record, bytes) = PLAIN.intercepted();
    let frame = Frame::new(&record, &[&bytes[..], &[0; 6]].concat());
    assert_eq!(on_the_wire(&frame, 0, 1).0, bytes);
}

#[test]
fn the_mss_is_lowered_and_never_raised() {
    let table: [(_, &[u8], _, &[u8]); 5] = [
        (false, &[2, 4, 0xff, 0xd7], 1500, &[2, 4, 0x05, 0xb4]),
        (true, &[1, 2, 4, 0xff, 0xc4, 1, 1, 1], 1500, &[1, 2, 4, 0x05, 0xa0, 1, 1, 1]),
        (false, &[4, 2, 2, 4, 0x05, 0xb4, 0, 0], 576, &[4, 2, 2, 4, 0x02, 0x18, 0, 0]),
        (false, &[2, 4, 0x05, 0xb4], 9000, &[2, 4, 0x05, 0xb4]),
        (false, &[9, 0, 2, 4], 1500, &[9, 0, 2, 4]),
    ];
    for (ipv6, before, mtu, after) in table {
        let syn = |tcp_options| Sample { ipv6, tcp_flags: SYN, tcp_options, ..PLAIN };
        let mut frame = syn(before).frame();
        frame.clamp_mss(mtu);
        assert_eq!(on_the_wire(&frame, 0, 1).0, syn(after).intercepted().1);
    }
}

#[test]
fn long_tcp_packets_are_cut_to_the_mtu_unless_damaged() {
    let (record, mut bytes) = Sample { payload: 8000, ..PLAIN }.intercepted();
    for (damage, segments) in [(0, 6), (1, 1)] {
        bytes[100] ^= damage;
        let mut frame = Frame::new(&record, &bytes);
        frame.limit_segments(1500);
        assert_eq!(frame.segments(), segments);
    }
}

#[test]
fn no_length_is_trusted() {
    for (ipv6, protocol, gso_size) in
        [(false, TCP, 0), (false, TCP, 7), (true, TCP, 70_000), (true, UDP, 1), (false, UDP, 0)]
    {
        let sample =
            Sample { ipv6, protocol, gso_size, tcp_flags: SYN, tcp_options: &[2, 4, 9, 9], payload: 9, ..PLAIN };
        let (record, whole) = sample.intercepted();
        let cut = (record.transport.into()..whole.len()).map(|length| whole[..length].to_vec());
        let changed = (IP..whole.len()).flat_map(|at| [0, 1, 20, 0x40, 0xff].map(|byte| (at, byte)));
        for bytes in cut.chain(changed.map(|(at, byte)| [&whole[..at], &[byte], &whole[at + 1..]].concat())) {
            let mut frame = Frame::new(&record, &bytes);
            frame.limit_segments(256);
            frame.clamp_mss(256);
            for index in 0..frame.segments() {
                assert!(on_the_wire(&frame, index, 1).0.len() <= bytes.len());
            }
        }
    }
}

#[test]
fn a_mark_sets_the_ecn_field_and_bleaching_clears_it_and_nothing_else() {
    for (ipv6, ect, bits, field) in [
        (false, 0xba, 0x03, Ecn::Ect0),
        (false, 0x01, 0x03, Ecn::Ect1),
        (true, 0x20, 0x30, Ecn::Ect0),
        (true, 0x5f, 0x30, Ecn::Ect1),
    ] {
        let (record, mut bytes) = Sample { ipv6, payload: 3000, gso_size: 1000, ..PLAIN }.intercepted();
        let span = Span { first: 1, count: 2, ..Span::default() };
        assert_eq!(Frame::new(&record, &bytes).describe(span).ecn, Ecn::NotEct);
        bytes[IP + 1] = ect;
        let frame = Frame::new(&record, &bytes);
        assert_eq!(frame.describe(span).ecn, field);

        let (plain, ..) = changed_on_the_wire(&frame, span);
        for (ecn, expected) in [(Ecn::Ce, ect | bits), (Ecn::NotEct, ect & !bits)] {
            let changes = Changes::default().with_ecn(Some(ecn));
            let (changed, ..) = changed_on_the_wire(&frame, Span { changes, ..span });
            assert_eq!(changed[IP + 1], expected);
            assert_eq!(changed[IP + 12..], plain[IP + 12..]);
            assert!(ipv6 || checksum::sum(&changed[IP..IP + 20]) == 0xffff);
        }
    }
}

#[test]
fn damage_is_one_bit_that_the_checksum_catches_and_that_spares_the_ports() {
    let table = [(false, TCP, 3000, 1000), (true, TCP, 0, 0), (false, UDP, 1, 0), (true, UDP, 2500, 1000)];
    for (ipv6, protocol, payload, gso_size) in table {
        let sample = Sample { ipv6, protocol, payload, gso_size, ..PLAIN };
        let (frame, start) = (sample.frame(), usize::from(sample.intercepted().0.transport));
        for place in [1, 12_345, u16::MAX] {
            let changes = Changes::default().with_flipped(place.try_into().ok());
            let (damaged, ..) = changed_on_the_wire(&frame, Span { count: 1, changes, ..Span::default() });
            let (whole, ..) = on_the_wire(&frame, 0, 1);
            assert_eq!(damaged.iter().zip(&whole).map(|(a, b)| (a ^ b).count_ones()).sum::<u32>(), 1);
            assert_eq!(damaged[..start + 4], whole[..start + 4]);
            assert_ne!(sample.receivers_sum(&damaged, start), 0xffff);
        }
    }
}

#[test]
fn damaged_udp_gets_a_checksum_if_it_had_none() {
    let sample = Sample { protocol: UDP, payload: 100, ..PLAIN };
    let (record, whole) = sample.intercepted();
    let (start, mut bare) = (usize::from(record.transport), whole.clone());
    write(&mut bare, start + 6, 0);
    let span = Span { count: 1, changes: Changes::default().with_flipped(9.try_into().ok()), ..Span::default() };
    let (damaged, ..) = changed_on_the_wire(&Frame::new(&record, &bare), span);
    assert_eq!(read(&damaged, start + 6), read(&whole, start + 6));
    assert_ne!(sample.receivers_sum(&damaged, start), 0xffff);
}

/// The segments of an offloaded UDP packet, each as the head and the body of its piece.
fn datagrams_of(sample: &Sample) -> Vec<(Vec<u8>, Vec<u8>)> {
    let frame = sample.frame();
    let parts = |first| {
        let mut scratch = Vec::new();
        let piece = frame.piece(Span { first, count: 1, ..Span::default() }, &mut scratch);
        (piece.head.to_vec(), piece.body.to_vec())
    };
    (0..frame.segments()).map(parts).collect()
}

fn as_datagram((head, body): &(Vec<u8>, Vec<u8>), ipv6: bool) -> Option<Datagram<'_>> {
    Piece { head, body, ether_type: if ipv6 { 0x86dd } else { 0x0800 }, fits_private_device: true }.datagram()
}

#[test]
fn joined_datagrams_are_a_valid_packet_that_is_cut_at_their_length() {
    for ipv6 in [false, true] {
        let sample = Sample { ipv6, protocol: UDP, payload: 2500, gso_size: 1000, ..PLAIN };
        let pieces = datagrams_of(&sample);
        let datagrams: Vec<_> = pieces.iter().map(|piece| as_datagram(piece, ipv6).unwrap()).collect();
        assert!(datagrams[0].is_followed_by(&datagrams[1], 1) && datagrams[0].is_followed_by(&datagrams[2], 2));
        assert!(!datagrams[2].is_followed_by(&datagrams[0], 1), "none may be longer than the first");
        // The kernel numbers the segments of IPv4 in order, so a lost one must end the packet.
        assert_eq!(datagrams[0].is_followed_by(&datagrams[2], 1), ipv6);

        let mut room = [0; size_of::<JoinedHeader>()];
        let (virtio, headers) = datagrams[0].write_joined_header(2500, &mut room).split_at(VIRTIO_HEADER);
        assert_eq!((virtio[1], u16::from_ne_bytes([virtio[4], virtio[5]])), (5, 1000));
        let start = headers.len() - UDP_HEADER;
        let mut joined = [headers, datagrams[0].payload, datagrams[1].payload, datagrams[2].payload].concat();
        let sum = checksum::sum(&joined[start..]);
        write(&mut joined, start + 6, !sum);
        assert_eq!(joined[start..], sample.intercepted().1[start..]);
        assert!(ipv6 || checksum::sum(&joined[IP..start]) == 0xffff);
    }
}

#[test]
fn datagrams_that_differ_in_any_byte_but_a_length_or_a_checksum_are_not_joined() {
    for (ipv6, free) in [(false, [2, 3, 10, 11].as_slice()), (true, &[4, 5])] {
        let pieces = datagrams_of(&Sample { ipv6, protocol: UDP, payload: 2000, gso_size: 1000, ..PLAIN });
        let first = as_datagram(&pieces[0], ipv6).unwrap();
        let ports_end = pieces[1].0.len() - 4;
        for at in VIRTIO_HEADER..ports_end {
            let mut other = pieces[1].clone();
            other.0[at] ^= 1;
            let is_free = free.iter().any(|offset| at == VIRTIO_HEADER + IP + offset);
            assert_eq!(first.is_followed_by(&as_datagram(&other, ipv6).unwrap(), 1), is_free, "byte {at}");
        }
    }
}

#[test]
fn only_plain_udp_whose_checksum_is_unfinished_can_be_joined() {
    let options = Some((60, vec![UDP, 0, 1, 4, 0, 0, 0, 0]));
    for sample in [
        Sample { payload: 2000, gso_size: 1000, ..PLAIN },
        Sample { protocol: UDP, payload: 1000, ..PLAIN },
        Sample { ipv6: true, protocol: UDP, extensions: options, payload: 2000, gso_size: 1000, ..PLAIN },
    ] {
        assert!(as_datagram(&datagrams_of(&sample)[0], sample.ipv6).is_none());
    }
}
