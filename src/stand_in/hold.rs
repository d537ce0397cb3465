//! Ties the processes of a stand-in to a test, so that none outlives it however it ends.
//!
//! The holder keeps a file locked. The system frees the lock even if the holder is killed.

use std::{
    fs::{self, File},
    io,
    path::Path,
    thread,
};

const FILE: &str = "turnspec-hold";

/// Keeps any other run out of the folder. Under `--hold`, its processes end when this is dropped.
pub(crate) fn hold(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let file = File::options().create(true).append(true).open(folder.join(FILE))?;
    file.try_lock().map_err(|_| {
        io::Error::other(
            "another `turnspec stand-in` is using it; give each run a folder of its own",
        )
    })?;
    Ok(file)
}

pub(super) fn when_released(folder: &Path, end: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let file = File::open(folder.join(FILE))?;
    thread::Builder::new().spawn(move || file.lock_shared().map(|()| end())).map(drop)
}
