//! What the model does when it is asked. `docs/stand-in.md` gives the notation.

use serde_json::Value;

use super::Millis;

/// The main thread waits for the model.
pub(crate) struct Wish<'a> {
    /// The prompts that have been put to the model, oldest first.
    pub prompts: &'a [String],
    /// How many came before those, and were cleared away.
    pub cleared: usize,
    /// The model has answered in text, and is now told to repeat that in this schema.
    pub restate: Option<(&'a str, &'a Value)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Message(Vec<Block>),
    /// Silence, after which the model is asked again.
    Wait(Millis),
    /// An API error that is retried, after this long or the usual back-off.
    Retry {
        status: u16,
        after: Option<Millis>,
    },
    /// An API error that ends the turn.
    Error(u16),
    /// The context is full, and this summary replaces it.
    Compact(String),
    /// The account's standing against its rate limit changes.
    RateLimit(String),
    /// The CLI has none of these, and passes over it.
    Stop(Stop),
}

/// What ends a Managed Agents turn without an answer.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stop {
    Refusal,
    /// The request uses up the session's budget.
    Budget,
    Terminated,
    /// Someone else deletes the session.
    Deleted,
}

#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub content: Content,
    /// A pause half-way through.
    pub stall: Millis,
    /// How long the turn takes to end after this answer. By then it is too late to stop it.
    pub lingers: Millis,
    /// What the grader of an outcome makes of this answer.
    pub grade: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Text(String),
    Thinking(String),
    Tool(Box<ToolUse>),
}

/// A tool call, and what would come of running it.
#[derive(Clone, Debug, Default)]
pub(crate) struct ToolUse {
    /// Left empty, it is made up.
    pub id: String,
    pub name: String,
    pub input: Value,
    pub asks: Asks,
    /// The Managed Agents service refuses it without asking.
    pub denied: bool,
    /// When something other than the host, such as a shell hook, refuses it while the host is asked.
    pub expires: Option<Millis>,
    pub takes: Millis,
    /// How long it takes to stop when it is interrupted.
    pub stops_in: Millis,
    pub fails: bool,
    pub result: Option<Value>,
    pub background: bool,
    /// What a subagent's model does.
    pub reply: Option<Vec<Step>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Asks {
    #[default]
    Never,
    UnlessGranted,
    /// As when an `ask` rule in the settings matches: no flag or mode grants it.
    Always,
}

/// The tool through which the model gives an answer to `--json-schema`.
pub(crate) const STRUCTURED_OUTPUT: &str = "StructuredOutput";

impl Step {
    pub(crate) fn text(text: impl Into<String>) -> Self {
        Content::Text(text.into()).into()
    }
}

impl From<Content> for Step {
    fn from(content: Content) -> Self {
        Self::Message(vec![Block { content, stall: 0, lingers: 0, grade: None }])
    }
}

impl Content {
    pub(crate) fn structured(input: Value) -> Self {
        Self::Tool(ToolUse { name: STRUCTURED_OUTPUT.into(), input, ..ToolUse::default() }.into())
    }
}
