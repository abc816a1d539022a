//! A cursor over a command's words.

use std::ops::RangeInclusive;

use crate::refusal::shown;
use crate::{Refusal, Status};

pub(crate) struct Words<'a> {
    rest: &'a [&'a str],
}

impl<'a> Words<'a> {
    pub(crate) fn new(words: &'a [&'a str]) -> Self {
        Self { rest: words }
    }

    pub(crate) fn peek(&self) -> Option<&'a str> {
        self.rest.first().copied()
    }

    pub(crate) fn rest(&self) -> &'a [&'a str] {
        self.rest
    }

    /// Takes one of `known`, or the start of one, in which case the first that fits.
    pub(crate) fn verb(&mut self, known: &[&'static str]) -> Result<&'static str, Refusal> {
        let (last, others) = known.split_last().expect("there are verbs");
        let listed = format!("{} or {last}", others.join(", "));
        let word = self.require(&listed)?;
        let found = known.iter().find(|verb| **verb == word).or(known.iter().find(|verb| verb.starts_with(word)));
        found.copied().ok_or_else(|| Status::Usage.because(format!("{}: unknown command; write {listed}", shown(word))))
    }

    pub(crate) fn expect(&mut self, keyword: &str) -> Result<(), Refusal> {
        match self.require(keyword)? {
            word if word == keyword => Ok(()),
            word => Err(Status::Usage.because(format!("{}: expected {keyword}", shown(word)))),
        }
    }

    /// Takes the next word if it is `word`.
    pub(crate) fn accept(&mut self, word: &str) -> bool {
        self.peek() == Some(word) && self.next().is_some()
    }

    /// `what` completes "expected ...".
    pub(crate) fn require(&mut self, what: &str) -> Result<&'a str, Refusal> {
        self.next().ok_or_else(|| Status::Usage.because(format!("the command ends too soon: expected {what}")))
    }

    pub(crate) fn number(&mut self, what: &str, range: RangeInclusive<u32>) -> Result<u32, Refusal> {
        number(self.require(what)?, what, range)
    }

    pub(crate) fn at_digit(&self) -> bool {
        self.peek().is_some_and(|word| word.starts_with(|first: char| first.is_ascii_digit()))
    }

    /// Takes a comma list. A word that ends in a comma goes on in the next.
    pub(crate) fn list(&mut self, what: &str) -> Result<Vec<&'a str>, Refusal> {
        let mut items = Vec::new();
        loop {
            let word = self.require(what)?;
            items.extend(word.strip_suffix(',').unwrap_or(word).split(','));
            if !word.ends_with(',') {
                return Ok(items);
            }
        }
    }

    pub(crate) fn finish(&mut self) -> Result<(), Refusal> {
        match self.next() {
            Some(word) => Err(Status::Usage.because(format!("{}: one word too many; leave it out", shown(word)))),
            None => Ok(()),
        }
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        self.rest.split_off_first().copied()
    }
}

pub(crate) fn number(word: &str, what: &str, range: RangeInclusive<u32>) -> Result<u32, Refusal> {
    let hexadecimal = word.strip_prefix("0x").or(word.strip_prefix("0X"));
    hexadecimal
        .map_or_else(|| word.parse(), |digits| u32::from_str_radix(digits, 16))
        .ok()
        .filter(|value| range.contains(value))
        .ok_or_else(|| {
            Status::BadValue.because(format!(
                "{}: expected {what} from {} to {}",
                shown(word),
                range.start(),
                range.end()
            ))
        })
}

/// The known word that `word` is most likely a slip for.
pub(crate) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = shown(word).to_lowercase();
    let distances = known.into_iter().map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name));
    distances
        .filter(|&(distance, name)| distance <= name.len().div_ceil(3))
        .min_by_key(|pair| pair.0)
        .map(|pair| pair.1)
}
