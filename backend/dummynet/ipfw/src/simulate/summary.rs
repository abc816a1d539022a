//! A simulation's throughput, delay and loss.

use std::fmt;

use dummynet_model::{Drops, MILLISECOND, Nanos, PipeConfig, SECOND, Totals};
use serde::Serialize;

use super::Fate;
use crate::options_text;

/// Bytes over time, without the first packet's bytes, since its time is not in the span.
#[derive(Default)]
struct Stream {
    packets: u64,
    bytes: u64,
    first: Option<(Nanos, u32)>,
    last: Nanos,
}

impl Stream {
    fn add(&mut self, at: Nanos, bytes: u32) {
        (self.packets, self.bytes, self.last) = (self.packets + 1, self.bytes + u64::from(bytes), self.last.max(at));
        self.first = self.first.filter(|first| first.0 <= at).or(Some((at, bytes)));
    }

    fn bits_per_second(&self) -> Option<f64> {
        let (start, bytes) = self.first.filter(|first| first.0 < self.last)?;
        Some((self.bytes - u64::from(bytes)) as f64 * 8.0 * SECOND as f64 / (self.last - start) as f64)
    }
}

/// Duplicates count for nothing here.
#[derive(Default)]
pub struct Tally {
    sent: Stream,
    delivered: Stream,
    delays: Vec<Nanos>,
}

#[derive(Debug, Serialize)]
pub struct Summary {
    pub options: String,
    pub seed: u64,
    pub sent: u64,
    pub delivered: u64,
    pub offered_bps: Option<f64>,
    pub throughput_bps: Option<f64>,
    pub loss: f64,
    pub drops: Drops,
    pub marked: u64,
    pub duplicated: u64,
    pub corrupted: u64,
    pub reordered: u64,
    pub retries: u64,
    pub delay_ms: Option<Delays>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Delays {
    pub mean: f64,
    pub deviation: f64,
    /// Between packets that were sent one after the other.
    pub correlation: f64,
    pub min: f64,
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

impl Tally {
    pub fn add(&mut self, fate: Fate) {
        if fate.is_copy {
            return;
        }
        self.sent.add(fate.sent, fate.bytes);
        if let Some((at, _)) = fate.arrival() {
            self.delivered.add(at, fate.bytes);
            self.delays.push(at - fate.sent);
        }
    }

    pub fn summary(self, config: &PipeConfig, seed: u64, totals: Totals) -> Summary {
        let Totals { drops, marked, duplicated, corrupted, reordered, retries, .. } = totals;
        Summary {
            options: options_text(config),
            seed,
            sent: self.sent.packets,
            delivered: self.delivered.packets,
            offered_bps: self.sent.bits_per_second(),
            throughput_bps: self.delivered.bits_per_second(),
            loss: (self.sent.packets - self.delivered.packets) as f64 / self.sent.packets as f64,
            drops,
            marked,
            duplicated,
            corrupted,
            reordered,
            retries,
            delay_ms: Delays::of(self.delays),
        }
    }
}

impl Delays {
    fn of(mut delays: Vec<Nanos>) -> Option<Self> {
        let (last, count, in_ms) =
            (delays.len().checked_sub(1)?, delays.len() as f64, |time: f64| time / MILLISECOND as f64);
        let mean = delays.iter().map(|&delay| u128::from(delay)).sum::<u128>() as f64 / count;
        let lagged = |lag: usize| {
            delays.iter().zip(&delays[lag..]).map(|(&a, &b)| (a as f64 - mean) * (b as f64 - mean)).sum::<f64>()
        };
        let (squares, products) = (lagged(0), lagged(1));
        delays.sort_unstable();
        let [min, p50, p99, max] = [0, 50, 99, 100].map(|percent| in_ms(delays[last * percent / 100] as f64));
        let correlation = if squares > 0.0 && last > 0 { products / squares } else { 0.0 };
        Some(Self { mean: in_ms(mean), deviation: in_ms((squares / count).sqrt()), correlation, min, p50, p99, max })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let rate = |rate: Option<f64>| rate.map_or(String::new(), |rate| format!(" at {:.3} Mbit/s", rate / 1e6));
        writeln!(out, "pipe       {}", self.options)?;
        writeln!(out, "sent       {} packets{}", self.sent, rate(self.offered_bps))?;
        writeln!(out, "delivered  {} packets{}", self.delivered, rate(self.throughput_bps))?;
        let Drops { loss, queue, aqm, channel } = self.drops;
        writeln!(
            out,
            "lost       {:.3}% (loss {loss}, queue {queue}, aqm {aqm}, channel {channel})",
            100.0 * self.loss
        )?;
        if let Some(Delays { mean, deviation, min, p50, p99, max, .. }) = self.delay_ms {
            writeln!(
                out,
                "delay      {mean:.3} ms, deviation {deviation:.3} (min {min:.3}, p50 {p50:.3}, p99 {p99:.3}, max {max:.3})"
            )?;
        }
        let Self { marked, duplicated, corrupted, reordered, retries, .. } = *self;
        let others = [
            ("marked", marked),
            ("duplicated", duplicated),
            ("corrupted", corrupted),
            ("reordered", reordered),
            ("retries", retries),
        ];
        others.iter().filter(|(_, count)| *count > 0).try_for_each(|(name, count)| writeln!(out, "{name:10} {count}"))
    }
}
