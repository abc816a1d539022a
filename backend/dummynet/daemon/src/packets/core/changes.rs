//! What the model may do to a packet's bytes: an ECN mark, a flipped bit, or a lower hop limit. No I/O.

use std::num::NonZeroU16;

use super::checksum;

/// The ECN field's bits, in the IP header's second byte.
fn ecn_bits(ipv6: bool) -> u8 {
    if ipv6 { 0x30 } else { 0x03 }
}

pub(crate) fn is_ecn_capable(ip: &[u8], ipv6: bool) -> bool {
    ip[1] & ecn_bits(ipv6) != 0
}

pub(crate) fn mark_congestion(ip: &mut [u8], ipv6: bool) {
    let before = checksum::sum(&ip[..2]);
    ip[1] |= ecn_bits(ipv6);
    if !ipv6 {
        mend_ipv4_checksum(ip, before, checksum::sum(&ip[..2]));
    }
}

pub(crate) fn set_hop_limit(ip: &mut [u8], ipv6: bool, hops: u8) {
    let before = checksum::sum(&ip[8..10]);
    ip[if ipv6 { 7 } else { 8 }] = hops;
    if !ipv6 {
        mend_ipv4_checksum(ip, before, checksum::sum(&ip[8..10]));
    }
}

fn mend_ipv4_checksum(ip: &mut [u8], before: u16, after: u16) {
    let mended = !checksum::add(&[!checksum::sum(&ip[10..12]), !before, after]);
    ip[10..12].copy_from_slice(&mended.to_be_bytes());
}

/// Does what checksum offload would have done later, when it would have covered the damage up.
pub(crate) fn finish_checksum(segment: &mut [u8], field: usize) {
    // To UDP, zero means that there is none.
    let finished = Some(!checksum::sum(segment)).filter(|&sum| sum != 0).unwrap_or(u16::MAX);
    segment[field..field + 2].copy_from_slice(&finished.to_be_bytes());
}

pub(crate) fn flip_bit(bytes: &mut [u8], place: NonZeroU16) {
    let bit = (bytes.len() * 8 * usize::from(place.get())) >> u16::BITS;
    if let Some(byte) = bytes.get_mut(bit / 8) {
        *byte ^= 0x80 >> (bit % 8);
    }
}
