//! What a stand-in's processes have played so far, kept in its folder.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::script::replies::{Mark, Tally};

/// Each count is the length of a file.
pub(crate) struct TallyOnDisk(PathBuf);

impl TallyOnDisk {
    pub(crate) fn of(folder: &Path) -> Self {
        Self(folder.join("turnspec-played"))
    }

    pub(crate) fn clear(&self) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        fs::read_dir(&self.0)?.try_for_each(|file| fs::remove_file(file?.path()))
    }

    fn path(&self, mark: Mark) -> PathBuf {
        self.0.join(format!("{mark:?}"))
    }
}

impl Tally for TallyOnDisk {
    fn count(&self, mark: Mark) -> u32 {
        fs::metadata(self.path(mark)).map_or(0, |file| file.len() as u32)
    }

    fn add(&self, mark: Mark, most: u32) -> bool {
        let add = || -> io::Result<bool> {
            let mut file = File::options().create(true).append(true).open(self.path(mark))?;
            file.lock()?;
            Ok(file.metadata()?.len() < most.into() && file.write(b".")? == 1)
        };
        add().unwrap_or(false)
    }
}
