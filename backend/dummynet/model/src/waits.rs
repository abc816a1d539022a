//! A histogram of the times for which segments waited for a link.

use serde::{Deserialize, Serialize};

use crate::{MICROSECOND, Nanos};

/// 32 buckets for each doubling, so a bucket's middle is within 1.6 % of all that it holds.
const STEP_BITS: u32 = 5;
/// Some 19 hours. Longer waits count as this, which bounds the histogram at 1024 buckets.
const LONGEST_MICROSECONDS: u64 = (1 << 36) - 1;

/// Backends store its text, so the buckets' bounds never change. One string is quicker for them than many numbers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Waits {
    /// The first bucket. It is kept apart, since most pipes have no other.
    unqueued: u64,
    /// The other buckets that are not empty, in order, with their counts.
    buckets: Vec<(u16, u64)>,
    /// The place of the last one that was added to. A segment mostly waits about as long as the one before it.
    latest: usize,
}

fn bucket_of(micros: u64) -> u16 {
    let shift = micros.max(1).ilog2().saturating_sub(STEP_BITS);
    ((u64::from(shift) << STEP_BITS) + (micros >> shift)) as u16
}

fn middle_of(bucket: u16) -> u64 {
    let shift = (bucket >> STEP_BITS).saturating_sub(1);
    let least = u64::from(bucket - (shift << STEP_BITS)) << shift;
    least + (1 << shift) / 2
}

impl Waits {
    #[inline(always)]
    pub(crate) fn record(&mut self, wait: Nanos, segments: u64) {
        if wait < MICROSECOND {
            self.unqueued += segments;
        } else {
            self.add(bucket_of((wait / MICROSECOND).min(LONGEST_MICROSECONDS)), segments);
        }
    }

    #[inline(always)]
    fn add(&mut self, bucket: u16, segments: u64) {
        // Where no bucket between is empty, as in a busy queue, the distance in buckets is the distance in the list.
        let latest = self.buckets.get(self.latest).map_or(0, |&(known, _)| usize::from(known));
        self.latest = (self.latest + usize::from(bucket)).wrapping_sub(latest);
        if self.buckets.get(self.latest).is_none_or(|&(known, _)| known != bucket) {
            self.latest = self.buckets.binary_search_by_key(&bucket, |&(known, _)| known).unwrap_or_else(|place| {
                self.buckets.insert(place, (bucket, 0));
                place
            });
        }
        self.buckets[self.latest].1 += segments;
    }

    fn counts(&self) -> impl Iterator<Item = (u16, u64)> {
        std::iter::once((0, self.unqueued)).chain(self.buckets.iter().copied())
    }

    /// The wait in microseconds that this share of the segments did not exceed, or `None` without any segment.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let total: u64 = self.counts().map(|(_, count)| count).sum();
        let rank = (total * percent).div_ceil(100).max(1);
        let mut seen = 0;
        let (bucket, _) = self.counts().find(|&(_, count)| {
            seen += count;
            seen >= rank
        })?;
        Some(middle_of(bucket))
    }
}

impl From<Waits> for String {
    fn from(waits: Waits) -> Self {
        waits.counts().map(|(bucket, count)| format!("{bucket}:{count}")).collect::<Vec<_>>().join(" ")
    }
}

impl TryFrom<String> for Waits {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let read = |word: &str| {
            let (bucket, count) = word.split_once(':')?;
            Some((
                bucket.parse().ok().filter(|&bucket| bucket <= bucket_of(LONGEST_MICROSECONDS))?,
                count.parse().ok()?,
            ))
        };
        let mut waits = Self::default();
        for word in text.split_whitespace() {
            match read(word).ok_or("a histogram is words of the form BUCKET:COUNT")? {
                (0, count) => waits.unqueued = count,
                (bucket, count) => waits.add(bucket, count),
            }
        }
        Ok(waits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buckets_middle_is_within_a_sixty_fourth() {
        for micros in (0..100_000).chain([LONGEST_MICROSECONDS]) {
            assert!(middle_of(bucket_of(micros)).abs_diff(micros) <= micros / 64, "{micros}");
        }
    }

    #[test]
    fn percentiles_count_segments_and_survive_their_text() {
        let mut waits = Waits::default();
        assert_eq!(waits.percentile(50), None);
        for (micros, segments) in [(100_000, 1), (0, 50), (1000, 45), (20, 4)] {
            waits.record(micros * MICROSECOND, segments);
        }
        let text = String::from(waits);
        assert_eq!(text, "0:50 20:4 190:45 400:1");
        let waits = Waits::try_from(text).unwrap();
        assert_eq!([50, 54, 99, 100].map(|percent| waits.percentile(percent).unwrap()), [0, 20, 1000, 99_328]);
    }
}
