//! A pipe's capacity, throughput and waits, and the sizes and disciplines of queue that go with them.

use dummynet_model::{MILLISECOND, Performance, Pipe, QueueLimit};

use crate::support::{Bench, config, config_with};

/// Active milliseconds, carried bytes, and the capacity in bytes unless it is unlimited.
pub(crate) fn sums(performance: &Performance) -> (u64, u64, Option<u64>) {
    let capacity = (!performance.was_unlimited).then_some(performance.capacity_bytes);
    (performance.active_ns / MILLISECOND, performance.carried_bytes, capacity)
}

/// Sends full packets at these milliseconds, and lets the pipe stand idle long after them.
pub(crate) fn after(pipe: Pipe, times: &[f64]) -> Performance {
    let mut bench = Bench::new(pipe);
    times.iter().for_each(|&ms| bench.send(ms, 1500, 0));
    bench.run_until(10_000.0);
    bench.pipe.performance()
}

#[test]
fn the_sums_run_from_the_first_arrival_until_the_last_has_been_sent() {
    let plain = |options| Pipe::new(config(options), 1);
    assert_eq!(sums(&after(plain("bw 12Mbit/s delay 50"), &[100.0, 109.0])), (10, 3000, Some(15_000)));
    assert_eq!(sums(&after(plain("bw 12Mbit/s overhead 1500"), &[100.0, 108.0])), (10, 3000, Some(7500)));
    assert_eq!(sums(&after(plain("delay 50"), &[100.0, 109.0])), (9, 3000, None));
}

#[test]
fn capacity_follows_states_that_pass_while_the_link_is_idle() {
    let script = "at 0s bw 12Mbit/s\nat 10ms for 20ms down\nat 40ms end";
    let pipe = Pipe::new(config_with("trace FILE", script).unwrap(), 1);
    assert_eq!(sums(&after(pipe, &[0.0, 404.0])), (405, 3000, Some(205 * 1500)));
}

#[test]
fn capacity_follows_a_change_and_goes_on_from_stored_sums() {
    let mut bench = Bench::new(Pipe::new(config("bw 12Mbit/s"), 1));
    bench.send(0.0, 1500, 0);
    let now = bench.run_until(10.0);
    bench.pipe.reconfigure(now, Pipe::new(config("bw 6Mbit/s"), 1));
    assert_eq!(sums(&bench.pipe.performance()), (1, 1500, Some(1500)));
    bench.send(18.0, 1500, 0);
    bench.run_until(100.0);
    assert_eq!(sums(&bench.pipe.performance()), (20, 3000, Some(22_500)));

    let mut successor = Pipe::new(config("bw 6Mbit/s"), 1);
    successor.set_totals(bench.pipe.totals());
    successor.set_performance(bench.pipe.performance());
    assert_eq!(sums(&after(successor, &[500.0])), (22, 4500, Some(24_000)));
}

#[test]
fn a_wait_is_the_time_in_the_queue_alone() {
    let waits = after(Pipe::new(config("bw 12Mbit/s delay 50 queue unlimited"), 1), &[0.0; 1000]).waits;
    for (percent, ms) in [(50, 499), (95, 949), (99, 989)] {
        assert!(waits.percentile(percent).unwrap().abs_diff(ms * 1000) <= ms * 16, "{percent}");
    }
}

#[test]
fn drophead_drops_the_oldest_that_waits() {
    let carried = |options| Bench::carry(Pipe::new(config(options), 1), &[(0.0, 1500); 5]);
    assert_eq!(carried("bw 12Mbit/s queue 2"), [1.0, 2.0, 3.0, -1.0, -1.0]);
    assert_eq!(carried("bw 12Mbit/s queue 2 drophead"), [1.0, -1.0, -1.0, 2.0, 3.0]);
}

#[test]
fn a_queue_may_be_a_time_or_round_trips() {
    assert_eq!(config("bw 8Mbit/s queue 100ms").queue_limit(), QueueLimit::Bytes(100_000));
    assert_eq!(config("queue 1.5BDP bw 8Mbit/s delay 10").queue_limit(), QueueLimit::Bytes(30_000));
    assert_eq!(config("bw 8Mbit/s queue 1s queue 7").queue_limit(), QueueLimit::Slots(7));
    for refused in ["queue 100ms", "bw 1Mbit/s queue 1001bdp", "bw 1Mbit/s queue 0bdp", "bw 1Mbit/s codel drophead"] {
        assert!(config_with(refused, "").is_err(), "{refused}");
    }
}
