//! Batches, from their commands to the plan that they make.

use dummynet_model::masks::FlowReport;
use dummynet_model::matcher::Verdict;
use dummynet_model::trace::Cue;
use dummynet_model::{Direction, Flow, Ports, protocol};
use ipfw::Refusal;
use ipfw::protocol::{Batch, PipeStats, RulesetName};
use ipfw::script::Script;

use super::draft::{Draft, StatsSource};
use super::plan::Plan;
use super::prebuilt::Prebuilt;
use super::ruleset::Ruleset;
use crate::kernel::Fitness;
use crate::packets::{BuiltPipe, HandlerCounts, PipeId, Update};

/// A node without traffic, whose interfaces are eth0, with an address, eth1 and eth2.
struct Idle;

impl StatsSource for Idle {
    fn stats(&self, pipes: &[PipeId]) -> Vec<PipeStats> {
        vec![PipeStats::default(); pipes.len()]
    }

    fn flows(&self, pipes: &[PipeId]) -> Vec<Vec<FlowReport>> {
        vec![Vec::new(); pipes.len()]
    }

    fn handlers(&self) -> Vec<(u8, HandlerCounts)> {
        Vec::new()
    }

    fn unseen(&self) -> u64 {
        0
    }

    fn spill(&self) -> String {
        String::new()
    }

    fn fitness(&self, interface: &str) -> Option<Fitness> {
        [("eth0", Fitness::HasAddress), ("eth1", Fitness::Fit), ("eth2", Fitness::Fit)]
            .iter()
            .find(|pair| pair.0 == interface)
            .map(|pair| pair.1)
    }

    fn unix_at_zero(&self) -> i64 {
        0
    }
}

/// What the administrator's commands ask of the packet thread.
pub(crate) fn updates_of(batches: &[&str]) -> Vec<Vec<Update>> {
    let mut ruleset = Ruleset::new(RulesetName::Admin);
    batches.iter().map(|lines| run(&mut ruleset, false, lines).unwrap().1.updates).collect()
}

fn run(ruleset: &mut Ruleset, replace: bool, lines: &str) -> Result<(String, Plan), Refusal> {
    let commands = lines.split(';').map(Into::into).collect();
    run_batch(ruleset, &Batch { quiet: true, replace, ..Batch::new(ruleset.name, commands) })
}

fn run_batch(ruleset: &mut Ruleset, batch: &Batch) -> Result<(String, Plan), Refusal> {
    let planned = Draft::run(ruleset, batch, &Prebuilt::default(), &Idle).and_then(|effects| {
        let plan = Plan::new(ruleset, batch, &effects, 0, |_, config| {
            Ok(Some(BuiltPipe::new(config.clone(), 0, Cue::default())))
        })?;
        Ok((effects.output, plan))
    });
    ruleset.settle(planned.is_ok());
    planned
}

fn block(id: u32) -> String {
    let first = id * 10_000;
    format!(
        "sliver {id} config uid {first}; pipe {first} config delay 5 seed 1;\
         add {first} allow out dst-port 80 dst-ip 10.0.0.0/8 sliver {id};\
         add {first} pipe {first} out {{ dst-port 80,443 or src-port 22 }} sliver {id};\
         add {} allow sliver {id}; table 1 add {id} {first}",
        first + 1
    )
}

fn node(slivers: u32) -> String {
    let blocks: Vec<_> = (1..=slivers).map(block).collect();
    format!("add 1000 skipto tablearg lookup sliver 1; add 2000 allow; {}", blocks.join(";"))
}

fn with_slivers(slivers: u32) -> Ruleset {
    let mut ruleset = Ruleset::new(RulesetName::Slivers);
    run(&mut ruleset, true, &node(slivers)).unwrap();
    ruleset
}

fn outline(plan: &Plan) -> Vec<String> {
    let line = |update: &Update| match update {
        Update::Pipe { id, is_new, .. } => format!("{} {}", if *is_new { "new" } else { "change" }, id.number),
        Update::Counters(id, _) => format!("counters {}", id.number),
        Update::Rules(owner, matcher) => format!("{} {owner}", if matcher.is_some() { "rules" } else { "forget" }),
        Update::DeletePipe(id) => format!("delete {}", id.number),
        Update::Quota(owner, _) => format!("quota {owner}"),
        Update::NodeMemory(_) => "memory".into(),
        _ => "other".into(),
    };
    plan.updates.iter().map(line).collect()
}

