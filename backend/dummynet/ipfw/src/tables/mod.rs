//! The files that options name. They arrive as text, and are known from then on by the hash of their canonical form.

mod airtime;
pub(crate) mod recorded;
mod samples;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU64;
use std::sync::Arc;

use dummynet_model::{AirtimeTable, PipeConfig, SampleTable, Shape};
use sha2::{Digest, Sha256};

pub const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(crate) enum FileError {
    Missing,
    Malformed(String),
}

/// A delay profile, and the bandwidth that its file sets.
type Airtime = (Arc<AirtimeTable>, Option<NonZeroU64>);

/// The files of one request. Each is parsed once, however many pipes name it.
#[derive(Default)]
pub struct Files<'a> {
    texts: Option<&'a BTreeMap<String, String>>,
    airtimes: RefCell<HashMap<String, Airtime>>,
    samples: RefCell<HashMap<String, Arc<SampleTable>>>,
    canonical: RefCell<BTreeMap<String, String>>,
}

impl<'a> Files<'a> {
    pub fn new(texts: &'a BTreeMap<String, String>) -> Self {
        Self { texts: Some(texts), ..Self::default() }
    }

    /// The canonical text of each table that `config` uses, by the name that its canonical options give.
    pub fn cited_by(&self, config: &PipeConfig) -> BTreeMap<String, String> {
        let canonical = self.canonical.borrow();
        table_names(config).filter_map(|name| Some((name.clone(), canonical.get(name)?.clone()))).collect()
    }

    /// The same for all that have been parsed.
    pub fn into_canonical(self) -> BTreeMap<String, String> {
        self.canonical.into_inner()
    }

    pub(crate) fn airtime(&self, name: &str) -> Result<Airtime, FileError> {
        self.parse_once(&self.airtimes, name, |text| {
            let profile = airtime::Profile::parse(text)?;
            Ok((Arc::new(profile.table(self.keep(profile.to_string()))), profile.bandwidth))
        })
    }

    pub(crate) fn samples(&self, name: &str) -> Result<Arc<SampleTable>, FileError> {
        self.parse_once(&self.samples, name, |text| {
            let sorted = samples::parse(text)?;
            let table = SampleTable::new(self.keep(samples::text(&sorted)), &sorted);
            table
                .map(Arc::new)
                .ok_or_else(|| "its values do not differ; a shape needs two different ones at least".into())
        })
    }

    fn parse_once<T: Clone>(
        &self,
        parsed: &RefCell<HashMap<String, T>>,
        name: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, FileError> {
        if let Some(known) = parsed.borrow().get(name) {
            return Ok(known.clone());
        }
        let value = parse(self.text(name)?).map_err(FileError::Malformed)?;
        parsed.borrow_mut().insert(name.into(), value.clone());
        Ok(value)
    }

    pub(crate) fn text(&self, name: &str) -> Result<&'a str, FileError> {
        let text = self.texts.and_then(|texts| texts.get(name)).ok_or(FileError::Missing)?;
        if text.len() > MAX_FILE_BYTES {
            return Err(FileError::Malformed(format!("it is larger than the limit of {MAX_FILE_BYTES} bytes")));
        }
        Ok(text)
    }

    /// Returns the text's name. With 128 bits, nobody can make a table that takes the place of someone else's.
    pub(crate) fn keep(&self, canonical: String) -> String {
        let hash: String = Sha256::digest(&canonical)[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        let name = format!("table:{hash}");
        self.canonical.borrow_mut().insert(name.clone(), canonical);
        name
    }
}

/// Numbered lines without their comments, and without those that hold nothing else.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let text = text.trim_start_matches('\u{feff}');
    let lines = text.split(if text.contains('\n') { '\n' } else { '\r' });
    (1..).zip(lines.map(|line| line.split('#').next().unwrap_or_default().trim())).filter(|(_, line)| !line.is_empty())
}

pub fn table_names(config: &PipeConfig) -> impl Iterator<Item = &String> {
    let shape = match &config.jitter.shape {
        Some(Shape::Table(table)) => Some(&table.name),
        _ => None,
    };
    let airtime = config.airtime.as_ref().map(|table| &table.name);
    [airtime, shape, config.replay.trace.as_ref().map(|trace| &trace.name)].into_iter().flatten()
}
