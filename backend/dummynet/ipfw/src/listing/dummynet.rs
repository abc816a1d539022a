//! `pipe show`, `queue show` and `sched show`.

use std::net::Ipv6Addr;

use dummynet_model::config::{Aqm, Chance, Discipline, Loss};
use dummynet_model::masks::{FlowReport, Mask};
use dummynet_model::{MILLISECOND, PipeConfig, Probability, QueueLimit};

use super::shortfall;
use crate::fields::protocol_text;
use crate::number::decimal_text;
use crate::protocol::PipeStats;
use crate::{SchedulerType, Shaping, options_text};

pub fn pipe(number: u32, shaping: &Shaping, stats: &PipeStats, flows: &[FlowReport]) -> String {
    // The original makes a scheduler and a queue behind each pipe, and shows their numbers.
    let (scheduler, queue, config) = (u64::from(number) + 65_536, u64::from(number) + 131_072, &shaping.config);
    let parts = [
        link(number, config),
        queue_line(queue, config, "0 flows (1 buckets)", &format!("sched {scheduler} weight 0 lmax 0 pri 0")),
        scheduler_lines(scheduler, "FIFO", shaping, flows.len()),
        other_options(config),
        shortfall(stats),
        flow_lines(flows),
    ];
    parts.concat()
}

pub fn queue(number: u32, shaping: &Shaping, flows: &[FlowReport]) -> String {
    let Shaping { config, parent, weight, quantum, priority, .. } = shaping;
    let size =
        format!("{} flows ({} buckets)", if config.mask.is_some() { flows.len() } else { 0 }, buckets(shaping).max(1));
    let [parent, quantum, priority] = [*parent, *quantum, priority.map(Into::into)].map(Option::unwrap_or_default);
    let share = format!("sched {parent} weight {} lmax {quantum} pri {priority}", weight.unwrap_or(1));
    [queue_line(number.into(), config, &size, &share), mask_line(config.mask), other_options(config), flow_lines(flows)]
        .concat()
}

/// `shaping` has the settings of the link that the queues share.
pub fn scheduler(number: u32, shaping: &Shaping, queues: &[u32], stats: &PipeStats) -> String {
    let name = shaping.scheduler.unwrap_or(SchedulerType::DEFAULT).0;
    let children: String = queues.iter().rev().map(|queue| format!("{queue} ")).collect();
    let children = if queues.is_empty() { children } else { format!("   Children flowsets: {children}\n") };
    let active = usize::from(stats.totals.packets > 0);
    [link(number, &shaping.config), scheduler_lines(number.into(), name, shaping, active), children, shortfall(stats)]
        .concat()
}

fn link(number: u32, config: &PipeConfig) -> String {
    let rate = match config.bandwidth.map(|rate| rate.get() as f64) {
        None => format!("{:14}", "unlimited"),
        Some(rate) if rate >= 1e6 => format!("{:7.3} Mbit/s", rate / 1e6),
        Some(rate) if rate >= 1e3 => format!("{:7.3} Kbit/s", rate / 1e3),
        Some(rate) => format!("{rate:7.3} bit/s "),
    };
    let profile = config.airtime.as_ref().map_or_else(String::new, |table| {
        let (level, samples) = table.loss_level();
        format!("\t profile: name \"{}\" loss {level:.6} samples {samples}\n", table.label)
    });
    format!("{number:05}: {rate} {:>4} ms burst {} \n{profile}", decimal_text(config.delay, MILLISECOND), config.burst)
}

fn queue_line(number: u64, config: &PipeConfig, flows: &str, share: &str) -> String {
    let size = match config.queue_limit() {
        QueueLimit::UNLIMITED => "unlimited".into(),
        QueueLimit::Slots(slots) => format!("{slots:3} sl."),
        QueueLimit::Bytes(bytes) if bytes >= 8192 => format!("{} KB", bytes / 1024),
        QueueLimit::Bytes(bytes) => format!("{bytes} B"),
    };
    let loss = match config.loss.chance.probability {
        Probability::NEVER => String::new(),
        loss => format!("plr {:.6}", loss.as_f64()),
    };
    let discipline = match config.aqm.discipline {
        Some(Discipline::Red { gentle, weight, ramp, top }) => {
            // The original keeps sixteen bits of these.
            let [weight, top] = [weight, top].map(|share| (share.as_f64() * 65_536.0).floor() / 65_536.0);
            let name = if gentle { "GRED" } else { " RED" };
            format!("\n\t {name} w_q {weight:.6} min_th {} max_th {} max_p {top:.6}", ramp.min, ramp.max)
        }
        _ => "droptail".into(),
    };
    format!("q{number:05} {size}{loss} {flows} {share} {discipline}\n")
}

