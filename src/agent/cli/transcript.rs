//! What outlives a process: a session's transcript, with one more for each subagent. The official SDKs read
//! these files, so their names and their entries are the real CLI's.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{FileChange, Setup};
use crate::wire::json::fill;

/// The transcripts that earlier processes wrote.
pub(crate) trait Sessions {
    fn paths(&self) -> Vec<PathBuf>;

    fn read(&self, path: &Path) -> Option<String>;

    /// `id` is a UUID.
    fn find(&self, id: &str) -> Option<PathBuf> {
        self.paths().into_iter().find(|path| id_of(path) == id)
    }
}

pub(crate) type SessionsInMemory = BTreeMap<PathBuf, String>;

impl Sessions for SessionsInMemory {
    fn paths(&self) -> Vec<PathBuf> {
        self.keys().filter(|path| is_uuid(id_of(path))).cloned().collect()
    }

    fn read(&self, path: &Path) -> Option<String> {
        self.get(path).cloned()
    }
}

pub(super) fn is_uuid(text: &str) -> bool {
    text.parse::<uuid::fmt::Hyphenated>().is_ok()
}

pub(super) fn id_of(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

/// The folder of the sessions that ran in the working directory.
pub(super) fn project_folder(setup: &Setup) -> PathBuf {
    const LONGEST: usize = 200;
    let units: Vec<_> = setup.cwd.to_string_lossy().encode_utf16().collect();
    let plain = |unit: &u16| {
        char::from_u32((*unit).into()).filter(char::is_ascii_alphanumeric).unwrap_or('-')
    };
    let mut name: String = units.iter().take(LONGEST).map(plain).collect();
    if units.len() > LONGEST {
        let hash = units
            .iter()
            .fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add((*unit).into()));
        let rests = std::iter::successors(Some(hash.unsigned_abs()), |rest| {
            (*rest >= 36).then_some(rest / 36)
        });
        let digits: Vec<_> = rests.filter_map(|rest| char::from_digit(rest % 36, 36)).collect();
        name.extend(['-'].into_iter().chain(digits.into_iter().rev()));
    }
    setup.config.join("projects").join(name)
}

/// A session as its transcript has it.
pub(super) struct Saved {
    pub path: PathBuf,
    pub title: Option<String>,
    /// The entries that lead to its latest one, oldest first.
    pub chain: Vec<Value>,
    /// The ids of the background tasks that have ended.
    ended_tasks: Vec<Value>,
}

