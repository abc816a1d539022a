mod admin;
mod real_queues;
mod shares;
mod spill;
mod workers;

use dummynet_model::SECOND;
use dummynet_model::matcher::{CountedRule, Rules, Tables};
use ipfw::protocol::PipeStats;
use ipfw::{Command, Files, NumericOnly};

use super::*;
use crate::control::tests::updates_of;
use crate::packets::core::batch::Receipt;
use crate::packets::core::frame::tests::{PLAIN, Sample};
use dummynet_model::MILLISECOND;

const MS: Nanos = MILLISECOND;

/// Gives `owner` one pipe, the second of its block, for all of its packets.
fn add_link(emulator: &mut Emulator, owner: OwnerId, options: &str) -> PipeId {
    add_link_with_files(emulator, owner, options, &Files::default())
}

fn add_link_with_files(emulator: &mut Emulator, owner: OwnerId, options: &str, files: &Files) -> PipeId {
    let id = if owner == ADMIN { Space::Admin } else { Space::Slivers }.id(owner * 10_000 + 1);
    emulator.apply(new_pipe(id, options, files));
    emulator.apply(new_rules(owner, &[format!("pipe {}", id.number)]));
    id
}

fn new_pipe(id: PipeId, options: &str, files: &Files) -> Update {
    let config = ipfw::parse_link_options(&options.split(' ').collect::<Vec<_>>(), files).unwrap();
    Update::Pipe { id, built: BuiltPipe::new(config, 0, Cue::default()).into(), is_new: true }
}

fn new_rules(owner: OwnerId, rules: &[String]) -> Update {
    let parse = |rule| match Command::parse(&format!("add {rule}"), &NumericOnly, &Files::default()) {
        Ok(Command::Add { rule, .. }) => CountedRule::new(rule),
        _ => panic!("{rule}"),
    };
    let rules = Rules::from([(1, rules.iter().map(parse).collect())]);
    Update::Rules(owner, Some(Matcher::whole(&rules, &Tables::new()).into()))
}

/// Packets of 1000 IP bytes, marked with their owner.
fn offer(emulator: &mut Emulator, owner: OwnerId, flags: u32, packets: usize) {
    let (mut record, bytes) = Sample { payload: 960, ..PLAIN }.intercepted();
    (record.sliver, record.charged_to, record.origin.mark) = (owner, owner, owner);
    record.origin.flags |= flags;
    record.at = emulator.clock;
    (0..packets).for_each(|_| emulator.handle_record(&record, &bytes));
}

/// Sends all that is due at `now`, and returns the owners.
fn send(emulator: &mut Emulator, now: Nanos) -> Vec<OwnerId> {
    let mut owners = Vec::new();
    emulator.run_until(now);
    while emulator.has_due() {
        emulator.start_round();
        emulator.run_until(now);
        owners.extend(emulator.start_batch(now).map(|(origin, ..)| origin.mark));
        let sent = emulator.finish_batch(now, now, 0);
        emulator.settle(sent, Receipt::Prompt);
    }
    owners
}

/// Runs the administrator's commands on an emulator.
fn configured(commands: &str) -> Emulator {
    let mut emulator = Emulator::default();
    updates_of(&[commands]).into_iter().flatten().for_each(|update| emulator.apply(update));
    emulator
}

/// Builds a packet of 1000 IP bytes, outbound from this port, with which it is also marked.
fn from_port(port: u16) -> (Record, Vec<u8>) {
    let (mut record, bytes) = Sample { payload: 960, ..PLAIN }.intercepted();
    (record.local_port, record.origin.mark) = (port, port.into());
    (record, bytes)
}

fn offer_from(emulator: &mut Emulator, port: u16, packets: usize) {
    let (record, bytes) = from_port(port);
    (0..packets).for_each(|_| emulator.handle_record(&Record { at: emulator.clock, ..record }, &bytes));
}

/// Runs until `end` or until nothing is left, and returns each departure's time and mark.
fn departures(emulator: &mut Emulator, end: Nanos) -> Vec<(Nanos, u32)> {
    let (mut all, mut next) = (Vec::new(), Some(emulator.clock));
    while let Some(now) = next.filter(|&now| now <= end) {
        all.extend(send(emulator, now).into_iter().map(|mark| (now, mark)));
        next = emulator.next_deadline();
    }
    all
}

