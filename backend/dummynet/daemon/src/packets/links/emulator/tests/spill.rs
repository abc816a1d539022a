//! Pipes that spill, on a real disk, with a clock that waits for it.

use std::time::Duration;

use super::*;
use crate::packets::core::frame::Frame;

const PIPE: PipeId = PipeId { space: Space::Admin, number: 1 };

/// Builds an emulator with so little memory that a spool keeps only two chunks ahead.
fn spilling(options: &str) -> Emulator {
    let mut emulator = configured(&format!("pipe 1 config {options}; add pipe 1"));
    limit(&mut emulator, ADMIN, 100 << 20, 0);
    emulator.store.accounts.charge(ADMIN, 50 << 20, 0);
    emulator.apply(Update::Disks(Disks::open(&[std::env::temp_dir(), std::env::temp_dir()]).unwrap()));
    emulator
}

/// Every packet's time, and its frame as it would be sent. Arrivals come each `gap`.
fn play(emulator: &mut Emulator, sample: &Sample, packets: u64, gap: Nanos) -> Vec<(Nanos, u32, Vec<u8>)> {
    let ((record, bytes), mut sent, mut offered) = (sample.intercepted(), Vec::new(), 0);
    while let Some(now) = emulator.next_deadline().into_iter().chain((offered < packets).then_some(offered * gap)).min()
    {
        while emulator.spills.values().any(|spill| spill.is_waiting_for_disk()) {
            std::thread::sleep(Duration::from_micros(100));
        }
        emulator.start_round();
        if offered < packets && now == offered * gap {
            emulator.handle_record(
                &Record { at: now, origin: Origin { mark: offered as u32, ..record.origin }, ..record },
                &bytes,
            );
            offered += 1;
        }
        emulator.run_until(now);
        while let Some(Due { span, due }) = emulator.outbox.pop() {
            let LinkPacket { frame, record, .. } = &emulator.store[span];
            let cut = |segment| Frame::ip_packet(frame, segment, &mut Vec::new()).concat();
            sent.extend(span.singly().map(|segment| (due, record.origin.mark, cut(segment))));
            emulator.store.release(span);
        }
    }
    sent
}

#[test]
fn spilling_changes_no_packets_time_or_bytes() {
    let (plain, offloaded) = (Sample { payload: 960, ..PLAIN }, Sample { payload: 9500, gso_size: 1000, ..PLAIN });
    let table = [
        ("bw 8Mbit/s queue 1000000", &plain, 12_000),
        ("bw 8Mbit/s queue 7000", &plain, 12_000),
        ("delay 3s", &plain, 12_000),
        ("bw 8Mbit/s queue 6MB delay 3s jitter 9ms overtake seed 1", &plain, 12_000),
        ("bw 8Mbit/s queue 1000000 delay 3s plr 0.1 duplicate 0.1 corrupt 0.1 seed 1", &offloaded, 1000),
        ("bw 8Mbit/s queue 8005", &offloaded, 1000),
    ];
    for (options, sample, packets) in table {
        let in_memory =
            play(&mut configured(&format!("pipe 1 config {options}; add pipe 1")), sample, packets, 100_003);
        let mut emulator = spilling(&format!("{options} spill"));
        let spilled = play(&mut emulator, sample, packets, 100_003);
        let difference = spilled.iter().zip(&in_memory).position(|(one, other)| one != other);
        assert_eq!((spilled.len(), difference), (in_memory.len(), None), "{options}");
        let (stats, usage) = (stats(&mut emulator, PIPE), emulator.usage());
        assert_eq!(
            (stats.overload_drops, stats.late, usage.spilled_bytes.len(), usage.held_bytes["0"]),
            (0, 0, 0, 50 << 20),
            "{options}"
        );
    }
}

#[test]
fn lowering_the_delay_loses_nothing() {
    let times = ["", "spill"].map(|spill| {
        let commands =
            [format!("pipe 1 config delay 2000 {spill}; add pipe 1"), format!("pipe 1 config delay 10 {spill}")];
        let (mut emulator, mut sent) = (Emulator::default(), Vec::new());
        for (updates, end) in updates_of(&[&commands[0], &commands[1]]).into_iter().zip([SECOND, 9 * SECOND]) {
            updates.into_iter().for_each(|update| emulator.apply(update));
            offer_from(&mut emulator, 1, 3);
            sent.extend(departures(&mut emulator, end));
            emulator.run_until(end);
        }
        sent
    });
    assert_eq!(times, [[(2 * SECOND, 1); 6]; 2]);
}

