//! The files that the model of the CLI reads and changes.

use std::{
    env,
    fs::{self, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::{
    agent::cli::{FileChange, Sessions},
    files,
};

/// The config folders of the user's own CLI, which the stand-in neither reads nor writes.
pub(crate) fn own_profiles() -> Vec<PathBuf> {
    let named = env::var_os("CLAUDE_CONFIG_DIR")
        .map(PathBuf::from)
        .filter(|folder| folder.join(".claude.json").exists());
    let usual = env::home_dir().map(|home| home.join(".claude"));
    named.into_iter().chain(usual).map(|folder| resolve(&folder)).collect()
}

/// Reading a pipe, as in `<(…)`, might never end, so it counts as a file that sets nothing.
pub(super) fn read_file(path: &Path) -> Option<Vec<u8>> {
    const LARGEST: u64 = 64 << 20;
    let file = fs::metadata(path).ok().filter(|file| !file.is_dir())?;
    let mut bytes = Vec::new();
    if file.is_file() {
        fs::File::open(path).ok()?.take(LARGEST).read_to_end(&mut bytes).ok()?;
    } else {
        bytes.extend(b"{\"mcpServers\":{}}");
    }
    Some(bytes)
}

pub(crate) fn read_text(path: &Path) -> Option<String> {
    String::from_utf8(read_file(path)?).ok()
}

pub(super) fn list_files(folder: &Path) -> Vec<PathBuf> {
    const DEEPEST: usize = 4;
    let entries = WalkDir::new(folder).follow_links(true).max_depth(DEEPEST).sort_by_file_name();
    entries.into_iter().flatten().map(walkdir::DirEntry::into_path).collect()
}

/// The path without its links, as far as it exists.
pub(super) fn resolve(path: &Path) -> PathBuf {
    let Some(known) = path.ancestors().find(|folder| folder.symlink_metadata().is_ok()) else {
        return path.to_owned();
    };
    match (known.canonicalize(), path.strip_prefix(known)) {
        (Ok(known), Ok(rest)) => known.components().chain(rest.components()).collect(),
        // A link that leads nowhere could lead anywhere.
        _ => PathBuf::new(),
    }
}

pub(crate) fn apply(change: &FileChange) -> io::Result<()> {
    match change {
        FileChange::Append(path, text) => {
            let open = || OpenOptions::new().create(true).append(true).mode(0o600).open(path);
            let file = open().or_else(|_| {
                path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| open())
            });
            file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(files::naming(path))
        }
        FileChange::Replace(path, text) => files::replace_in_folder(path, text.as_bytes()),
        FileChange::Remove(path) if path.exists() => {
            fs::remove_file(path).map_err(files::naming(path))
        }
        FileChange::Remove(_) => Ok(()),
    }
}

/// The sessions in a config folder.
pub(crate) struct Transcripts<'a>(pub &'a Path);

impl Sessions for Transcripts<'_> {
    fn paths(&self) -> Vec<PathBuf> {
        let entries =
            WalkDir::new(self.0.join("projects")).min_depth(2).max_depth(2).into_iter().flatten();
        entries
            .map(walkdir::DirEntry::into_path)
            .filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"))
            .collect()
    }

    fn read(&self, path: &Path) -> Option<String> {
        fs::read_to_string(path).ok()
    }
}
