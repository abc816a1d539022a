//! What `list`, `show` and `pipe show` print, to the letter of the original, because scripts read it.

use std::net::Ipv4Addr;

use dummynet_model::config::{Chance, Loss};
use dummynet_model::matcher::CountedRule;
use dummynet_model::rule::{PipeNumber, RuleNumber};
use dummynet_model::{MILLISECOND, PipeConfig, Probability, QueueLimit};

use crate::number::decimal_text;
use crate::protocol::PipeStats;
use crate::{RuleText, options_text};

pub fn rules(rules: &[(RuleNumber, &CountedRule)], with_counters: bool) -> String {
    let counters: Vec<_> = rules.iter().map(|(_, counted)| counted.counters()).collect();
    let width = |pick: fn(&(u64, u64)) -> u64| counters.iter().map(pick).max().unwrap_or(0).to_string().len();
    let (packets_width, bytes_width) = (width(|pair| pair.0), width(|pair| pair.1));
    let line = |((number, counted), (packets, bytes)): (&(RuleNumber, &CountedRule), &(u64, u64))| {
        let rule = RuleText(&counted.rule);
        match with_counters {
            true => format!("{number:05} {packets:packets_width$} {bytes:bytes_width$} {rule}\n"),
            false => format!("{number:05} {rule}\n"),
        }
    };
    rules.iter().zip(&counters).map(line).collect()
}

pub fn table_entry(key: u32, value: u32) -> String {
    format!("{}/32 {value}\n", Ipv4Addr::from(key))
}

pub fn pipe(number: PipeNumber, config: &PipeConfig, stats: &PipeStats) -> String {
    // The original makes a scheduler and a queue behind each pipe, and shows their numbers.
    let (scheduler, queue) = (u64::from(number) + 65_536, u64::from(number) + 131_072);
    let (rate, delay, burst) = (rate(config), decimal_text(config.delay, MILLISECOND), config.burst);
    let size = match config.queue_limit() {
        QueueLimit::Slots(slots) => format!("{slots:3} sl."),
        QueueLimit::Bytes(bytes) if bytes >= 8192 => format!("{} KB", bytes / 1024),
        QueueLimit::Bytes(bytes) => format!("{bytes} B"),
    };
    let loss = match config.loss.chance.probability {
        Probability::NEVER => String::new(),
        loss => format!("plr {:.6}", loss.as_f64()),
    };
    let active = u8::from(stats.totals.packets > 0);
    let mut text = format!(
        "{number:05}: {rate} {delay:>4} ms burst {burst} \n\
         q{queue:05} {size}{loss} 0 flows (1 buckets) sched {scheduler} weight 0 lmax 0 pri 0 droptail\n \
         sched {scheduler} type FIFO flags 0x0 0 buckets {active} active\n"
    );
    let (bandwidth, loss) = (
        config.bandwidth,
        Loss { chance: Chance { correlation: Default::default(), ..config.loss.chance }, ..Loss::default() },
    );
    let PipeConfig { delay, queue, burst, mtu, seed, .. } = *config;
    if *config != (PipeConfig { bandwidth, delay, queue, loss, burst, mtu, seed, ..PipeConfig::default() }) {
        text += &format!(" options {}\n", options_text(config));
    }
    if active > 0 {
        let PipeStats { totals, queued_packets, queued_bytes, .. } = stats;
        let (packets, bytes, drops) = (totals.packets, totals.bytes, totals.drops.total());
        text += "BKT Prot ___Source IP/port____ ____Dest. IP/port____ Tot_pkt/bytes Pkt/Byte Drp\n";
        text += "  0 ip           0.0.0.0/0             0.0.0.0/0     ";
        text += &format!("{packets:4} {bytes:8} {queued_packets:2} {queued_bytes:4} {drops:3}\n");
    }
    text
}

fn rate(config: &PipeConfig) -> String {
    match config.bandwidth.map(|rate| rate.get() as f64) {
        None => format!("{:14}", "unlimited"),
        Some(rate) if rate >= 1e6 => format!("{:7.3} Mbit/s", rate / 1e6),
        Some(rate) if rate >= 1e3 => format!("{:7.3} Kbit/s", rate / 1e3),
        Some(rate) => format!("{rate:7.3} bit/s "),
    }
}
