//! Recorded traces: deliveries, series and actions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use dummynet_model::trace::{Cue, Curve, PAGE_ENTRIES, Page, Pages, Phase, Progress, Recording, Row};
use dummynet_model::{Forecast, MILLISECOND, Pipe, Probability, SECOND};

use crate::performance::{after, sums};
use crate::support::{Bench, assert_near, config_with};

const UNIX_AT_ZERO: i64 = 1_800_000_000 * SECOND as i64;
const DROP: u32 = 0;

#[derive(Clone)]
struct Sample {
    description: String,
    recording: Option<Recording>,
}

impl Sample {
    /// `has` says which of rate, delay and loss it sets.
    fn new(kind: &str, entries: usize, length_ms: u64, has: [bool; 3], recording: Recording) -> Self {
        let [rate, delay, loss] =
            [0, 1, 2].map(|place| if has[place] { ["12000000", "7000000", "0.5"][place] } else { "null" });
        let (hash, length) = ("a".repeat(64), length_ms * MILLISECOND);
        let description = format!(
            r#"{{"format":"netconfig-trace","version":1,"kind":"{kind}","sides":{{"both":{{"sha256":"{hash}",
            "entries":{entries},"length_ns":{length},"rate_bps":{rate},"delay_ns":{delay},"least_delay_ns":0,"loss":{loss}}}}}}}"#
        );
        Self { description, recording: Some(recording) }
    }

    fn pipe(&self, options: &str) -> Pipe {
        self.pipe_at(0, options, None)
    }

    fn pipe_at(&self, ms: u64, options: &str, resume: Option<&Progress>) -> Pipe {
        let config = config_with(&format!("trace FILE {options}"), &self.description).unwrap();
        let now = ms * MILLISECOND;
        Pipe::cued(
            config,
            1,
            Cue { now, unix_now: Some(UNIX_AT_ZERO + now as i64), recording: self.recording.clone(), resume },
        )
    }
}

fn deliveries(times: &[u32]) -> Sample {
    let curve = Recording::Curve(Curve::of_deliveries(times.to_vec()).unwrap().into());
    Sample::new("deliveries", times.len(), times[times.len() - 1].into(), [true, false, false], curve)
}

/// Rows of ms, kbit/s, ms of delay and percent of loss.
fn series(has: [bool; 3], rows: &[[u64; 4]]) -> Sample {
    let row = |&[ms, rate, delay, loss]: &[u64; 4]| Row {
        duration: ms * MILLISECOND,
        rate: rate * 1000,
        delay: delay * MILLISECOND,
        loss: Probability::from_billionths(loss * 10_000_000).unwrap(),
    };
    let curve = Recording::Curve(Curve::of_series(rows.iter().map(row)).unwrap().into());
    Sample::new("series", rows.len(), rows.iter().map(|row| row[0]).sum(), has, curve)
}

/// Pages from `stuck_from` on come only when they are waited for.
#[derive(Debug)]
struct Disk {
    words: Vec<u32>,
    stuck_from: u64,
    fetches: AtomicUsize,
}

impl Pages for Disk {
    fn fetch(&self, index: u64, wait: bool) -> Page {
        self.fetches.fetch_add(1, Ordering::Relaxed);
        let words = self.words.chunks(PAGE_ENTRIES as usize).nth(index as usize).unwrap();
        Arc::new(if wait || index < self.stuck_from { words.to_vec().into() } else { Default::default() })
    }
}

fn actions_on(words: Vec<u32>, stuck_from: u64) -> (Sample, Arc<Disk>) {
    let disk = Arc::new(Disk { words, stuck_from, fetches: 0.into() });
    (Sample::new("actions", disk.words.len(), 0, [false, true, true], Recording::Actions(disk.clone())), disk)
}

fn actions(words: &[u32]) -> Sample {
    actions_on(words.to_vec(), u64::MAX).0
}

const fn delay(ms: u32) -> u32 {
    1 << 30 | (ms * 1000)
}

const fn duplicate(ms: u32) -> u32 {
    2 << 30 | (ms * 1000)
}

type Case<'a> = (&'a str, &'a [(f64, u32)], &'a [f64]);

#[track_caller]
fn check(sample: &Sample, table: &[Case]) {
    for &(options, packets, expected) in table {
        assert_eq!(Bench::carry(sample.pipe(options), packets), expected, "{options}: {packets:?}");
    }
}

