//! Commands, and the formats in which they come back.

use std::net::IpAddr;

use dummynet_model::matcher::CountedRule;
use ipfw::protocol::PipeStats;
use ipfw::{Command, Files, Names, NumericOnly, RuleText, listing};

struct Known;

impl Names for Known {
    fn host(&self, name: &str) -> Vec<IpAddr> {
        if name == "xyz" { vec!["10.0.0.5".parse().unwrap(), "fd00::5".parse().unwrap()] } else { vec![] }
    }

    fn service(&self, name: &str) -> Option<u16> {
        [("http", 80), ("ftp-data", 20)].iter().find(|pair| pair.0 == name).map(|pair| pair.1)
    }
}

fn rule(text: &str, names: &dyn Names) -> dummynet_model::rule::Rule {
    let Ok(Command::Add { rule, .. }) = Command::parse(&format!("add {text}"), names, &Files::default()) else {
        panic!("{text}")
    };
    rule
}

#[test]
fn rules_come_back_in_normal_form() {
    let table = [
        ("pass all from any to any", "allow ip from any to any"),
        ("pipe 1 in", "pipe 1 ip from any to any in"),
        (
            "pipe 10000 in src-ip xyz src-port 22, http sliver 50",
            "pipe 10000 ip from any to any in src-ip 10.0.0.5,fd00::5 src-port 22,80 sliver 50",
        ),
        (
            "drop udp from any ftp-data to 10.1.2.3/24 53,1000-2000 out",
            "deny udp from any 20 to 10.1.2.0/24 dst-port 53,1000-2000 out",
        ),
        ("skipto tablearg lookup jail 1", "skipto tablearg ip from any to any lookup sliver 1"),
        (
            "count out proto 17 { src-port 1 or dst-port 1 } // service 1",
            "count ip from any to any out proto udp { src-port 1 or dst-port 1 } // service 1",
        ),
    ];
    for (written, normal) in table {
        assert_eq!(RuleText(&rule(written, &Known)).to_string(), normal);
        assert_eq!(rule(normal, &NumericOnly), rule(written, &Known));
    }
}

#[test]
fn number_and_verb_may_be_swapped() {
    for pair in [["pipe 1 show", "pipe show 1"], ["100 add allow", "add 100 allow"], ["table 1 list", "table list 1"]] {
        let [one, other] = pair.map(|line| Command::parse(line, &Known, &Files::default()).unwrap());
        assert_eq!(one, other);
    }
}

#[test]
fn refusals_have_the_statuses_of_the_original() {
    let table = [
        ("", 64, "the command ends too soon"),
        ("frobnicate", 64, "frobnicate: unknown command"),
        ("delete", 64, "the command ends too soon: expected a rule number"),
        ("flush now", 64, "now: one word too many"),
        ("add allow keep-state", 64, "keep-state: unknown rule option"),
        ("add allow { in", 64, "the command ends too soon"),
        ("add skipto tablearg in", 64, "tablearg: the rule looks nothing up"),
        ("add nat 1", 65, "nat: unknown action"),
        ("add allow dst-port 70000", 65, "70000: expected a service name or a port from 0 to 65535"),
        ("add allow dst-port 90-80", 65, "90-80: the range runs backwards; write 80-90"),
        ("add allow dst-ip 10.0.0.0/33", 65, "10.0.0.0/33: not an address"),
        ("add allow dst-ip 10.1", 65, "10.1: not an address"),
        ("add allow dst-ip nowhere", 68, "nowhere: unknown host"),
        ("pipe 0 config", 65, "0: expected a pipe number"),
        ("pipe 1 config colour red", 65, "colour: unknown option"),
        ("table 128 list", 65, "128: expected a table number"),
    ];
    for (line, status, start) in table {
        let refusal = Command::parse(line, &Known, &Files::default()).unwrap_err();
        assert!(refusal.status == status && refusal.message.starts_with(start), "{line}: {refusal:?}");
    }
}

#[test]
fn show_aligns_counters_to_the_widest() {
    let (first, last) = (CountedRule::new(rule("pipe 1", &Known)), CountedRule::new(rule("allow", &Known)));
    first.count(13, 13_000);
    assert_eq!(
        listing::rules(&[(100, &first), (65_535, &last)], true),
        "00100 13 13000 pipe 1 ip from any to any\n65535  0     0 allow ip from any to any\n"
    );
}

#[test]
fn pipes_are_shown_as_the_original_shows_them() {
    let table = [
        ("bw 1Mbit/s delay 20 plr 0.1", "00001:   1.000 Mbit/s   20 ms burst 0 \nq131073  50 sl.plr 0.100000"),
        ("bw 256000 queue 3000B", "00001: 256.000 Kbit/s    0 ms burst 0 \nq131073 3000 B"),
        ("bw 0 delay 12.5 queue 64K", "00001: unlimited      12.5 ms burst 0 \nq131073 64 KB"),
    ];
    let rest = " 0 flows (1 buckets) sched 65537 weight 0 lmax 0 pri 0 droptail\n \
                sched 65537 type FIFO flags 0x0 0 buckets 0 active\n";
    for (options, start) in table {
        let Ok(Command::PipeConfig(number, config)) =
            Command::parse(&format!("pipe 1 config {options}"), &Known, &Files::default())
        else {
            panic!("{options}")
        };
        assert_eq!(listing::pipe(number, &config, &PipeStats::default()), format!("{start}{rest}"));
    }
}