#[test]
fn a_slivers_matcher_holds_its_own_block_and_decides_as_the_whole_ruleset_does() {
    let ruleset = with_slivers(300);
    let whole = dummynet_model::matcher::Matcher::whole(&ruleset.rules, &ruleset.tables);
    let own = ruleset.matcher(200).unwrap();
    assert_eq!(own.rules().count(), 3);
    let table = [
        (Direction::Out, "10.0.0.5", (1, 80), Verdict::Allow),
        (Direction::Out, "11.0.0.5", (1, 80), Verdict::Pipe(2_000_000)),
        (Direction::Out, "::a00:5", (1, 80), Verdict::Pipe(2_000_000)),
        (Direction::Out, "10.0.0.5", (22, 1), Verdict::Pipe(2_000_000)),
        (Direction::Out, "10.0.0.5", (1, 22), Verdict::Allow),
        (Direction::In, "11.0.0.5", (1, 80), Verdict::Allow),
    ];
    for (direction, address, (source, destination), verdict) in table {
        let (address, ports) = (address.parse().unwrap(), Some(Ports { source, destination }));
        let flow = Flow {
            run: None,
            of_guest: false,
            direction,
            protocol: protocol::TCP,
            source: address,
            destination: address,
            ports,
            sliver: Some(200),
        };
        assert_eq!([&own, &whole].map(|matcher| matcher.decide(&flow, |_| {})), [verdict; 2], "{flow:?}");
        assert_eq!(whole.decide(&Flow { sliver: None, ..flow }, |_| {}), Verdict::Allow);
    }
}

#[test]
fn a_change_touches_only_what_it_concerns() {
    let table = [
        (false, block(4), vec!["new 40000", "counters 40000", "rules 4"]),
        (false, "pipe 20000 config delay 6".into(), vec!["change 20000"]),
        (false, "pipe 20000 config delay 0".into(), vec!["change 20000", "rules 2"]),
        (false, "pipe 20000 config delay 5 seed 1".into(), vec!["change 20000"]),
        (false, "pipe 20000 delete; pipe 20000 config delay 5 seed 1".into(), vec!["new 20000", "counters 20000"]),
        (false, "pipe 20000 zero".into(), vec!["counters 20000"]),
        (false, "add 500 count".into(), vec!["rules 1", "rules 2", "rules 3"]),
        (true, node(3), vec![]),
        (true, node(2), vec!["forget 3", "delete 30000"]),
    ];
    for (replace, lines, expected) in table {
        assert_eq!(outline(&run(&mut with_slivers(3), replace, &lines).unwrap().1), expected, "{lines}");
    }
}

#[test]
fn a_refused_batch_changes_nothing() {
    let too_many = format!("add 10000 pipe 10000 sliver 1 dst-port {}", vec!["7"; 4097].join(","));
    let table = [
        ("add 20000 pipe 10000 sliver 2", 69, "pipe 10000 belongs to sliver 1"),
        ("add 20000 pipe 7", 69, "pipe 7 needs an owner"),
        ("sliver 9 config uid 10000", 69, "uid 10000 is sliver 1 already"),
        ("sliver 9 config cgroup 77; sliver 1 run 4 cgroup 77", 69, "cgroup 77 is sliver 9 already"),
        ("sliver 8 config interface veth1; sliver 9 config interface veth1", 69, "interface veth1 is sliver 8 already"),
        ("sliver 9 config interface lo", 65, "lo: expected the interface that leads to a container"),
        ("sliver 9 config uid 5 cgroup 6", 64, "cgroup: a sliver has one identity"),
        ("sliver 9 run 1 cgroup 6", 69, "sliver 9 does not exist"),
        ("sliver 1 run 1 delete", 69, "sliver 1 has no run 1"),
        ("delete 77", 69, "rule 77 does not exist"),
        ("zero 77", 69, "rule 77 does not exist"),
        ("pipe 77 delete", 1, "pipe 77 does not exist"),
        ("table 1 delete 77", 71, "table 1 has no entry 0.0.0.77/32"),
        (&too_many, 69, "the rules test 4"),
    ];
    let mut ruleset = with_slivers(2);
    let state = |ruleset: &mut Ruleset| run(ruleset, false, "list; pipe show; table 1 list; sliver list").unwrap().0;
    let before = state(&mut ruleset);
    for (line, status, start) in table {
        let refusal = run(&mut ruleset, false, &format!("{}; delete 20001; {line}", block(3))).err().unwrap();
        assert!(refusal.status == status && refusal.message.starts_with(start), "{refusal:?}");
        assert_eq!(state(&mut ruleset), before);
    }
}

#[test]
fn a_rule_that_is_renumbered_keeps_its_counters() {
    let mut ruleset = Ruleset::new(RulesetName::Admin);
    run(&mut ruleset, false, "add count in; add count out").unwrap();
    ruleset.rules.values().flatten().for_each(|rule| rule.count(0, 1, 40));
    assert_eq!(
        run(&mut ruleset, false, "flush; add 7 count out; add deny; show").unwrap().0,
        "00007 1 40 count ip from any to any out\n00107 0  0 deny ip from any to any\n65535 1 40 allow ip from any to any\n"
    );
}

