//! The shapes of a delay's distribution. Each is scaled to mean 0 and deviation 1, whatever its source.

use std::sync::{Arc, OnceLock};

use crate::normal::{self, RANKS, TABLES, UNIT};

/// Equally likely values in rising order, in [`UNIT`]s.
#[derive(Debug)]
pub(crate) struct Ranks {
    pub values: Vec<i32>,
    /// The sums of the values from each rank on, and of their squares.
    sums: Vec<[f64; 2]>,
    /// Kept here by whoever works it out, since many pipes may share a shape.
    pub hermite_series: OnceLock<Vec<f64>>,
}

pub(crate) type Ranked = Arc<Ranks>;

impl PartialEq for Ranks {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

impl Eq for Ranks {}

impl Ranks {
    fn new(values: Vec<i32>) -> Self {
        let mut sums = vec![[0.0; 2]; values.len() + 1];
        for (rank, value) in values.iter().copied().map(f64::from).enumerate().rev() {
            sums[rank] = [sums[rank + 1][0] + value, sums[rank + 1][1] + value * value];
        }
        Self { values, sums, hermite_series: OnceLock::new() }
    }

    /// The mean and deviation of how far each value lies above `floor`.
    pub(crate) fn moments_above(&self, floor: f64) -> (f64, f64) {
        let first = self.values.partition_point(|&value| f64::from(value) <= floor);
        let (count, [sum, squares]) = ((RANKS - first) as f64, self.sums[first]);
        let mean = (sum - count * floor) / RANKS as f64;
        let mean_square = (squares - 2.0 * floor * sum + count * floor * floor) / RANKS as f64;
        (mean, (mean_square - mean * mean).max(0.0).sqrt())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NamedShape {
    Normal,
    Uniform,
    /// The Pareto distribution with exponent 3, as in netem.
    Pareto,
    /// Rank by rank a quarter normal and three quarters Pareto, as in netem.
    ParetoNormal,
    /// Log-normal, with a logarithm of deviation 1.
    HeavyTail,
}

impl NamedShape {
    fn ranked(self) -> Ranked {
        static BUILT: [OnceLock<Ranked>; 5] = [const { OnceLock::new() }; 5];
        let pareto = |share: f64| 1.0 / libm::cbrt(1.0 - share);
        // A Pareto distribution with exponent 3 has this deviation.
        let pareto_deviation = 3f64.sqrt() / 2.0;
        let value = |(share, &z): (f64, &f64)| match self {
            Self::Normal => z,
            Self::Uniform => share,
            Self::Pareto => pareto(share),
            Self::ParetoNormal => z + 3.0 * pareto(share) / pareto_deviation,
            Self::HeavyTail => libm::exp(z),
        };
        let build = || standardise(&normal::shares().zip(&TABLES.quantiles).map(value).collect::<Vec<_>>());
        BUILT[self as usize].get_or_init(|| build().expect("these shapes have a spread")).clone()
    }
}

/// A user's own shape.
#[derive(Debug, PartialEq, Eq)]
pub struct SampleTable {
    /// The caller's name for it.
    pub name: String,
    ranked: Ranked,
}

impl SampleTable {
    /// `sorted` may be in any unit. `None` if its values do not differ.
    pub fn new(name: String, sorted: &[f64]) -> Option<Self> {
        let at = |share: f64| sorted.get((share * sorted.len() as f64) as usize).copied();
        Some(Self { name, ranked: standardise(&normal::shares().map(at).collect::<Option<Vec<_>>>()?)? })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    Named(NamedShape),
    Table(Arc<SampleTable>),
}

pub(crate) fn ranked(shape: Option<&Shape>) -> Ranked {
    match shape {
        None => NamedShape::Normal.ranked(),
        Some(Shape::Named(named)) => named.ranked(),
        Some(Shape::Table(table)) => table.ranked.clone(),
    }
}

/// Mean and standard deviation.
pub(crate) fn moments(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let mean = values.clone().sum::<f64>() / RANKS as f64;
    (mean, (values.map(|value| (value - mean) * (value - mean)).sum::<f64>() / RANKS as f64).sqrt())
}

fn standardise(values: &[f64]) -> Option<Ranked> {
    let (mean, deviation) = moments(values.iter().copied());
    let scaled = values.iter().map(|value| ((value - mean) / deviation * UNIT as f64).round() as i32);
    (values.first() != values.last() && deviation.is_normal()).then(|| Ranks::new(scaled.collect()).into())
}