fn buckets(shaping: &Shaping) -> u32 {
    shaping.config.mask.map_or(0, |_| shaping.buckets.unwrap_or(64))
}

fn scheduler_lines(number: u64, name: &str, shaping: &Shaping, active: usize) -> String {
    let (mask, buckets) = (shaping.config.mask, buckets(shaping));
    format!(
        " sched {number} type {name} flags {:#x} {buckets} buckets {active} active\n{}",
        u8::from(mask.is_some()),
        mask_line(mask)
    )
}

fn mask_line(mask: Option<Mask>) -> String {
    let Some(Mask { ipv4, ipv6, ports: [from, to], protocol, flow_label }) = mask else { return String::new() };
    if ipv4 != [0; 2] || (ipv6, flow_label) == ([0; 2], 0) {
        return format!("    mask:  {protocol:#04x} {:#010x}/{from:#06x} -> {:#010x}/{to:#06x}\n", ipv4[0], ipv4[1]);
    }
    let [source, destination] = ipv6.map(Ipv6Addr::from);
    format!(
        "\n        mask: proto: {protocol:#04x}, flow_id: {flow_label:#010x},  {source}/{from:#06x} -> {destination}/{to:#06x}\n"
    )
}

/// A line of ours, if the original's formats leave something out.
fn other_options(config: &PipeConfig) -> String {
    let PipeConfig { bandwidth, delay, queue, burst, mtu, is_mtu_stated, seed, mask, .. } = *config;
    let loss = Loss { chance: Chance { correlation: Default::default(), ..config.loss.chance }, ..Loss::default() };
    let discipline = config.aqm.discipline.filter(|discipline| matches!(discipline, Discipline::Red { .. }));
    let (aqm, airtime) = (Aqm { discipline, ..Aqm::default() }, config.airtime.clone());
    let shown = PipeConfig {
        bandwidth,
        delay,
        queue,
        loss,
        burst,
        mtu,
        is_mtu_stated,
        seed,
        mask,
        aqm,
        airtime,
        ..PipeConfig::default()
    };
    if *config == shown { String::new() } else { format!(" options {}\n", options_text(config)) }
}

fn flow_lines(flows: &[FlowReport]) -> String {
    let mut text = String::new();
    for is_ipv6 in [false, true] {
        for (place, flow) in flows.iter().filter(|flow| flow.key.addresses[0].is_ipv6() == is_ipv6).enumerate() {
            text += match (place, is_ipv6) {
                (0, false) => "BKT Prot ___Source IP/port____ ____Dest. IP/port____ Tot_pkt/bytes Pkt/Byte Drp\n",
                (0, true) => {
                    "BKT ___Prot___ _flow-id_ ______________Source IPv6/port_______________ \
                     _______________Dest. IPv6/port_______________ Tot_pkt/bytes Pkt/Byte Drp\n"
                }
                _ => "",
            };
            let FlowReport { key, packets, bytes, queued_packets, queued_bytes, drops, .. } = flow;
            let ([source, destination], [from, to]) = (key.addresses, key.ports);
            let (bucket, protocol) =
                (place % 256, if key.protocol == 0 { "ip".into() } else { protocol_text(key.protocol) });
            text += &match is_ipv6 {
                false => format!("{bucket:3} {protocol:4} {source:>15}/{from:<5} {destination:>15}/{to:<5} "),
                true => format!(
                    "{bucket:3} {protocol:>9} {:7}  {source:>39}/{from:<5}  {destination:>39}/{to:<5} ",
                    key.flow_label
                ),
            };
            text += &format!("{packets:4} {bytes:8} {queued_packets:2} {queued_bytes:4} {drops:3}\n");
        }
    }
    text
}
