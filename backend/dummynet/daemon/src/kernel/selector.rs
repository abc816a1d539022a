//! Compiles an owner's rules into the terms that the classifier runs. No I/O.
//!
//! A sliver's links come out exactly. Where a rule cannot be decided in the kernel, the selector intercepts a superset
//! and the matcher decides.

use std::ops::RangeInclusive;

use dummynet_model::matcher::Matcher;
use dummynet_model::rule::{Action, Argument, Clause, End, Key, PipeNumber, Rule, Test};
use dummynet_model::{Direction, MICROSECOND, Nanos, PipeConfig, protocol};
use ipfw::{Refusal, Status};

use super::abi::{ADMIN, CHUNKS_IN_SELECTOR, Field, OwnerId, TERMS_IN_CHUNK, Term, interest, mapped};
use super::gates;
use super::interest::Wanted;

/// The most terms of a selector. One place is kept for the rule that ends every selector.
const MAX_TERMS: usize = (CHUNKS_IN_SELECTOR - 1) * TERMS_IN_CHUNK;
/// Longer, and reading what piled up in the ring would make other packets late.
const MAX_SLACK: Nanos = 250 * MICROSECOND;

/// What the classifier is to intercept for one owner, in one direction. Without terms it intercepts nothing.
#[derive(Debug, Default)]
pub(crate) struct Selector {
    pub(super) terms: Vec<Term>,
    pub(super) wanted: Vec<Wanted>,
    /// The pipes that its terms name.
    pub pipes: Vec<PipeNumber>,
}

/// What is known of a clause before the packet comes.
enum Known {
    Holds,
    Fails,
    /// The test asks for what the selector cannot see.
    Unknowable,
    IfAny(Vec<Term>),
}

impl Selector {
    /// `slack_of` gives a pipe's [`Self::slack_for`]. With `takes_transit`, the entries get their packets.
    pub(crate) fn compile(
        matcher: &Matcher,
        owner: OwnerId,
        direction: Direction,
        takes_transit: bool,
        slack_of: impl Fn(PipeNumber) -> Nanos,
    ) -> Result<Self, Refusal> {
        let mut selector = Self::default();
        if takes_transit {
            selector.push_rule(vec![vec![term(Field::IsTransit, 1..=1)]], Term::ASK, 0);
            selector.wanted.push(Wanted::any_port(u8::MAX));
        }
        let mut through_last_take = selector.terms.len();
        for rule in in_order_of_taking(matcher, owner) {
            let clauses: Vec<_> = rule.clauses.iter().map(|clause| know(clause, matcher, owner, direction)).collect();
            let unknowable = rule.chance.is_some() || clauses.iter().any(|clause| matches!(clause, Known::Unknowable));
            let (verdict, slack) = match rule.action {
                _ if clauses.iter().any(|clause| matches!(clause, Known::Fails)) => continue,
                Action::Allow if unknowable => continue,
                Action::Allow => (Term::PASS, 0),
                Action::Pipe(Argument::Number(pipe)) if !unknowable => {
                    selector.pipes.push(pipe);
                    (pipe, slack_of(pipe))
                }
                _ => (Term::ASK, 0),
            };
            let terms = clauses.into_iter().filter_map(|clause| match clause {
                Known::IfAny(terms) => Some(terms),
                _ => None,
            });
            selector.push_rule(terms.collect(), verdict, slack);
            if verdict != Term::PASS {
                if owner != ADMIN && rule.is_of_run() {
                    selector.terms.last_mut().expect("a rule has terms").ends |= Term::OF_RUN;
                }
                through_last_take = selector.terms.len();
                selector.wanted.extend(wanted(&rule.clauses, direction));
            }
        }
        selector.terms.truncate(through_last_take);
        if selector.terms.len() > MAX_TERMS && owner == ADMIN {
            selector = Self { wanted: vec![Wanted::any_port(u8::MAX)], ..Self::default() };
            selector.push_rule(Vec::new(), Term::ASK, 0);
        } else if selector.terms.len() > MAX_TERMS {
            return Err(Status::Unavailable.because(format!(
                "the rules test {} ports, ranges and addresses in one direction; use at most {MAX_TERMS}",
                selector.terms.len()
            )));
        }
        let gated = gates::with_gates(&selector.terms);
        if gated.len() <= MAX_TERMS {
            selector.terms = gated;
        }
        if !selector.terms.is_empty() {
            selector.push_rule(Vec::new(), Term::PASS, 0);
        }
        Ok(selector)
    }

    /// How long a packet for this pipe may lie in the ring. That is all that a selector holds of a pipe's settings.
    pub(crate) fn slack_for(config: &PipeConfig) -> Nanos {
        // A radio must hear of a packet at once, since the link's other direction goes on meanwhile.
        if config.sleep.is_some() { 0 } else { slack(config.least_delay()) }
    }

