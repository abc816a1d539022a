//! `list`, `show` and `table list`.

use dummynet_model::SECOND;
use dummynet_model::matcher::CountedRule;
use dummynet_model::rule::RuleNumber;
use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::RuleText;

/// The flags `-a`, `-c`, `-S`, `-t` and `-T`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Style {
    pub counters: bool,
    pub compact: bool,
    pub sets: bool,
    pub dates: bool,
    pub seconds: bool,
}

/// `unix_at_zero` turns the time of a rule's last match into one since the Unix epoch.
pub fn rules(rules: &[(RuleNumber, &CountedRule)], style: Style, unix_at_zero: i64) -> String {
    let counters: Vec<_> = rules.iter().map(|(_, counted)| counted.counters()).collect();
    let width = |pick: fn(&(u64, u64)) -> u64| counters.iter().map(pick).max().unwrap_or(0).to_string().len();
    let (packets_width, bytes_width) = (width(|pair| pair.0), width(|pair| pair.1));
    let mut text = String::new();
    for ((number, counted), (packets, bytes)) in rules.iter().zip(counters.iter()) {
        let last = counted.last_match().map(|time| (unix_at_zero + time as i64) / SECOND as i64);
        let date = || {
            last.and_then(|last| Timestamp::from_second(last).ok())
                .map(|time| time.strftime("%a %b %e %T %Y").to_string())
        };
        let rule = RuleText(&counted.rule);
        let columns = [
            Some(format!("{number:05}")),
            style.counters.then(|| format!("{packets:packets_width$} {bytes:bytes_width$}")),
            style.seconds.then(|| format!("{:10}", last.unwrap_or(0))),
            (style.dates && !style.seconds).then(|| format!("{:24}", date().unwrap_or_default())),
            style.sets.then(|| format!("set {}", if *number == 65_535 { 31 } else { counted.rule.set })),
            Some(if style.compact { format!("{rule:#}\n") } else { format!("{rule}\n") }),
        ];
        text += &columns.into_iter().flatten().collect::<Vec<_>>().join(" ");
    }
    text
}

pub fn table_entry(key: IpNet, value: u32) -> String {
    format!("{key} {value}\n")
}
