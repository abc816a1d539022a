//! Lets the classifier jump over runs of rules whose ports a packet does not have. No I/O.
//!
//! The backend orders like links by their text, and so mostly by port. A scan then takes the logarithm of their number.

use super::abi::{Field, Term};

/// A gate stands before this many rules, or groups of them.
const FAN_OUT: usize = 4;

pub(super) fn with_gates(terms: &[Term]) -> Vec<Term> {
    let rules = Vec::from_iter(terms.split_inclusive(|term| term.ends & Term::ENDS_RULE != 0));
    let field = |rule: &[Term]| needed_ports(rule).map(|ports| ports.field);
    let mut gated = Vec::new();
    rules.chunk_by(|one, next| field(one) == field(next)).for_each(|alike| push(&mut gated, alike));
    gated
}

fn push(gated: &mut Vec<Term>, rules: &[&[Term]]) {
    let hull = rules.iter().filter_map(|rule| needed_ports(rule)).reduce(widened);
    let Some(hull) = hull.filter(|_| rules.len() >= FAN_OUT) else { return gated.extend(rules.concat()) };
    let place = gated.len();
    gated.push(hull);
    rules.chunks(FAN_OUT.pow((rules.len() - 1).ilog(FAN_OUT))).for_each(|group| push(gated, group));
    gated[place] = Term { verdict: gated.len() as u32, slack_us: 0, ends: Term::GATE, ..hull };
}

/// A range of one end's ports outside of which the rule fails.
fn needed_ports(rule: &[Term]) -> Option<Term> {
    let is_all = |clause: &[Term], field: Field| clause.iter().all(|term| term.field == field as u8);
    let mut clauses = rule.split_inclusive(|term| term.ends & Term::ENDS_CLAUSE != 0);
    let of_ports = clauses.find(|clause| is_all(clause, Field::RemotePort) || is_all(clause, Field::LocalPort))?;
    of_ports.iter().copied().reduce(widened)
}

fn widened(one: Term, other: Term) -> Term {
    Term { least: one.least.min(other.least), most: one.most.max(other.most), ..one }
}
