//! Writes a rule in the original's normal form, which reads back as the same rule.

use std::fmt;
use std::ops::RangeInclusive;

use dummynet_model::Direction;
use dummynet_model::rule::{Action, Clause, End, Rule, Test};

use crate::rule_parser::PROTOCOLS;

pub struct RuleText<'a>(pub &'a Rule);

impl fmt::Display for RuleText<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0.action {
            Action::Allow => write!(out, "allow"),
            Action::Deny => write!(out, "deny"),
            Action::Count => write!(out, "count"),
            Action::Pipe(pipe) => write!(out, "pipe {pipe}"),
            Action::SkipTo(target) => write!(out, "skipto {target}"),
            Action::SkipToTableArg => write!(out, "skipto tablearg"),
        }?;
        let mut clauses = self.0.clauses.as_slice();
        let mut field = |fits: fn(&Test) -> bool| take_leading(&mut clauses, fits).map(|test| parts(test).1);
        let protocol = field(|test| matches!(test, Test::Protocol(_)));
        let source = field(|test| matches!(test, Test::Address(End::Source, _)));
        write!(out, " {} from {}", protocol.as_deref().unwrap_or("ip"), source.as_deref().unwrap_or("any"))?;
        if let Some(ports) = field(|test| matches!(test, Test::Port(End::Source, _))) {
            write!(out, " {ports}")?;
        }
        let destination = field(|test| matches!(test, Test::Address(End::Destination, _)));
        write!(out, " to {}", destination.as_deref().unwrap_or("any"))?;
        for clause in clauses {
            let tests = joined(clause, " or ", |test| <[_; 2]>::from(parts(test)).join(" ").trim_end().into());
            if clause.len() == 1 { write!(out, " {tests}") } else { write!(out, " {{ {tests} }}") }?;
        }
        self.0.comment.iter().try_for_each(|comment| write!(out, " // {comment}"))
    }
}

fn take_leading<'a>(clauses: &mut &'a [Clause], fits: fn(&Test) -> bool) -> Option<&'a Test> {
    let [test] = clauses.first()?.as_slice() else { return None };
    fits(test).then(|| {
        *clauses = &clauses[1..];
        test
    })
}

/// The keyword and its value.
fn parts(test: &Test) -> (String, String) {
    let side = |end: &End| if *end == End::Source { "src" } else { "dst" };
    match test {
        Test::Direction(Direction::In) => ("in".into(), String::new()),
        Test::Direction(Direction::Out) => ("out".into(), String::new()),
        Test::Protocol(number) => {
            let name = PROTOCOLS.iter().find(|pair| pair.1 == *number).map(|pair| pair.0.into());
            ("proto".into(), name.unwrap_or_else(|| number.to_string()))
        }
        Test::Address(end, networks) => {
            let is_host = |network: &ipnet::IpNet| network.prefix_len() == network.max_prefix_len();
            let text = joined(networks, ",", |net| if is_host(net) { net.addr().to_string() } else { net.to_string() });
            (format!("{}-ip", side(end)), text)
        }
        Test::Port(end, ranges) => (format!("{}-port", side(end)), joined(ranges, ",", range_text)),
        Test::Sliver(sliver) => ("sliver".into(), sliver.to_string()),
        Test::Run(run) => ("run".into(), run.to_string()),
        Test::LookupSliver(table) => ("lookup sliver".into(), table.to_string()),
    }
}

fn range_text(range: &RangeInclusive<u16>) -> String {
    if range.start() == range.end() { range.start().to_string() } else { format!("{}-{}", range.start(), range.end()) }
}

fn joined<T>(items: &[T], separator: &str, text: impl Fn(&T) -> String) -> String {
    items.iter().map(text).collect::<Vec<_>>().join(separator)
}
