//! Finds a packet's next pipe. Outbound it meets the slivers' rules, the entries and the administrator's rules; inbound
//! the slivers' come last. A wire's frames meet none of those. No I/O.

use std::sync::Arc;

use dummynet_model::entries::EntryTable;
use dummynet_model::matcher::{CountedRule, Matcher, Place, Verdict};
use dummynet_model::rule::{HandlerNumber, PipeNumber, QueueNumber};
use dummynet_model::{Dice, Direction, Flow, Nanos};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::headers::{self, Surroundings};
use super::packet::LinkPacket;
use super::path::Stage;
use super::pipes::{PipeId, Space};
use super::shard::{FIRST, Shard};
use super::sliver_links;
use crate::kernel::abi::{ADMIN, Origin, OwnerId};

/// The most pipes that are looked up ahead. Runs nest as deep as cgroups do, but the administrator's cascades may go on
/// past that.
const MOST_FORESEEN: usize = 32;

/// The administrator's settings beside the rules.
#[derive(Default)]
pub(crate) struct Routing {
    /// Whether a packet goes on through the rules after a pipe, because `one_pass` is off.
    pub cascades: bool,
    /// The scheduler of each queue.
    pub parents: FxHashMap<QueueNumber, PipeNumber>,
}

pub(super) enum RouteVerdict {
    Exit,
    Deny,
    Pipe(PipeId, Option<QueueNumber>, Stage),
    Handler(HandlerNumber, Stage),
    /// The packet is to be handed off, because that stage belongs to this other worker.
    Worker(usize, Stage),
}

/// What a rule that matches is to count: the time, segments and bytes.
pub(super) type Tally = (Nanos, u64, u64);

pub(super) struct Router {
    pub matchers: FxHashMap<OwnerId, Arc<Matcher>>,
    pub entries: Option<EntryTable>,
    pub routing: Routing,
    pub surroundings: Surroundings,
    pub shard: Shard,
    /// Whether the administrator has rules, and entries, on another worker.
    pub admin_elsewhere: [bool; 2],
    dice: Dice,
}

impl Default for Router {
    fn default() -> Self {
        Self {
            matchers: FxHashMap::default(),
            entries: None,
            routing: Routing::default(),
            surroundings: Surroundings::default(),
            shard: Shard::default(),
            admin_elsewhere: [false; 2],
            dice: Dice::new(crate::random()),
        }
    }
}

impl Router {
    pub(super) fn first_stage(held: &LinkPacket, flow: &Flow) -> Stage {
        match flow.direction {
            _ if held.record.wire_pipe != 0 => Stage::Wire,
            Direction::Out => Stage::Slivers(0),
            Direction::In => Stage::Entries,
        }
    }

    /// Whether each segment has to be asked about alone.
    pub(super) fn has_chances(&self) -> bool {
        self.matchers.get(&ADMIN).is_some_and(|matcher| matcher.has_chances())
    }

    /// The first pipes that `flow` would cross, which is the packet's own or that of its answer. Counts nothing.
    pub(super) fn pipes_of(&mut self, held: &LinkPacket, flow: &Flow) -> SmallVec<[PipeId; 4]> {
        let (mut pipes, mut stage) = (SmallVec::new(), Self::first_stage(held, flow));
        while pipes.len() < MOST_FORESEEN {
            stage = match self.decide(held, flow, stage, None) {
                RouteVerdict::Exit | RouteVerdict::Deny | RouteVerdict::Worker(..) => break,
                RouteVerdict::Handler(_, next) => next,
                RouteVerdict::Pipe(id, _, next) => {
                    pipes.push(id);
                    next
                }
            };
        }
        pipes
    }

