//! What a link's MTU does to a packet: TCP is cut to size, and anything else is fragmented or refused. No I/O.

use dummynet_model::protocol::{ICMP, ICMP6, TCP};
use dummynet_model::{DropCause, Drops, Nanos, PipeConfig, Span, Totals};

use super::Emulator;
use crate::kernel::abi::{LOOPBACK, Origin};
use crate::packets::core::icmp;
use crate::packets::core::taps::Fate;
use crate::packets::links::packet::LinkPacket;
use crate::packets::links::pipes::{Mtu, PipeId};

/// The least MTU of IPv6. A link that carries less has to hide that.
const LEAST_FOR_IPV6: u32 = 1280;
const FRAGMENTATION_NEEDED: [u8; 2] = [3, 4];
const PACKET_TOO_BIG: [u8; 2] = [2, 0];

/// An ICMP error for the sender of a packet that was too long.
pub(crate) struct MtuError {
    pub origin: Origin,
    pub frame: Vec<u8>,
}

/// The size to which TCP is clamped. A black hole is there to be run into, so its own MTU is not given away.
fn tcp_mtu(mtu: Mtu) -> u32 {
    if mtu.is_blackhole { mtu.bytes.max(PipeConfig::DEFAULT_MTU) } else { mtu.bytes }
}

/// The longest that this packet may be on that pipe, if there is a limit. Loopback's own MTU is no real link's.
fn path_mtu(mtu: Mtu, held: &LinkPacket) -> Option<u32> {
    let origin = &held.record.origin;
    let is_limited = match held.flow.protocol {
        TCP => mtu.is_blackhole,
        _ => (mtu.is_stated || origin.ifindex == LOOPBACK) && !origin.has(Origin::NOT_IP),
    };
    is_limited.then(|| if origin.has(Origin::IPV6) { mtu.bytes.max(LEAST_FOR_IPV6) } else { mtu.bytes })
}

impl Emulator {
    /// Makes the packet fit the pipes that it will cross, if it can be made to.
    #[inline(always)]
    pub(super) fn fit_to_mtu(&mut self, held: &mut LinkPacket, pipes: &[PipeId]) {
        if held.flow.protocol == TCP {
            self.clamp_tcp(held, pipes);
        }
        let limits = pipes.iter().filter_map(|&id| self.pipes.mtu(id));
        let limits = limits.filter_map(|mtu| Some((path_mtu(mtu, held)?, !mtu.is_blackhole)));
        let Some((mtu, tells_sender)) = limits.min().filter(|&(mtu, _)| held.frame.longest_segment() > mtu) else {
            return;
        };
        // Such a socket would learn of the MTU from its first error, which the kernel is kept from remembering.
        let sender_would = tells_sender && held.record.origin.has(Origin::MAY_FRAGMENT);
        if (held.frame.allows_fragments() || sender_would) && !held.frame.is_offloaded() {
            held.frame.fragment(mtu, held.record.at as u32);
        } else {
            held.is_oversized = true;
        }
    }

    fn clamp_tcp(&mut self, held: &mut LinkPacket, pipes: &[PipeId]) {
        let least_mtu = |pipes: &[PipeId]| pipes.iter().filter_map(|&id| self.pipes.mtu(id)).map(tcp_mtu).min();
        let mtu = least_mtu(pipes);
        if let Some(mtu) = mtu {
            held.frame.limit_segments(mtu);
        }
        // A SYN's MSS governs what comes back.
        if held.frame.is_syn()
            && let Some(mtu) = least_mtu(&self.router.pipes_of(held, &held.flow.reversed())).or(mtu)
        {
            held.frame.clamp_mss(mtu);
        }
    }

    /// Drops an oversized packet's segments, if they are too long for this pipe. True if it did.
    pub(super) fn refuse_oversized(&mut self, id: PipeId, at: Nanos, span: Span) -> bool {
        let held = &self.store[span];
        let Some(of_pipe) = self.pipes.mtu(id) else { return false };
        let packet = held.describe(span);
        let Some(mtu) = path_mtu(of_pipe, held).filter(|&mtu| packet.segment_bytes > mtu) else { return false };
        if !of_pipe.is_blackhole {
            self.mtu_errors.extend(error_for(held, span, mtu));
        }
        let packets = span.count.into();
        let drops = Drops { mtu: packets, ..Drops::default() };
        self.pipes.add_totals(id, Totals { packets, bytes: packet.bytes(), drops, ..Totals::default() });
        self.finish(at, span, Fate::Dropped(DropCause::Mtu));
        true
    }

    pub(in crate::packets::links) fn take_mtu_errors(&mut self) -> impl Iterator<Item = MtuError> {
        self.mtu_errors.drain(..)
    }
}

/// Builds the ICMP error for an oversized packet. It retraces the packet's path and comes from the packet's
/// destination, which every reverse-path filter accepts.
fn error_for(held: &LinkPacket, span: Span, mtu: u32) -> Option<MtuError> {
    let LinkPacket { flow, frame, record, .. } = held;
    let (to_mac, from_mac) = frame.macs();
    let is_to_many = flow.destination.is_multicast() || to_mac[0] & 1 == 1;
    let is_echo = |kind: &u8| [0, 8, 128, 129].contains(kind);
    let may_be_error = matches!(flow.protocol, ICMP | ICMP6) && !frame.layers().1.first().is_some_and(is_echo);
    if is_to_many || may_be_error {
        return None;
    }
    let kind = if flow.source.is_ipv6() { PACKET_TOO_BIG } else { FRAGMENTATION_NEEDED };
    let packet = frame.ip_packet(Span { count: 1, ..span }, &mut Vec::new()).concat();
    let frame =
        icmp::frame(&[from_mac, to_mac].concat(), flow.destination, flow.source, icmp::error(kind, mtu, &packet))?;

    let direction = match record.origin {
        // It enters the wire at the far end, and is carried back.
        _ if record.wire_pipe != 0 => Origin::INBOUND | Origin::FRESH,
        Origin { ifindex: LOOPBACK, .. } => Origin::INBOUND,
        Origin { flags, .. } => !flags & Origin::INBOUND,
    };
    let kept = record.origin.flags & (Origin::IPV6 | Origin::HAS_VLAN | Origin::OF_GUEST);
    let flags = direction | kept | Origin::SLIVER_DONE | Origin::FOR_HOST;
    Some(MtuError { origin: Origin { flags, mark: 0, priority: 0, ..record.origin }, frame })
}
