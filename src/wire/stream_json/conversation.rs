//! Prompts, model output and results.

use crate::wire::json::{Json, Text, fields};

/// What a prompt does to a turn that is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Priority {
    /// Stops it.
    Now,
    /// Joins it between tool rounds. The default.
    Next,
    /// Waits for its end.
    Later,
}

/// A prompt from the host; from the agent, tool results, a marker or a replay.
pub(crate) struct User<'a> {
    pub message: Json<'a>,
    pub content: Json<'a>,
    pub priority: Option<Priority>,
    /// `shouldQuery: false`: context that calls no model.
    pub context: bool,
    pub synthetic: bool,
    pub replay: bool,
    pub has_tool_output: bool,
}

impl<'a> User<'a> {
    pub(crate) fn decode(frame: Json<'a>) -> Self {
        let message = frame.get("message");
        let [priority, should_query, synthetic, replay, tool_output] =
            fields!(frame, "priority", "shouldQuery", "isSynthetic", "isReplay", "tool_use_result");
        let priority = priority.str().map(|name| match &*name {
            "now" => Priority::Now,
            "later" => Priority::Later,
            _ => Priority::Next,
        });
        Self {
            message,
            content: message.get("content"),
            priority,
            context: should_query.bool() == Some(false),
            synthetic: synthetic.is_true(),
            replay: replay.is_true(),
            has_tool_output: tool_output.is_set(),
        }
    }

    pub(crate) fn text(&self) -> Option<Text<'a>> {
        first_text(self.content)
    }

    pub(crate) fn all_text(&self) -> Text<'a> {
        let blocks =
            || self.content.items().filter_map(|block| block.get("text").str()).collect::<Vec<_>>();
        self.content.str().unwrap_or_else(|| blocks().join("\n").into())
    }

    /// Whether this is the agent's note that the user interrupted.
    pub(crate) fn is_marker(&self) -> bool {
        !self.replay && self.text().is_some_and(|text| text.starts_with("[Request interrupted"))
    }

    pub(crate) fn tool_results(&self) -> impl Iterator<Item = ToolResult<'a>> + use<'a> {
        self.content.items().filter_map(|block| {
            let [kind, call, is_error, content] =
                fields!(block, "type", "tool_use_id", "is_error", "content");
            Some(ToolResult { call: call.str()?, is_error: is_error.is_true(), content })
                .filter(|_| kind.is("tool_result"))
        })
    }
}

/// Content is a string, or blocks.
fn first_text(content: Json<'_>) -> Option<Text<'_>> {
    content.str().or_else(|| content.items().find_map(|block| block.get("text").str()))
}

pub(crate) struct ToolResult<'a> {
    pub call: Text<'a>,
    pub is_error: bool,
    content: Json<'a>,
}

impl ToolResult<'_> {
    /// Whether the tool failed because the CLI could no longer ask the host.
    pub(crate) fn blames_closed_stdin(&self) -> bool {
        self.is_error
            && first_text(self.content).is_some_and(|text| {
                text == "Stream closed"
                    || (text.starts_with("Tool permission request failed:")
                        && text.to_lowercase().contains("stream closed"))
            })
    }
}

pub(crate) struct Assistant<'a> {
    pub message_id: Option<Text<'a>>,
    content: Json<'a>,
    /// Written by the CLI and not by the model, as an API error is.
    pub synthetic: bool,
    pub aborted: bool,
    pub supersedes: Json<'a>,
}

pub(crate) enum Block<'a> {
    /// Left as JSON, since it is long and seldom read.
    Text(Json<'a>),
    ToolUse {
        id: Text<'a>,
        name: Text<'a>,
    },
    Other(Text<'a>),
}

impl<'a> Assistant<'a> {
    pub(crate) fn decode(frame: Json<'a>) -> Self {
        let [id, model, content] = fields!(frame.get("message"), "id", "model", "content");
        let [aborted, supersedes, synthetic] =
            fields!(frame, "aborted", "supersedes", "isSynthetic");
        let synthetic = synthetic.is_true() || model.is("<synthetic>");
        Self { message_id: id.id(), content, synthetic, aborted: aborted.is_true(), supersedes }
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = Block<'a>> + use<'a> {
        self.content.items().filter_map(|block| {
            let [kind, text, id, name] = fields!(block, "type", "text", "id", "name");
            let kind = kind.str()?;
            Some(match &*kind {
                "text" => Block::Text(text),
                "tool_use" => {
                    Block::ToolUse { id: id.str()?, name: name.str().unwrap_or_default() }
                }
                _ => Block::Other(kind),
            })
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StreamEvent {
    MessageStart,
    BlockStart { index: i64 },
    BlockDelta { index: i64 },
    BlockStop { index: i64 },
    MessageDelta,
    MessageStop,
}

impl StreamEvent {
    pub(crate) fn decode(event: Json<'_>) -> Option<Self> {
        let [kind, index] = fields!(event, "type", "index");
        Some(match &*kind.str()? {
            "content_block_delta" => Self::BlockDelta { index: index.int()? },
            "content_block_start" => Self::BlockStart { index: index.int()? },
            "content_block_stop" => Self::BlockStop { index: index.int()? },
            "message_start" => Self::MessageStart,
            "message_delta" => Self::MessageDelta,
            "message_stop" => Self::MessageStop,
            _ => return None,
        })
    }
}

pub(crate) struct TurnResult<'a> {
    pub subtype: Text<'a>,
    pub is_error: Option<bool>,
    pub terminal_reason: Option<Text<'a>>,
    pub index: Option<i64>,
    pub cost: Option<f64>,
    pub startup_failure: Option<Text<'a>>,
    /// The agent began this turn by itself, as it does when background work finishes.
    pub unprompted: bool,
    pub called_no_model: bool,
    pub crashed: bool,
}

impl<'a> TurnResult<'a> {
    pub(crate) fn decode(frame: Json<'a>) -> Self {
        let [subtype, is_error, reason, index, cost, startup_failure, origin, rounds, errors] = fields!(
            frame,
            "subtype",
            "is_error",
            "terminal_reason",
            "result_index",
            "total_cost_usd",
            "startup_failure_reason",
            "origin",
            "num_turns",
            "errors"
        );
        Self {
            subtype: subtype.str().unwrap_or_default(),
            is_error: is_error.bool(),
            terminal_reason: reason.str(),
            index: index.int(),
            cost: cost.float(),
            startup_failure: startup_failure.str(),
            unprompted: origin.is_set() && !origin.get("kind").is("human"),
            called_no_model: rounds.int() == Some(0),
            crashed: errors.strings().any(|error| error.contains("session_crash")),
        }
    }

    /// The subtype does not tell: an aborted turn can say `success`.
    pub(crate) fn aborted(&self) -> bool {
        matches!(self.terminal_reason.as_deref(), Some("aborted_streaming" | "aborted_tools"))
    }

    pub(crate) fn errored(&self) -> bool {
        self.is_error == Some(true) || self.subtype.starts_with("error_")
    }

    pub(crate) fn completed(&self) -> bool {
        self.terminal_reason.as_deref() == Some("completed")
    }
}
