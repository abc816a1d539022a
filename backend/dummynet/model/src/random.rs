//! Seeded chance.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

/// A probability, in parts per billion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Probability(u32);

impl Probability {
    pub const SCALE: u64 = 1_000_000_000;
    pub const NEVER: Self = Self(0);

    /// `None` above one.
    pub fn from_billionths(parts: u64) -> Option<Self> {
        (parts <= Self::SCALE).then_some(Self(parts as u32))
    }

    pub fn billionths(self) -> u64 {
        self.0.into()
    }

    pub fn as_f64(self) -> f64 {
        f64::from(self.0) / Self::SCALE as f64
    }
}

/// A named generator, because a published seed must give the same fates in every release.
#[derive(Debug)]
pub(crate) struct Random(Xoshiro256PlusPlus);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// Draws nothing for `NEVER`, so an unused option does not shift the sequence.
    pub(crate) fn happens(&mut self, probability: Probability) -> bool {
        probability != Probability::NEVER && self.below(Probability::SCALE) < probability.billionths()
    }

    fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.0.next_u64()) * u128::from(bound)) >> 64) as u64
    }
}
