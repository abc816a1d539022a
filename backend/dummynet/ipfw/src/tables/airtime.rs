//! dummynet's delay-profile files.

use std::collections::HashSet;
use std::fmt;
use std::num::NonZeroU64;

use dummynet_model::{AirtimeTable, MILLISECOND, Nanos, Probability};

use super::lines;
use crate::number::decimal_text;
use crate::options::values::whole;
use crate::refusal::shown;
use crate::units::{self, Dialect};

const MAX_POINTS: usize = 4096;
const MAX_SAMPLES: u32 = 4096;

pub(super) struct Profile {
    pub bandwidth: Option<NonZeroU64>,
    label: String,
    samples: u32,
    loss_level: Probability,
    /// Known from the line that heads the columns.
    delay_comes_first: Option<bool>,
    curve: Vec<(Probability, Nanos)>,
}

impl Profile {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut profile = Self {
            bandwidth: None,
            label: String::new(),
            samples: 100,
            loss_level: Probability::ALWAYS,
            delay_comes_first: None,
            curve: Vec::new(),
        };
        let mut keywords = HashSet::new();
        for (number, line) in lines(text) {
            profile.read(line, &mut keywords).map_err(|cause| format!("line {number}: {cause}"))?;
        }
        if profile.curve.len() < 2 {
            return Err(
                "it has fewer than two points; write 'prob delay', and then lines such as '0 1' and '1 2.5'".into()
            );
        }
        profile.curve.sort();
        Ok(profile)
    }

    fn read(&mut self, line: &str, keywords: &mut HashSet<String>) -> Result<(), String> {
        let [first, second] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(format!("{} is not two words; write a keyword and its value, or one point", shown(line)));
        };
        if !first.starts_with(char::is_alphabetic) {
            return self.read_point(first, second);
        }
        // The original's own test files still use the older name.
        let keyword = first.to_ascii_lowercase().replace("profile_no", "samples");
        let about = |cause| format!("{} {}: {cause}", shown(first), shown(second));
        match (keyword.as_str(), second.to_ascii_lowercase().as_str()) {
            ("name", _) => self.label = second.chars().filter(|letter| !letter.is_control()).take(31).collect(),
            ("bw", _) => self.bandwidth = units::rate(second, Dialect::Ipfw).map_err(about)?,
            ("samples", _) => self.samples = whole(second, 1..=MAX_SAMPLES).map_err(about)?,
            ("loss-level", _) => self.loss_level = units::probability(second).map_err(about)?,
            ("delay", "prob") | ("prob", "delay") => self.delay_comes_first = Some(keyword == "delay"),
            _ => return Err(about("write name, bw, samples, loss-level, 'prob delay' or 'delay prob'".into())),
        }
        if keywords.insert(keyword) { Ok(()) } else { Err(format!("{} comes twice; keep one", shown(first))) }
    }

    fn read_point(&mut self, first: &str, second: &str) -> Result<(), String> {
        let (probability, delay) = match self.delay_comes_first {
            None => {
                return Err("a point comes before its columns are named; put 'prob delay' or 'delay prob' first".into());
            }
            Some(true) => (second, first),
            Some(false) => (first, second),
        };
        if self.curve.len() == MAX_POINTS {
            return Err(format!("the limit is {MAX_POINTS} points; keep fewer"));
        }
        let probability =
            units::probability(probability).map_err(|cause| format!("prob {}: {cause}", shown(probability)))?;
        self.curve.push((probability, units::time(delay).map_err(|cause| format!("delay {}: {cause}", shown(delay)))?));
        Ok(())
    }

    pub(super) fn table(&self, name: String) -> AirtimeTable {
        AirtimeTable::new(name, self.label.clone(), &self.curve, self.samples.into(), self.loss_level)
    }
}

/// The canonical form. The bandwidth is left out, since the options state it.
impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if !self.label.is_empty() {
            writeln!(out, "name {}", self.label)?;
        }
        writeln!(out, "samples {}\nloss-level {}\nprob delay", self.samples, units::probability_text(self.loss_level))?;
        self.curve.iter().try_for_each(|&(probability, delay)| {
            writeln!(out, "{} {}", units::probability_text(probability), decimal_text(delay, MILLISECOND))
        })
    }
}
