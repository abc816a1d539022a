//! The administrator's rules, queues, entries and handlers, from their commands to the packets' times.

use std::sync::mpsc;

use dummynet_model::protocol::{ICMP, IGMP, IPV4};

use super::*;
use crate::packets::Notice;

const EVER: Nanos = Nanos::MAX;

fn times_ms(emulator: &mut Emulator) -> Vec<Nanos> {
    let times = departures(emulator, EVER).into_iter().map(|(time, _)| time / MS).collect();
    assert!(emulator.store.is_empty());
    times
}

#[test]
fn rules_pick_the_pipes() {
    const PIPES: &str = "pipe 1 config delay 1; pipe 2 config delay 10; pipe 3 config delay 100";
    let table: [(&str, &[Nanos]); 13] = [
        ("add pipe 1; add pipe 2", &[1]),
        ("disable one_pass; add 5 pipe 1; add 5 pipe 2; add pipe 1; add allow; add pipe 3", &[12]),
        ("disable one_pass; add pipe 1; add deny", &[]),
        ("add skipto 300 tcp from any to any; add pipe 1; add pipe 2", &[10]),
        ("add pipe 1 ip from not 10.0.0.1 to any; add pipe 2 { in or not proto udp }", &[10]),
        ("table 1 add 10.0.0.0/8 1; table 1 add 10.0.0.0/30 3; add pipe tablearg ip from table(1) to any", &[100]),
        ("table 1 add 10.0.0.2 7; add pipe 1 ip from any to table(1,8); add pipe 2 ip from any to table(1,7)", &[10]),
        ("table 2 add 80 300; add skipto tablearg lookup dst-port 2; add pipe 1; add pipe 3", &[100]),
        ("add pipe 1 ip from any to me; add pipe 2 ip4 from me to any", &[10]),
        ("add pipe 1 via eth1; add pipe 1 xmit eth1; add pipe 2 recv eth1 via eth*", &[10]),
        ("add pipe 1 uid 0; add pipe 1 not gid 8; add pipe 2 uid 7", &[10]),
        ("add pipe 9", &[]),
        ("queue 1 config pipe 9; add queue 1", &[]),
    ];
    for (rules, expected) in table {
        let mut emulator = configured(&format!("{PIPES}; {rules}"));
        let names = [(1, "eth1".into()), (2, "eth2".into())].into_iter().collect();
        emulator.apply(Update::Surroundings(Surroundings {
            names,
            addresses: [[10, 0, 0, 1].into()].into_iter().collect(),
            ..Surroundings::default()
        }));
        let (mut record, bytes) = from_port(1);
        (record.came_by, record.origin.ifindex, record.uid_plus_one, record.gid_plus_one) = (1, 2, 8, 9);
        emulator.handle_record(&record, &bytes);
        assert_eq!(times_ms(&mut emulator), expected, "{rules}");
    }
}

#[test]
fn chance_falls_on_each_segment_of_an_offloaded_packet() {
    let mut emulator = configured("pipe 1 config delay 1; add prob 0.25 deny; add pipe 1");
    let (record, bytes) = Sample { payload: 10_000, gso_size: 100, ..PLAIN }.intercepted();
    (0..40).for_each(|_| emulator.handle_record(&record, &bytes));
    // Nine deviations each way.
    let passed = stats(&mut emulator, Space::Admin.id(1)).totals.packets;
    assert!((2750..3250).contains(&passed), "{passed}");
}

#[test]
fn a_cascade_is_bounded_in_length_and_in_copies() {
    for (options, rules, most_delivered) in [("delay 1", 65, 0), ("duplicate 1", 60, 40_000)] {
        let mut emulator =
            configured(&format!("disable one_pass; pipe 1 config {options}{}", "; add pipe 1".repeat(rules)));
        offer_from(&mut emulator, 1, 1);
        assert!(times_ms(&mut emulator).len() <= most_delivered);
        assert!(stats(&mut emulator, Space::Admin.id(1)).overload_drops > 0);
    }
}

