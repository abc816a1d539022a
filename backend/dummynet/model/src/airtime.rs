//! dummynet's delay profile: extra time for which each packet holds the link.

use crate::{Nanos, Probability};

#[derive(Debug, PartialEq, Eq)]
pub struct AirtimeTable {
    /// The caller's name for it.
    pub name: String,
    /// The file's own.
    pub label: String,
    /// Equally likely, in the order of the curve.
    pub(crate) times: Vec<Nanos>,
    /// A packet that draws this entry or a later one is lost.
    pub(crate) first_lost: usize,
}

impl AirtimeTable {
    /// `curve` has the sorted points of a cumulative distribution, at least one. Beyond its ends it is level.
    pub fn new(
        name: String,
        label: String,
        curve: &[(Probability, Nanos)],
        samples: u64,
        loss_level: Probability,
    ) -> Self {
        // Probabilities are scaled by `samples`, to keep them whole.
        let place = |point: &(Probability, Nanos)| i128::from(point.0.billionths() * samples);
        let entry = |index: u64| {
            let wanted = i128::from(index * Probability::SCALE);
            let after = curve.partition_point(|point| place(point) <= wanted);
            match (&curve[after.saturating_sub(1)], curve.get(after)) {
                (low, Some(high)) if after > 0 => {
                    let rise = i128::from(high.1) - i128::from(low.1);
                    low.1.saturating_add_signed((rise * (wanted - place(low)) / (place(high) - place(low))) as i64)
                }
                (end, _) => end.1,
            }
        };
        let first_lost = (loss_level.billionths() * samples / Probability::SCALE) as usize;
        Self { name, label, times: (0..samples).map(entry).collect(), first_lost }
    }

    /// The share of its samples that get across, and their number.
    pub fn loss_level(&self) -> (f64, usize) {
        (self.first_lost as f64 / self.times.len() as f64, self.times.len())
    }
}
