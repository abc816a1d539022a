use dummynet_model::protocol::UDP;

use super::*;
use crate::packets::links::distribution::Distribution;
use crate::packets::links::shard::Shard;

const SLIVERS: [OwnerId; 3] = [1, 2, 3];
const LOSSY: &str = "bw 4Mbit/s delay 10 jitter 1 plr 0.2 duplicate 0.1 queue 20 seed 5";

/// Several workers, in virtual time.
struct Engine {
    shards: Shard,
    emulators: Vec<Emulator>,
}

impl Engine {
    fn new(workers: usize) -> Self {
        let ledger = Ledger::default();
        let emulators = (0..workers).map(|index| Emulator::for_shard(Shard { index, workers }, ledger.clone()));
        Self { shards: Shard { index: 0, workers }, emulators: emulators.collect() }
    }

    fn apply(&mut self, updates: Vec<Update>) {
        let steps = Distribution::new(self.shards, updates);
        for (worker, update) in steps.pipes_and_settings {
            self.emulators[worker].apply(update);
        }
        for [first, second] in steps.pairs {
            let common = self.worker_of(first).common(first);
            self.worker_of(second).share((second, common));
        }
        for (worker, update) in steps.rules.into_iter().chain(steps.deletions) {
            self.emulators[worker].apply(update);
        }
    }

    fn worker_of(&mut self, pipe: PipeId) -> &mut Emulator {
        &mut self.emulators[self.shards.of_pipe(pipe)]
    }

    /// Gives a sliver a link as the backend would, and returns its inbound and its outbound pipe.
    fn add_link(&mut self, owner: OwnerId, options: &str) -> [PipeId; 2] {
        let pipes = [0, 1].map(|parity| Space::Slivers.id(owner * 10_000 + parity));
        let [inbound, outbound] = pipes.map(|id| id.number);
        let mut updates = Vec::from(pipes.map(|id| new_pipe(id, options, &Files::default())));
        updates.extend(pipes.map(|id| Update::Thresholds { id, first: inbound, thresholds: Thresholds::default() }));
        updates.push(Update::Pair(pipes));
        updates.push(new_rules(owner, &[format!("pipe {inbound} in"), format!("pipe {outbound} out")]));
        self.apply(updates);
        pipes
    }

    fn add_admins_pipe(&mut self, options: &str) -> PipeId {
        let id = Space::Admin.id(1);
        self.apply(vec![new_pipe(id, options, &Files::default()), new_rules(ADMIN, &["pipe 1".into()])]);
        id
    }

    /// Passes on all that waits for another worker.
    fn hand_off(&mut self, giver: usize) {
        for taker in 0..self.emulators.len() {
            for handoff in self.emulators[giver].handoffs_for(taker) {
                self.emulators[taker].accept_handoff(handoff);
            }
        }
    }

    /// Sends all that is due at `now`, and returns the marks.
    fn send(&mut self, now: Nanos) -> Vec<u32> {
        let mut marks = Vec::new();
        self.emulators.iter_mut().for_each(|emulator| emulator.run_until(now));
        while let Some(giver) = self.emulators.iter().position(Emulator::has_due) {
            let emulator = &mut self.emulators[giver];
            emulator.start_round();
            marks.extend(emulator.start_batch(now).map(|(origin, ..)| origin.mark));
            let sent = emulator.finish_batch(now, now, 0);
            emulator.settle(sent, Receipt::Prompt);
            self.hand_off(giver);
            self.emulators.iter_mut().for_each(|emulator| emulator.run_until(now));
        }
        marks
    }

    fn next_deadline(&self) -> Option<Nanos> {
        self.emulators.iter().filter_map(Emulator::next_deadline).min()
    }

    fn stats(&mut self, pipe: PipeId) -> PipeStats {
        stats(self.worker_of(pipe), pipe)
    }
}

