//! The spellings of quantities, from the vectors that the Python's tests read too.

use ipfw::{Files, options_text, parse_link_options};

const VECTORS: &str = include_str!("../../../../tests/data/units.tsv");

/// Returns the canonical text of a link whose last option has this value, or `None` if the value is refused.
fn canonical(options: &str, value: &str) -> Option<String> {
    let words: Vec<_> = options.split(' ').chain([value]).collect();
    parse_link_options(&words, &Files::default()).ok().map(|config| options_text(&config))
}

#[test]
fn every_spelling_has_the_value_that_the_python_gives_it() {
    for line in VECTORS.lines().filter(|line| !line.starts_with('#')) {
        let [kind, text, value] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("not three cells: {line}") };
        let (options, base_unit) = match kind {
            "time" => ("delay", "ns"),
            "rate" => ("bw", "bit/s"),
            "size" => ("bw 1Mbit/s burst", "B"),
            "probability" => ("plr", "e-9"),
            _ => panic!("unknown kind: {line}"),
        };
        let expected = (value != "refused").then(|| canonical(options, &format!("{value}{base_unit}")).unwrap());
        assert_eq!(canonical(options, text), expected, "{line}");
    }
}
