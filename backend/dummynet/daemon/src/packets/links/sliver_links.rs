//! Which of its sliver's links a packet crosses, and in what order. No I/O.
//!
//! Outbound it crosses the innermost run's first, and inbound last. On loopback both of its ends may be one sliver's.
//! It then crosses the sender's links and the receiver's, but a link that has both ends only once.

use dummynet_model::matcher::{CountedRule, LinkMatch, Matcher, Verdict};
use dummynet_model::{Direction, Flow};
use smallvec::SmallVec;

use super::packet::LinkPacket;
use crate::kernel::abi::Origin;

type Links<'a> = SmallVec<[LinkMatch<'a>; 4]>;

/// Whether the first rule that matches is all there is to it.
#[inline(always)]
pub(super) fn is_simple(held: &LinkPacket) -> bool {
    held.flow.run.is_none() && !held.record.origin.has(Origin::BOTH_ENDS | Origin::QUOTES)
}

/// Returns the verdicts of the links that `flow` crosses, in order. The flow is the packet's own, or that of its
/// answer. `count` is given each rule that matches.
pub(super) fn verdicts(
    matcher: &Matcher,
    held: &LinkPacket,
    flow: &Flow,
    mut count: impl FnMut(&CountedRule),
) -> SmallVec<[Verdict; 4]> {
    let flow = &held.quoted_flow().unwrap_or(*flow);
    let mut links = in_order_of_crossing(matcher, flow, &mut count);
    if held.record.origin.has(Origin::BOTH_ENDS) {
        let direction = flow.reversed().direction;
        let at_peer = Flow { direction, run: Some(held.record.peer_run).filter(|&run| run > 0), ..*flow };
        let mut peers = in_order_of_crossing(matcher, &at_peer, |_| {});
        let counts_here = |link: &LinkMatch| held.record.origin.has(Origin::FROM_OPENER) != link.rule.rule.is_accepting;
        let is_among = |link: &LinkMatch, others: &Links| others.iter().any(|other| other.number == link.number);
        let own = links.clone();
        links.retain(|link| counts_here(link) || !is_among(link, &peers));
        peers.retain(|link| !counts_here(link) || !is_among(link, &own));
        links.insert_many(if direction == Direction::Out { 0 } else { links.len() }, peers);
    }
    links.iter().for_each(|link| count(link.rule));
    links.iter().map(|link| link.verdict).filter(|&verdict| verdict != Verdict::Allow).collect()
}

fn in_order_of_crossing<'a>(matcher: &'a Matcher, flow: &Flow, passed: impl FnMut(&CountedRule)) -> Links<'a> {
    let mut links = Links::new();
    matcher.find_links(flow, passed, |link| links.push(link));
    if flow.direction == Direction::In {
        links.reverse();
    }
    links
}
