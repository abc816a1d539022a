//! Finds a packet's next pipe. Outbound it meets the slivers' rules, the entries and the administrator's rules; inbound
//! the slivers' come last. A wire's frames meet none of those. No I/O.

use dummynet_model::entries::EntryTable;
use dummynet_model::matcher::{CountedRule, Matcher, Place, Verdict};
use dummynet_model::rule::{HandlerNumber, PipeNumber, QueueNumber};
use dummynet_model::{Dice, Direction, Flow, Nanos};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::headers::{self, Surroundings};
use super::links;
use super::pipes::{PipeId, Space};
use super::seat::Seat;
use super::store::Held;
use super::way::Stop;
use crate::kernel::abi::{ADMIN, Origin, OwnerId};

/// Runs nest as deep as cgroups do. The administrator's cascades may go on past that.
const MOST_FORESEEN: usize = 32;

/// The administrator's settings beside the rules.
#[derive(Default)]
pub(crate) struct Routing {
    /// `one_pass` is off.
    pub cascades: bool,
    /// For each queue, its scheduler.
    pub parents: FxHashMap<QueueNumber, PipeNumber>,
}

pub(super) enum Turn {
    Exit,
    Deny,
    Pipe(PipeId, Option<QueueNumber>, Stop),
    Handler(HandlerNumber, Stop),
    /// That stop is this other worker's.
    Worker(usize, Stop),
}

/// What a rule that matches is to count: the time, segments and bytes.
pub(super) type Tally = (Nanos, u64, u64);

pub(super) struct Router {
    pub matchers: FxHashMap<OwnerId, Matcher>,
    pub entries: Option<EntryTable>,
    pub routing: Routing,
    pub surroundings: Surroundings,
    pub seat: Seat,
    /// Whether the administrator has rules, and entries, on another worker.
    pub admin_elsewhere: [bool; 2],
    dice: Dice,
}

impl Default for Router {
    fn default() -> Self {
        let (matchers, entries, routing, surroundings, seat, admin_elsewhere) = Default::default();
        Self { matchers, entries, routing, surroundings, seat, admin_elsewhere, dice: Dice::new(crate::random()) }
    }
}

impl Router {
    pub(super) fn first_stop(held: &Held, flow: &Flow) -> Stop {
        match flow.direction {
            _ if held.record.wire_pipe != 0 => Stop::Wire,
            Direction::Out => Stop::Slivers(0),
            Direction::In => Stop::Entries,
        }
    }

    /// Whether each segment has to be asked about alone.
    pub(super) fn has_chances(&self) -> bool {
        self.matchers.get(&ADMIN).is_some_and(Matcher::has_chances)
    }

    /// The first pipes that `flow` would cross, which is the packet's own or that of its answer. Counts nothing.
    pub(super) fn pipes_of(&mut self, held: &Held, flow: &Flow) -> SmallVec<[PipeId; 4]> {
        let (mut pipes, mut stop) = (SmallVec::new(), Self::first_stop(held, flow));
        while pipes.len() < MOST_FORESEEN {
            stop = match self.turn(held, flow, stop, None) {
                Turn::Exit | Turn::Deny | Turn::Worker(..) => break,
                Turn::Handler(_, next) => next,
                Turn::Pipe(id, _, next) => {
                    pipes.push(id);
                    next
                }
            };
        }
        pipes
    }

    /// `None` if it is this worker's, or has nothing for the packet.
    #[inline]
    pub(super) fn other_worker_of(&self, held: &Held, stop: Stop) -> Option<usize> {
        let owner = match stop {
            Stop::Slivers(_) => held.owner(),
            Stop::Entries if self.admin_elsewhere != [false; 2] && held.meets_admin() => ADMIN,
            _ => return None,
        };
        Some(self.seat.of_owner(owner)).filter(|&worker| worker != self.seat.index)
    }

    /// Without a tally nothing is counted, every chance is taken, and other workers' stops are passed by.
    #[inline]
    pub(super) fn turn(&mut self, held: &Held, flow: &Flow, mut stop: Stop, tally: Option<Tally>) -> Turn {
        let count =
            |rule: &CountedRule| tally.into_iter().for_each(|(now, packets, bytes)| rule.count(now, packets, bytes));
        let is_out = flow.direction == Direction::Out;
        loop {
            if let Some(worker) = tally.and_then(|_| self.other_worker_of(held, stop)) {
                return Turn::Worker(worker, stop);
            }
            let (space, verdict, next) = match stop {
                Stop::Exit => return Turn::Exit,
                Stop::Wire => (Space::Wire, Verdict::Pipe(held.record.wire_pipe), Stop::Exit),
                Stop::Slivers(crossed) => {
                    let sliver = flow.sliver.filter(|_| !held.record.origin.has(Origin::SKIPS_SLIVER));
                    let after_links = if is_out { Stop::Entries } else { Stop::Exit };
                    match sliver.and_then(|sliver| self.matchers.get(&sliver)) {
                        None => (Space::Slivers, Verdict::Allow, after_links),
                        Some(matcher) if links::is_simple(held) => {
                            (Space::Slivers, matcher.decide(flow, count), after_links)
                        }
                        Some(matcher) => {
                            let count_once = |rule: &CountedRule| _ = (crossed == 0).then(|| count(rule));
                            match links::verdicts(matcher, held, flow, count_once).get(crossed.into()..) {
                                Some(&[verdict, _, ..]) => (Space::Slivers, verdict, Stop::Slivers(crossed + 1)),
                                Some(&[verdict]) => (Space::Slivers, verdict, after_links),
                                _ => (Space::Slivers, Verdict::Allow, after_links),
                            }
                        }
                    }
                }
                Stop::Entries => {
                    let table =
                        self.entries.as_mut().filter(|_| held.record.origin.has(Origin::TRANSIT) && held.meets_admin());
                    let found = table.and_then(|table| table.find(flow, &headers::in_headers(flow, &held.frame)));
                    (Space::Entry, found.map_or(Verdict::Allow, Verdict::Pipe), Stop::Rules(Place::default()))
                }
                Stop::Rules(from) => {
                    let matcher = self.matchers.get(&ADMIN).filter(|_| held.meets_admin());
                    let (verdict, place) = matcher.map_or((Verdict::Allow, from), |matcher| {
                        let details = self.surroundings.details(flow, &held.record, &held.frame);
                        matcher.search(
                            flow,
                            &details,
                            from,
                            |chance| tally.is_none() || self.dice.favours(chance),
                            count,
                        )
                    });
                    let goes_on =
                        matches!(verdict, Verdict::Handler(_)) || (self.routing.cascades && verdict != Verdict::Allow);
                    let after_rules = if is_out { Stop::Exit } else { Stop::Slivers(0) };
                    (Space::Admin, verdict, if goes_on { Stop::Rules(place) } else { after_rules })
                }
            };
            return match verdict {
                Verdict::Allow => {
                    stop = next;
                    continue;
                }
                Verdict::Deny => Turn::Deny,
                Verdict::Pipe(number) => Turn::Pipe(PipeId { space, number }, None, next),
                Verdict::Handler(number) => Turn::Handler(number, next),
                // As in dummynet, a queue that does not exist drops.
                Verdict::Queue(queue) => (self.routing.parents.get(&queue)).map_or(Turn::Deny, |&number| {
                    Turn::Pipe(PipeId { space: Space::Sched, number }, Some(queue), next)
                }),
            };
        }
    }
}