#[test]
fn without_a_disk_or_past_the_quota_arrivals_are_counted_drops_and_the_rest_arrives() {
    for (quota, quota_drops) in [(u64::MAX, false), (1 << 20, true)] {
        let mut emulator = configured("pipe 1 config bw 8Mbit/s queue 1000000 spill; add pipe 1");
        emulator.apply(Update::Quota(ADMIN, Quota { spill: quota, ..Quota::default() }));
        offer_from(&mut emulator, 1, 100_000);
        let stats = stats(&mut emulator, PIPE);
        assert_eq!(
            (stats.totals.packets + stats.overload_drops, stats.queued_packets + 1),
            (100_000, stats.totals.packets)
        );
        assert!(stats.overload_drops > 0 && (stats.quota_drops > 0) == quota_drops);
        assert!(emulator.usage().held_bytes["0"] < 110 << 20);
        assert_eq!(departures(&mut emulator, Nanos::MAX).len() as u64, stats.totals.packets);
        assert!(emulator.store.is_empty());
    }
}

#[test]
fn what_is_spilled_goes_with_its_pipe_and_is_counted_when_spilling_stops() {
    for (change, delivered, lost) in [
        ("pipe 1 config bw 80Mbit/s queue 1 spill", 6000, Some(0)),
        ("pipe 1 config", 4353, Some(1647)),
        ("pipe 1 delete", 4353, None),
    ] {
        let mut emulator = Emulator::default();
        let mut batches = updates_of(&["pipe 1 config bw 8Mbit/s queue 1000000 spill; add pipe 1", change]).into_iter();
        batches.next().into_iter().flatten().for_each(|update| emulator.apply(update));
        offer_from(&mut emulator, 1, 6000);
        batches.flatten().for_each(|update| emulator.apply(update));
        assert_eq!(departures(&mut emulator, Nanos::MAX).len(), delivered, "{change}");
        assert_eq!(emulator.counters(PIPE).map(|counters| counters.into_stats(0).overload_drops), lost);
        assert!(emulator.store.is_empty());
    }
}

#[test]
fn what_comes_back_from_the_disk_stays_within_the_owners_memory() {
    const MEMORY: u64 = 20 << 20;
    let mut emulator = Emulator::default();
    let mut batches = updates_of(&[
        "pipe 1 config bw 1Kbit/s queue 1000000 spill; add pipe 1",
        "pipe 1 config bw 10Gbit/s delay 100s reorder 0.000001 queue 1000000 spill",
    ])
    .into_iter();
    batches.next().into_iter().flatten().for_each(|update| emulator.apply(update));
    offer_from(&mut emulator, 1, 30_000);
    limit(&mut emulator, ADMIN, MEMORY, 0);
    batches.flatten().for_each(|update| emulator.apply(update));
    departures(&mut emulator, 10 * SECOND);
    let waiting = emulator.spills[&PIPE].load(Side::Queue).segments;
    assert!(30_000 - waiting < MEMORY / 1000, "{waiting}");
}

#[test]
fn at_its_quota_a_link_still_delivers_at_its_rate() {
    let mut emulator = configured("pipe 1 config bw 8Mbit/s delay 50 queue 1000000 spill; add pipe 1");
    emulator.apply(Update::Quota(ADMIN, Quota { spill: 2 << 20, ..Quota::default() }));
    let mut delivered = 0;
    for step in 1..=5000 {
        offer_from(&mut emulator, 1, 10);
        delivered += send(&mut emulator, step * MS).len();
    }
    assert_eq!(delivered, 4950);
}

#[test]
fn the_administrators_pipe_takes_nothing_of_a_slivers_quota() {
    let mut emulator = configured("pipe 1 config delay 1s spill; add pipe 1");
    emulator.apply(Update::Quota(7, Quota { spill: 0, ..Quota::default() }));
    offer(&mut emulator, 7, 0, 100);
    assert_eq!(departures(&mut emulator, Nanos::MAX).len(), 100);
}
