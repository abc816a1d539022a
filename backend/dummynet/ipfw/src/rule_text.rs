//! Writes a rule in the original's normal form, which reads back as the same rule.

use std::fmt;
use std::ops::RangeInclusive;

use dummynet_model::rule::{Action, Argument, Clause, End, InterfaceRole, Key, Rule, Test};
use dummynet_model::{Direction, Probability, protocol};

use crate::fields::{dscp_text, network_text, protocol_text};
use crate::number::decimal_text;
use crate::rule_parser::KEYS;

/// Without its set. `{:#}` gives the compact form, which leaves out `ip from any to any`.
pub struct RuleText<'a>(pub &'a Rule);

impl fmt::Display for RuleText<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Rule { action, clauses, chance, comment, says_jail, is_accepting, .. } = self.0;
        if let Some(chance) = chance {
            // Six places, as in the original, unless it has more.
            match chance.billionths() % 1000 {
                0 => write!(out, "prob {:.6} ", chance.as_f64()),
                _ => write!(out, "prob {} ", decimal_text(chance.billionths(), Probability::SCALE)),
            }?;
        }
        write!(out, "{}", action_text(*action))?;
        let mut rest = clauses.as_slice();
        let mut field = |fits: &dyn Fn(&Test) -> bool| {
            let clause = rest.first().filter(|clause| clause.iter().all(|test| fits(test.bare())))?;
            rest = &rest[1..];
            Some(clause_text(clause, |test| parts(test, *says_jail).1))
        };
        let is_address = |wanted| move |test: &Test| matches!(test, Test::Address(end, _) | Test::Me(end) | Test::InTable(end, ..) if *end == wanted);
        let protocol = field(&|test| matches!(test, Test::Protocol(_) | Test::IsIpv6(_)));
        let source = field(&is_address(End::Source));
        let ports = field(&|test| matches!(test, Test::Port(End::Source, _)))
            .map_or_else(String::new, |ports| format!(" {ports}"));
        let destination = field(&is_address(End::Destination));
        if !out.alternate() || rest.len() < clauses.len() {
            let [source, destination] = [source, destination].map(|text| text.unwrap_or_else(|| "any".into()));
            write!(out, " {} from {source}{ports} to {destination}", protocol.as_deref().unwrap_or("ip"))?;
        }
        for clause in rest {
            let option = |test: &Test| <[_; 2]>::from(parts(test, *says_jail)).join(" ").trim().into();
            write!(out, " {}", clause_text(clause, option))?;
        }
        if *is_accepting {
            write!(out, " accepting")?;
        }
        comment.iter().try_for_each(|comment| write!(out, " // {comment}"))
    }
}

/// The command that adds it.
pub fn add_command(number: Option<u32>, rule: &Rule) -> String {
    let number = number.map_or_else(String::new, |number| format!("{number} "));
    let set = if rule.set > 0 { format!("set {} ", rule.set) } else { String::new() };
    format!("add {number}{set}{}", RuleText(rule))
}

fn action_text(action: Action) -> String {
    let with = |verb, argument| match argument {
        Argument::Number(number) => format!("{verb} {number}"),
        Argument::Found => format!("{verb} tablearg"),
    };
    match action {
        Action::Allow => "allow".into(),
        Action::Deny => "deny".into(),
        Action::Count => "count".into(),
        Action::Pipe(pipe) => with("pipe", pipe),
        Action::Queue(queue) => with("queue", queue),
        Action::SkipTo(target) => with("skipto", target),
        Action::Handler(handler) => format!("handler {handler}"),
    }
}

fn clause_text(clause: &Clause, text: impl Fn(&Test) -> String) -> String {
    let tests = joined(clause, " or ", |test| {
        format!("{}{}", if matches!(test, Test::Not(_)) { "not " } else { "" }, text(test))
    });
    if clause.len() == 1 { tests } else { format!("{{ {tests} }}") }
}

/// The keyword and its value, without any `not`.
fn parts(test: &Test, says_jail: bool) -> (String, String) {
    let side = |end: &End| if *end == End::Source { "src" } else { "dst" };
    let sliver = if says_jail { "jail" } else { "sliver" };
    let numbers = |numbers: &[u8]| joined(numbers, ",", u8::to_string);
    match test {
        Test::Not(test) => parts(test, says_jail),
        Test::Direction(direction) => (if *direction == Direction::In { "in" } else { "out" }.into(), String::new()),
        Test::Protocol(number) => ("proto".into(), protocol_text(*number)),
        Test::IsIpv6(is_ipv6) => (String::new(), if *is_ipv6 { "ip6" } else { "ip4" }.into()),
        Test::Address(end, networks) => (format!("{}-ip", side(end)), joined(networks, ",", network_text)),
        Test::Me(end) => (format!("{}-ip", side(end)), "me".into()),
        Test::InTable(end, table, None) => (format!("{}-ip", side(end)), format!("table({table})")),
        Test::InTable(end, table, Some(value)) => (format!("{}-ip", side(end)), format!("table({table},{value})")),
        Test::Port(end, ranges) => (format!("{}-port", side(end)), joined(ranges, ",", range_text)),
        Test::Sliver(id) => (sliver.into(), id.to_string()),
        Test::Run(run) => ("run".into(), run.to_string()),
        Test::Lookup(key, table) => {
            let field = KEYS.iter().find(|pair| pair.1 == *key && *key != Key::Sliver).map_or(sliver, |pair| pair.0);
            (format!("lookup {field}"), table.to_string())
        }
        Test::Uid(uid) => ("uid".into(), uid.to_string()),
        Test::Gid(gid) => ("gid".into(), gid.to_string()),
        Test::Interface(InterfaceRole::Recv, pattern) => ("recv".into(), pattern.clone()),
        Test::Interface(InterfaceRole::Xmit, pattern) => ("xmit".into(), pattern.clone()),
        Test::Interface(InterfaceRole::Via, pattern) => ("via".into(), pattern.clone()),
        Test::Dscp(classes) => ("dscp".into(), joined(classes, ",", |&class| dscp_text(class))),
        Test::Types(protocol::ICMP, types) => ("icmptypes".into(), numbers(types)),
        Test::Types(protocol::ICMP6, types) => ("icmp6types".into(), numbers(types)),
        Test::Types(_, types) => ("igmptypes".into(), numbers(types)),
        Test::IcmpCodes(codes) => ("icmpcodes".into(), numbers(codes)),
        Test::Group(networks) => ("group".into(), joined(networks, ",", network_text)),
        Test::Inner(end, networks) => (format!("inner-{}", side(end)), joined(networks, ",", network_text)),
    }
}

fn range_text(range: &RangeInclusive<u16>) -> String {
    if range.start() == range.end() { range.start().to_string() } else { format!("{}-{}", range.start(), range.end()) }
}

fn joined<T>(items: &[T], separator: &str, text: impl Fn(&T) -> String) -> String {
    items.iter().map(text).collect::<Vec<_>>().join(separator)
}