#[test]
fn a_sliver_is_listed_with_its_runs_and_takes_them_along() {
    let mut ruleset = Ruleset::new(RulesetName::Slivers);
    let define =
        "sliver 1 config interface veth1 memory 1MB pps 500; sliver 2 config; sliver 2 run 7 cgroup 99; sliver list";
    let listed = "sliver 1 interface veth1 memory 1048576B pps 500\nsliver 2\nsliver 2 run 7 cgroup 99\n";
    assert_eq!(run(&mut ruleset, false, define).unwrap().0, listed);
    assert_eq!(run(&mut ruleset, false, "sliver 2 delete").unwrap().1.holders, [(ipfw::Identity::Cgroup(99), None)]);
}

const ADMINS: &str = "pipe 1 config delay 5; queue 1 config pipe 1 weight 10; queue 2 config sched 1 plr 0.5 mask src-port 0xffff;\
    pipe 2 config bw 1Mbit/s type prio; sched 3 config type fq_codel; table 5 add 10.0.0.0/8 2; table 5 add 80;\
    add 100 set 2 prob 0.5 pipe tablearg ip from table(5) to not me // it # stays; disable one_pass; spill config /a /b;\
    entry add tcp from 10.0.0.0/8 to any 80 delay 9 jitter 1 distribution t; wire 4 config eth1 eth0 vlan 7 SHARED delay 3";

fn admins() -> Ruleset {
    let (mut ruleset, files) = (Ruleset::new(RulesetName::Admin), [("t".into(), "1 2 3 7".into())].into());
    let batch = Batch { files, ..Batch::new(RulesetName::Admin, ADMINS.split(';').map(Into::into).collect()) };
    run_batch(&mut ruleset, &batch).unwrap();
    ruleset
}

fn output(ruleset: &mut Ruleset, lines: &str) -> String {
    run(ruleset, false, lines).unwrap().0
}

#[test]
fn queues_and_schedulers_are_shown_and_remembered_as_in_the_original() {
    let mut ruleset = admins();
    assert_eq!(
        output(&mut ruleset, "queue 1 config queue 50; queue 1 show; sched 1 show; pipe 9 show; table all list"),
        "q00001  50 sl. 0 flows (1 buckets) sched 1 weight 10 lmax 0 pri 0 droptail\n\
         00001: unlimited         5 ms burst 0 \n sched 1 type WF2Q+ flags 0x0 0 buckets 0 active\n   Children flowsets: 2 1 \n\
         ---table(5)---\n0.0.0.80/32 0\n10.0.0.0/8 2\n"
    );
    assert!(output(&mut ruleset, "pipe 2 config; sched 2 show").contains("type PRIO"));
    assert_eq!(output(&mut ruleset, "pipe flush; pipe show; queue show; sched show"), "");
}

#[test]
fn a_dump_makes_any_ruleset_the_same() {
    const SHOW: &str = "list; pipe show; queue show; sched show; table all list; entry show; wire show; dump";
    let (mut original, mut other) = (admins(), Ruleset::new(RulesetName::Admin));
    output(
        &mut other,
        "add deny; pipe 7 config; queue 7 config pipe 7; entry add from any to any; wire 1 config eth1 eth2; disable entries",
    );
    let Script { commands, files, .. } = Script::parse(&output(&mut original, "dump")).unwrap();
    run_batch(
        &mut other,
        &Batch { files, ..Batch::new(RulesetName::Admin, commands.into_iter().map(|line| line.1).collect()) },
    )
    .unwrap();
    assert_eq!(output(&mut other, SHOW), output(&mut original, SHOW));
}

#[test]
fn a_refused_batch_leaves_the_administrators_ruleset_too_as_it_was() {
    let table = [
        ("queue 9 config weight 1", 65, "queue 9 needs a link"),
        ("queue 9 delete", 1, "queue 9 does not exist"),
        ("pipe 1 config wifi 54; sched 1 config mask all", 65, "mask: wifi, trace and spill"),
        ("entry delete from any to any", 69, "there is no entry from any to any"),
        ("wire 5 config eth2 eth1", 69, "eth1 is an end of wire 4 already"),
        ("wire 5 config eth2 eth0", 69, "eth0: this machine has an address there"),
        ("wire 4 config eth1 eth9", 69, "eth9: there is no such interface"),
    ];
    let mut ruleset = admins();
    let before = output(&mut ruleset, "dump");
    for (line, status, start) in table {
        let refusal =
            run(&mut ruleset, false, &format!("entry flush; enable one_pass; queue 2 delete; {line}")).err().unwrap();
        assert!(refusal.status == status && refusal.message.starts_with(start), "{refusal:?}");
        assert_eq!(output(&mut ruleset, "dump"), before);
    }
}
