//! What the model does when it is asked. `docs/replies.md` gives the notation.

use serde_json::Value;

use super::Millis;

/// The main thread waits for the model.
pub(crate) struct ModelRequest<'a> {
    /// The prompts that have been put to the model, oldest first.
    pub prompts: &'a [String],
    /// How many came before those, and were cleared away.
    pub cleared: usize,
    /// The model has answered in text, and is now told to repeat that in this schema.
    pub restate: Option<(&'a str, &'a Value)>,
    /// A call of its last message was not allowed.
    pub was_denied: bool,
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
    Error {
        status: u16,
        text: Option<String>,
    },
    /// An error of the service's own, of this type.
    ServiceError {
        kind: String,
        text: Option<String>,
    },
    /// The context is full, and this summary replaces it.
    Compact(String),
    /// The account's standing against its rate limit changes.
    RateLimit(String),
    Stop(Stop),
}

/// What ends a turn without an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stop {
    Refusal,
    MaxTokens,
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
    /// What its message has used, in place of an estimate.
    pub tokens: Option<Tokens>,
}

/// By the names that the API gives them.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tokens {
    pub input_tokens: u32,
    pub output_tokens: u32,
    pub cache_creation_input_tokens: u32,
    pub cache_read_input_tokens: u32,
}

impl Tokens {
    /// What the script says of a message, or else a typical amount.
    pub(crate) fn of(blocks: &[Block]) -> Self {
        let typical = Self { input_tokens: 100, output_tokens: 12, ..Self::default() };
        blocks.iter().find_map(|block| block.tokens).unwrap_or(typical)
    }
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
    /// A `Write` or an `Edit` really changes its file.
    pub acts: bool,
    pub result: Option<Value>,
    pub background: bool,
    /// What a subagent's model does.
    pub reply: Option<Vec<Step>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Asks {
    /// The script does not say, so the tool's name decides.
    #[default]
    AsUsual,
    Never,
    UnlessGranted,
    /// As when an `ask` rule in the settings matches: no flag or mode grants it.
    Always,
}

impl Asks {
    /// Whether the script says that the call needs permission.
    pub(crate) fn is_scripted(self) -> bool {
        matches!(self, Self::UnlessGranted | Self::Always)
    }
}

impl ToolUse {
    /// What a `Write` or an `Edit` makes of a file that has this content.
    pub(crate) fn new_content(&self, old: Option<&str>) -> Result<String, &'static str> {
        let text = |key: &str| self.input[key].as_str().unwrap_or_default();
        if self.name.eq_ignore_ascii_case("write") {
            return Ok(text("content").to_owned());
        }
        let from = text("old_string");
        let to = text("new_string");
        match old {
            None if from.is_empty() => Ok(to.to_owned()),
            None => Err("File does not exist."),
            Some(old) if from.is_empty() || !old.contains(from) => {
                Err("String to replace not found in file.")
            }
            Some(old) if old.matches(from).count() > 1 && self.input["replace_all"] != true => {
                Err("The string to replace occurs more than once, and replace_all is false.")
            }
            Some(old) => Ok(old.replace(from, to)),
        }
    }
}

/// The text of a message that a refusal or the limit on tokens cuts off.
pub(crate) const CUT_OFF: &str = "The answer begins, and";

/// The tool through which the model gives an answer to `--json-schema`.
pub(crate) const STRUCTURED_OUTPUT: &str = "StructuredOutput";

impl Step {
    pub(crate) fn text(text: impl Into<String>) -> Self {
        Content::Text(text.into()).into()
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = &ToolUse> {
        let blocks = if let Self::Message(blocks) = self { &blocks[..] } else { &[] };
        blocks.iter().filter_map(|block| {
            if let Content::Tool(call) = &block.content { Some(&**call) } else { None }
        })
    }

    pub(crate) fn has_call(&self) -> bool {
        self.calls().next().is_some()
    }
}

impl From<Content> for Block {
    fn from(content: Content) -> Self {
        Self { content, stall: 0, lingers: 0, grade: None, tokens: None }
    }
}

impl From<Content> for Step {
    fn from(content: Content) -> Self {
        Self::Message(vec![content.into()])
    }
}

impl Content {
    pub(crate) fn structured(input: Value) -> Self {
        Self::Tool(ToolUse { name: STRUCTURED_OUTPUT.into(), input, ..ToolUse::default() }.into())
    }
}
