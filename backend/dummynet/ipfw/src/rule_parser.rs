//! Reads a rule: `[set S] [prob P] ACTION [PROTO from ADDR [PORTS] to ADDR [PORTS]] [OPTIONS] [// comment]`.

use dummynet_model::rule::{Action, Argument, Clause, End, InterfaceRole, Key, Rule, Test};
use dummynet_model::{Direction, protocol};

use crate::command::{PIPES, RULES, RUNS, SLIVERS, TABLES};
use crate::refusal::shown;
use crate::words::{self, Words};
use crate::{Names, Refusal, Status, fields, units};

const OPTIONS: &str = "in out proto src-ip dst-ip src-port dst-port recv xmit via uid gid jail sliver run lookup dscp \
                       icmptypes icmp6types icmpcodes igmptypes group inner-src inner-dst accepting";
const ABSENT_ACTIONS: &str = "check-state divert tee fwd forward nat nat64lsn nat64stl nptv6 reject reset reset6 unreach \
                              unreach6 abort netgraph ngtee reass setfib setdscp setmark tcp-setmss call return";
const ABSENT_OPTIONS: &str = "keep-state record-state limit set-limit established setup tcpflags tcpoptions tcpwin tcpseq \
    tcpack tcpdatalen frag fragment ipid iplen ipoptions ipprecedence iptos ipttl ipversion ipsec layer2 bridged mac MAC \
    mac-type log logamount tag untag tagged altq diverted verrevpath versrcreach antispoof fib ext6hdr flow-id sockarg";
pub(crate) const KEYS: [(&str, Key); 8] = [
    ("src-ip", Key::Address(End::Source)),
    ("dst-ip", Key::Address(End::Destination)),
    ("src-port", Key::Port(End::Source)),
    ("dst-port", Key::Port(End::Destination)),
    ("uid", Key::Uid),
    ("dscp", Key::Dscp),
    ("sliver", Key::Sliver),
    ("jail", Key::Sliver),
];
const MAX_COMMENT_BYTES: usize = 8192;

