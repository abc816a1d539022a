//! A pipe's exact behaviour, in virtual time.

mod support;

use dummynet_model::{
    DropCause, Event, MICROSECOND as US, MILLISECOND as MS, Nanos, Packet, Pipe, PipeConfig, Probability, QueueLimit,
    SECOND,
};
use support::{Bench, rate};

const MBIT: u64 = 1_000_000;

fn ms(times: &[Nanos]) -> Vec<Nanos> {
    times.iter().map(|time| time * MS).collect()
}

fn lossy(percent: u64, seed: u64) -> PipeConfig {
    let mut config = PipeConfig { seed: Some(seed), ..rate(0) };
    config.loss.chance.probability = Probability::from_billionths(percent * 10_000_000).unwrap();
    config
}

#[test]
fn delivery_times_are_those_of_dummynet() {
    let queue = |limit, config| PipeConfig { queue: Some(limit), ..config };
    let table = [
        (PipeConfig { delay: 20 * MS, ..rate(MBIT) }, 3, vec![28, 36, 44]),
        (queue(QueueLimit::Slots(5), rate(MBIT)), 10, vec![8, 16, 24, 32, 40, 48]),
        (queue(QueueLimit::Bytes(3000), rate(MBIT)), 10, vec![8, 16, 24, 32, 40]),
        (queue(QueueLimit::Slots(5), PipeConfig { delay: 10 * MS, ..rate(0) }), 500, vec![10; 500]),
        (PipeConfig { burst: 3000, ..rate(MBIT) }, 6, vec![0, 0, 0, 8, 16, 24]),
    ];
    for (config, sent, expected) in table {
        let mut bench = Bench::new(config.clone());
        assert_eq!(bench.send(0, sent, 1000).times(), ms(&expected), "{config:?}");
        let totals = bench.pipe.totals();
        assert_eq!((totals.packets, totals.bytes), (sent.into(), u64::from(sent) * 1000));
        assert_eq!(totals.drops.queue, u64::from(sent) - expected.len() as u64);
    }
}

#[test]
fn the_default_queue_holds_fifty() {
    assert_eq!(Bench::new(rate(MBIT)).send(0, 100, 1000).times().len(), 51);
}

#[test]
fn the_rate_does_not_drift() {
    for bits_per_second in [7, 64_000, 1_234_567, 999_999_937, 40_000_000_000, 1_000_000_000_000] {
        let mut bench = Bench::new(PipeConfig { queue: Some(QueueLimit::Slots(100_000)), ..rate(bits_per_second) });
        let last = *bench.send(0, 100_000, 41).times().last().unwrap();
        assert_eq!(last, 100_000 * 41 * 8 * SECOND / bits_per_second);
    }
}

#[test]
fn idle_time_earns_credit_at_the_rate_up_to_the_burst() {
    let mut bench = Bench::new(PipeConfig { burst: 3000, ..rate(MBIT) });
    bench.send(0, 3, 1000).send(12 * MS, 2, 1000).send(1000 * MS, 4, 1000);
    assert_eq!(bench.times(), ms(&[0, 0, 0, 12, 16, 1000, 1000, 1000, 1008]));
}

#[test]
fn loss_has_its_mean() {
    for (percent, low, high) in [(0, 0, 0), (1, 900, 1100), (10, 9700, 10_300), (100, 100_000, 100_000)] {
        let mut bench = Bench::new(lossy(percent, 3));
        let delivered = bench.send(0, 100_000, 100).times().len() as u64;
        let lost = bench.pipe.totals().drops.loss;
        assert!((low..=high).contains(&lost), "{lost} lost at {percent} %");
        assert_eq!(delivered + lost, 100_000);
    }
}

#[test]
fn a_lost_packet_uses_no_link_time() {
    let times = Bench::new(PipeConfig { bandwidth: rate(MBIT).bandwidth, ..lossy(50, 3) }).send(0, 40, 1000).times();
    assert!((10..30).contains(&times.len()));
    assert_eq!(times, ms(&(1..=times.len() as u64).map(|sent| 8 * sent).collect::<Vec<_>>()));
}

