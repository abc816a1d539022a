use dummynet_model::Forecast;

use crate::support::{assert_near, config, load, run};

#[test]
fn overhead_and_cells_take_link_time() {
    // At 8 Mbit/s a byte takes a microsecond.
    let table = [
        ("overhead 38", 1500, 1538),
        ("overhead -20", 1500, 1480),
        ("atm", 48, 53),
        ("atm", 49, 106),
        ("atm overhead 40", 1500, 33 * 53),
        ("atm overhead 40", 40, 2 * 53),
        ("cell 64/65", 1500, 24 * 65),
        ("netload 20%", 1000, 1250),
    ];
    for (options, bytes, on_wire) in table {
        let arrivals = run(&format!("bw 8Mbit/s {options}"), load("burst", 10, bytes)).arrivals();
        assert_near(options, arrivals[9], f64::from(on_wire) / 100.0, 1e-6);
    }
}

#[test]
fn slots_gather_what_has_crossed_the_link() {
    let table = [
        ("slot 5ms delay 1", "500pps", vec![6.0, 6.0, 6.0, 11.0, 11.0, 11.0]),
        ("slot 5ms slot-packets 2", "burst", vec![5.0, 5.0, 10.0, 10.0, 15.0, 15.0]),
        ("slot 5ms slot-bytes 2500", "burst", vec![5.0, 5.0, 5.0, 10.0, 10.0, 10.0]),
        ("slot 5ms slot-packets 1 queue 2", "burst", vec![5.0, 10.0, 15.0, 20.0]),
        ("slot 20ms bw 1Mbit/s", "burst", vec![28.0, 28.0, 28.0, 48.0, 48.0, 48.0]),
    ];
    for (options, pace, expected) in table {
        assert_eq!(run(options, load(pace, 6, 1000)).arrivals(), expected, "{options}");
    }
}

#[test]
fn the_wait_for_a_slot_is_that_of_renewal_theory() {
    // E[X²] / 2E[X]
    for (options, wait) in [("slot 4ms", 2.0), ("slot 2ms-10ms", (36.0 + 64.0 / 12.0) / 12.0)] {
        for pace in ["5pps", "2000pps"] {
            let arrivals = ipfw::simulate::LoadWords { poisson: true, ..load(pace, 100_000, 100) };
            assert_near(options, run(options, arrivals).summary.delay_ms.unwrap().mean, wait, 0.02);
        }
    }
}

#[test]
fn a_busy_link_carries_what_the_forecast_says() {
    let links = [
        "bw 10Mbit/s atm overhead 32",
        "bw 10Mbit/s collision 20% netload 10%",
        "bw 100Mbit/s slot 1ms-3ms slot-packets 4",
        "bw 12Mbit/s slot 0-20ms slot-packets 10",
        "wifi 54 collision 30%",
        "wifi 11 snr 6.5dB",
        "wifi 24 snr 16dB fading 4dB",
        "wifi auto snr 15dB fading 6dB",
    ];
    for options in links {
        let busy = run(options, load("300%", 900_000, 1500));
        let served = busy.summary.delivered + busy.totals.drops.channel;
        let rate = busy.throughput() * served as f64 / busy.summary.delivered as f64;
        assert_near(options, rate, Forecast::of(&config(options)).rate.unwrap() as f64, 0.03);
    }
}

#[test]
fn what_follows_the_link_does_not_change_its_throughput() {
    for options in ["delay 100 jitter 20", "delay 100 jitter 20 overtake", "delay 100 reorder 1%", "slot 100"] {
        assert_near(options, run(&format!("bw 1Gbit/s {options}"), load("100%", 10_000, 1500)).throughput(), 1e9, 1e-6);
    }
}

#[test]
fn the_default_load_lasts_long_enough_to_show_slow_jitter() {
    let delay = run("bw 100Mbit/s delay 100 jitter 20", Default::default()).summary.delay_ms.unwrap();
    assert_near("deviation", delay.deviation, 20.0, 0.1);
}
