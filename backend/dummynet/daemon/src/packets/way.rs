//! Where a packet's segments have been, and where each goes on. A span's `leg` points into it. No I/O.

use dummynet_model::Span;
use dummynet_model::matcher::Place;
use smallvec::SmallVec;

use super::pipes::PipeId;

/// These bound a cascade, in which each pipe may also multiply the packet.
const LONGEST: u16 = 64;
const MOST_LEGS: usize = 1024;

/// What may send a packet to a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// With the number of the sliver's links that it has crossed.
    Slivers(u8),
    Entries,
    Rules(Place),
    Wire,
    Exit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Leg {
    /// `None` for a handler, and for a pipe that has been deleted and so answers for nothing.
    pipe: Option<PipeId>,
    next: Stop,
    /// The leg before, counted from 1 as in a span.
    earlier: u16,
    depth: u16,
}

/// A tree, since chance may send two segments of one packet different ways.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Way(SmallVec<[Leg; 1]>);

impl Way {
    fn leg(&self, number: u16) -> Option<&Leg> {
        self.0.get(usize::from(number).checked_sub(1)?)
    }

    pub(super) fn next(&self, span: Span) -> Stop {
        self.leg(span.changes.leg()).map_or(Stop::Exit, |leg| leg.next)
    }

    /// The last first. They all answer for the segments' lateness.
    pub(super) fn pipes(&self, span: Span) -> impl Iterator<Item = PipeId> {
        std::iter::successors(self.leg(span.changes.leg()), |leg| self.leg(leg.earlier)).filter_map(|leg| leg.pipe)
    }

    /// `None` if the way would be too long.
    pub(super) fn go_on(&mut self, span: Span, pipe: Option<PipeId>, next: Stop) -> Option<Span> {
        let earlier = span.changes.leg();
        let depth = self.leg(earlier).map_or(1, |leg| leg.depth + 1);
        (depth <= LONGEST && self.0.len() < MOST_LEGS).then(|| self.put(span, Leg { pipe, next, earlier, depth }))
    }

    pub(super) fn without_last_pipe(&mut self, span: Span) -> Span {
        self.leg(span.changes.leg()).copied().map_or(span, |leg| self.put(span, Leg { pipe: None, ..leg }))
    }

    fn put(&mut self, span: Span, leg: Leg) -> Span {
        let place = self.0.iter().position(|known| *known == leg).unwrap_or_else(|| {
            self.0.push(leg);
            self.0.len() - 1
        });
        Span { changes: span.changes.on_leg(place as u16 + 1), ..span }
    }
}
