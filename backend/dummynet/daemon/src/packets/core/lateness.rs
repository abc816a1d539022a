//! How long after their modelled time a pipe's segments left.

use dummynet_model::{MICROSECOND, Nanos};
use ipfw::protocol::{Percentiles, PipeStats};

/// The histogram's resolution: eight buckets for each doubling, so a percentile is at most an eighth too high.
const STEP_BITS: u32 = 3;
/// The last bucket takes all from about one second on.
const LAST_BUCKET: usize = 143;

#[derive(Clone, Debug, Default)]
pub(crate) struct Lateness {
    /// The histogram. It is only as long as it needs to be, since most pipes are idle or punctual.
    buckets: Vec<u64>,
    late: u64,
    max_us: u64,
}

fn bucket_of(micros: u64) -> usize {
    let shift = micros.max(1).ilog2().saturating_sub(STEP_BITS);
    ((u64::from(shift) << STEP_BITS) + (micros >> shift)) as usize
}

fn highest_in(bucket: usize) -> u64 {
    let shift = (bucket >> STEP_BITS).saturating_sub(1);
    ((bucket - (shift << STEP_BITS) + 1) << shift) as u64 - 1
}

impl Lateness {
    pub(crate) fn record(&mut self, lateness: Nanos, segments: u64, tolerance: Nanos) {
        let micros = lateness / MICROSECOND;
        self.add(bucket_of(micros), segments);
        self.late += if lateness > tolerance { segments } else { 0 };
        self.max_us = self.max_us.max(micros);
    }

    /// Counts segments as late although they will leave on time, because their link stood idle while they were being
    /// read.
    pub(crate) fn add_late(&mut self, segments: u64) {
        self.late += segments;
    }

    pub(crate) fn restore(stats: &PipeStats) -> Self {
        let mut lateness = Self { buckets: Vec::new(), late: stats.late, max_us: stats.lateness_us.max };
        stats.lateness_buckets.iter().for_each(|&(bucket, segments)| lateness.add(bucket.into(), segments));
        lateness
    }

    pub(crate) fn report(&self, stats: &mut PipeStats) {
        stats.delivered = self.buckets.iter().sum();
        stats.late = self.late;
        let [p50, p99] = [50, 99].map(|percent| self.percentile((stats.delivered * percent).div_ceil(100)));
        stats.lateness_us = Percentiles { p50, p99, max: self.max_us };
        stats.lateness_buckets = (0..).zip(self.buckets.iter().copied()).filter(|&(_, count)| count > 0).collect();
    }

    fn add(&mut self, bucket: usize, segments: u64) {
        let bucket = bucket.min(LAST_BUCKET);
        if bucket >= self.buckets.len() {
            self.buckets.reserve_exact(bucket + 1 - self.buckets.len());
            self.buckets.resize(bucket + 1, 0);
        }
        self.buckets[bucket] += segments;
    }

    /// The lateness of the segment of this rank, rounded up.
    fn percentile(&self, rank: u64) -> u64 {
        let mut seen = 0;
        let bucket = self.buckets.iter().position(|count| {
            seen += count;
            seen >= rank
        });
        bucket.filter(|&bucket| bucket < LAST_BUCKET).map_or(self.max_us, |bucket| highest_in(bucket).min(self.max_us))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(lateness: &Lateness) -> PipeStats {
        let mut stats = PipeStats::default();
        lateness.report(&mut stats);
        stats
    }

    #[test]
    fn a_bucket_never_understates_and_overstates_by_an_eighth_at_most() {
        for micros in 0..1_000_000 {
            assert!((micros..=micros + micros / 8).contains(&highest_in(bucket_of(micros))), "{micros}");
        }
    }

    #[test]
    fn percentiles_count_segments_and_survive_a_restore() {
        let mut lateness = Lateness::default();
        for (micros, segments) in [(20, 600), (1000, 390), (1001, 9), (5_000_000, 1)] {
            lateness.record(micros * MICROSECOND, segments, 1000 * MICROSECOND);
        }
        let stats = report(&Lateness::restore(&report(&lateness)));
        assert_eq!((stats.delivered, stats.late), (1000, 10));
        assert_eq!(stats.lateness_us, Percentiles { p50: 21, p99: 1023, max: 5_000_000 });
        // Stored by backends, so these numbers are a format.
        assert_eq!(stats.lateness_buckets, [(18, 600), (63, 399), (143, 1)]);
    }
}
