//! Ties the processes of a stand-in to a test, so that none outlives it however it ends.
//!
//! The holder keeps a file locked. The system frees the lock even if the holder is killed.

use std::{
    fs::{self, File},
    io,
    path::Path,
    process, thread,
};

const FILE: &str = "turnspec-hold";
/// As after SIGTERM.
const ENDED: i32 = 143;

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

pub(super) fn end_with_holder(folder: &Path) -> io::Result<()> {
    let file = File::open(folder.join(FILE))?;
    thread::spawn(move || file.lock_shared().map(|()| process::exit(ENDED)));
    Ok(())
}
