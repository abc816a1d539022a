//! What the commands print. Where the original has the command, it is to the letter, because scripts read it.

mod dummynet;
mod rules;

pub use dummynet::{pipe, queue, scheduler};
use dummynet_model::Totals;
pub use rules::{Style, rules, table_entry};

use crate::protocol::PipeStats;

/// A line of warning, unless the machine kept up.
pub fn shortfall(stats: &PipeStats) -> String {
    let PipeStats { overload_drops, unemulated, late, delivered, totals: Totals { underruns, .. }, .. } = *stats;
    if overload_drops + unemulated + underruns == 0 && stats.episodes.is_empty() {
        return String::new();
    }
    format!(
        " degraded: {overload_drops} overload drops, {} unemulated, {late} of {delivered} over 1 ms late\n",
        unemulated + underruns
    )
}

/// A header, and a line for each pipe of an entry or a wire.
pub fn table(what: &str, rows: &[(String, PipeStats)]) -> String {
    let mut text = format!("{:>10} {:>13} {:>8} {:>8} {:>8} {what}\n", "packets", "bytes", "drops", "copies", "queued");
    for (name, stats) in rows {
        let Totals { packets, bytes, drops, duplicated, .. } = stats.totals;
        text += &format!(
            "{packets:10} {bytes:13} {:8} {duplicated:8} {:8} {}\n",
            drops.total(),
            stats.queued_packets,
            name.trim_end()
        );
        text += &shortfall(stats);
    }
    text
}