/// Returns each departure's time, sliver and direction, and then what each pipe has counted. With `is_misled`, each
/// packet arrives in the ring of its sliver's other worker.
fn results(workers: usize, admin: Option<&str>, is_misled: bool) -> (Vec<(Nanos, u32)>, Vec<String>) {
    let mut engine = Engine::new(workers);
    let mut pipes = SLIVERS.map(|owner| engine.add_link(owner, LOSSY)).concat();
    pipes.extend(admin.map(|options| engine.add_admins_pipe(options)));
    let mut arrivals =
        (0..300).map(|turn: u32| (Nanos::from(turn) * 301_003, SLIVERS[turn as usize % 3], turn % 2)).peekable();
    let (mut departures, mut next) = (Vec::new(), Some(0));
    while let Some(now) = next {
        if let Some((at, owner, inbound)) = arrivals.next_if(|arrival| arrival.0 == now) {
            let (mut record, bytes) = Sample { payload: 960, ..PLAIN }.intercepted();
            (record.at, record.sliver, record.charged_to) = (at, owner, owner);
            record.origin.mark = owner + 10 * inbound;
            record.origin.flags |= inbound * Origin::INBOUND;
            let worker = engine.shards.of_owner(owner)[usize::from((inbound == 1) == is_misled)];
            engine.emulators[worker].handle_record(&record, &bytes);
        }
        departures.extend(engine.send(now).into_iter().map(|mark| (now, mark)));
        next = engine.next_deadline().into_iter().chain(arrivals.peek().map(|next| next.0)).min();
    }
    assert!(engine.emulators.iter().all(|emulator| emulator.store.is_empty()));
    departures.sort_unstable();
    let counted = |id| {
        let stats = engine.stats(id);
        format!("{:?}, {} delivered, {} late", stats.totals, stats.delivered, stats.late)
    };
    (departures, pipes.into_iter().map(counted).collect())
}

#[test]
fn results_do_not_depend_on_the_number_of_workers() {
    for admin in [None, Some("bw 16Mbit/s delay 3 plr 0.1 queue 10 seed 9")] {
        let alone = results(1, admin, false);
        assert!((100..300).contains(&alone.0.len()), "{}", alone.0.len());
        for (workers, is_misled) in [(2, false), (3, false), (8, false), (2, true), (8, true)] {
            assert_eq!(results(workers, admin, is_misled), alone, "{workers} workers, {admin:?}, {is_misled}");
        }
    }
}

#[test]
fn the_two_directions_of_a_link_need_no_hand_off() {
    let mut engine = Engine::new(4);
    let [inbound, outbound] = engine.add_link(3, "delay 1");
    assert_eq!([inbound, outbound].map(|id| engine.shards.of_pipe(id)), [3, 0]);
    for (pipe, flags) in [(inbound, Origin::INBOUND), (outbound, 0)] {
        offer(engine.worker_of(pipe), 3, flags, 5);
        assert_eq!(send(engine.worker_of(pipe), MS), [3; 5]);
        assert_eq!(engine.stats(pipe).delivered, 5);
    }
}

#[test]
fn both_directions_are_judged_together() {
    for (punctual, episodes) in [(297, 0), (296, 1)] {
        let mut engine = Engine::new(2);
        let [inbound, outbound] = engine.add_link(1, "delay 1");
        offer(engine.worker_of(inbound), 1, Origin::INBOUND, punctual);
        send(engine.worker_of(inbound), MS);
        engine.worker_of(inbound).take_moved(RulesetName::Slivers);
        offer(engine.worker_of(outbound), 1, 0, 3);
        send(engine.worker_of(outbound), 3 * MS);
        assert_eq!([inbound, outbound].map(|id| engine.stats(id).episodes.len()), [episodes, 0]);
        assert!(engine.worker_of(outbound).take_moved(RulesetName::Slivers).contains(&inbound.number));
    }
}

#[test]
fn a_link_that_gains_a_direction_keeps_its_episodes() {
    let mut emulator = Emulator::default();
    let outbound = add_link(&mut emulator, 1, "delay 1");
    offer(&mut emulator, 1, 0, 3);
    send(&mut emulator, 3 * MS);
    let inbound = Space::Slivers.id(outbound.number - 1);
    emulator.apply(new_pipe(inbound, "delay 1", &Files::default()));
    emulator.apply(Update::Thresholds { id: outbound, first: inbound.number, thresholds: Thresholds::default() });
    emulator.apply(Update::Pair([inbound, outbound]));
    assert_eq!([inbound, outbound].map(|id| stats(&mut emulator, id).episodes.len()), [0, 1]);
}

