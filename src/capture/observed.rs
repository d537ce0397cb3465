//! What the gate writes into a capture besides the traffic. With these, the capture alone decides a
//! scenario's verdict. `docs/capture.md` describes them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Outcome, capture::Feature, wire::text::clip};

/// The `gate` of a header: the terms on which the scenario was played.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Terms {
    pub adapter: bool,
    /// The rules of later suites do not apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suite: Option<u8>,
    /// The scenario asks for more than the protocol does, so its findings only warn.
    #[serde(skip_serializing_if = "is_false")]
    pub robustness: bool,
    /// The agent's frames are from a log, so it is held to no rule.
    #[serde(skip_serializing_if = "is_false")]
    pub replay: bool,
    /// The rules that the agent breaks on purpose.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub breaks: Vec<String>,
    /// The command is known to print its answer.
    #[serde(skip_serializing_if = "is_false")]
    pub prints_answer: bool,
    /// The features whose lack is a failure.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Feature>,
    /// A prompt with any of these words is a side call, as the preflight has shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub side_calls: Vec<String>,
    /// The host is turnspec's own, and the agent is under test.
    #[serde(skip_serializing_if = "is_false")]
    pub tests_agent: bool,
    /// The baseline has this scenario as passed.
    #[serde(skip_serializing_if = "is_false")]
    pub passed_before: bool,
}

fn is_false(value: &bool) -> bool {
    !value
}

/// The `observed` of a record.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Observed {
    // What the script says.
    /// The user's next message is meant to stop the running turn.
    Urgent,
    /// How the user will answer, once the host shows this prompt or call: an operation of the adapter's.
    Plans(Value),
    /// How the turn of these messages is meant to end.
    Expects {
        of: Vec<String>,
        outcome: Outcome,
    },
    /// By now the host was to send a frame with these fields.
    Wants(Value),
    RulesOutFrame(Value),
    RulesOutArgv(Vec<String>),
    /// Every saved session is deleted.
    Forgot,
    /// From here on, the service may refuse what is valid.
    Misbehaves,

    // What happens.
    /// The host starts a process of the agent, with these arguments.
    Started(Vec<String>),
    /// The CLI asks an MCP server of the host's for permission to make this call.
    PromptToolCalled {
        call: String,
        tool: String,
        input: Value,
    },
    PromptToolAnswered {
        call: String,
        verdict: Value,
    },
    /// An event joins a session's log, whether or not the host fetches it.
    Logged {
        session: String,
        event: Value,
    },
    Refused {
        status: u16,
        why: String,
    },
    BadRequest {
        why: String,
        abandoned: bool,
    },
    /// A line from the adapter that is not JSON.
    Garbled(String),
    Flooded,
    AgentFlooded,
    /// A real agent exits with this status, though it owes an answer and nobody has told it to.
    AgentQuit(u8),
    /// `standing` says how far the host had read, and what it owed.
    TimedOut {
        awaited: Awaited,
        after_ms: u64,
        standing: String,
    },
    /// The host had exited, closed or ended the agent while this was awaited.
    Left(Awaited),
    /// The host is told to shut down.
    Closing,
    /// The status is negative for a signal. Only a command without an adapter has its output recorded.
    Exited {
        status: i32,
        stdout: Option<String>,
    },
    /// The host has shut down, and this process of the CLI has not ended.
    ProcessLeft(usize),
    /// The host has shut down, and this session is in the middle of a turn.
    SessionLeft(String),
    /// Why the host cannot have read as far as its answer.
    Unread(String),

    // How the scenario ends.
    /// The host does not do what the scenario is about. `need` is the feature that it lacks, if any.
    Skipped {
        need: Option<Feature>,
        reason: String,
        /// The wire shows that it does not have that feature.
        #[serde(default, skip_serializing_if = "is_false")]
        is_missing: bool,
    },
    /// The script was played to its end.
    Finished,
    /// The host had been reset, and the same scenario then passed on a fresh start.
    PassedAfresh,
    /// Another agent has played the same scenario in another way.
    Differs(Difference),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Difference {
    Order { what: String, diff: String },
    Frames(String),
}

/// What a script waits for. A string is a message's label, or a call's id.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Awaited {
    Hello,
    Send(String),
    Ending(String),
    PickUp(String),
    Prompt(String),
    Dismissal(String),
    ToolRun(String),
    /// With a few words on the request.
    Answer(String),
    Frame(Value),
    Interrupt,
    Listener,
    Start(Vec<String>),
    /// The host is to read what it has been sent.
    Reading,
    Exit,
    Reset,
    /// A real agent is to get on with what it has been given.
    Agent,
}

impl Awaited {
    /// Whether only the adapter can show it. The script can then go on without it.
    pub(crate) fn is_on_screen(&self) -> bool {
        matches!(
            self,
            Self::Ending(_)
                | Self::PickUp(_)
                | Self::Prompt(_)
                | Self::Dismissal(_)
                | Self::ToolRun(_)
        )
    }
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Hello => "the adapter's `hello`".to_owned(),
            Self::Send(label) => format!("message {label} on the wire"),
            Self::Ending(label) => format!("the turn of message {label} to be shown as over"),
            Self::PickUp(label) => format!("message {label} to be shown as picked up"),
            Self::Prompt(call) => format!("a permission prompt for {call}"),
            Self::Dismissal(call) => format!("the prompt for {call} to be dismissed"),
            Self::ToolRun(call) => format!("the tool of {call} to be run"),
            Self::Answer(request) => format!("an answer to {request}"),
            Self::Frame(pattern) => pattern.to_string(),
            Self::Interrupt => "an interrupt".to_owned(),
            Self::Listener => "a stream or a poll".to_owned(),
            Self::Start(argv) => format!("a start of the CLI with {}", argv.join(" ")),
            Self::Reading => "the host to read".to_owned(),
            Self::Agent => "the agent to go on".to_owned(),
            Self::Exit => "the host's exit".to_owned(),
            Self::Reset => "the adapter's `reset`".to_owned(),
        };
        f.write_str(&clip(&text, 200))
    }
}

impl Observed {
    /// A few words for a timeline, unless it would only clutter that.
    pub(crate) fn summary(&self) -> Option<String> {
        Some(match self {
            Self::Started(_) => "[starts the agent]".to_owned(),
            Self::PromptToolCalled { tool, .. } => {
                format!("[the prompt tool is asked about {tool}]")
            }
            Self::PromptToolAnswered { verdict, .. } => {
                format!("[the prompt tool answers {}]", verdict["behavior"])
            }
            Self::ProcessLeft(_) => "[a process of the agent is left]".to_owned(),
            Self::SessionLeft(_) => "[a session is left in mid-turn]".to_owned(),
            Self::Closing => "[is told to shut down]".to_owned(),
            Self::Forgot => "[the saved sessions are deleted]".to_owned(),
            Self::BadRequest { why, .. } => format!("[a request {why}]"),
            Self::Garbled(_) => "[shows a line that is not JSON]".to_owned(),
            Self::AgentFlooded => "[the agent floods]".to_owned(),
            Self::Flooded => "[floods]".to_owned(),
            Self::TimedOut { awaited, .. } => format!("[timed out: {awaited}]"),
            Self::Left(awaited) => format!("[has left, and owes {awaited}]"),
            Self::Exited { status, .. } => format!("[exits with {status}]"),
            Self::Unread(_) => "[has not read the answer]".to_owned(),
            Self::Skipped { .. } => "[the scenario is skipped]".to_owned(),
            Self::PassedAfresh => "[passes on a fresh start]".to_owned(),
            _ => return None,
        })
    }
}
