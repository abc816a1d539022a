use super::*;
use crate::packets::links::shard::Shard;

const SLIVERS: [OwnerId; 3] = [1, 2, 3];
const LOSSY: &str = "bw 8Mbit/s delay 10 jitter 1 plr 0.2 duplicate 0.1 queue 20 seed 5";

/// Returns each departure's time, sliver and direction, and then what each pipe has counted.
fn results(workers: usize, admin: Option<&str>) -> (Vec<(Nanos, u32)>, Vec<String>) {
    let shards = Vec::from_iter((0..workers).map(|index| Shard { index, workers }));
    let mut emulators = Vec::from_iter(shards.iter().copied().map(Emulator::for_shard));
    let of = |owner| shards[0].of_owner(owner);
    let mut pipes = Vec::from_iter(SLIVERS.map(|owner| add_link(&mut emulators[of(owner)], owner, LOSSY)));
    if let Some(options) = admin {
        pipes.push(add_link(&mut emulators[0], ADMIN, options));
        emulators[1..].iter_mut().for_each(|emulator| emulator.apply(Update::RulesElsewhere(true)));
    }
    let mut arrivals =
        (0..300).map(|turn: u32| (Nanos::from(turn) * 301_003, SLIVERS[turn as usize % 3], turn / 150)).peekable();
    let (mut departures, mut next) = (Vec::new(), Some(0));
    while let Some(now) = next {
        if let Some((at, owner, inbound)) = arrivals.next_if(|arrival| arrival.0 == now) {
            let (mut record, bytes) = Sample { payload: 960, ..PLAIN }.intercepted();
            (record.at, record.sliver, record.charged_to, record.origin.mark) =
                (at, owner, owner, owner + 10 * inbound);
            record.origin.flags |= inbound * Origin::INBOUND;
            emulators[of(owner)].handle_record(&record, &bytes);
        }
        emulators.iter_mut().for_each(|emulator| emulator.run_until(now));
        while let Some(giver) = emulators.iter().position(Emulator::has_due) {
            let emulator = &mut emulators[giver];
            emulator.start_round();
            departures.extend(emulator.start_batch(now).map(|(origin, ..)| (now, origin.mark)));
            let sent = emulator.finish_batch(now, now + 2 * MS, 0);
            emulator.settle(sent, Receipt::Prompt);
            for taker in 0..workers {
                let handoffs = emulators[giver].handoffs_for(taker);
                handoffs.into_iter().for_each(|handoff| emulators[taker].accept_handoff(handoff));
            }
            emulators.iter_mut().for_each(|emulator| emulator.run_until(now));
        }
        next = emulators.iter().filter_map(Emulator::next_deadline).chain(arrivals.peek().map(|next| next.0)).min();
    }
    assert!(emulators.iter().all(|emulator| emulator.store.is_empty()));
    departures.sort_unstable();
    let counted = |id| {
        let stats = stats(&mut emulators[shards[0].of_pipe(id)], id);
        format!("{:?}, {} delivered, {} late", stats.totals, stats.delivered, stats.late)
    };
    (departures, pipes.into_iter().map(counted).collect())
}

#[test]
fn results_do_not_depend_on_the_number_of_workers() {
    for admin in [None, Some("bw 16Mbit/s delay 3 plr 0.1 queue 10 seed 9")] {
        let alone = results(1, admin);
        assert!((100..300).contains(&alone.0.len()), "{}", alone.0.len());
        for workers in [2, 3, 8] {
            assert_eq!(results(workers, admin), alone, "{workers} workers, {admin:?}");
        }
    }
}

#[test]
fn a_sliver_holds_no_more_than_its_memory_in_the_administrators_pipe() {
    for flags in [0, Origin::INBOUND] {
        let [mut first, mut second] = [0, 1].map(|index| Emulator::for_shard(Shard { index, workers: 2 }));
        add_link(&mut first, ADMIN, "delay 60s");
        let pipe = add_link(&mut second, 1, "delay 0");
        second.apply(Update::RulesElsewhere(true));
        second.apply(Update::Quota(1, Quota { memory: 20_000, ..Quota::default() }));
        for _ in 0..100 {
            offer(&mut second, 1, flags, 1);
            second.start_round();
            second.run_until(0);
            second.handoffs_for(0).into_iter().for_each(|handoff| first.accept_handoff(handoff));
            first.handoffs_for(1).into_iter().for_each(|handoff| second.accept_handoff(handoff));
        }
        let (held, stats) = (first.accounts().held_by(1), second.counters(pipe).unwrap().into_stats(0));
        assert!((20_000..21_500).contains(&held), "{held}");
        assert_eq!(stats.quota_drops, 86);
    }
}
