//! The ports that some selector names, counted so that a port is forgotten with the last selector that names it.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Release;

use super::abi::InterestTable;
use super::abi::interest::{ANY_PORT, BITS};

/// A wider range counts as any port, so that a change takes bounded time.
const WIDEST: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Wanted {
    bits: u8,
    places: RangeInclusive<u32>,
}

impl Wanted {
    pub(super) fn any_port(bits: u8) -> Self {
        Self { bits, places: ANY_PORT as u32..=ANY_PORT as u32 }
    }

    pub(super) fn ports(bits: u8, range: &RangeInclusive<u16>) -> Self {
        let places = (*range.start()).into()..=(*range.end()).into();
        if range.len() > WIDEST { Self::any_port(bits) } else { Self { bits, places } }
    }
}

pub(super) struct Interest {
    table: &'static InterestTable,
    counts: Vec<[u32; BITS]>,
}

impl Interest {
    pub(super) fn new(table: &'static InterestTable) -> Self {
        Self { table, counts: vec![[0; BITS]; table.len()] }
    }

    /// `step` is 1 to add and -1 to take back.
    pub(super) fn count(&mut self, wanted: &[Wanted], step: i32) {
        for Wanted { bits, places } in wanted {
            for place in places.clone().map(|place| place as usize) {
                let mut named = 0;
                for (bit, count) in self.counts[place].iter_mut().enumerate() {
                    *count = count.wrapping_add_signed(step * i32::from(bits >> bit & 1));
                    named |= u8::from(*count > 0) << bit;
                }
                self.table[place].store(named, Release);
            }
        }
    }
}