impl Saved {
    pub(super) fn read(path: PathBuf, sessions: &dyn Sessions) -> Option<Self> {
        let text = sessions.read(&path)?;
        let mut title = None;
        let mut latest = Value::Null;
        let mut entries = HashMap::new();
        let mut ended_tasks = Vec::new();
        for entry in text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            title = entry["customTitle"].as_str().map(str::to_owned).or(title);
            ended_tasks.extend(entry.get("taskId").cloned());
            if let Some(uuid) = entry["uuid"].as_str().filter(|_| entry["isSidechain"] != true) {
                latest = uuid.into();
                entries.insert(uuid.to_owned(), entry);
            }
        }
        let mut chain = Vec::new();
        while let Some(entry) = latest.as_str().and_then(|uuid| entries.remove(uuid)) {
            latest = entry["parentUuid"].clone();
            chain.push(entry);
        }
        chain.reverse();
        (!chain.is_empty()).then_some(Self { path, title, chain, ended_tasks })
    }

    pub(super) fn updated(&self) -> Option<String> {
        self.chain.last()?["timestamp"].as_str().map(Into::into)
    }

    /// Drops all that follows the entry `at`. With `turn`, that must be the turn of this prompt and no more.
    pub(super) fn cut_after(&mut self, at: &str, turn: Option<&str>) -> Result<(), String> {
        let position = self.chain.iter().position(|entry| entry["uuid"] == at);
        let dropped = self.chain.split_off(
            1 + position.ok_or_else(|| format!("No message found with message.uuid of: {at}"))?,
        );
        let is_prompt = |entry: &Value| entry["promptSource"].is_string();
        match (turn, dropped.split_first()) {
            (Some(turn), Some((first, rest)))
                if first["uuid"] != turn || rest.iter().any(is_prompt) =>
            {
                Err(format!(
                    "Resume rejected by --resume-drops-turn: resuming at {at} would discard entries not attributable to turn {turn}"
                ))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Default)]
pub(super) struct Transcript {
    path: PathBuf,
    /// The fields that every message has.
    routine: Value,
    pub is_kept: bool,
    /// The uuids of the messages that earlier processes wrote. A prompt with one of them is not run.
    pub earlier: BTreeSet<String>,
    pub title: Option<String>,
    /// Each command that an earlier process left running, as the ids of its task and its call.
    pub unfinished: Vec<(Value, Value)>,
    /// The uuid of the latest entry of each thread. The main one has no name.
    latest: HashMap<String, Value>,
    /// What is written only once the session has a message of its own.
    unwritten: Vec<Value>,
    /// With `--session-mirror`: the entries that the host has yet to be sent, by file.
    pub mirror: Option<Vec<(PathBuf, Vec<Value>)>>,
}

impl Transcript {
    pub(super) fn new(id: &str, setup: &Setup) -> Self {
        let routine = json!({
            "userType": "external", "entrypoint": "sdk-cli", "cwd": setup.cwd.to_string_lossy(), "sessionId": id,
            "version": setup.version,
        });
        Self { path: project_folder(setup).join(format!("{id}.jsonl")), routine, ..Self::default() }
    }

    /// Goes on from a saved session: in its file, or as a fork with a copy of its entries.
    pub(super) fn resume(
        &mut self,
        Saved { path, title, mut chain, ended_tasks }: Saved,
        forks: bool,
    ) {
        let command = |entry: &Value| {
            let task = entry["toolUseResult"]
                .get("backgroundTaskId")
                .filter(|task| !forks && !ended_tasks.contains(task))?;
            Some((task.clone(), entry["message"]["content"][0]["tool_use_id"].clone()))
        };
        self.unfinished = chain.iter().filter_map(command).collect();
        self.earlier =
            chain.iter().filter_map(|entry| entry["uuid"].as_str().map(Into::into)).collect();
        self.latest.extend(chain.last().map(|last| (String::new(), last["uuid"].clone())));
        self.title = title;
        if forks {
            for entry in chain.iter_mut() {
                entry["sessionId"] = self.routine["sessionId"].clone();
            }
            self.unwritten = chain;
        } else {
            self.path = path;
        }
    }

    /// Of the main thread, or of the subagent with this id.
    pub(super) fn path(&self, subagent: Option<&str>) -> PathBuf {
        match subagent {
            Some(id) => self.path.with_extension("").join(format!("subagents/agent-{id}.jsonl")),
            None => self.path.clone(),
        }
    }

    pub(super) fn rename(&mut self, title: &str) -> Option<FileChange> {
        self.title = Some(title.to_owned());
        let has_file = !self.latest.is_empty() && self.unwritten.is_empty();
        self.unwritten.push(json!({ "type": "custom-title", "customTitle": title, "sessionId": self.routine["sessionId"] }));
        if has_file { self.append(None, None) } else { None }
    }

    /// Takes a `user` or `assistant` frame.
    pub(super) fn add(&mut self, frame: &Value) -> Option<FileChange> {
        // A script's frame may hold anything there, and this names a file.
        let subagent =
            frame["agent_id"].as_str().filter(|id| id.chars().all(char::is_alphanumeric));
        let parent =
            self.latest.insert(subagent.unwrap_or_default().to_owned(), frame["uuid"].clone());
        let mut entry = json!({ "parentUuid": parent, "isSidechain": subagent.is_some() });
        let keys = [
            ("agent_id", "agentId"),
            ("type", "type"),
            ("message", "message"),
            ("uuid", "uuid"),
            ("timestamp", "timestamp"),
            ("tool_use_result", "toolUseResult"),
            ("isSynthetic", "isMeta"),
            ("is_api_error_message", "isApiErrorMessage"),
        ];
        for (key, name) in keys.into_iter().filter(|(key, _)| !frame[key].is_null()) {
            entry[name] = frame[key].clone();
        }
        if frame["isReplay"] == true {
            entry["promptSource"] = "sdk".into();
        }
        fill(&mut entry, self.routine.clone());
        self.append(subagent, Some(entry))
    }

    pub(super) fn note_end_of_task(&mut self, task: &str) -> Option<FileChange> {
        let entry = json!({ "type": "queue-operation", "operation": "enqueue", "sessionId": self.routine["sessionId"], "taskId": task });
        self.append(None, Some(entry))
    }

    /// The file that tells which call started a subagent.
    pub(super) fn describe_subagent(&mut self, id: &str, about: Value) -> Option<FileChange> {
        let path = self.path(Some(id));
        let mut entry = json!({ "type": "agent_metadata" });
        fill(&mut entry, about.clone());
        if self.is_kept
            && let Some(files) = &mut self.mirror
        {
            files.push((path.clone(), vec![entry.clone()]));
        }
        self.is_kept
            .then(|| FileChange::Replace(path.with_extension("meta.json"), about.to_string()))
    }

    fn append(&mut self, subagent: Option<&str>, entry: Option<Value>) -> Option<FileChange> {
        let mut entries =
            if subagent.is_none() { std::mem::take(&mut self.unwritten) } else { Vec::new() };
        entries.extend(entry);
        if !self.is_kept {
            return None;
        }
        let path = self.path(subagent);
        let text = entries.iter().map(|entry| format!("{entry}\n")).collect();
        if let Some(files) = &mut self.mirror {
            match files.last_mut().filter(|(last, _)| *last == path) {
                Some((_, earlier)) => earlier.extend(entries),
                None => files.push((path.clone(), entries)),
            }
        }
        Some(FileChange::Append(path, text))
    }
}
