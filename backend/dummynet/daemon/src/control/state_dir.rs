//! Where the administrator's ruleset is kept while `persist` is on, and where pipes spill by default.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

/// The engine's directory for what outlasts it. It is made only when something needs it.
pub(crate) struct StateDir(pub PathBuf);

impl StateDir {
    pub(super) fn ruleset_file(&self) -> PathBuf {
        self.0.join("ipfw.rules")
    }

    pub(super) fn make(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)
    }

    pub(super) fn load(&self) -> io::Result<Option<String>> {
        match fs::read_to_string(self.ruleset_file()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    /// Saves the ruleset, whole or not at all, and durably. `None` removes it.
    pub(super) fn save(&self, text: Option<&str>) -> io::Result<()> {
        let (path, partial) = (self.ruleset_file(), self.0.join("ipfw.partial"));
        if let Some(text) = text {
            self.make()?;
            let mut file = File::create(&partial)?;
            file.write_all(text.as_bytes())
                .and_then(|()| file.sync_all())
                .inspect_err(|_| _ = fs::remove_file(&partial))?;
            fs::rename(&partial, path)?;
        } else {
            fs::remove_file(path)
                .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        }
        self.0
            .ancestors()
            .take(2)
            .try_for_each(|directory| File::open(directory).map_or(Ok(()), |directory| directory.sync_all()))
    }

    /// Renames a ruleset that cannot be loaded, so that the next to be saved does not overwrite it.
    pub(super) fn set_aside(&self) -> PathBuf {
        let aside = self.0.join("ipfw.rules.refused");
        fs::rename(self.ruleset_file(), &aside).map_or_else(|_| self.ruleset_file(), |()| aside)
    }
}
