//! What goes into the agent, and what comes out.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    catalogue::VERSION,
    remote::{Event, Order},
};
use crate::{Outcome, agent::model::Step};

/// How a process was started, and on what machine.
#[derive(Clone)]
pub(crate) struct Setup {
    pub argv: Vec<String>,
    /// The variables for which [`Setup::reads`] holds.
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    pub stdin_is_terminal: bool,
    /// Gives the content of a file that the host names.
    pub read_file: fn(&Path) -> Option<Vec<u8>>,
    /// Gives the files in a folder and below it.
    pub list_files: fn(&Path) -> Vec<PathBuf>,
    /// Gives a path without its links, as far as it exists.
    pub resolve: fn(&Path) -> PathBuf,
    /// The folder of the user's settings, and of the transcripts.
    pub config: PathBuf,
    /// Otherwise an MCP server on stdio counts as connected, and no prompt tool is asked.
    pub starts_servers: bool,
    pub version: String,
    pub is_logged_out: bool,
    pub seed: u64,
    /// The vendor's rollout flag for `turn_preempted`.
    pub preempts: bool,
    /// Flags that are newer than we know, and are passed over.
    pub allowed_flags: Vec<String>,
}

impl Setup {
    /// A process on a machine with no files.
    pub(crate) fn new(argv: Vec<String>, seed: u64) -> Self {
        Self {
            argv,
            env: BTreeMap::new(),
            cwd: "/".into(),
            stdin_is_terminal: false,
            read_file: |_| None,
            list_files: |_| Vec::new(),
            resolve: Path::to_owned,
            config: "/config".into(),
            starts_servers: false,
            version: VERSION.to_owned(),
            is_logged_out: false,
            seed,
            preempts: false,
            allowed_flags: Vec::new(),
        }
    }

    /// Whether a variable of the environment has any effect. No credential does.
    pub(crate) fn reads(variable: &str) -> bool {
        let names = [
            "ANTHROPIC_MODEL",
            "CLAUDE_CODE_ARGS_FROM_ENV",
            "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS",
            "CLAUDE_CODE_ENABLE_SDK_FILE_CHECKPOINTING",
            "CLAUDE_CODE_MAX_RETRIES",
            "CLAUDE_CODE_SDK_READS_SESSION_STATE",
        ];
        names.contains(&variable)
    }

    pub(super) fn is_on(&self, variable: &str) -> bool {
        self.env.get(variable).is_some_and(|value| value == "1" || value == "true")
    }

    pub(super) fn read(&self, path: &str) -> Option<Vec<u8>> {
        (self.read_file)(&self.cwd.join(path))
    }
}

pub(crate) enum Input<'a> {
    /// One read of stdin, cut anywhere.
    Stdin(&'a [u8]),
    StdinClosed,
    Signal(u8),
    /// The answer to its [`ModelRequest`](crate::agent::model::ModelRequest).
    Model(Step),
    /// Only time has passed.
    Time,
    /// It exits where it stands, with this status.
    Crash(u8),
    /// It writes this frame, with the routine fields filled in.
    Literal(Value),
    /// It calls the host's hooks for this event, with these fields.
    Hook(&'a str, Value),
    /// A line from the MCP server that was started under this number, or the end of its output.
    Server(usize, Option<&'a [u8]>),
    /// In a playback: the script's turn takes up this prompt.
    TakeUp(PromptId),
    /// In a playback: the script does not know this prompt, so the model runs it.
    Release(PromptId),
    EndOfScript,
    /// For an agent that is another program: what that has done.
    Remote(Event),
}

pub(super) enum Output {
    /// A frame for stdout.
    Frame(Value),
    /// A frame that `text` and `json` output leave out.
    Unwritten(Value),
    /// The answer in `text` or `json` output, or that to a probe such as `--version`.
    Stdout(String),
    Stderr(String),
    /// It has read this line of stdin, as a frame or in vain.
    Read(Vec<u8>),
    /// It has read stdin to its end, or given up waiting for that.
    ReadToEnd,
    Signalled(u8),
    /// A line that another program has written, with its line feed if it has one.
    Line(Vec<u8>),
    Remote(Order),
    /// A prompt has come as an argument, or as plain text.
    PlainPrompt(String),
    /// The command line is refused, for this reason.
    Refused(String),
    /// It is refused for a flag that the real CLI may well have.
    UnknownFlag(String),
    File(FileChange),
    Server(ServerOrder),
    Fact(Fact),
    Exit(u8),
}

pub(crate) enum FileChange {
    /// To a transcript.
    Append(PathBuf, String),
    Replace(PathBuf, String),
    Remove(PathBuf),
}

/// What is to be done with an MCP server on stdio, which goes by a number.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) enum ServerOrder {
    /// With its entry in the configuration.
    Start(usize, Value),
    Write(usize, Value),
    Stop(usize),
}

/// A prompt's place among those of its process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PromptId(pub usize);

/// What the pipes do not show. A verdict rests on it only where the gate puts it on record.
#[derive(Debug)]
pub(crate) enum Fact {
    /// A prompt came with this text, even one that is then dropped.
    Prompted(PromptId, String),
    /// The host's command line, or a line on stdin, makes it exit.
    Fatal,
    /// Another program has written a result.
    RemoteTurnEnded,
    /// The host's flags leave out a tool that the model called.
    NoSuchTool(String),
    PromptToolCalled {
        call: String,
        tool: String,
        input: Value,
    },
    PromptToolAnswered {
        call: String,
        verdict: Value,
    },
    TurnEnded {
        prompts: Vec<PromptId>,
        outcome: Outcome,
    },
}