#[test]
fn deliveries_have_mahimahis_meaning() {
    const FULL: (f64, u32) = (0.0, 1500);
    let table: &[Case] = &[
        ("", &[FULL; 6], &[2.0, 2.0, 5.0, 100.0, 102.0, 102.0]),
        // Small packets share an opportunity, and a large one takes several.
        ("", &[(0.0, 1000); 4], &[2.0, 2.0, 2.0, 5.0]),
        ("mtu 9000", &[(0.0, 4000), (0.0, 500), (0.0, 1)], &[5.0, 5.0, 100.0]),
        // What is not used is lost, also of one opportunity.
        ("", &[(0.0, 100), (2.5, 100), (6.0, 100)], &[2.0, 5.0, 100.0]),
        ("", &[(100.0, 1500), (100.0, 1500), (1_000_003.0, 1500)], &[100.0, 102.0, 1_000_005.0]),
        ("delay 10", &[FULL; 3], &[12.0, 12.0, 15.0]),
        ("overhead 4", &[FULL; 2], &[2.0, 5.0]),
        ("bw 3Mbit/s", &[FULL; 3], &[4.0, 8.0, 100.0]),
        ("queue 1", &[FULL; 3], &[2.0, 2.0, -1.0]),
        ("trace-offset 4ms", &[FULL; 3], &[1.0, 96.0, 98.0]),
        ("trace-once", &[FULL, FULL, FULL, FULL, FULL, (500.0, 60)], &[2.0, 2.0, 5.0, 100.0, -1.0, -1.0]),
        ("trace-start first-packet", &[(1003.0, 1500); 3], &[1005.0, 1005.0, 1008.0]),
        ("trace-start 1800000001.5", &[FULL; 3], &[1502.0, 1502.0, 1505.0]),
        ("trace-start 2027-01-15T08:59:59.996+01:00", &[FULL; 2], &[1.0, 96.0]),
    ];
    check(&deliveries(&[2, 2, 5, 100]), table);
}

#[test]
fn a_series_changes_the_rate_under_a_packet() {
    const FULL: (f64, u32) = (0.0, 1500);
    let table: &[Case] = &[
        // Half of the third packet goes before the outage, and half after it.
        ("", &[FULL; 5], &[4.0, 8.0, 30.5, 31.5, 32.5]),
        ("", &[(15.0, 1500), (39.5, 1500)], &[31.0, 42.0]),
        ("trace-once", &[(39.5, 1500), (900.0, 1500)], &[40.5, 901.0]),
        ("trace-offset 35ms", &[FULL], &[1.0]),
        ("trace-start 1800000000.006", &[FULL; 5], &[4.0, 8.0, 12.0, 16.0, 37.0]),
    ];
    check(&series([true, false, false], &[[10, 3000, 0, 0], [20, 0, 0, 0], [10, 12_000, 0, 0]]), table);
    check(
        &series([true, false, false], &[[10, 3000, 0, 0], [1, 0, 0, 0]]),
        &[("trace-once", &[FULL; 3], &[4.0, 8.0, -1.0])],
    );
}

#[test]
fn a_series_adds_delay_and_loss_and_keeps_order() {
    let table: &[Case] = &[
        (
            "",
            &[(0.0, 99), (9.0, 99), (11.0, 99), (19.0, 99), (25.0, 99), (31.0, 99)],
            &[8.0, 17.0, 17.0, 20.0, -1.0, 39.0],
        ),
        ("delay 100", &[(0.0, 99), (19.0, 99)], &[108.0, 120.0]),
        ("bw 1Mbit/s", &[(0.0, 1500)], &[13.0]),
    ];
    check(&series([false, true, true], &[[10, 0, 8, 0], [10, 0, 1, 0], [10, 0, 1, 100]]), table);
    let packets: Vec<_> = (0..100_000).map(|number| (f64::from(number) / 10.0, 99)).collect();
    let outcomes =
        Bench::carry(series([false, false, true], &[[1, 0, 0, 10], [3, 0, 0, 50]]).pipe("plr 10%"), &packets);
    assert_near("lost", outcomes.iter().filter(|&&at| at < 0.0).count() as f64, 46_000.0, 0.015);
}

#[test]
fn rounding_does_not_slow_a_fast_series() {
    let outcomes = Bench::carry(
        series([true, false, false], &[[1, 9_999_991, 0, 0]]).pipe("queue 1000000"),
        &[(0.0, 61); 100_000],
    );
    assert_near("ms", outcomes[99_999], 61.0 * 8.0 * 1e8 / 9_999_991e3, 1e-6);
}