#[test]
fn both_directions_wake_one_radio() {
    let mut engine = Engine::new(2);
    let [inbound, outbound] = engine.add_link(1, "bw 8Gbit/s sleep 1s/100ms");
    offer(engine.worker_of(outbound), 1, 0, 1);
    assert_eq!([engine.send(99 * MS).len(), engine.send(101 * MS).len()], [0, 1]);
    offer(engine.worker_of(inbound), 1, Origin::INBOUND, 1);
    assert_eq!(engine.send(102 * MS).len(), 1);
}

#[test]
fn a_sliver_has_its_quotas_once_wherever_its_packets_are() {
    // Thirteen packets fit in that memory, and eleven in a tenth of a second at that rate.
    let memory = Quota { memory: 20_000, ..Quota::default() };
    let rate = Quota { rate: 100.try_into().ok(), ..Quota::default() };
    for (quota, admitted) in [(memory, 13), (rate, 11)] {
        for admin in [None, Some("delay 60s")] {
            let mut engine = Engine::new(4);
            let pipes = engine.add_link(1, "delay 1");
            if let Some(options) = admin {
                engine.add_admins_pipe(options);
            }
            engine.apply(vec![Update::Quota(1, quota)]);
            for _ in 0..50 {
                for (pipe, flags) in pipes.into_iter().zip([Origin::INBOUND, 0]) {
                    offer(engine.worker_of(pipe), 1, flags, 1);
                    engine.send(0);
                }
            }
            let refused: u64 = pipes.map(|id| engine.stats(id).quota_drops).iter().sum();
            assert_eq!(100 - refused, admitted, "{quota:?}, {admin:?}");
        }
    }
}

#[test]
fn a_worker_that_is_behind_does_not_blame_the_quota() {
    let mut engine = Engine::new(2);
    let [inbound, outbound] = engine.add_link(1, "delay 1s");
    engine.apply(vec![Update::Quota(1, Quota { rate: 1000.try_into().ok(), ..Quota::default() })]);
    engine.worker_of(inbound).run_until(500 * MS);
    offer(engine.worker_of(inbound), 1, Origin::INBOUND, 1);
    offer(engine.worker_of(outbound), 1, 0, 5);
    assert_eq!((engine.stats(outbound).totals.packets, engine.stats(outbound).quota_drops), (5, 0));
}

#[test]
fn a_packet_that_should_have_woken_the_radio_earlier_is_late() {
    let mut engine = Engine::new(2);
    let [inbound, outbound] = engine.add_link(1, "bw 8Gbit/s sleep 1s/100ms");
    engine.worker_of(inbound).run_until(40 * MS);
    offer(engine.worker_of(inbound), 1, Origin::INBOUND, 1);
    offer(engine.worker_of(outbound), 1, 0, 1);
    assert_eq!(engine.send(140 * MS + 1000).len(), 2);
    assert_eq!([inbound, outbound].map(|id| engine.stats(id).lateness_us.max), [0, 40_000]);
}

#[test]
fn a_datagram_in_fragments_is_counted_once_and_its_lateness_comes_back() {
    let mut engine = Engine::new(3);
    let [_, outbound] = engine.add_link(1, "delay 1 mtu 600");
    let admins = engine.add_admins_pipe("delay 1");
    let (mut record, bytes) = Sample { protocol: UDP, payload: 1400, ..PLAIN }.intercepted();
    (record.sliver, record.charged_to) = (1, 1);
    record.origin.flags |= Origin::MAY_FRAGMENT;
    engine.worker_of(outbound).handle_record(&record, &bytes);
    assert_eq!([engine.send(MS).len(), engine.send(52 * MS).len()], [0, 1]);
    for stats in [outbound, admins].map(|id| engine.stats(id)) {
        assert_eq!((stats.totals.packets, stats.delivered, stats.lateness_us.max), (3, 3, 50_000));
    }
}

#[test]
fn copies_that_change_workers_stay_within_the_quota_of_memory() {
    let mut engine = Engine::new(3);
    let [_, outbound] = engine.add_link(1, "duplicate 1");
    engine.add_admins_pipe("delay 60s");
    engine.apply(vec![Update::Quota(1, Quota { memory: 20_000, ..Quota::default() })]);
    offer(engine.worker_of(outbound), 1, 0, 12);
    engine.send(0);
    assert!((20_000..21_500).contains(&engine.emulators[0].usage().held_bytes["1"]));
    assert_eq!(engine.stats(outbound).quota_drops, 10);
}
