//! A datagram as the fragments that a link of a lower MTU would carry. No I/O.
//!
//! The model sees each fragment as a segment. The datagram leaves whole once all have crossed, since fragments that
//! lack a sibling would fill the kernel's memory for reassembly, which all users share.

use dummynet_model::{Changes, Span};

use super::{Frame, IP, IPV6_HEADER, Piece, VIRTIO_HEADER, changes, checksum, exposed_payload, read, write};

const DONT_FRAGMENT: u16 = 0x4000;
const MORE_IPV4: u16 = 0x2000;
const MORE_IPV6: u16 = 1;
const FRAGMENT_HEADER: usize = 8;
const NEXT_IS_FRAGMENT: u8 = 44;

#[derive(Debug)]
pub(super) struct Fragments {
    /// Where the headers end that each fragment repeats.
    start: usize,
    /// IPv6's fragment header, if each is to get one that the datagram lacks.
    added: usize,
    each: usize,
    /// The identification of IPv6 fragments.
    id: u32,
    has_arrived: Vec<bool>,
    changes: Changes,
}

impl Frame {
    /// Whether a router may cut it up.
    pub(crate) fn allows_fragments(&self) -> bool {
        !self.ipv6 && read(&self.bytes, IP + 6) & DONT_FRAGMENT == 0
    }

    /// Fragments a frame of one segment that is longer than `mtu`. `id` tells an IPv6 datagram from its neighbours.
    pub(crate) fn fragment(&mut self, mtu: u32, id: u32) {
        let (start, added) = match (self.ipv6, self.bytes[IP + 6]) {
            (false, _) => (self.ip_end, 0),
            (true, NEXT_IS_FRAGMENT) => (IP + IPV6_HEADER + FRAGMENT_HEADER, 0),
            (true, _) => (IP + IPV6_HEADER, FRAGMENT_HEADER),
        };
        // No device could finish the checksum of a fragment.
        if let Some(transport) = self.transport.as_mut().filter(|transport| transport.unfinished) {
            changes::finish_checksum(&mut self.bytes[transport.start..], transport.checksum_at() - transport.start);
            transport.unfinished = false;
        }
        let each = (mtu as usize + IP - start - added) & !7;
        let has_arrived = vec![false; (self.bytes.len() - start).div_ceil(each)];
        self.fragments = Some(Fragments { start, added, each, id, has_arrived, changes: Changes::default() }.into());
    }

    pub(crate) fn is_fragmented(&self) -> bool {
        self.fragments.is_some()
    }

    /// Notes that one fragment is through. If it completes the datagram, returns what the link has done to that.
    pub(crate) fn reassemble(&mut self, fragment: Span) -> Option<Changes> {
        let Fragments { has_arrived, changes, .. } = self.fragments.as_deref_mut()?;
        if std::mem::replace(&mut has_arrived[fragment.first as usize], true) {
            return None;
        }
        let new = fragment.changes;
        // One mark counts for the whole datagram, whatever befell the other fragments.
        let ecn = new.ecn().filter(|_| !changes.marked());
        *changes = changes.with_ecn(ecn).with_flipped(changes.flipped().or(new.flipped()));
        has_arrived.iter().all(|&has_arrived| has_arrived).then(|| changes.on_hop(new.hop()))
    }

    /// Returns an MTU for which it would be cut into the same fragments, if it has been cut.
    pub(crate) fn fragment_mtu(&self) -> Option<u32> {
        self.fragments.as_ref().map(|fragments| (fragments.start + fragments.added + fragments.each - IP) as u32)
    }

    pub(super) fn fragment_count(&self) -> Option<u32> {
        Some(self.fragments.as_ref()?.has_arrived.len() as u32)
    }

    /// Returns a fragment's size in IP bytes.
    pub(super) fn fragment_size(&self, index: u32) -> Option<usize> {
        let fragments = self.fragments.as_deref()?;
        Some(fragments.start + fragments.added - IP + self.fragment_payload(fragments, index).len())
    }

    /// Where a fragment's payload starts.
    pub(super) fn fragment_header_end(&self) -> Option<usize> {
        self.fragments.as_ref().map(|fragments| fragments.start + fragments.added)
    }

    /// Builds one fragment as a frame of its own, for a capture or a spool.
    pub(super) fn fragment_piece<'a>(&'a self, fragments: &Fragments, span: Span, head: &'a mut Vec<u8>) -> Piece<'a> {
        let &Fragments { start, added, each, id, .. } = fragments;
        let payload = self.fragment_payload(fragments, span.first);
        let offset = (span.first as usize * each) as u16;
        let is_last = span.first as usize + 1 == fragments.has_arrived.len();
        head.clear();
        head.resize(VIRTIO_HEADER, 0);
        head.extend_from_slice(&self.bytes[..start]);
        if added > 0 {
            let next = std::mem::replace(&mut head[VIRTIO_HEADER + IP + 6], NEXT_IS_FRAGMENT);
            head.extend([next, 0, 0, 0].into_iter().chain(id.to_be_bytes()));
        }
        head.extend_from_slice(payload);

        let frame = &mut head[VIRTIO_HEADER..];
        let length = (frame.len() - IP) as u16;
        if self.ipv6 {
            let field = IP + IPV6_HEADER + 2;
            write(frame, IP + 4, length - IPV6_HEADER as u16);
            write(frame, field, read(frame, field).wrapping_add(offset) | if is_last { 0 } else { MORE_IPV6 });
        } else {
            let field = (read(frame, IP + 6) & !DONT_FRAGMENT).wrapping_add(offset / 8);
            write(frame, IP + 2, length);
            write(frame, IP + 6, field | if is_last { 0 } else { MORE_IPV4 });
            write(frame, IP + 10, 0);
            write(frame, IP + 10, !checksum::sum(&frame[IP..start]));
        }
        if let Some(ecn) = span.changes.ecn() {
            changes::set_ecn(&mut frame[IP..], self.ipv6, ecn);
        }
        if let Some(place) = span.changes.flipped() {
            let exposed = exposed_payload(start + added, frame.len());
            changes::flip_bit(&mut frame[exposed], place);
        }
        Piece { head, body: &[], fits_private_device: true, ether_type: self.ether_type() }
    }

    fn fragment_payload(&self, fragments: &Fragments, index: u32) -> &[u8] {
        let rest = &self.bytes[fragments.start + index as usize * fragments.each..];
        &rest[..rest.len().min(fragments.each)]
    }
}
