use ipfw::options_text;

use crate::support::{Run, assert_near, config_with, load};

const DEMO: &str = "name demo\nsamples 10\nloss-level 0.8\nbw 2Mbit/s\nprob delay\n0 2\n0.5 2 # level\n1 12\n";

fn constant(milliseconds: &str) -> String {
    format!("delay prob\n{milliseconds} 0\n{milliseconds} 1")
}

#[test]
fn a_delay_profile_holds_the_link_and_keeps_fractions() {
    for (extra, expected) in [("5", [13.0, 26.0, 39.0]), ("0.9", [8.9, 17.8, 26.7])] {
        let config = config_with("bw 1Mbit/s airtime FILE", &constant(extra)).unwrap();
        assert_eq!(Run::of(&config, load("burst", 3, 1000)).arrivals(), expected);
    }
    assert!(config_with("airtime FILE", &constant("5")).unwrap_err().contains("no effect without a rate"));
}

#[test]
fn the_loss_level_takes_the_slowest_samples() {
    let sent = Run::of(&config_with("airtime FILE", DEMO).unwrap(), load("10pps", 20_000, 1000));
    let mut delays: Vec<_> = sent.fates.iter().filter_map(|fate| fate.delay()).collect();
    delays.sort();
    delays.dedup();
    // 4 ms on the wire, and the entries at 0 to 0.5, 0.6 and 0.7.
    assert_eq!(delays, [6_000_000, 8_000_000, 10_000_000]);
    assert_near("lost", sent.totals.drops.channel as f64, 4000.0, 0.05);
}

#[test]
fn the_later_bandwidth_wins() {
    for (options, rate) in [("bw 1Mbit/s airtime FILE", 2_000_000), ("airtime FILE bw 1Mbit/s", 1_000_000)] {
        assert_eq!(config_with(options, DEMO).unwrap().bandwidth.unwrap().get(), rate);
    }
}

#[test]
fn a_file_saved_another_way_is_the_same_table() {
    let variants: [fn(&str) -> String; 7] = [
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| format!("\u{feff}{text}"),
        |text| text.replace(' ', "\t "),
        |text| text.to_uppercase().replace("DEMO", "demo"),
        |text| format!("# a comment\n\n{text}\n \n\n"),
        |text| text.trim_end().into(),
    ];
    for (options, file) in [("airtime FILE", DEMO), ("delay 9 jitter 1 distribution FILE", "1 -2.5\n1e2 7\n")] {
        let read = |text: &str| config_with(options, text).map(|config| options_text(&config));
        variants.iter().for_each(|variant| assert_eq!(read(&variant(file)).unwrap(), read(file).unwrap()));
        assert_ne!(read(&file.replace("1 ", "0.75 ")).unwrap(), read(file).unwrap());
    }
}

#[test]
fn canonical_options_and_tables_read_back() {
    let files = [("a".into(), DEMO.into()), ("b".into(), "0.123456789 5 -1e-30".into())].into();
    let words = |text: &str| text.split(' ').map(String::from).collect::<Vec<_>>();
    let answer = |text: &str, files| match ipfw::protocol::Answer::link_options(&words(text), files, false).unwrap() {
        ipfw::protocol::Answer::LinkOptions { text, files, .. } => (text, files),
        other => panic!("{other:?}"),
    };
    let first = answer("airtime a delay 9 jitter 1 distribution b", &files);
    assert_eq!(first.1.len(), 2);
    assert_eq!(answer(&first.0, &first.1), first);
}

#[test]
fn a_malformed_file_gets_its_name_line_and_cause() {
    let (many_points, many_values) = (format!("prob delay\n{}", "0 1\n".repeat(5000)), "1\n".repeat(70_000));
    let table = [
        ("airtime", "prob delay\n0 1 2", "line 2: 0 1 2 is not two words"),
        ("airtime", "0 1\n1 2", "line 1: a point comes before its columns are named"),
        ("airtime", "prob delay\n\n0 1\n1.5 2", "line 4: prob 1.5: a probability is at most 1"),
        ("airtime", "prob delay\n0 -1", "line 2: delay -1: it cannot be negative"),
        ("airtime", "samples 5\nsamples 6", "line 2: samples comes twice"),
        ("airtime", "samples 0", "line 1: samples 0: write a whole number from 1 to 4096"),
        ("airtime", "colour red", "line 1: colour red: write name, bw, samples"),
        ("airtime", "prob delay\n0 1", "it has fewer than two points"),
        ("airtime", &many_points, "line 4098: the limit is 4096 points"),
        ("distribution", "1 2\n3 nan", "line 2: nan is not a number"),
        ("distribution", "5 5 5", "its values do not differ"),
        ("distribution", "", "its values do not differ"),
        ("distribution", &many_values, "line 65537: the limit is 65536 values"),
        ("distribution", &" ".repeat(2 << 20), "it is larger than the limit"),
    ];
    for (option, file, expected) in table {
        let message = config_with(&format!("{option} FILE"), file).unwrap_err();
        assert!(message.starts_with(&format!("{option} FILE: {expected}")), "{message}");
    }
}

/// Lays a distribution out as netem's `.dist` files do: a comment, then 4096 quantiles times 8192, eight to a line.
fn netem_table(quantile: fn(f64) -> f64) -> String {
    let entry = |index: u32| (quantile((f64::from(index) + 0.5) / 4096.0) * 8192.0).clamp(-32768.0, 32767.0);
    let entries: Vec<_> = (0..4096).map(|index| format!(" {:.0}", entry(index))).collect();
    let lines: Vec<_> = entries.chunks(8).map(<[String]>::concat).collect();
    format!("# A distribution table.\n{}\n", lines.join("\n"))
}

#[test]
fn a_table_in_the_layout_of_netem_keeps_the_mean_deviation_and_correlation() {
    let tables = [
        ("logistic", netem_table(|p| 0.55 * (p / (1.0 - p)).ln())),
        ("exponential", netem_table(|p| -(1.0 - p).ln() - 1.0)),
        ("pareto", netem_table(|p| (1.0 - p).powf(-1.0 / 3.0) - 1.5)),
    ];
    for (name, table) in tables {
        let config = config_with("delay 40 jitter 3 distribution FILE correlation 0.5 overtake", &table).unwrap();
        let delay = Run::of(&config, load("1000pps", 200_000, 100)).summary.delay_ms.unwrap();
        for (measured, asked) in [(delay.mean, 40.0), (delay.deviation, 3.0), (delay.correlation, 0.5)] {
            assert_near(name, measured, asked, 0.03);
        }
    }
}

#[test]
fn a_profile_in_the_layout_of_dummynet_spans_its_delays() {
    // As in measured profiles, the first point may lie above probability 0, and points may repeat a delay.
    let profiles = [
        ("profile_no 100\ndelay prob\n120 0.0004\n150 0.21\n185 0.64\n260 0.93\n300 1\n", 120.0, 300.0),
        ("samples 100\nprob delay\n0 40\n0.5 40\n0.5 90\n1 90\n", 40.0, 90.0),
        ("profile_no 50\ndelay prob\n0 0\n70 1\n", 0.0, 70.0),
    ];
    for (profile, least, most) in profiles {
        let config = config_with("bw 1000Gbit/s airtime FILE", profile).unwrap();
        let delay = Run::of(&config, load("0.5pps", 5000, 20)).summary.delay_ms.unwrap();
        assert!((delay.min - least).abs() < 0.01, "{profile}: {delay:?}");
        assert_near(profile, delay.max, most, 0.03);
    }
}
