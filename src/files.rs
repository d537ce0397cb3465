//! The one way in which a user's file is written.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    path::Path,
};

pub(crate) fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}

/// A device, a pipe or an inherited descriptor cannot be replaced, only written to.
pub(crate) fn is_stream(path: &Path) -> bool {
    path.starts_with("/dev/fd")
        || path.starts_with("/proc")
        || path.parent() == Some(Path::new("/dev"))
        || path.metadata().is_ok_and(|file| !file.is_file())
}

/// Replaces a file whole, or not at all. It keeps its permissions, and a link keeps pointing at it.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let write = || {
        if is_stream(path) {
            return OpenOptions::new().append(true).open(path)?.write_all(bytes);
        }
        let linked = path.read_link().map(|target| path.with_file_name("").join(target));
        let target = path.canonicalize().or(linked).or_else(|_| std::path::absolute(path))?;
        let create = |path: &Path| OpenOptions::new().write(true).create_new(true).open(path);
        let folder = target.parent().unwrap_or(&target);
        let mut file = tempfile::Builder::new().prefix(".turnspec-").make_in(folder, create)?;
        if let Ok(old) = target.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file_mut().write_all(bytes)?;
        Ok(file.into_temp_path().persist(target)?)
    };
    write().map_err(naming(path))
}

/// The same, where the folder may have to be made first.
pub(crate) fn replace_in_folder(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(naming(path))?;
    replace(path, bytes)
}
