//! What goes into the agent, and what comes out.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::Conversation;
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
    pub seed: u64,
    /// The vendor's rollout flag for `turn_preempted`.
    pub preempts: bool,
    /// Flags that are newer than we know, and are passed over.
    pub allowed_flags: Vec<String>,
    /// Prompts wait for [`Input::TakeUp`] or [`Input::Release`].
    pub is_dictated: bool,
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
            seed,
            preempts: false,
            allowed_flags: Vec::new(),
            is_dictated: false,
        }
    }

    /// Whether a variable of the environment has any effect. No credential does.
    pub(crate) fn reads(variable: &str) -> bool {
        let names = [
            "ANTHROPIC_MODEL",
            "CLAUDE_CODE_ARGS_FROM_ENV",
            "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS",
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
    /// The answer to its [`Wish`](crate::agent::model::Wish).
    Model(Step),
    /// Only time has passed.
    Time,
    /// It exits where it stands, with this status.
    Crash(u8),
    /// It writes this frame, with the routine fields filled in.
    Dictate(Value),
    /// The dictated turn takes up this prompt.
    TakeUp(PromptId),
    /// No script will take up this prompt, so the agent runs it.
    Release(PromptId),
    EndOfDictation,
}

#[derive(Debug)]
pub(crate) enum Output {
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
    /// Later processes must find this among their [`Sessions`](super::Sessions).
    Save(Conversation),
    Fact(Fact),
    Exit(u8),
}

/// A prompt's place among those of its process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PromptId(pub usize);

/// The truth about the session, against which a host's display can be held.
#[derive(Debug)]
pub(crate) enum Fact {
    /// The command line was refused, for this reason.
    Refused(String),
    /// The session that it should continue does not exist.
    NoSuchSession(String),
    /// A line on stdin made it exit.
    FatalLine,
    /// A prompt came, even one that is then dropped.
    Prompted {
        prompt: PromptId,
        uuid: Option<String>,
        text: String,
        queries: bool,
        is_frame: bool,
    },
    PickedUp(PromptId),
    /// A notice has named the turn of these prompts.
    Preempted(Vec<PromptId>),
    /// Text reached the wire.
    Said(String),
    /// A subagent said this on its way, and reports something else.
    Aside(String),
    /// The host's flags leave out a tool that the model called.
    NoSuchTool(String),
    Decided {
        call: String,
        allows: bool,
        message: String,
    },
    TurnEnded(Answered),
}

/// What became of a turn.
#[derive(Debug)]
pub(crate) struct Answered {
    pub prompts: Vec<PromptId>,
    pub outcome: Outcome,
    /// What the main thread said.
    pub texts: Vec<String>,
    pub structured: Option<Value>,
    /// Otherwise the process ended first.
    pub has_result: bool,
}

impl Answered {
    pub(super) fn without_answer(prompts: Vec<PromptId>, outcome: Outcome) -> Self {
        Self { prompts, outcome, texts: Vec::new(), structured: None, has_result: false }
    }
}
