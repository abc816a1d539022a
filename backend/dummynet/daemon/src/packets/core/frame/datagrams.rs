//! Joins consecutive UDP datagrams into one offloaded packet, which the kernel cuts into the same datagrams again. That
//! takes them through the kernel for little more than the cost of one. No I/O.

use super::{
    IP, IPV4_HEADER, IPV6_HEADER, MAX_IP_LENGTH, NEEDS_CHECKSUM, Piece, UDP_HEADER, VIRTIO_HEADER, checksum, read,
    write,
};

const IPV4_HEADERS: usize = IP + IPV4_HEADER + UDP_HEADER;
const IPV6_HEADERS: usize = IP + IPV6_HEADER + UDP_HEADER;
/// Room for the virtio header and the other headers of a joined packet.
pub(crate) type JoinedHeader = [u8; VIRTIO_HEADER + IPV6_HEADERS];

const GSO_UDP: u8 = 5;
const UDP_LENGTH: usize = 4;
const UDP_CHECKSUM: usize = 6;
const IPV4_ID: usize = IP + 4;
const IPV4_CHECKSUM: usize = IP + 10;

/// A UDP packet without IP options or extensions, whose checksum is still to be finished.
#[derive(Clone, Copy)]
pub(crate) struct Datagram<'a> {
    headers: &'a [u8],
    pub payload: &'a [u8],
}

impl<'a> Piece<'a> {
    /// Returns the piece as a datagram that can be joined. A finished checksum must not be made anew, since that would
    /// hide damage.
    #[inline(always)]
    pub(crate) fn datagram(&self) -> Option<Datagram<'a>> {
        let (virtio, rewritten) = self.head.split_first_chunk::<VIRTIO_HEADER>()?;
        let field = |at: usize| usize::from(u16::from_ne_bytes([virtio[at], virtio[at + 1]]));
        let length = if self.ether_type == 0x86dd { IPV6_HEADERS } else { IPV4_HEADERS };
        let is_plain = virtio[..2] == [NEEDS_CHECKSUM, 0] && (field(2), field(8)) == (length, UDP_CHECKSUM);
        let (headers, payload) = match (rewritten, self.body) {
            _ if !is_plain || !self.fits_private_device => return None,
            ([], whole) | (whole, []) => whole.split_at_checked(length)?,
            parts => parts,
        };
        (headers.len() == length && !payload.is_empty()).then_some(Datagram { headers, payload })
    }
}

impl Datagram<'_> {
    /// Whether cutting a packet that starts with this datagram would give `next` as the one at `place`. All before it
    /// must be as long as this one.
    #[inline(always)]
    pub(crate) fn is_followed_by(&self, next: &Self, place: usize) -> bool {
        let (ours, theirs) = (self.headers, next.headers);
        let fits = ours.len() - IP + self.payload.len() * (place + 1) <= MAX_IP_LENGTH;
        if !fits || ours.len() != theirs.len() || next.payload.len() > self.payload.len() {
            return false;
        }
        // All but the lengths, the checksums and IPv4's id, up to the end of the ports.
        let ports_end = ours.len() - UDP_HEADER + UDP_LENGTH;
        if ours.len() == IPV6_HEADERS {
            return ours[..IP + 4] == theirs[..IP + 4] && ours[IP + 6..ports_end] == theirs[IP + 6..ports_end];
        }
        ours[..IP + 2] == theirs[..IP + 2]
            && ours[IP + 6..IPV4_CHECKSUM] == theirs[IP + 6..IPV4_CHECKSUM]
            && ours[IP + 12..ports_end] == theirs[IP + 12..ports_end]
            && read(theirs, IPV4_ID) == read(ours, IPV4_ID).wrapping_add(place as u16)
    }

    /// Writes the headers of a packet that starts with this datagram, and has `payload` bytes in all.
    pub(crate) fn write_joined_header<'h>(&self, payload: usize, room: &'h mut JoinedHeader) -> &'h [u8] {
        let joined = &mut room[..VIRTIO_HEADER + self.headers.len()];
        let (virtio, headers) = joined.split_at_mut(VIRTIO_HEADER);
        let udp = headers.len() - UDP_HEADER;
        virtio[..2].copy_from_slice(&[NEEDS_CHECKSUM, GSO_UDP]);
        for (place, value) in virtio[2..].chunks_mut(2).zip([headers.len(), self.payload.len(), udp, UDP_CHECKSUM]) {
            place.copy_from_slice(&(value as u16).to_ne_bytes());
        }
        headers.copy_from_slice(self.headers);
        let length = (UDP_HEADER + payload) as u16;
        // The field holds the pseudo-header's sum, which includes the length.
        let sum = checksum::add(&[read(headers, udp + UDP_CHECKSUM), !read(headers, udp + UDP_LENGTH), length]);
        write(headers, udp + UDP_CHECKSUM, sum);
        write(headers, udp + UDP_LENGTH, length);
        if headers.len() == IPV6_HEADERS {
            write(headers, IP + 4, length);
        } else {
            write(headers, IP + 2, length + IPV4_HEADER as u16);
            write(headers, IPV4_CHECKSUM, 0);
            write(headers, IPV4_CHECKSUM, !checksum::sum(&headers[IP..udp]));
        }
        joined
    }

    /// Returns a datagram for nobody, with which to ask the kernel whether it takes joined ones.
    pub(crate) fn blank() -> Datagram<'static> {
        const HEADERS: [u8; IPV4_HEADERS] = {
            let mut headers = [0; IPV4_HEADERS];
            headers[IP - 2] = 0x08;
            headers[IP] = 0x45;
            headers[IP + 9] = dummynet_model::protocol::UDP;
            headers
        };
        Datagram { headers: &HEADERS, payload: &[0; 8] }
    }
}
