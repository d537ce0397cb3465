//! A stand-in's folder: what is written there, and the promise to replace nothing else.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::transport::interpreter::FolderFile;
use crate::transport::{environment::prove_that_it_starts, interpreter, program::Program};

const SETTINGS_FILE: &str = "turnspec-stand-in.json";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Settings {
    /// The text of the replies file.
    pub replies: String,
    pub preempt: bool,
    #[serde(default)]
    pub is_held: bool,
    pub allowed_flags: Vec<String>,
    /// The real CLI, if that is to run.
    #[serde(default)]
    pub cli: Option<Program>,
    #[serde(default)]
    pub own_profiles: Vec<PathBuf>,
    /// A checksum of each file that was written, by which it is known again.
    pub wrote: BTreeMap<String, u32>,
}

impl Settings {
    pub(super) fn read(folder: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(folder.join(SETTINGS_FILE))?)?)
    }
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

/// Writes all of it, or nothing if a file of somebody else's is in the way.
pub(crate) fn install(folder: &Path, mut settings: Settings) -> Result<(), String> {
    let program = env::current_exe()
        .and_then(fs::read)
        .map_err(|error| format!("cannot copy turnspec: {error}"))?;
    let mut files = interpreter::files();
    files.push(FolderFile { name: "claude".to_owned(), content: program, is_program: true });
    let in_the_way = |name: &str| {
        format!(
            "{} is not one that turnspec wrote; move it, or choose another folder",
            folder.join(name).display()
        )
    };
    let earlier = match Settings::read(folder) {
        Err(_) if folder.join(SETTINGS_FILE).symlink_metadata().is_ok() => {
            return Err(in_the_way(SETTINGS_FILE));
        }
        earlier => earlier.unwrap_or_default(),
    };
    let mut due = Vec::new();
    for file in files {
        let path = folder.join(&file.name);
        let sum = checksum(&file.content);
        settings.wrote.insert(file.name.clone(), sum);
        let Ok(existing) = path.symlink_metadata() else {
            due.push(file);
            continue;
        };
        let content = if existing.is_file() { fs::read(path).ok() } else { None };
        match content.as_deref().map(checksum) {
            Some(found) if found == sum => {}
            Some(found) if earlier.wrote.get(&file.name) == Some(&found) => due.push(file),
            _ => return Err(in_the_way(&file.name)),
        }
    }
    let content = serde_json::to_vec_pretty(&settings).map_err(|error| error.to_string())?;
    // The settings come first, since a `claude` without them could not start.
    due.insert(0, FolderFile { name: SETTINGS_FILE.to_owned(), content, is_program: false });
    for file in &due {
        replace(folder, file)
            .map_err(|error| format!("cannot write in {}: {error}", folder.display()))?;
    }
    prove_that_it_starts(&folder.join("claude")).map_err(|error| error.to_string())
}

/// Empties `captures`, so that an earlier run cannot decide this one's verdict. Returns where they went.
pub(crate) fn set_captures_aside(folder: &Path) -> io::Result<Option<PathBuf>> {
    let captures = folder.join("captures");
    fs::create_dir_all(&captures)?;
    let earlier = fs::read_dir(&captures)?.collect::<io::Result<Vec<_>>>()?;
    let mut places = (1..).map(|run| folder.join(format!("earlier-captures/{run}")));
    let place = places.find(|place| place.symlink_metadata().is_err());
    let Some(place) = place.filter(|_| !earlier.is_empty()) else { return Ok(None) };
    fs::create_dir_all(&place)?;
    for file in earlier.iter() {
        fs::rename(file.path(), place.join(file.file_name()))?;
    }
    Ok(Some(place))
}

/// All at once, since other processes may be reading the file, or running it.
fn replace(folder: &Path, file: &FolderFile) -> io::Result<()> {
    let path = folder.join(&file.name);
    let parent = path.parent().unwrap_or(folder);
    fs::create_dir_all(parent)?;
    let mut draft = tempfile::NamedTempFile::new_in(parent)?;
    draft.write_all(&file.content)?;
    draft.as_file().set_permissions(file.permissions())?;
    Ok(draft.into_temp_path().persist(path)?)
}
