//! A packet that the classifier has intercepted, as a worker holds it. No I/O.

use std::hash::BuildHasher;

use dummynet_model::protocol::{TCP, UDP};
use dummynet_model::{Direction, Flow, Nanos, Packet, Ports, Span};
use rustc_hash::FxBuildHasher;

use super::path::Path;
use crate::kernel::abi::{ADMIN, Origin, OwnerId, Record};
use crate::packets::core::frame::Frame;
use crate::packets::core::store::Stored;

pub(super) struct LinkPacket {
    pub frame: Frame,
    pub flow: Flow,
    flow_hash: u32,
    pub record: Record,
    pub path: Path,
    /// How far the packet has been put back, by pipes that had run past its modelled arrival. This counts as lateness.
    pub slip: Nanos,
    /// Whether a pipe on its path has a lower MTU, and will refuse it.
    pub is_oversized: bool,
    /// How many pipes of its path it crossed before it was handed to this worker. Their captures have had it.
    pub crossed_earlier: u16,
    /// How often those pipes may have doubled it. Its copies are packets of their own here.
    pub doublings: u8,
}

impl LinkPacket {
    pub(super) fn new(record: &Record, intercepted: &[u8]) -> Option<Self> {
        let (source, destination) = Frame::addresses(record, intercepted)?;
        let (direction, ports) = match record.origin.has(Origin::INBOUND) {
            true => (Direction::In, Ports { source: record.remote_port, destination: record.local_port }),
            false => (Direction::Out, Ports { source: record.local_port, destination: record.remote_port }),
        };
        let flow = Flow {
            direction,
            protocol: record.protocol,
            source,
            destination,
            ports: record.origin.has(Origin::HAS_PORTS).then_some(ports),
            sliver: Some(record.sliver).filter(|&id| id != ADMIN),
            run: (record.run > 0).then_some(record.run as u16),
            of_guest: record.origin.has(Origin::OF_GUEST),
        };
        let flow_hash = FxBuildHasher.hash_one(flow) as u32;
        Some(Self {
            frame: Frame::new(record, intercepted),
            flow,
            flow_hash,
            record: *record,
            path: Path::default(),
            slip: 0,
            is_oversized: false,
            crossed_earlier: 0,
            doublings: 0,
        })
    }

    pub(super) fn owner(&self) -> OwnerId {
        self.record.charged_to
    }

    /// Whether the administrator's rules apply now. They meet a guest's packet later, when it is seen from the node.
    pub(super) fn meets_admin(&self) -> bool {
        !self.record.origin.has(Origin::OF_GUEST | Origin::SKIPS_ADMIN)
    }

    /// Returns the flow of an answer to the packet that this one quotes, if this one is an ICMP error.
    pub(super) fn quoted_flow(&self) -> Option<Flow> {
        const ICMP_HEADER: usize = 8;
        let Record { origin, local_port, remote_port, quoted_protocol, .. } = self.record;
        let quote = origin.has(Origin::QUOTES).then(|| self.frame.layers().1.get(ICMP_HEADER..))??;
        let (destination, source) = Frame::addresses(&Record { network: 0, ..self.record }, quote)?;
        let protocol = quoted_protocol as u8;
        let ports = matches!(protocol, TCP | UDP).then_some(Ports { source: remote_port, destination: local_port });
        Some(Flow { protocol, source, destination, ports, ..self.flow })
    }

    pub(super) fn describe(&self, span: Span) -> Packet {
        Packet { flow: self.flow_hash, ..self.frame.describe(span) }
    }
}

impl Stored for LinkPacket {
    #[inline(always)]
    fn payer(&self) -> OwnerId {
        self.owner()
    }

    #[inline(always)]
    fn frame(&self) -> Option<&Frame> {
        Some(&self.frame)
    }
}