    pub(crate) fn chunks(&self) -> usize {
        self.terms.len().div_ceil(TERMS_IN_CHUNK)
    }

    fn push_rule(&mut self, mut clauses: Vec<Vec<Term>>, verdict: u32, slack: Nanos) {
        if clauses.is_empty() {
            clauses.push(vec![term(Field::Run, 0..=u128::MAX)]);
        }
        for clause in clauses {
            self.terms.extend(clause);
            self.terms.last_mut().expect("a clause has terms").ends = Term::ENDS_CLAUSE;
        }
        let last = self.terms.last_mut().expect("a rule has a clause");
        *last = Term { verdict, slack_us: (slack / MICROSECOND) as u16, ends: last.ends | Term::ENDS_RULE, ..*last };
    }
}

/// A run that leaves a direction out keeps its packets from standing links, but not from the runs around it.
fn in_order_of_taking(matcher: &Matcher, owner: OwnerId) -> Vec<&Rule> {
    let mut rules = Vec::from_iter(matcher.rules());
    if owner != ADMIN {
        for of_runs in rules.chunk_by_mut(|one, next| one.is_of_run() && next.is_of_run()) {
            of_runs.sort_by_key(|rule| rule.action == Action::Allow);
        }
    }
    rules
}

/// How long a packet for a pipe of this delay may lie in the ring.
pub(super) fn slack(least_delay: Nanos) -> Nanos {
    (least_delay / 2).min(MAX_SLACK)
}

fn know(clause: &Clause, matcher: &Matcher, owner: OwnerId, direction: Direction) -> Known {
    let mut terms = Vec::new();
    for test in clause {
        match test {
            Test::Direction(only) if *only == direction => return Known::Holds,
            Test::Direction(_) => {}
            Test::Sliver(_) | Test::Lookup(Key::Sliver, _) if owner != ADMIN => {
                if matcher.about(test, owner) == Some(true) {
                    return Known::Holds;
                }
            }
            Test::Run(run) => terms.push(term(Field::Run, (*run).into()..=(*run).into())),
            Test::Protocol(number) => terms.push(term(Field::Protocol, (*number).into()..=(*number).into())),
            Test::Port(end, ranges) => {
                let field = if is_local(*end, direction) { Field::LocalPort } else { Field::RemotePort };
                terms.extend(ranges.iter().map(|range| term(field, (*range.start()).into()..=(*range.end()).into())));
            }
            Test::Address(end, networks) => terms.extend(networks.iter().map(|network| {
                let field = match (is_local(*end, direction), network.addr().is_ipv4()) {
                    (true, true) => Field::LocalIpv4,
                    (false, true) => Field::RemoteIpv4,
                    (true, false) => Field::LocalIpv6,
                    (false, false) => Field::RemoteIpv6,
                };
                term(field, mapped(network.network())..=mapped(network.broadcast()))
            })),
            _ => return Known::Unknowable,
        }
    }
    if terms.is_empty() { Known::Fails } else { Known::IfAny(terms) }
}

fn term(field: Field, range: RangeInclusive<u128>) -> Term {
    let halves = |value: &u128| [*value as u64, (value >> 64) as u64];
    Term { least: halves(range.start()), most: halves(range.end()), field: field as u8, ..Term::default() }
}

fn is_local(end: End, direction: Direction) -> bool {
    (end == End::Source) == (direction == Direction::Out)
}

/// The protocols and ports outside of which the rule cannot match.
fn wanted(clauses: &[Clause], direction: Direction) -> Vec<Wanted> {
    use interest::{PORTLESS, TCP_LOCAL, TCP_REMOTE, UDP_LOCAL, UDP_REMOTE};
    let protocols = clauses.iter().fold(u8::MAX, |bits, clause| match clause[..] {
        [Test::Protocol(protocol::TCP)] => bits & (TCP_LOCAL | TCP_REMOTE | PORTLESS),
        [Test::Protocol(protocol::UDP)] => bits & (UDP_LOCAL | UDP_REMOTE | PORTLESS),
        [Test::Protocol(_)] => bits & PORTLESS,
        _ => bits,
    });
    let ports_of = |test: &Test| {
        let Test::Port(end, ranges) = test else { return None };
        let side = if is_local(*end, direction) { TCP_LOCAL | UDP_LOCAL } else { TCP_REMOTE | UDP_REMOTE };
        Some(ranges.iter().map(|range| Wanted::ports(protocols & side, range)).collect::<Vec<_>>())
    };
    let by_port = clauses.iter().find_map(|clause| clause.iter().map(ports_of).collect::<Option<Vec<_>>>());
    by_port.map_or_else(|| vec![Wanted::any_port(protocols)], |lists| lists.concat())
}