#[test]
fn a_seed_gives_the_same_fates_in_every_release() {
    let lost = |seed| Bench::new(lossy(10, seed)).send(0, 60, 100).dropped(DropCause::Loss, 1);
    // From xoshiro256++ seeded by SplitMix64, worked out apart from this code.
    assert_eq!(lost(7), [0, 9, 15, 25, 26, 31, 42, 47, 50]);
    assert_ne!(lost(7), lost(8));
}

#[test]
fn offloading_changes_no_fate() {
    let config = PipeConfig { bandwidth: rate(MBIT).bandwidth, delay: 5 * MS, ..lossy(10, 5) };
    let (mut apart, mut together) = (Bench::new(config.clone()), Bench::new(config));
    for round in 0..5 {
        apart.send(round * 100 * MS, 39, 1500).send(round * 100 * MS, 1, 700);
        together.send_offloaded(round * 100 * MS, 40, 1500, 700);
    }
    assert_eq!(apart.times(), together.times());
    for cause in [DropCause::Loss, DropCause::Queue] {
        assert!(!apart.dropped(cause, 1).is_empty());
        assert_eq!(apart.dropped(cause, 1), together.dropped(cause, 40));
    }
    assert_eq!(apart.pipe.totals(), together.pipe.totals());
}

#[test]
fn segments_due_within_100_us_leave_together_and_never_early() {
    for delay in [0, 10 * MS] {
        let mut bench = Bench::new(PipeConfig { delay, ..rate(1000 * MBIT) });
        let runs = bench.send_offloaded(0, 20, 1500, 1500).departures();
        let runs: Vec<_> =
            runs.iter().map(|(span, due, at)| (span.first, span.count, due - delay, at - delay)).collect();
        assert_eq!(runs, [(0, 9, 12 * US, 108 * US), (9, 9, 120 * US, 216 * US), (18, 2, 228 * US, 240 * US)]);
    }
}

#[test]
fn a_change_keeps_what_the_pipe_holds() {
    let short_queue = PipeConfig { queue: Some(QueueLimit::Slots(1)), ..rate(MBIT) };
    let table = [
        (rate(MBIT), vec![8, 16, 24, 32]),
        (rate(2 * MBIT), vec![8, 14, 18, 22]),
        (rate(MBIT / 2), vec![8, 20, 36, 52]),
        (rate(0), vec![8, 12, 12, 12]),
        (short_queue, vec![8, 16, 24, 32]),
        (PipeConfig { delay: 100 * MS, ..rate(MBIT) }, vec![8, 116, 124, 132]),
    ];
    for (config, expected) in table {
        let mut bench = Bench::new(rate(MBIT));
        assert_eq!(bench.send(0, 4, 1000).change(12 * MS, config.clone()).times(), ms(&expected), "{config:?}");
    }
}

#[test]
fn nothing_overtakes_when_the_delay_is_lowered() {
    let mut bench = Bench::new(PipeConfig { delay: 50 * MS, ..rate(0) });
    bench.send(0, 1, 100).change(MS, PipeConfig { delay: MS, ..rate(0) }).send(2 * MS, 1, 100).send(60 * MS, 1, 100);
    assert_eq!(bench.times(), ms(&[50, 50, 61]));
}

#[test]
fn a_late_poll_reports_the_modelled_times() {
    let mut bench = Bench::new(PipeConfig { delay: 20 * MS, ..rate(MBIT) });
    bench.send(0, 3, 1000);
    bench.pipe.poll(SECOND, &mut bench.events);
    assert_eq!(bench.times(), ms(&[28, 36, 44]));
}

#[test]
fn a_released_pipe_gives_up_everything_in_order() {
    let (mut pipe, mut events) = (Pipe::new(PipeConfig { delay: SECOND, ..rate(MBIT) }, 0), Vec::new());
    let packets = [0, 1, 2, 3].map(|handle| Packet::single(handle, 1000));
    packets.iter().for_each(|&packet| pipe.handle_packet(0, packet, &mut events));
    assert_eq!(pipe.queued(12 * MS), (2, 2000));
    pipe.release(12 * MS);
    pipe.poll(12 * MS, &mut events);
    assert_eq!(pipe.next_deadline(), None);
    assert_eq!(events, packets.map(|packet| Event::Departure { span: packet.span, due: 12 * MS, at: 12 * MS }));
}