/// Ports 1, 2 and 3 go to the queues of their numbers, on a link that sends a packet in each millisecond.
fn with_queues(settings: &str) -> String {
    let rules = (1..=3).map(|port| format!("queue {port} config pipe 1 queue 1000; add queue {port} src-port {port};"));
    format!("pipe 1 config bw 8Mbit/s plr 1 queue 1; {} {settings}", String::from_iter(rules))
}

fn shares(sent: &[(Nanos, u32)]) -> [usize; 3] {
    [1, 2, 3].map(|port| sent.iter().filter(|sent| sent.1 == port).count())
}

#[test]
fn queues_share_a_link_as_their_scheduler_says() {
    const WEIGHTS: &str = "queue 2 config weight 2 pri 1 queue 1000; queue 3 config weight 7 pri 1 queue 1000";
    let table = [
        ("wf2q+", [60, 120, 420], 1),
        ("qfq", [60, 120, 420], 1),
        ("rr", [60, 120, 420], 7),
        ("prio", [500, 22, 78], 7),
        ("fifo", [500, 100, 0], 0),
    ];
    for (kind, expected, slack) in table {
        let mut emulator = configured(&with_queues(&format!("{WEIGHTS}; sched 1 config type {kind}")));
        for port in 1..=3 {
            emulator.run_until(port.into());
            offer_from(&mut emulator, port, 500);
        }
        let sent = departures(&mut emulator, EVER);
        assert_eq!((sent.len(), sent[1499].0 / MS), (1500, 1500), "{kind} leaves the link idle");
        let shares = shares(&sent[..600]);
        assert!(
            shares.iter().zip(expected).all(|(share, expected)| share.abs_diff(expected) <= slack),
            "{kind}: {shares:?}"
        );
    }
}

/// The example of Bennett and Zhang's paper, in which plain WFQ would send ten of the heavy flow's in a row.
#[test]
fn wf2q_never_lets_a_flow_run_ahead_of_its_share() {
    let mut emulator =
        configured(&with_queues("queue 1 config weight 10; queue 2 config mask src-port 0xffff; add queue 2"));
    offer_from(&mut emulator, 3, 1);
    offer_from(&mut emulator, 1, 11);
    (100..110).for_each(|port| offer_from(&mut emulator, port, 2));
    let heavy: Vec<_> = departures(&mut emulator, EVER)[1..21].iter().map(|sent| sent.1 == 1).collect();
    assert!(heavy.chunks(2).all(|pair| pair[0] != pair[1]), "{heavy:?}");
}

#[test]
fn a_mask_gives_each_flow_a_pipe_or_a_share() {
    let table: [(&str, &[Nanos]); 4] = [
        ("pipe 1 config bw 8Mbit/s queue 1; add pipe 1", &[1, 2]),
        ("pipe 1 config bw 8Mbit/s queue 1 mask src-port 0xffff; add pipe 1", &[1, 1, 1, 2, 2, 2]),
        ("pipe 1 config bw 8Mbit/s queue 1 mask src-port 2; add pipe 1", &[1, 1, 2, 2]),
        ("pipe 1 config bw 8Mbit/s; queue 1 config pipe 1 queue 1 mask src-port 0xffff; add queue 1", &[1, 2, 3, 4]),
    ];
    for (commands, expected) in table {
        let mut emulator = configured(commands);
        (1..=3).for_each(|port| offer_from(&mut emulator, port, 3));
        assert_eq!(times_ms(&mut emulator), expected, "{commands}");
        let flows = [Space::Admin, Space::Sched].map(|space| emulator.flows(space.id(1))).concat();
        let [packets, drops] = [|flow: &FlowReport| flow.packets, |flow: &FlowReport| flow.drops]
            .map(|count| flows.iter().map(count).sum::<u64>());
        assert_eq!((packets, drops), (9, 9 - expected.len() as u64));
    }
}

