//! What outlives a process.

use std::{collections::BTreeSet, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::agent::Millis;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Conversation {
    pub id: String,
    pub cwd: PathBuf,
    pub title: Option<String>,
    /// Of the prompts in it. One that is sent again is not run.
    pub uuids: BTreeSet<String>,
    pub updated: Millis,
}

/// The conversations that earlier processes saved.
pub(crate) trait Sessions {
    fn all(&self) -> Vec<Conversation>;

    /// `id` is a UUID.
    fn get(&self, id: &str) -> Option<Conversation> {
        self.all().into_iter().rfind(|conversation| conversation.id == id)
    }
}

/// In the order of saving.
impl Sessions for Vec<Conversation> {
    fn all(&self) -> Vec<Conversation> {
        self.clone()
    }
}
