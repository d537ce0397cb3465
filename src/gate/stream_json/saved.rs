//! The transcripts that one scenario's processes have written. They go when it ends, so that the next
//! scenario of a host that has been reset meets none.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use crate::{
    agent::cli::{FileChange, Sessions},
    transport::disk::{self, Transcripts},
};

#[derive(Default)]
pub(super) struct Saved {
    /// The config folder of the latest process. Without one, no file is touched.
    pub config: Option<PathBuf>,
    written: BTreeSet<PathBuf>,
}

impl Saved {
    pub(super) fn apply(&mut self, change: FileChange) -> io::Result<()> {
        if self.config.is_some() {
            disk::apply(&change)?;
        }
        if let FileChange::Append(path, _) = change {
            self.written.insert(path);
        }
        Ok(())
    }

    pub(super) fn forget(&mut self) {
        let written = std::mem::take(&mut self.written);
        if self.config.is_some() {
            for path in written {
                let _ = fs::remove_file(path);
            }
        }
    }
}

impl Sessions for Saved {
    /// Scenarios that run side by side may share a folder of the host's choosing.
    fn paths(&self) -> Vec<PathBuf> {
        self.written
            .iter()
            .filter(|path| path.parent().is_some_and(|folder| !folder.ends_with("subagents")))
            .cloned()
            .collect()
    }

    fn read(&self, path: &Path) -> Option<String> {
        fs::read_to_string(path).ok()
    }

    /// The host may have made it, by a fork or from a store of its own.
    fn find(&self, id: &str) -> Option<PathBuf> {
        let saved_here = self
            .paths()
            .into_iter()
            .find(|path| path.file_stem().is_some_and(|stem| stem == id) && path.exists());
        saved_here.or_else(|| Transcripts(self.config.as_ref()?).find(id))
    }
}

impl Drop for Saved {
    fn drop(&mut self) {
        self.forget();
    }
}