#[test]
fn past_the_most_flows_a_new_one_is_dropped_until_another_is_empty() {
    let mut emulator = configured("pipe 1 config delay 1 mask all; add pipe 1");
    (0..9000).for_each(|port| offer_from(&mut emulator, port, 1));
    assert_eq!(times_ms(&mut emulator).len(), 8192);
    (10_000..11_000).for_each(|port| offer_from(&mut emulator, port, 1));
    assert_eq!(times_ms(&mut emulator).len(), 1000);
    let stats = stats(&mut emulator, Space::Admin.id(1));
    assert_eq!((stats.totals.packets, stats.overload_drops), (9192, 808));
}

#[test]
fn no_change_loses_what_queues_and_flows_hold() {
    let changes = [
        "pipe 1 config bw 80Mbit/s",
        "sched 1 config type prio",
        "sched 1 config type fq_codel target 1s",
        "sched 1 config mask all",
        "queue 2 delete",
        "queue 2 config mask all red 1/500/600/1",
        "pipe 2 config bw 80Mbit/s",
        "pipe flush",
    ];
    for change in changes {
        let set_up = with_queues("pipe 2 config bw 8Mbit/s mask src-port 0xffff; add pipe 2");
        let (mut emulator, mut batches) = (Emulator::default(), updates_of(&[&set_up, change]).into_iter());
        batches.next().into_iter().flatten().for_each(|update| emulator.apply(update));
        (1..=5).for_each(|port| offer_from(&mut emulator, port, 40));
        let before = departures(&mut emulator, 10 * MS).len();
        batches.flatten().for_each(|update| emulator.apply(update));
        assert_eq!(before + times_ms(&mut emulator).len(), 200, "{change}");
    }
}

/// Builds a packet that is forwarded from 192.168.120.104 to 129.6.51.105. `rest` follows the IP header.
fn forwarded(protocol: u8, class: u8, rest: &[u8]) -> (Record, Vec<u8>) {
    let header = [
        0x45,
        class << 2,
        0,
        20 + rest.len() as u8,
        0,
        0,
        0,
        0,
        64,
        protocol,
        0,
        0,
        192,
        168,
        120,
        104,
        129,
        6,
        51,
        105,
    ];
    let origin = Origin { flags: Origin::INBOUND | Origin::TRANSIT, ..Origin::default() };
    (Record { origin, network: 0, transport: 20, protocol, ..Record::default() }, [&header, rest].concat())
}

/// Checks the entries' ranking. Each is given the delay of its place, and is added ahead of those that it must win
/// over.
fn assert_ranked(entries: &[String], (record, bytes): &(Record, Vec<u8>)) {
    for first in 0..entries.len() {
        let lines = entries
            .iter()
            .enumerate()
            .skip(first)
            .map(|(place, entry)| format!("entry add {entry} delay {}", place + 1));
        let mut emulator = configured(&Vec::from_iter(lines).join(";"));
        (0..2).for_each(|_| emulator.handle_record(record, bytes));
        assert_eq!(times_ms(&mut emulator), [first as Nanos + 1; 2], "{}", entries[first]);
    }
}

#[test]
fn entries_rank_as_in_the_nist_net_paper() {
    let table = [
        "icmp from S to D type 8",
        "icmp from S to D",
        "icmp from any to D type 8",
        "icmp from S to any type 8",
        "from S to D",
        "icmp from any to D",
        "icmp from S to any",
        "icmp from any to any",
        "from any to D",
        "from S to any",
        "from any to 129.6.51.0/24",
        "from any to 129.6.0.0/16",
        "from any to 129.0.0.0/8",
        "from any to any",
    ];
    let entries = table.map(|entry| entry.replace('S', "192.168.120.104").replace('D', "129.6.51.105"));
    assert_ranked(&entries, &forwarded(ICMP, 0, &[8, 0, 0, 0]));
}