    /// Returns the other worker that has this stage, or `None` if the stage is this worker's or has nothing for the
    /// packet.
    #[inline]
    fn other_worker_of(&self, held: &LinkPacket, stage: Stage) -> Option<usize> {
        let worker = match stage {
            _ if self.shard.workers == 1 => return None,
            Stage::Slivers(crossed) => match self.ask_sliver(held, &held.flow, crossed, |_| {}) {
                (Verdict::Pipe(number), _) => self.shard.of_pipe(Space::Slivers.id(number)),
                _ if self.shard.serves(held.owner()) => return None,
                _ => self.shard.of_owner(held.owner())[0],
            },
            Stage::Entries if self.admin_elsewhere != [false; 2] && held.meets_admin() => FIRST,
            _ => return None,
        };
        (worker != self.shard.index).then_some(worker)
    }

    /// Returns the verdict of the sliver's rules on a packet that has crossed so many of its links, and the next stage.
    #[inline(always)]
    fn ask_sliver(
        &self,
        held: &LinkPacket,
        flow: &Flow,
        crossed: u8,
        count: impl Fn(&CountedRule),
    ) -> (Verdict, Stage) {
        let sliver = flow.sliver.filter(|_| !held.record.origin.has(Origin::SKIPS_SLIVER));
        let after_links = if flow.direction == Direction::Out { Stage::Entries } else { Stage::Exit };
        match sliver.and_then(|sliver| self.matchers.get(&sliver)) {
            None => (Verdict::Allow, after_links),
            Some(matcher) if sliver_links::is_simple(held) => (matcher.decide(flow, count), after_links),
            Some(matcher) => {
                let count_once = |rule: &CountedRule| _ = (crossed == 0).then(|| count(rule));
                match sliver_links::verdicts(matcher, held, flow, count_once).get(crossed.into()..) {
                    Some(&[verdict, _, ..]) => (verdict, Stage::Slivers(crossed + 1)),
                    Some(&[verdict]) => (verdict, after_links),
                    _ => (Verdict::Allow, after_links),
                }
            }
        }
    }

    /// Decides where a packet goes from `stage` on. Without a tally nothing is counted, every `prob` rule matches, and
    /// other workers' stages are passed by.
    #[inline]
    pub(super) fn decide(
        &mut self,
        held: &LinkPacket,
        flow: &Flow,
        mut stage: Stage,
        tally: Option<Tally>,
    ) -> RouteVerdict {
        let count =
            |rule: &CountedRule| tally.into_iter().for_each(|(now, packets, bytes)| rule.count(now, packets, bytes));
        let is_out = flow.direction == Direction::Out;
        loop {
            if let Some(worker) = tally.and_then(|_| self.other_worker_of(held, stage)) {
                return RouteVerdict::Worker(worker, stage);
            }
            let (space, verdict, next) = match stage {
                Stage::Exit => return RouteVerdict::Exit,
                Stage::Wire => (Space::Wire, Verdict::Pipe(held.record.wire_pipe), Stage::Exit),
                Stage::Slivers(crossed) => {
                    let (verdict, next) = self.ask_sliver(held, flow, crossed, count);
                    (Space::Slivers, verdict, next)
                }
                Stage::Entries => {
                    let table =
                        self.entries.as_mut().filter(|_| held.record.origin.has(Origin::TRANSIT) && held.meets_admin());
                    let found = table.and_then(|table| table.find(flow, &headers::in_headers(flow, &held.frame)));
                    (Space::Entry, found.map_or(Verdict::Allow, Verdict::Pipe), Stage::Rules(Place::default()))
                }
                Stage::Rules(from) => {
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
                    let after_rules = if is_out { Stage::Exit } else { Stage::Slivers(0) };
                    (Space::Admin, verdict, if goes_on { Stage::Rules(place) } else { after_rules })
                }
            };
            return match verdict {
                Verdict::Allow => {
                    stage = next;
                    continue;
                }
                Verdict::Deny => RouteVerdict::Deny,
                Verdict::Pipe(number) => RouteVerdict::Pipe(PipeId { space, number }, None, next),
                Verdict::Handler(number) => RouteVerdict::Handler(number, next),
                // As in dummynet, a queue that does not exist drops.
                Verdict::Queue(queue) => (self.routing.parents.get(&queue)).map_or(RouteVerdict::Deny, |&number| {
                    RouteVerdict::Pipe(PipeId { space: Space::Sched, number }, Some(queue), next)
                }),
            };
        }
    }
}