fn lists(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

pub(crate) fn absent(status: Status, word: &str) -> Refusal {
    status.because(format!("{word}: this is a firewall's feature, and the emulator lacks it; use nftables for that"))
}

pub(crate) fn parse_rule(words: &mut Words, names: &dyn Names) -> Result<Rule, Refusal> {
    let all: Vec<_> = words.collect();
    let (before, after) = all.split_at(all.iter().position(|word| *word == "//").unwrap_or(all.len()));
    let comment = Some(after.get(1..).unwrap_or_default().join(" ")).filter(|text| !text.is_empty());
    if comment.as_ref().is_some_and(|text| text.len() > MAX_COMMENT_BYTES || text.contains(char::is_control)) {
        return Err(Status::BadValue.because(format!("a comment is one line of at most {MAX_COMMENT_BYTES} bytes")));
    }
    let spaced: Vec<_> = before.iter().flat_map(|word| free_brackets(word)).collect();
    let words = &mut Words::new(&spaced);
    let mut rule = Rule { comment, ..Rule::default() };
    if words.accept("set") {
        rule.set = words.number("a set", 0..=30)? as u8;
    }
    if words.accept("prob") {
        let word = words.require("a probability")?;
        let refuse = |cause| Status::BadValue.because(format!("prob {}: {cause}", shown(word)));
        rule.chance = Some(units::probability(word).map_err(refuse)?);
    }
    rule.action = if before.is_empty() && rule.comment.is_some() { Action::Count } else { action(words)? };
    if let Some(word) = words.peek().filter(|word| lists(ABSENT_OPTIONS, word)) {
        return Err(absent(Status::Usage, word));
    }
    if words.rest().contains(&"from") {
        rule.clauses = body(words, names)?;
    }
    while words.peek().is_some() {
        if words.accept("accepting") {
            rule.is_accepting = true;
        } else {
            rule.clauses.extend(clause(words, |words| option(words, names))?);
        }
    }
    if spaced.contains(&"me6") {
        only_ipv6(&mut rule)?;
    }
    let is_about_slivers = rule.tests().any(|test| matches!(test, Test::Sliver(_) | Test::Lookup(Key::Sliver, _)));
    rule.says_jail = is_about_slivers && before.contains(&"jail") && !before.contains(&"sliver");
    let looks_up = rule.tests().any(|test| matches!(test, Test::Lookup(..) | Test::InTable(..)));
    if !looks_up
        && matches!(
            rule.action,
            Action::Pipe(Argument::Found) | Action::Queue(Argument::Found) | Action::SkipTo(Argument::Found)
        )
    {
        return Err(Status::Usage.because("tablearg: the rule looks nothing up; add, for example, lookup dst-ip 1"));
    }
    Ok(rule)
}

/// `me6` is `me` in a rule for IPv6 alone.
fn only_ipv6(rule: &mut Rule) -> Result<(), Refusal> {
    let ipv6 = vec![Test::IsIpv6(true)];
    if !rule.clauses.contains(&ipv6) {
        let mut about_me =
            rule.clauses.iter().filter(|clause| clause.iter().any(|test| matches!(test.bare(), Test::Me(_))));
        if !about_me.all(|clause| matches!(clause[..], [Test::Me(_)])) {
            return Err(Status::BadValue.because("me6: with not or or, it needs a rule for IPv6 alone; add ip6"));
        }
        rule.clauses.push(ipv6);
    }
    Ok(())
}

/// `{in` is `{ in`, and `(` does for `{`.
fn free_brackets(word: &str) -> impl Iterator<Item = &str> {
    let (opens, rest) = word.strip_prefix(['{', '(']).map_or((None, word), |rest| (Some("{"), rest));
    let inner =
        rest.strip_suffix('}').or(rest.strip_suffix(')').filter(|inner| inner.contains('(') == inner.contains(')')));
    [opens, Some(inner.unwrap_or(rest)), inner.map(|_| "}")].into_iter().flatten().filter(|word| !word.is_empty())
}

fn action(words: &mut Words) -> Result<Action, Refusal> {
    const ACTIONS: &str = "allow, deny, count, pipe, queue, skipto or handler";
    let word = words.require(ACTIONS)?;
    let mut argument = |what, bounds| match words.accept("tablearg") {
        true => Ok(Argument::Found),
        false => words.number(what, bounds).map(Argument::Number),
    };
    Ok(match word {
        "allow" | "accept" | "pass" | "permit" => Action::Allow,
        "deny" | "drop" => Action::Deny,
        "count" => Action::Count,
        "pipe" => Action::Pipe(argument("a pipe number", PIPES)?),
        "queue" => Action::Queue(argument("a queue number", PIPES)?),
        "skipto" => Action::SkipTo(argument("a rule number", RULES)?),
        "handler" => Action::Handler(words.number("a handler's number", 1..=u8::MAX.into())? as u8),
        _ if lists(ABSENT_ACTIONS, word) => return Err(absent(Status::BadValue, word)),
        _ => return Err(Status::BadValue.because(format!("{}: unknown action; write {ACTIONS}", shown(word)))),
    })
}

fn body(words: &mut Words, names: &dyn Names) -> Result<Vec<Clause>, Refusal> {
    let mut clauses = Vec::from_iter(clause(words, leading_protocol)?);
    for (keyword, end) in [("from", End::Source), ("to", End::Destination)] {
        words.expect(keyword)?;
        clauses.extend(clause(words, |words| addresses(words, end, names))?);
        let is_port = |word: &str| {
            let is_service = || {
                word != "to"
                    && !lists(OPTIONS, word)
                    && word.split(',').next().is_some_and(|first| fields::port_range(first, names).is_ok())
            };
            word.starts_with(|first: char| first.is_ascii_digit()) || is_service()
        };
        if words.rest().iter().find(|word| !["not", "{"].contains(word)).is_some_and(|word| is_port(word)) {
            clauses.extend(clause(words, |words| ports(words, end, names).map(Some))?);
        }
    }
    Ok(clauses)
}

/// `[not] TEST`, or several of those in braces. `None`, from `read` and from this, always holds.
fn clause(
    words: &mut Words,
    mut read: impl FnMut(&mut Words) -> Result<Option<Test>, Refusal>,
) -> Result<Option<Clause>, Refusal> {
    let (braced, mut tests) = (words.accept("{"), Vec::new());
    loop {
        tests.push(match (words.accept("not"), read(words)?) {
            (true, None) => {
                return Err(Status::BadValue.because("not: with any or ip, nothing would match; leave it out"));
            }
            (true, Some(test)) => Some(Test::Not(test.into())),
            (false, test) => test,
        });
        if !braced || words.accept("}") {
            return Ok(tests.into_iter().collect());
        }
        match words.require("or, or a closing }")? {
            "or" => {}
            word => return Err(Status::Usage.because(format!("{}: expected or, or a closing }}", shown(word)))),
        }
    }
}

fn leading_protocol(words: &mut Words) -> Result<Option<Test>, Refusal> {
    Ok(Some(match words.require("a protocol")? {
        "ip" | "all" => return Ok(None),
        "ip4" | "ipv4" => Test::IsIpv6(false),
        "ip6" | "ipv6" => Test::IsIpv6(true),
        word => Test::Protocol(fields::protocol(word)?),
    }))
}

/// `None` always holds.
fn option(words: &mut Words, names: &dyn Names) -> Result<Option<Test>, Refusal> {
    match words.rest() {
        ["proto", "ip" | "all", ..] => words.expect("proto").and_then(|()| leading_protocol(words)),
        [keyword @ ("src-ip" | "dst-ip" | "src-ip6" | "dst-ip6"), ..] => {
            words.next();
            addresses(words, if keyword.starts_with("src") { End::Source } else { End::Destination }, names)
        }
        _ => test(words, names).map(Some),
    }
}

fn test(words: &mut Words, names: &dyn Names) -> Result<Test, Refusal> {
    let word = words.require("a rule option")?;
    let end = if word.contains("src") { End::Source } else { End::Destination };
    let mut bytes = |what| words.list(what)?.into_iter().map(|item| fields::byte(item, what)).collect::<Result<_, _>>();
    Ok(match word {
        "icmptypes" | "icmptype" => Test::Types(protocol::ICMP, bytes("a type")?),
        "icmp6types" | "icmp6type" => Test::Types(protocol::ICMP6, bytes("a type")?),
        "igmptypes" => Test::Types(protocol::IGMP, bytes("a type")?),
        "icmpcodes" => Test::IcmpCodes(bytes("a code")?),
        "in" => Test::Direction(Direction::In),
        "out" => Test::Direction(Direction::Out),
        "ip4" | "ipv4" => Test::IsIpv6(false),
        "ip6" | "ipv6" => Test::IsIpv6(true),
        "proto" => Test::Protocol(fields::protocol(words.require("a protocol")?)?),
        "src-port" | "dst-port" => ports(words, end, names)?,
        "inner-src" | "inner-dst" => Test::Inner(end, networks(words, names)?),
        "group" => Test::Group(networks(words, names)?),
        "dscp" => Test::Dscp(words.list("a DSCP")?.into_iter().map(fields::dscp).collect::<Result<_, _>>()?),
        "recv" => interface(words, InterfaceRole::Recv)?,
        "xmit" => interface(words, InterfaceRole::Xmit)?,
        "via" => interface(words, InterfaceRole::Via)?,
        "uid" => Test::Uid(account(words, "user", |name| names.user(name))?),
        "gid" => Test::Gid(account(words, "group", |name| names.group(name))?),
        "sliver" | "jail" => Test::Sliver(words.number("a sliver id", SLIVERS)?),
        "run" => Test::Run(words.number("a run's number", RUNS)? as u16),
        "lookup" => {
            let field = words.require("what to look up")?;
            let known = || KEYS.map(|(name, _)| name).join(", ");
            let unknown = || Status::Usage.because(format!("lookup {}: write one of {}", shown(field), known()));
            let key = KEYS.iter().find(|(name, _)| *name == field).ok_or_else(unknown)?.1;
            Test::Lookup(key, words.number("a table number", TABLES)? as u8)
        }
        _ if lists(ABSENT_OPTIONS, word) => return Err(absent(Status::Usage, word)),
        _ => {
            let known = OPTIONS.replace(' ', ", ");
            return Err(Status::Usage.because(format!("{}: unknown rule option; the options are {known}", shown(word))));
        }
    })
}

fn addresses(words: &mut Words, end: End, names: &dyn Names) -> Result<Option<Test>, Refusal> {
    if words.accept("any") {
        return Ok(None);
    }
    if words.accept("me") || words.accept("me6") {
        return Ok(Some(Test::Me(end)));
    }
    let Some(inner) = words.peek().and_then(|word| word.strip_prefix("table(")?.strip_suffix(')')) else {
        return Ok(Some(Test::Address(end, networks(words, names)?)));
    };
    words.next();
    let (table, value) = inner.split_once(',').map_or((inner, None), |(table, value)| (table, Some(value)));
    let value = value.map(|value| words::number(value, "a value", 0..=u32::MAX)).transpose()?;
    Ok(Some(Test::InTable(end, words::number(table, "a table number", TABLES)? as u8, value)))
}

fn networks(words: &mut Words, names: &dyn Names) -> Result<Vec<ipnet::IpNet>, Refusal> {
    let found = words.list("an address")?.into_iter().map(|item| fields::networks(item, names));
    Ok(found.collect::<Result<Vec<_>, _>>()?.concat())
}

fn ports(words: &mut Words, end: End, names: &dyn Names) -> Result<Test, Refusal> {
    let ranges = words.list("a port")?.into_iter().map(|item| fields::port_range(item, names));
    Ok(Test::Port(end, ranges.collect::<Result<_, _>>()?))
}

fn interface(words: &mut Words, role: InterfaceRole) -> Result<Test, Refusal> {
    let pattern = if words.accept("any") { "*" } else { words.require("an interface")? };
    let is_reserved = ["from", "{", "}", "sliver", "jail"].contains(&pattern) || pattern.contains(['{', '}', '(', ')']);
    if is_reserved
        || !fields::is_interface_name(pattern.strip_suffix('*').unwrap_or(pattern))
        || pattern.parse::<std::net::IpAddr>().is_ok()
    {
        return Err(
            Status::BadValue.because(format!("{}: write an interface's name, such as eth0 or eth*", shown(pattern)))
        );
    }
    Ok(Test::Interface(role, pattern.into()))
}

fn account(words: &mut Words, kind: &str, find: impl Fn(&str) -> Option<u32>) -> Result<u32, Refusal> {
    let word = words.require(&format!("a {kind}"))?;
    let id = word.parse().ok().or_else(|| find(word)).filter(|&id| id != u32::MAX);
    id.ok_or_else(|| {
        Status::BadValue.because(format!("{}: unknown {kind}; check the name or write its number", shown(word)))
    })
}
