//! A packet's path: the pipes that its segments have crossed, and where each goes on. A span's `hop` points into it. No
//! I/O.

use dummynet_model::Span;
use dummynet_model::matcher::Place;
use smallvec::SmallVec;

use super::pipes::PipeId;

/// The bounds of a cascade, in which each pipe may also multiply the packet.
const LONGEST: u16 = 64;
const MOST_HOPS: usize = 1024;

/// A stage of routing, which may send a packet to a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The sliver's rules, with the number of its links that the packet has crossed.
    Slivers(u8),
    Entries,
    Rules(Place),
    Wire,
    Exit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Hop {
    /// The pipe that was crossed. It is `None` for a handler, and for a pipe that has been deleted and so counts
    /// nothing.
    pipe: Option<PipeId>,
    next: Stage,
    /// The hop before, counted from 1 as in a span.
    earlier: u16,
    depth: u16,
}

/// The hops of one packet. They form a tree, since chance may route two of its segments differently.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Path(SmallVec<[Hop; 1]>);

impl Path {
    fn hop(&self, number: u16) -> Option<&Hop> {
        self.0.get(usize::from(number).checked_sub(1)?)
    }

    pub(super) fn next(&self, span: Span) -> Stage {
        self.hop(span.changes.hop()).map_or(Stage::Exit, |hop| hop.next)
    }

    /// Returns the pipes that the segments have crossed, the last first. They all answer for the segments' lateness.
    pub(super) fn pipes(&self, span: Span) -> impl Iterator<Item = PipeId> {
        self.pipes_after(span, 0)
    }

    /// Like [`Self::pipes`], but leaves out so many of the first hops.
    pub(super) fn pipes_after(&self, span: Span, skipped: u16) -> impl Iterator<Item = PipeId> {
        let hops = std::iter::successors(self.hop(span.changes.hop()), |hop| self.hop(hop.earlier));
        hops.take_while(move |hop| hop.depth > skipped).filter_map(|hop| hop.pipe)
    }

    /// Adds a hop to the segments' path. Returns `None` if the path would be too long.
    pub(super) fn go_on(&mut self, span: Span, pipe: Option<PipeId>, next: Stage) -> Option<Span> {
        let earlier = span.changes.hop();
        let depth = self.hop(earlier).map_or(1, |hop| hop.depth + 1);
        (depth <= LONGEST && self.0.len() < MOST_HOPS).then(|| self.put(span, Hop { pipe, next, earlier, depth }))
    }

    pub(super) fn without_last_pipe(&mut self, span: Span) -> Span {
        self.hop(span.changes.hop()).copied().map_or(span, |hop| self.put(span, Hop { pipe: None, ..hop }))
    }

    fn put(&mut self, span: Span, hop: Hop) -> Span {
        let place = self.0.iter().position(|known| *known == hop).unwrap_or_else(|| {
            self.0.push(hop);
            self.0.len() - 1
        });
        Span { changes: span.changes.on_hop(place as u16 + 1), ..span }
    }
}