#[test]
fn each_packet_gets_its_own_action() {
    const NOW: (f64, u32) = (0.0, 99);
    let table: &[Case] = &[
        ("", &[NOW; 5], &[30.0, -1.0, 2.0, 5.0, 9.0, 1.0, 30.0]),
        ("delay 100", &[NOW; 2], &[130.0, -1.0]),
        ("trace-skip 5", &[NOW; 2], &[1.0, 30.0]),
        ("trace-skip 5 trace-once", &[NOW; 3], &[1.0, 0.0, 0.0]),
        ("trace-start 1800000001", &[NOW, (1000.0, 99)], &[0.0, 1030.0]),
        ("bw 1Mbit/s", &[(0.0, 1500); 2], &[42.0, -1.0]),
    ];
    check(&actions(&[delay(30), DROP, duplicate(5), duplicate(9), delay(2), delay(1)]), table);
    assert_eq!(Bench::carry(actions(&[duplicate(1)]).pipe(""), &[NOW]), [1.0; 16]);
}

#[test]
fn each_flow_can_have_the_trace_to_itself() {
    let words: Vec<_> = (0..PAGE_ENTRIES as u32 * 50).map(|number| delay(1 + number % 997)).collect();
    for (options, step_of) in [("", (|sent, _| sent) as fn(u32, u32) -> u32), ("trace-per-flow", |_, own| own)] {
        let (mut bench, mut expected, mut counts) = (Bench::new(actions(&words).pipe(options)), Vec::new(), [0; 3]);
        for sent in 0..300_000 {
            let flow = [0, 0, 0, 1, 0, 0, 1, 2][sent as usize % 8];
            bench.send(sent.into(), 99, flow);
            expected.push(f64::from(sent + 1 + step_of(sent, counts[flow as usize]) % words.len() as u32 % 997));
            counts[flow as usize] += 1;
        }
        assert!(bench.outcomes() == expected, "{options}");
        assert_eq!(bench.pipe.totals().underruns, 0);
    }
}

#[test]
fn actions_are_read_ahead_once_and_an_underrun_is_counted() {
    let (sample, disk) = actions_on(vec![delay(5); PAGE_ENTRIES as usize * 100], 40);
    let mut bench = Bench::new(sample.pipe(""));
    (0..PAGE_ENTRIES * 40 + 7).for_each(|_| bench.send(0.0, 99, 0));
    assert_eq!(bench.outcomes().iter().filter(|&&at| at == 0.0).count(), 7);
    assert_eq!((bench.pipe.totals().underruns, disk.fetches.load(Ordering::Relaxed)), (7, 40 + 33));
}

#[test]
fn a_missing_recording_never_passes_silently() {
    let sample = deliveries(&[10]);
    let mut bench = Bench::new(Sample { recording: None, ..sample.clone() }.pipe("delay 1"));
    bench.send(0.0, 99, 0);
    assert_eq!((bench.pipe.totals().underruns, bench.pipe.progress(0).unwrap().phase), (1, Phase::Missing));
    bench.pipe.reconfigure(0, sample.pipe("delay 1"));
    bench.send(3.0, 99, 0);
    assert_eq!((bench.outcomes(), bench.pipe.totals().underruns), (vec![1.0, 11.0], 1));
}

#[test]
fn changing_another_option_does_not_rewind_and_another_trace_option_does() {
    let table = [
        (deliveries(&[10, 20, 70, 100]), "delay 1", [10.0, 21.0, 71.0, 101.0]),
        (deliveries(&[10, 20, 70, 100]), "trace-once", [10.0, 25.0, 35.0, 85.0]),
        (actions(&[delay(1), delay(2), delay(3), delay(4)]), "delay 100", [1.0, 2.0, 119.0, 120.0]),
        (actions(&[delay(1), delay(2), delay(3), delay(4)]), "trace-once", [1.0, 2.0, 17.0, 18.0]),
    ];
    for (sample, options, expected) in table {
        let mut bench = Bench::new(sample.pipe(""));
        (0..2).for_each(|_| bench.send(0.0, 1500, 0));
        let now = bench.run_until(15.0);
        bench.pipe.reconfigure(now, sample.pipe_at(15, options, None));
        (0..2).for_each(|_| bench.send(16.0, 1500, 0));
        assert_eq!(bench.outcomes(), expected, "{options}");
    }
}

