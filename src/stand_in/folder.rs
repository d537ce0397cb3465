//! A stand-in's folder: what is written there, and the promise to replace nothing else.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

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
    let preloads = interpreter::files();
    let preloads = preloads.iter().map(|(name, text, runs)| (&**name, text.as_bytes(), *runs));
    let files: Vec<_> = preloads.chain([("claude", &*program, true)]).collect();
    let in_the_way = |name| {
        format!(
            "{} is not one that turnspec wrote; move it, or choose another folder",
            folder.join(name).display()
        )
    };
    let exists = |name| folder.join(name).symlink_metadata().is_ok();
    let earlier = match Settings::read(folder) {
        Err(_) if exists(SETTINGS_FILE) => {
            Settings::read(folder).map_err(|_| in_the_way(SETTINGS_FILE))?
        }
        earlier => earlier.unwrap_or_default(),
    };
    let mut due = Vec::new();
    for (name, bytes, runs) in files {
        let sum = *settings.wrote.entry(name.to_owned()).or_insert(checksum(bytes));
        let is_file = folder.join(name).symlink_metadata().map(|file| file.is_file());
        match is_file.map(|is_file| {
            fs::read(folder.join(name)).ok().filter(|_| is_file).map(|content| checksum(&content))
        }) {
            Ok(Some(found)) if found == sum => {}
            Ok(found) if found.is_none() || found.as_ref() != earlier.wrote.get(name) => {
                return Err(in_the_way(name));
            }
            _ => due.push((name, bytes, runs)),
        }
    }
    let settings = serde_json::to_vec_pretty(&settings).map_err(|error| error.to_string())?;
    // The settings come first, since a `claude` without them could not start.
    let mut all = [(SETTINGS_FILE, &*settings, false)].into_iter().chain(due);
    all.try_for_each(|(name, bytes, runs)| {
        replace(&folder.join(name), bytes, if runs { 0o755 } else { 0o644 })
    })
    .map_err(|error| format!("cannot write in {}: {error}", folder.display()))?;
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
fn replace(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
    Ok(file.into_temp_path().persist(path)?)
}
