//! The steps of a scenario.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::agent_step::AgentStep;
use crate::{Outcome, screen::Answers};

pub(crate) enum Step {
    /// The user acts.
    Op(Op),
    /// The user waits to see something.
    Sees(Sight),
    Host(HostStep),
    /// In the notation of [`model_step`](super::model_step), with its placeholders still in it.
    Model(Value),
    Agent(Box<AgentStep>),
    /// The steps that follow are in the conversation of this name.
    Conversation(String),
}

#[derive(Clone, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Op {
    Send {
        id: String,
        /// By default the gate makes one up.
        text: Option<String>,
        /// It must stop the running turn.
        #[serde(default)]
        urgent: bool,
        /// The next step follows at once, and does not wait until this one shows on the wire.
        #[serde(default)]
        hurried: bool,
    },
    DefineOutcome {
        id: String,
    },
    Interrupt {},
    Restart {},
    /// The host is told to shut down, whatever is running.
    Shutdown {},
    Decide {
        id: String,
        allow: bool,
        message: Option<String>,
        #[serde(default)]
        answers: Answers,
    },
    ToolResult {
        id: String,
        text: String,
        #[serde(default)]
        is_error: bool,
    },
}

#[derive(Clone, Deserialize)]
#[serde(tag = "ev", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Sight {
    TurnEnd {
        of: Vec<String>,
        /// Left out, it is whatever the agent makes it.
        #[serde(default = "open")]
        outcome: Outcome,
    },
    PickedUp {
        id: String,
    },
    Ask {
        id: String,
    },
    AskClosed {
        id: String,
    },
    ToolCall {
        id: String,
    },
}

fn open() -> Outcome {
    Outcome::Open
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HostStep {
    /// Waits for a frame that has all of these fields.
    Frame(Map<String, Value>),
    /// From here on, such a frame is a failure.
    Never(Map<String, Value>),
    /// Waits for a start of the CLI with these arguments in a row.
    Argv(Vec<String>),
    /// Such a start is a failure.
    NeverArgv(Vec<String>),
    /// Waits until the host streams or polls again.
    Listens(bool),
}

impl Step {
    pub(super) fn frame(&self) -> Option<&Value> {
        if let Self::Agent(step) = self { step.frame.as_ref() } else { None }
    }

    pub(super) fn send(&self) -> Option<&String> {
        if let Self::Op(Op::Send { id, .. } | Op::DefineOutcome { id }) = self {
            Some(id)
        } else {
            None
        }
    }
}

/// The label of a script's send, counting from 0: A to Z, then A2 and so on.
pub(super) fn label(index: usize) -> String {
    let letter = char::from(b'A' + (index % 26) as u8);
    if index < 26 { letter.to_string() } else { format!("{letter}{}", index / 26 + 1) }
}