#[test]
fn entries_and_rules_see_inside_a_packet() {
    let inner = forwarded(ICMP, 0, &[]).1;
    let table = [
        (forwarded(ICMP, 46, &[3, 4, 0, 0]), "icmp from any to any", ["dscp ef", "dscp af11"], "dscp ef"),
        (
            forwarded(ICMP, 0, &[3, 4, 0, 0]),
            "icmp from any to any",
            ["type 3 code 4", "type 3 code 0"],
            "icmptypes 3 icmpcodes 4",
        ),
        (
            forwarded(IGMP, 0, &[0x16, 0, 0, 0, 239, 1, 2, 3]),
            "igmp from any to any",
            ["group 239.1.0.0/16", "group 239.1.2.4"],
            "group 239.1.2.3",
        ),
        (
            forwarded(IGMP, 0, &[0x22, 0, 0, 0, 0, 0, 0, 1, 4, 0, 0, 0, 239, 1, 2, 3]),
            "igmp from any to any",
            ["type 0x22 group 239.1.2.3", "type 0x16"],
            "igmptypes 34",
        ),
        (
            forwarded(IPV4, 0, &inner),
            "ipip from any to any",
            ["inner-dst 129.6.0.0/16", "inner-src 129.6.51.105"],
            "inner-src 192.168.120.104",
        ),
    ];
    for ((record, bytes), start, [fits, misses], rule) in table {
        let mut emulator = configured(&format!(
            "entry add {start} {fits} delay 1; entry add {start} {misses} delay 2; entry add from ::/0 to any delay 4; pipe 1 config delay 10; add pipe 1 {rule}"
        ));
        emulator.handle_record(&record, &bytes);
        emulator
            .handle_record(&Record { origin: Origin { flags: Origin::INBOUND, ..record.origin }, ..record }, &bytes);
        assert_eq!(times_ms(&mut emulator), [10, 11], "{fits}");
    }
}

fn with_handler(is_ahead: bool) -> (Emulator, mpsc::Receiver<Notice>) {
    let (mut emulator, (notices, heard)) =
        (configured("pipe 1 config delay 1; add handler 1; add pipe 1"), mpsc::sync_channel(10));
    assert!(emulator.attach(1, Attachment { notices, timeout: 100 * MS, snap_bytes: 20, is_ahead }));
    (emulator, heard)
}

#[test]
fn a_handler_decides_each_fate_and_its_own_time_is_not_added() {
    for is_ahead in [false, true] {
        let (mut emulator, heard) = with_handler(is_ahead);
        let rulings = [(1, 30), (0, 0), (2, 20)].map(|(copies, ms)| HandlerVerdict { copies, delay: ms * MS });
        rulings
            .into_iter()
            .filter(|_| is_ahead)
            .for_each(|verdict| emulator.apply(Update::HandlerVerdict(1, None, verdict)));
        (1..=3).for_each(|port| offer_from(&mut emulator, port, 1));
        emulator.run_until(5 * MS);
        for (notice, verdict) in heard.try_iter().zip(rulings) {
            if let Notice::Packet { id, bytes: 1000, .. } = notice {
                emulator.apply(Update::HandlerVerdict(1, Some(id), verdict));
            }
        }
        assert_eq!(departures(&mut emulator, EVER), [(21 * MS, 3), (21 * MS, 3), (31 * MS, 1)]);
        assert!(emulator.store.is_empty());
    }
}

#[test]
fn a_handler_that_is_slow_flooded_or_gone_fails_open_in_order() {
    for (packets, detaches, first_ms) in [(3, false, 101), (30, false, 1), (3, true, 1)] {
        let (mut emulator, _heard) = with_handler(false);
        (0..packets).for_each(|port| offer_from(&mut emulator, port, 1));
        if detaches {
            emulator.apply(Update::Detach(1));
        }
        assert_eq!(
            departures(&mut emulator, EVER),
            Vec::from_iter((0..packets).map(|port| (first_ms * MS, port.into())))
        );
        let now = emulator.clock / MS;
        offer_from(&mut emulator, 1, 1);
        assert_eq!(
            (times_ms(&mut emulator), emulator.handler_counts()[0].1.undecided),
            (vec![now + 1], u64::from(packets) + 1)
        );
    }
}
