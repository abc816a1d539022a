use std::path::Path;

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

#[test]
fn the_files_of_netem_and_dummynet_are_read_as_they_are() {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../../shared/data");
    if !data.exists() {
        return eprintln!("skipped: there is no {}", data.display());
    }
    let read = |name: String| std::fs::read_to_string(data.join(name)).unwrap();
    for table in ["normal", "pareto", "paretonormal", "experimental"] {
        let options = "delay 40 jitter 3 distribution FILE correlation 0.5 overtake";
        let config = config_with(options, &read(format!("netem-dist/{table}.dist"))).unwrap();
        let delay = Run::of(&config, load("1000pps", 200_000, 100)).summary.delay_ms.unwrap();
        for (measured, asked) in [(delay.mean, 40.0), (delay.deviation, 3.0), (delay.correlation, 0.5)] {
            assert_near(table, measured, asked, 0.03);
        }
    }
    for (number, least, most) in [(1, 207.0, 1556.0), (2, 250.0, 500.0), (3, 0.0, 99.0)] {
        let config =
            config_with("bw 1000Gbit/s airtime FILE", &read(format!("dummynet-profiles/profile_bench{number}")));
        let delay = Run::of(&config.unwrap(), load("0.5pps", 5000, 20)).summary.delay_ms.unwrap();
        assert!((delay.min - least).abs() < 0.01 && (0.0..40.0).contains(&(delay.max - most)), "{number}: {delay:?}");
    }
}
