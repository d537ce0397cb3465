//! What a stand-in's processes leave in its folder: saved sessions, and captures.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::folder;
use crate::agent::cli::{Conversation, Sessions};
use crate::transport::capture_file;

pub(super) struct Store {
    folder: PathBuf,
    capture: Option<File>,
}

fn read(path: PathBuf) -> Option<Conversation> {
    path.extension().filter(|extension| *extension == "json")?;
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

impl Sessions for Store {
    fn all(&self) -> Vec<Conversation> {
        let files = fs::read_dir(self.folder.join("sessions")).into_iter().flatten().flatten();
        files.filter_map(|file| read(file.path())).collect()
    }

    fn get(&self, id: &str) -> Option<Conversation> {
        read(self.session(id))
    }
}

impl Store {
    pub(super) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), capture: None }
    }

    fn session(&self, id: &str) -> PathBuf {
        self.folder.join(format!("sessions/{id}.json"))
    }

    pub(super) fn save(&self, conversation: &Conversation) -> io::Result<()> {
        folder::replace(&self.session(&conversation.id), &serde_json::to_vec(conversation)?, 0o600)
    }

    /// One unbuffered write of whole lines, so that a process which is killed leaves a sound capture.
    pub(super) fn capture(&mut self, lines: &str) -> io::Result<()> {
        let file = match &mut self.capture {
            Some(file) => file,
            none => none.insert(capture_file::create_in(&self.folder.join("captures"))?.1),
        };
        file.write_all(lines.as_bytes())
    }
}
