//! Work that is dear delays only its owner.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::*;

/// Adds a link whose state changes every millisecond.
fn add_restless_link(emulator: &mut Emulator, owner: OwnerId) -> PipeId {
    let graph = "state a\nlink delay 1ms\ndwell 1ms\nstate b\nlink delay 2ms\ndwell 1ms\n";
    let texts = BTreeMap::from([("graph".into(), graph.into())]);
    add_link_with_files(emulator, owner, "trace graph", &Files::new(&texts))
}

#[test]
fn an_idle_graph_has_no_deadline_and_its_timers_rest_four_times_as_long_as_they_take() {
    let mut emulator = Emulator::default();
    (1..=100).for_each(|owner| _ = add_restless_link(&mut emulator, owner));
    assert_eq!(emulator.next_deadline(), None);
    emulator.run_until(10 * SECOND);
    let clock = Cell::new(10 * SECOND);
    emulator.run_timers(|| clock.replace(clock.get() + 10 * MICROSECOND));
    let spent = 60 * MICROSECOND;
    assert_eq!(emulator.next_timers(), Some(10 * SECOND + 5 * spent));
}

#[test]
fn packets_that_are_dear_to_take_in_wait_for_their_owners_next_share() {
    let mut emulator = Emulator::default();
    let (dear, _) = (add_restless_link(&mut emulator, 1), add_link(&mut emulator, 2, "delay 1"));
    emulator.run_until(1500 * MS);
    offer(&mut emulator, 1, 0, 50);
    offer(&mut emulator, 2, 0, 1);
    assert_eq!(stats(&mut emulator, dear).totals.packets, 1, "the first has spent the share on the graph");

    assert!(send(&mut emulator, 1501 * MS).contains(&2));
    emulator.start_round();
    send(&mut emulator, 1510 * MS);
    let dear = stats(&mut emulator, dear);
    assert_eq!((dear.totals.packets, dear.overload_drops), (50, 0));
    assert!(emulator.store.is_empty());
}
