use ipfw::simulate::Outcome;

use crate::support::{Run, assert_near, load, pattern, run};

fn many(options: &str) -> Run {
    run(options, load("1000pps", 500_000, 1000))
}

fn damaged(run: &Run) -> Vec<bool> {
    run.fates
        .iter()
        .map(|fate| matches!(fate.outcome, Outcome::Delivered(_, changes) if changes.flipped().is_some()))
        .collect()
}

#[test]
fn loss_has_the_mean_and_the_bursts_of_its_chain() {
    let table = [
        // (rK + pH) / (p + r)
        ("plr 0.01,0.02,0.5,0.2", (0.2 * 0.01 + 0.02 * 0.5) / 0.22, None),
        ("plr 0,0.01,1,0.25", 0.01 / 0.26, Some(4.0)),
        ("plr 5% loss-burst 4", 0.05, Some(4.0)),
        ("plr 5% loss-burst 1", 0.05, Some(1.0)),
        ("plr 5% loss-correlation 50%", 0.05, Some(1.0 / (0.95 * 0.5))),
        ("plr 5%", 0.05, Some(1.0 / 0.95)),
    ];
    for (options, mean, burst) in table {
        let (share, _, run_length) = pattern(&many(options).lost());
        assert_near(options, share, mean, 0.04);
        assert_near(options, run_length, burst.unwrap_or(run_length), 0.03);
        assert_near(options, dummynet_model::Forecast::of(&crate::support::config(options)).loss, mean, 1e-9);
    }
}

#[test]
fn the_chain_starts_good_and_steps_after_the_fate() {
    assert_eq!(run("plr 0,1,1,1", load("burst", 5, 100)).lost(), [false, true, false, true, false]);
}

#[test]
fn correlated_faults_keep_their_mean() {
    let duplicated = |run: &Run| {
        let mut hits = vec![false; run.summary.sent as usize];
        run.fates.iter().filter(|fate| fate.is_copy).for_each(|fate| hits[fate.packet as usize] = true);
        hits
    };
    let hurried = |run: &Run| run.fates.iter().map(|fate| fate.delay() == Some(0)).collect();
    type Hits = fn(&Run) -> Vec<bool>;
    let table: [(&str, Hits); 4] = [
        ("plr 10% loss-correlation", Run::lost),
        ("duplicate 10% duplicate-correlation", duplicated),
        ("corrupt 10% corrupt-correlation", damaged),
        ("delay 5 reorder 10% reorder-correlation", hurried),
    ];
    for (options, hits) in table {
        for asked in [0.25, 0.75] {
            let (share, correlation, _) = pattern(&hits(&many(&format!("{options} {asked}"))));
            assert_near(options, share, 0.1, 0.04);
            assert_near(options, correlation, asked, 0.03);
        }
    }
}

#[test]
fn a_duplicate_uses_the_link() {
    let delivered = run("bw 1Mbit/s duplicate 1", load("burst", 2, 1000));
    assert_eq!((delivered.arrivals(), delivered.totals.duplicated), (vec![8.0, 16.0, 24.0, 32.0], 2));
}

#[test]
fn reordering_keeps_its_gap() {
    let arrivals = run("delay 10 reorder 1 gap 3", load("1000pps", 6, 100)).arrivals();
    assert_eq!(arrivals, [10.0, 11.0, 2.0, 13.0, 14.0, 5.0]);
    // Four that cannot be chosen, and then four tries on average.
    assert_near("reordered", many("delay 10 reorder 25% gap 5").totals.reordered as f64, 500_000.0 / 8.0, 0.02);
}

#[test]
fn bit_errors_hit_packets_by_their_size_and_drop_none() {
    for (rate, bytes) in [(1e-5, 1500), (1e-4, 64), (1e-6, 9000), (1e-3, 1500)] {
        let delivered = run(&format!("ber {rate}"), load("1000pps", 300_000, bytes));
        assert_near("damaged", pattern(&damaged(&delivered)).0, 1.0 - f64::powi(1.0 - rate, 8 * bytes as i32), 0.03);
        assert_eq!(delivered.summary.loss, 0.0);
    }
}

#[test]
fn another_option_leaves_the_losses_of_a_seed_as_they_were() {
    let lost = |others: &str| run(&format!("plr 10% seed 9 {others}"), load("100pps", 2000, 100)).lost();
    assert_eq!(lost("wifi 54 delay 9 jitter 1 overtake reorder 5% corrupt 5% slot 1-2 pie"), lost(""));
}
