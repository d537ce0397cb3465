//! The sessions that a stand-in's processes save in its folder.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::folder;
use crate::agent::cli::{Conversation, Sessions};

pub(super) struct Store {
    folder: PathBuf,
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
        Self { folder: folder.to_owned() }
    }

    fn session(&self, id: &str) -> PathBuf {
        self.folder.join(format!("sessions/{id}.json"))
    }

    pub(super) fn save(&self, conversation: &Conversation) -> io::Result<()> {
        folder::replace(&self.session(&conversation.id), &serde_json::to_vec(conversation)?, 0o600)
    }
}