fn limit(emulator: &mut Emulator, owner: OwnerId, memory: u64, rate: u32) {
    emulator.apply(Update::Quota(owner, Quota { memory, rate: rate.try_into().ok(), ..Quota::default() }));
}

fn stats(emulator: &mut Emulator, id: PipeId) -> PipeStats {
    emulator.counters(id).unwrap().into_stats(0)
}

#[test]
fn outbound_crosses_the_slivers_pipe_first_and_inbound_the_administrators() {
    for (flags, entered) in [(0, [1, 0]), (Origin::INBOUND, [0, 1])] {
        let mut emulator = Emulator::default();
        let pipes = [add_link(&mut emulator, 5, "delay 10"), add_link(&mut emulator, ADMIN, "delay 30")];
        offer(&mut emulator, 5, flags, 1);
        assert_eq!(pipes.map(|id| stats(&mut emulator, id).totals.packets), entered);
        // However late the thread comes to it, the second pipe starts from the modelled time.
        assert!(send(&mut emulator, 40 * MS - 1).is_empty());
        assert_eq!(send(&mut emulator, 40 * MS), [5]);
        assert_eq!(pipes.map(|id| stats(&mut emulator, id).delivered), [1, 1]);
        assert!(emulator.store.is_empty());
    }
}

#[test]
fn one_owners_backlog_does_not_hold_up_another() {
    let mut emulator = Emulator::default();
    for (owner, packets) in [(1, 1000), (2, 2)] {
        add_link(&mut emulator, owner, "delay 1");
        offer(&mut emulator, owner, 0, packets);
    }
    assert_eq!(send(&mut emulator, MS)[..5], [1, 2, 1, 2, 1]);
}

#[test]
fn what_the_machine_does_is_counted_apart_from_the_model() {
    let mut emulator = Emulator::default();
    let id = add_link(&mut emulator, 1, "bw 40Kbit/s queue 2");
    offer(&mut emulator, 1, 0, 5);
    // Due at 200, 400 and 600 ms: too late, late, and on time.
    assert_eq!(send(&mut emulator, 600 * MS), [1, 1]);
    let stats = stats(&mut emulator, id);
    assert_eq!((stats.totals.drops.queue, stats.overload_drops, stats.delivered, stats.late), (2, 1, 2, 1));
    assert_eq!((stats.lateness_us.max, emulator.take_moved(RulesetName::Slivers)), (200_000, vec![id.number]));
    assert!(emulator.store.is_empty() && emulator.take_moved(RulesetName::Slivers).is_empty());
}

#[test]
fn what_waits_in_the_kernels_backlog_is_late_and_what_that_drops_is_an_overload_drop() {
    let mut emulator = Emulator::default();
    let id = add_link(&mut emulator, 1, "delay 1");
    offer(&mut emulator, 1, 0, 3);
    emulator.run_until(MS);
    assert_eq!(emulator.start_batch(MS).count(), 3);
    assert_eq!(emulator.finish_batch(MS, MS, 0), 3);
    emulator.settle(2, Receipt::Delayed(6 * MS));
    emulator.settle(1, Receipt::Lost);
    let stats = stats(&mut emulator, id);
    assert_eq!((stats.delivered, stats.late, stats.lateness_us.max, stats.overload_drops), (2, 2, 5000, 1));
}

#[test]
fn a_send_that_the_kernel_refuses_is_an_overload_drop() {
    let mut emulator = Emulator::default();
    let id = add_link(&mut emulator, 1, "delay 1");
    offer(&mut emulator, 1, 0, 3);
    emulator.run_until(MS);
    assert_eq!(emulator.start_batch(MS).count(), 3);
    let sent = emulator.finish_batch(MS, MS, 0b010);
    emulator.settle(sent, Receipt::Prompt);
    let stats = stats(&mut emulator, id);
    assert_eq!((stats.delivered, stats.overload_drops), (2, 1));
}

#[test]
fn an_owner_past_its_memory_loses_only_its_own_packets() {
    let mut emulator = Emulator::default();
    let pipes = [1, 2].map(|owner| add_link(&mut emulator, owner, "delay 1s"));
    limit(&mut emulator, 1, 1 << 20, 0);
    offer(&mut emulator, 1, 0, 3000);
    offer(&mut emulator, 2, 0, 10);
    let [greedy, modest] = pipes.map(|id| stats(&mut emulator, id));
    assert!((700..1048).contains(&greedy.totals.packets));
    assert_eq!((greedy.totals.packets + greedy.overload_drops, modest.overload_drops), (3000, 0));
    assert_eq!(greedy.quota_drops, greedy.overload_drops);
    send(&mut emulator, SECOND);
    assert!(emulator.store.is_empty());
}

