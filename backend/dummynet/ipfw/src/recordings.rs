//! Reads recordings from a directory in which each is named by its hash. Never use it on a packet thread.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, MutexGuard};

use dummynet_model::Probability;
use dummynet_model::trace::{Curve, Kind, PAGE_ENTRIES, Page, Pages, Recorded, Recording, Row};

use crate::units::{MAX_DELAY, MAX_RATE};
use crate::{Refusal, Status};

const WORD_BYTES: u64 = 4;
const ROW_BYTES: u64 = 32;

type Loaded = HashMap<(PathBuf, Kind, u64), Recording>;
/// A file, the index of a page in it, and the page to fill.
type PageRequest = (Arc<File>, u64, Page);

/// The recordings that are in memory. Pipes that play the same one share it.
#[derive(Default)]
pub struct Recordings {
    /// The cache. Its lock is never held while a file is read.
    loaded: Mutex<Loaded>,
    /// The thread that reads pages. Without one, a page is read when it is asked for, as suits a simulation.
    reader: Option<Sender<PageRequest>>,
}

impl Recordings {
    pub fn with_reader_thread() -> io::Result<Self> {
        let (reader, requests) = mpsc::channel::<PageRequest>();
        let serve = move || {
            let is_still_wanted = |(_, _, page): &PageRequest| Arc::strong_count(page) > 1;
            requests.iter().filter(is_still_wanted).for_each(|(file, index, page)| fill(&file, index, &page));
        };
        std::thread::Builder::new().name("traces".into()).spawn(serve)?;
        Ok(Self { loaded: Mutex::default(), reader: Some(reader) })
    }

    /// Loads a recording from the first of the directories that has it.
    pub fn load(&self, directories: &[PathBuf], recorded: &Recorded) -> Result<Recording, Refusal> {
        let mut paths = directories.iter().map(|directory| directory.join(&recorded.hash));
        let path = paths.clone().find(|path| path.exists()).or(paths.next()).unwrap_or_default();
        let key = (path, recorded.kind, recorded.entries);
        if let Some(known) = self.loaded().get(&key) {
            return Ok(known.clone());
        }
        let recording = self.read(&key.0, recorded).map_err(|error| {
            let hash = &recorded.hash[..16];
            Status::BadValue
                .because(format!("the trace's recording, {hash}..., cannot be used ({error}); give its file again"))
        })?;
        Ok(self.loaded().entry(key).or_insert(recording).clone())
    }

    /// Frees the recordings that no pipe plays. Until then they are held here, so that no packet thread has to do that.
    pub fn sweep(&self) {
        self.loaded().retain(|_, recording| match recording {
            Recording::Curve(curve) => Arc::strong_count(curve) > 1,
            Recording::Actions(pages) => Arc::strong_count(pages) > 1,
        });
    }

    fn loaded(&self) -> MutexGuard<'_, Loaded> {
        self.loaded.lock().expect("a panic ends the process")
    }

    fn read(&self, path: &Path, recorded: &Recorded) -> io::Result<Recording> {
        let malformed = || io::Error::other("it is not what its description says");
        let width = if recorded.kind == Kind::Series { ROW_BYTES } else { WORD_BYTES };
        if path.metadata()?.len() != recorded.entries * width {
            return Err(malformed());
        }
        let file = File::open(path)?;
        let curve = match recorded.kind {
            Kind::Actions => {
                return Ok(Recording::Actions(Arc::new(ActionFile { file: file.into(), reader: self.reader.clone() })));
            }
            Kind::Deliveries => {
                let (mut file, mut times) = (BufReader::new(file), vec![0; recorded.entries as usize]);
                for time in &mut times {
                    *time = u32::from_le_bytes(next(&mut file)?);
                }
                Curve::of_deliveries(times)
            }
            Kind::Series => {
                let mut file = BufReader::new(file);
                // A row that takes no time is refused, so one stands for any that is bad.
                Curve::of_series((0..recorded.entries).map(|_| next(&mut file).ok().and_then(row).unwrap_or_default()))
            }
        };
        curve.map(|curve| Recording::Curve(curve.into())).ok_or_else(malformed)
    }
}

fn next<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes).map(|()| bytes)
}

fn row(bytes: [u8; ROW_BYTES as usize]) -> Option<Row> {
    let [duration, rate, delay, loss] = std::array::from_fn(|place| u64::from_le_bytes(bytes.as_chunks().0[place]));
    let loss = Probability::from_billionths(loss)?;
    (rate <= MAX_RATE && delay <= MAX_DELAY).then_some(Row { duration, rate, delay, loss })
}

#[derive(Debug)]
struct ActionFile {
    file: Arc<File>,
    reader: Option<Sender<PageRequest>>,
}

impl Pages for ActionFile {
    fn fetch(&self, index: u64, wait: bool) -> Page {
        let page = Page::default();
        match self.reader.as_ref().filter(|_| !wait) {
            Some(reader) => drop(reader.send((self.file.clone(), index, page.clone()))),
            None => fill(&self.file, index, &page),
        }
        page
    }
}

fn fill(file: &File, index: u64, page: &Page) {
    const PAGE_BYTES: u64 = PAGE_ENTRIES * WORD_BYTES;
    let mut bytes = [0; PAGE_BYTES as usize];
    let length = file.read_at(&mut bytes, index * PAGE_BYTES).unwrap_or(0);
    page.get_or_init(|| bytes[..length].as_chunks().0.iter().copied().map(u32::from_le_bytes).collect());
}
