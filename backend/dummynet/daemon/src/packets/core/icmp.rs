//! Writes the ICMP messages that an emulated router sends. No I/O.

use std::net::IpAddr;

use dummynet_model::protocol::{ICMP, ICMP6};

use super::checksum;

/// How much of a packet an error quotes. With the error's own headers, that fits IPv4's least MTU.
const QUOTED_BYTES: usize = 512;

/// `detail` is the second word of the header, such as an MTU.
pub(crate) fn error([kind, code]: [u8; 2], detail: u32, packet: &[u8]) -> Vec<u8> {
    [&[kind, code, 0, 0], &detail.to_be_bytes(), &packet[..packet.len().min(QUOTED_BYTES)]].concat()
}

/// Puts a message, whose checksum is zero, in an Ethernet frame. `macs` are the destination's and the source's.
pub(crate) fn frame(macs: &[u8], from: IpAddr, to: IpAddr, mut message: Vec<u8>) -> Option<Vec<u8>> {
    let length = u16::try_from(message.len()).ok().filter(|&length| length <= u16::MAX - 40)?;
    let (ether_type, header, sum) = match (from, to) {
        (IpAddr::V4(from), IpAddr::V4(to)) => {
            let [high, low] = (length + 20).to_be_bytes();
            let mut header =
                [&[0x45, 0, high, low, 0, 0, 0, 0, 64, ICMP, 0, 0][..], &from.octets(), &to.octets()].concat();
            let sum = !checksum::sum(&header);
            header[10..12].copy_from_slice(&sum.to_be_bytes());
            ([0x08, 0x00], header, 0)
        }
        (IpAddr::V6(from), IpAddr::V6(to)) => {
            let [high, low] = length.to_be_bytes();
            let header = [&[0x60, 0, 0, 0, high, low, ICMP6, 64][..], &from.octets(), &to.octets()].concat();
            let sum = checksum::add(&[checksum::sum(&header[8..]), length, ICMP6.into()]);
            ([0x86, 0xdd], header, sum)
        }
        _ => return None,
    };
    let sum = !checksum::add(&[sum, checksum::sum(&message)]);
    message[2..4].copy_from_slice(&sum.to_be_bytes());
    Some([macs, &ether_type, &header, &message].concat())
}
