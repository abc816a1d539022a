//! Decides which of a batch's datagrams are re-injected together with the one before. No I/O.
//!
//! Those that their sender gave the kernel as one offloaded packet stay together. Others are joined only while the
//! worker is busy, and only on their way out of a device, where the node's firewall has seen each already.

use dummynet_model::{MILLISECOND, Nanos};

use crate::kernel::abi::{LOOPBACK, Origin};
use crate::packets::core::frame::datagrams::Datagram;

const WINDOW: Nanos = 4 * MILLISECOND;
/// The pieces in one window from which the worker is busy: 64,000 a second.
const BUSY: usize = 256;

/// How a piece is re-injected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Handling {
    Plain,
    /// The driver is to give a timestamp for it.
    Stamped,
    /// It is part of the packet before.
    Joined,
}

#[derive(Default)]
pub(super) struct Joining {
    /// Whether the kernel takes offloaded UDP from a packet socket, as Linux does from 6.2 on.
    pub is_possible: bool,
    window_ends: Nanos,
    pieces_in_window: usize,
    was_busy: bool,
    /// A bit for each piece of the batch that is joined, of those that are yet to be counted.
    joined: u32,
}

/// The datagrams of a batch that have been joined so far.
pub(super) struct Group<'a> {
    first: Datagram<'a>,
    origin: &'a Origin,
    handle: u32,
    count: usize,
}

impl Joining {
    pub(super) fn start_batch(&mut self, now: Nanos, pieces: usize) {
        if now >= self.window_ends {
            self.was_busy = self.pieces_in_window >= BUSY && now < self.window_ends + WINDOW;
            (self.window_ends, self.pieces_in_window) = (now + WINDOW, 0);
        }
        self.pieces_in_window += pieces;
        self.joined = 0;
    }

    pub(super) fn is_busy(&self) -> bool {
        self.was_busy
    }

    /// Says whether the batch's piece at `place` joins the group, or else starts a new one with it. `handle` names the
    /// stored packet that it is cut from.
    #[inline(always)]
    pub(super) fn joins<'a>(
        &mut self,
        group: &mut Option<Group<'a>>,
        place: usize,
        (origin, handle): (&'a Origin, u32),
        datagram: Option<Datagram<'a>>,
    ) -> bool {
        let Some(datagram) = datagram.filter(|_| self.is_possible) else {
            *group = None;
            return false;
        };
        let may_join_others = self.was_busy && origin.is_at_egress() && origin.ifindex != LOOPBACK;
        let Some(open) = group.as_mut().filter(|open| {
            (open.handle == handle
                || (may_join_others && bytemuck::bytes_of(open.origin) == bytemuck::bytes_of(origin)))
                && open.first.is_followed_by(&datagram, open.count)
        }) else {
            *group = Some(Group { first: datagram, origin, handle, count: 1 });
            return false;
        };
        open.count += 1;
        self.joined |= 1 << place;
        // Only the last may be shorter.
        group.take_if(|open| datagram.payload.len() < open.first.payload.len());
        true
    }

    /// Says whether the next piece that is counted was joined. Call it once for each piece of the batch, in order.
    #[inline(always)]
    pub(super) fn next_was_joined(&mut self) -> bool {
        let was_joined = self.joined & 1 == 1;
        self.joined >>= 1;
        was_joined
    }
}