#[test]
fn a_new_pipe_resumes_where_the_same_trace_was() {
    let (timed, counted) = (deliveries(&[10, 100]), actions(&[delay(1), delay(2)]));
    for (sample, options, expected) in [(&timed, "delay 1", 106.0), (&timed, "trace-once", 60.0), (&counted, "", 52.0)]
    {
        let mut bench = Bench::new(sample.pipe_at(5, "", None));
        bench.send(5.0, 99, 0);
        let resumed = sample.pipe_at(50, options, bench.pipe.progress(0).as_ref());
        assert_eq!(Bench::carry(resumed, &[(50.0, 99)]), [expected], "{options}");
    }
}

#[test]
fn progress_gives_the_place_and_the_recent_rate() {
    let mut bench = Bench::new(deliveries(&[1, 2, 3, 1000]).pipe("trace-start 1800000001"));
    let mut at = |ms| {
        bench.run_until(ms);
        let progress = bench.pipe.progress(100 * MILLISECOND).unwrap();
        (progress.phase, progress.position_ns.unwrap() / MILLISECOND, progress.rate_bps.unwrap())
    };
    assert_eq!(at(500.0), (Phase::Waiting, 0, 0));
    assert_eq!(at(1100.0), (Phase::Playing, 100, 360_000));
    assert_eq!(at(1900.0), (Phase::Playing, 900, 0));
    assert_eq!(at(2050.0), (Phase::Playing, 50, 480_000));
}

#[test]
fn forecasts_take_in_the_recordings_means() {
    let description = series([true; 3], &[[1, 1, 0, 0]]).description;
    for (options, expected) in [("", (12_000_000, 7, 0.5)), ("bw 1Mbit/s delay 3 plr 0.5", (1_000_000, 10, 0.75))] {
        let forecast = Forecast::of(&config_with(&format!("trace FILE {options}"), &description).unwrap());
        assert_eq!((forecast.rate.unwrap(), forecast.delay / MILLISECOND, forecast.loss), expected);
    }
}

#[test]
fn options_that_do_not_fit_the_recording_are_refused() {
    let (timed, counted) = (deliveries(&[10]).description, actions(&[DROP]).description);
    let two_sided = timed.replace("both", "uplink");
    let table = [
        ("trace-once", &timed, "add trace FILE"),
        ("trace FILE trace-offset 5", &timed, "write 5s or 5ms"),
        ("trace FILE trace-offset 10ms", &timed, "lasts only 0.01s"),
        ("trace FILE trace-offset 1s", &counted, "trace-skip"),
        ("trace FILE trace-skip 1", &timed, "trace-offset"),
        ("trace FILE trace-skip 1", &counted, "only 1 entries"),
        ("trace FILE trace-per-flow", &timed, "only per-packet actions"),
        ("trace FILE trace-seed 1", &timed, "use seed"),
        ("trace FILE trace-start 14:00", &timed, "with its zone"),
        ("trace FILE trace-start 2027-01-31T14:00:00", &timed, "with its zone"),
        ("trace FILE trace-start 10", &timed, "Unix seconds"),
        ("trace FILE once", &timed, "write trace-once"),
        ("trace FILE codel", &counted, "no queue forms"),
        ("trace FILE", &two_sided, "add trace-side"),
        ("trace FILE", &timed.replace("aaaa", "../a"), "not a trace's description"),
        ("trace FILE", &timed.replace("\"version\":1", "\"version\":2"), "upgrade"),
        ("trace FILE", &"1\n2\n".into(), "netconfig trace convert"),
        ("trace other", &timed, "name a trace's file"),
    ];
    for (options, file, expected) in table {
        let message = config_with(options, file).unwrap_err();
        assert!(message.contains(expected), "{options}: {message}");
    }
}

#[test]
fn a_recordings_capacity_is_its_own_and_a_packet_waits_until_its_opportunity() {
    let sample = deliveries(&[10, 10, 30, 40]);
    let performance = after(sample.pipe(""), &[5.0, 20.0]);
    assert_eq!((sums(&performance), performance.waits.percentile(100)), ((25, 3000, Some(4500)), Some(10_112)));
    assert_eq!(sums(&after(sample.pipe("trace-opportunity 1504 overhead 4"), &[5.0, 20.0])), (25, 3000, Some(4500)));

    let performance =
        after(series([true, false, false], &[[10, 12_000, 0, 0], [10, 6000, 0, 0]]).pipe(""), &[5.0, 12.0]);
    assert_eq!((sums(&performance), performance.waits.percentile(100)), ((9, 3000, Some(10_500)), Some(0)));
}
