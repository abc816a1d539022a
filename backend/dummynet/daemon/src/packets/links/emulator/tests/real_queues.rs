use ipfw::fidelity::Cause;

use super::*;
use crate::packets::links::emulator::real_queues::{DropSample, RealQueue};

/// Has re-injected three packets at 1 ms, into a qdisc.
fn with_three_in_a_qdisc() -> (Emulator, PipeId) {
    let mut emulator = Emulator::default();
    let id = add_link(&mut emulator, 1, "delay 1");
    let real_queues = [(0, RealQueue { name: "tbf on eth0".into(), segments: false })].into_iter().collect();
    emulator.apply(Update::Surroundings(Surroundings { real_queues, ..Surroundings::default() }));
    offer(&mut emulator, 1, 0, 3);
    assert_eq!(send(&mut emulator, MS).len(), 3);
    assert_eq!(stats(&mut emulator, id).delivered, 0);
    (emulator, id)
}

#[test]
fn a_wait_in_the_qdisc_is_lateness_and_a_packet_that_never_comes_out_is_its_drop() {
    let (mut emulator, id) = with_three_in_a_qdisc();
    emulator.note_timestamp(0, MS);
    emulator.note_timestamp(2, 31 * MS);
    emulator.settle_unstamped(40 * MS, true, || DropSample { taken_at: 40 * MS, last_drop_by: 2 * MS });
    let stats = stats(&mut emulator, id);
    assert_eq!((stats.delivered, stats.lateness_us.max, stats.real_queue_drops), (2, 30_000, 1));
    assert_eq!(stats.real_queue.as_deref(), Some("tbf on eth0"));
    assert!(!stats.episodes.is_empty() && stats.episodes.iter().all(|episode| episode.cause == Cause::RealQueue));
}

#[test]
fn a_driver_that_gives_no_timestamps_degrades_nothing_while_no_qdisc_drops() {
    let (mut emulator, id) = with_three_in_a_qdisc();
    // A sample from before the packets had gone says nothing of them.
    emulator.settle_unstamped(2 * MS, true, DropSample::default);
    assert!(emulator.awaits_timestamps());
    emulator.settle_unstamped(3 * MS, true, || DropSample { taken_at: 3 * MS, last_drop_by: 0 });
    let stats = stats(&mut emulator, id);
    assert_eq!((stats.delivered, stats.overload_drops, stats.episodes), (3, 0, vec![]));
}
