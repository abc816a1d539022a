//! The settings of the node that the engine changes, and puts back.
//!
//! Each is written down before it is changed. So what a killed engine leaves is put back by the next one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::netlink;

const FILE_NAME: &str = "dummynet.changes";

#[derive(Default, Serialize, Deserialize)]
struct Changes {
    /// The earlier value of each setting that was changed, by its path below `/proc/sys`.
    sysctls: BTreeMap<String, String>,
    promiscuous: BTreeSet<u32>,
}

/// The default is for an engine that changes nothing.
#[derive(Default)]
pub(crate) struct NodeSettings {
    file: PathBuf,
    changes: Mutex<Changes>,
}

impl NodeSettings {
    /// Opens the record of changed settings, and adopts what an earlier engine left undone.
    pub(crate) fn in_directory(run_dir: &Path) -> Self {
        let file = run_dir.join(FILE_NAME);
        let left = fs::read(&file).ok().and_then(|text| serde_json::from_slice(&text).ok());
        Self { file, changes: Mutex::new(left.unwrap_or_default()) }
    }

    pub(crate) fn set_sysctl(&self, name: &str, value: &str) -> io::Result<()> {
        let old = fs::read_to_string(sysctl(name))?;
        if old.trim() == value {
            return Ok(());
        }
        let mut changes = self.lock();
        changes.sysctls.entry(name.into()).or_insert(old);
        self.save(&changes)?;
        fs::write(sysctl(name), value)
    }

    pub(crate) fn restore_sysctl(&self, name: &str) {
        let mut changes = self.lock();
        if let Some(old) = changes.sysctls.remove(name) {
            // This fails only where setting it did.
            fs::write(sysctl(name), old).ok();
            self.save(&changes).ok();
        }
    }

    /// Brings the interface up, and makes it take all frames.
    pub(super) fn make_promiscuous(&self, link: &netlink::Link) -> io::Result<()> {
        let mut changes = self.lock();
        if !link.is_promiscuous && changes.promiscuous.insert(link.index) {
            self.save(&changes)?;
        }
        netlink::set_promiscuous(link.index, true)
    }

    pub(super) fn restore_interface(&self, index: u32) {
        let mut changes = self.lock();
        if changes.promiscuous.remove(&index) {
            // This fails only when the interface has gone.
            netlink::set_promiscuous(index, false).ok();
            self.save(&changes).ok();
        }
    }

    pub(crate) fn restore_all(&self) {
        let changes = self.lock();
        let (sysctls, interfaces) = (changes.sysctls.clone(), changes.promiscuous.clone());
        drop(changes);
        sysctls.keys().for_each(|name| self.restore_sysctl(name));
        interfaces.into_iter().for_each(|index| self.restore_interface(index));
    }

    fn save(&self, changes: &Changes) -> io::Result<()> {
        if changes.sysctls.is_empty() && changes.promiscuous.is_empty() {
            return fs::remove_file(&self.file);
        }
        let draft = self.file.with_extension("draft");
        fs::write(&draft, serde_json::to_vec(changes)?)?;
        fs::rename(draft, &self.file)
    }

    fn lock(&self) -> MutexGuard<'_, Changes> {
        self.changes.lock().expect("a panic ends the process")
    }
}

pub(super) fn sysctl(name: &str) -> PathBuf {
    Path::new("/proc/sys").join(name)
}