#[test]
fn a_deleted_pipe_lets_its_packets_go() {
    let mut emulator = Emulator::default();
    let id = add_link(&mut emulator, 1, "bw 1bit/s delay 1s");
    offer(&mut emulator, 1, 0, 20);
    emulator.apply(Update::DeletePipe(id));
    assert_eq!(send(&mut emulator, SECOND).len(), 20);
    assert!(emulator.store.is_empty() && emulator.next_deadline().is_none());
}

#[test]
fn copies_made_in_two_pipes_all_leave_and_free_their_packet() {
    let mut emulator = Emulator::default();
    add_link(&mut emulator, 5, "bw 10Mbit/s duplicate 1");
    add_link(&mut emulator, ADMIN, "duplicate 1 corrupt 0.5");
    offer(&mut emulator, 5, 0, 10);
    assert_eq!(send(&mut emulator, 50 * MS).len(), 40);
    assert!(emulator.store.is_empty());
}

#[test]
fn however_many_fill_the_nodes_memory_there_is_room_for_one_more() {
    let mut emulator = Emulator::default();
    emulator.apply(Update::NodeMemory(4 << 20));
    for owner in 1..=8 {
        let id = add_link(&mut emulator, owner, "delay 1s");
        offer(&mut emulator, owner, 0, 3000);
        let stats = stats(&mut emulator, id);
        assert!(stats.totals.packets > 0 && stats.overload_drops > 0 && stats.quota_drops == 0, "{owner}: {stats:?}");
    }
    assert!(emulator.usage().held_bytes.values().sum::<u64>() <= 4 << 20);
}

#[test]
fn copies_count_against_the_packet_rate() {
    for options in ["delay 1", "delay 1 duplicate 1"] {
        let mut emulator = Emulator::default();
        let id = add_link(&mut emulator, 1, options);
        limit(&mut emulator, 1, 1 << 30, 1000);
        let (mut record, bytes) = PLAIN.intercepted();
        (record.sliver, record.charged_to) = (1, 1);
        let mut sent = 0;
        for step in 0..50_000 {
            record.at = step * SECOND / 5000;
            emulator.handle_record(&record, &bytes);
            sent += send(&mut emulator, record.at).len();
        }
        // Ten seconds, and a tenth for the burst.
        assert!((10_090..=10_102).contains(&sent), "{options}: {sent}");
        assert!(stats(&mut emulator, id).quota_drops >= 39_000);
    }
}

#[test]
fn a_pipe_that_lets_go_of_a_great_deal_at_once_holds_nobody_else_up() {
    let change = |options: &str| {
        let config = ipfw::parse_link_options(&options.split(' ').collect::<Vec<_>>(), &Files::default()).unwrap();
        move |id| Update::Pipe { id, built: BuiltPipe::new(config.clone(), 0, Cue::default()).into(), is_new: false }
    };
    let table: [(&str, &dyn Fn(PipeId) -> Update); 4] = [
        ("delay 1s", &Update::DeletePipe),
        ("bw 1bit/s queue 100000", &Update::DeletePipe),
        ("bw 1bit/s queue 100000", &change("bw 1000Gbit/s")),
        ("delay 0.5", &change("delay 0.5")),
    ];
    for (options, update) in table {
        let mut emulator = Emulator::default();
        let id = add_link(&mut emulator, 1, options);
        add_link(&mut emulator, 2, "delay 1");
        offer(&mut emulator, 1, 0, 100_000);
        offer(&mut emulator, 2, 0, 1);
        emulator.apply(update(id));
        emulator.run_until(MS);
        let mut first_round = Vec::from_iter(std::iter::from_fn(|| emulator.outbox.pop()));
        assert!(
            first_round.len() < 2000 && first_round[..2].iter().any(|due| emulator.store[due.span].owner() == 2),
            "{options}"
        );
        assert_eq!(first_round.len() + send(&mut emulator, 2 * MS).len(), 100_001, "{options}");
        first_round.drain(..).for_each(|due| emulator.store.release(due.span));
        assert!(emulator.store.is_empty());
        assert_eq!(emulator.take_crowding().collect::<Vec<_>>(), [(1, true), (1, false)], "{options}");
    }
}
