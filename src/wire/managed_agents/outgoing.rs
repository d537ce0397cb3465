//! The events that a host sends, for programs that use the library to write the protocol.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One event of a send request. What comes back, echoes included, is a
/// [`SessionEvent`](super::SessionEvent).
///
/// ```
/// use turnspec::managed_agents::OutgoingUserEvent;
///
/// let event = OutgoingUserEvent::allow_tool("sevt_1").with_session_thread_id("sthr_1");
/// assert_eq!(
///     serde_json::to_string(&event)?,
///     r#"{"type":"user.tool_confirmation","tool_use_id":"sevt_1","result":"allow","session_thread_id":"sthr_1"}"#
/// );
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
#[non_exhaustive]
pub enum OutgoingUserEvent {
    /// Says something to the agent.
    #[serde(rename = "user.message")]
    Message {
        /// What is said.
        content: Vec<UserContentBlock>,
    },
    /// Stops the agent's work.
    #[serde(rename = "user.interrupt")]
    Interrupt {},
    /// Answers an `agent.custom_tool_use`.
    #[serde(rename = "user.custom_tool_result")]
    CustomToolResult {
        /// The event id of the call.
        custom_tool_use_id: String,
        /// What the tool returned.
        #[serde(default, deserialize_with = "null_as_empty")]
        content: Vec<UserContentBlock>,
        /// Whether the tool failed.
        #[serde(skip_serializing_if = "Option::is_none")]
        is_error: Option<bool>,
        /// The call's own `session_thread_id` if a subagent made it, and otherwise `None`.
        #[serde(skip_serializing_if = "Option::is_none")]
        session_thread_id: Option<String>,
    },
    /// Decides on a call that waits for permission.
    #[serde(rename = "user.tool_confirmation")]
    ToolConfirmation {
        /// The event id of the call.
        tool_use_id: String,
        /// The decision.
        result: ConfirmationResult,
        /// The reason for a denial.
        #[serde(skip_serializing_if = "Option::is_none")]
        deny_message: Option<String>,
        /// The call's own `session_thread_id` if a subagent made it, and otherwise `None`.
        #[serde(skip_serializing_if = "Option::is_none")]
        session_thread_id: Option<String>,
    },
    /// Sets a goal for the agent to work towards.
    #[serde(rename = "user.define_outcome")]
    DefineOutcome(UserDefineOutcomeEvent),
}

fn null_as_empty<'de, D: serde::Deserializer<'de>>(
    content: D,
) -> Result<Vec<UserContentBlock>, D::Error> {
    Option::deserialize(content).map(Option::unwrap_or_default)
}

impl OutgoingUserEvent {
    /// A message of one text block.
    pub fn message(text: impl Into<String>) -> Self {
        Self::Message { content: vec![UserContentBlock::text(text)] }
    }

    /// An interrupt.
    pub fn interrupt() -> Self {
        Self::Interrupt {}
    }

    /// A confirmation that lets the call run.
    pub fn allow_tool(tool_use_id: impl Into<String>) -> Self {
        Self::ToolConfirmation {
            tool_use_id: tool_use_id.into(),
            result: ConfirmationResult::Allow,
            deny_message: None,
            session_thread_id: None,
        }
    }

    /// A confirmation that refuses the call, and tells the agent why.
    pub fn deny_tool(tool_use_id: impl Into<String>, deny_message: impl Into<String>) -> Self {
        Self::ToolConfirmation {
            tool_use_id: tool_use_id.into(),
            result: ConfirmationResult::Deny,
            deny_message: Some(deny_message.into()),
            session_thread_id: None,
        }
    }

    /// A custom tool's result, of one text block.
    pub fn custom_tool_result_text(
        custom_tool_use_id: impl Into<String>,
        text: impl Into<String>,
    ) -> Self {
        Self::CustomToolResult {
            custom_tool_use_id: custom_tool_use_id.into(),
            content: vec![UserContentBlock::text(text)],
            is_error: None,
            session_thread_id: None,
        }
    }

    /// Routes a confirmation or a custom result to a subagent's thread. Any other event is
    /// returned as it is.
    #[must_use]
    pub fn with_session_thread_id(mut self, thread_id: impl Into<String>) -> Self {
        if let Self::ToolConfirmation { session_thread_id, .. }
        | Self::CustomToolResult { session_thread_id, .. } = &mut self
        {
            *session_thread_id = Some(thread_id.into());
        }
        self
    }
}

/// A part of a message or of a tool's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum UserContentBlock {
    /// Plain text.
    Text {
        /// The service refuses an empty one.
        text: String,
    },
    /// Any other block, such as an image, with all its fields and its `type`.
    #[serde(untagged)]
    Other(Map<String, Value>),
}

impl UserContentBlock {
    /// A text block.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }
}

/// The user's decision on a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ConfirmationResult {
    /// It may run.
    Allow,
    /// It may not.
    Deny,
}

/// A goal, and how to grade the work on it. The server assigns the first three fields, so leave
/// them `None` when sending.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UserDefineOutcomeEvent {
    /// The id of the event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// When the server took it up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processed_at: Option<String>,
    /// The id by which evaluations name the outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome_id: Option<String>,
    /// What is to be achieved.
    pub description: String,
    /// What the grader holds the work against.
    pub rubric: OutcomeRubric,
    /// How many rounds of work and grading to allow, at most 20.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_iterations: Option<u32>,
}

impl UserDefineOutcomeEvent {
    /// An outcome with the server's default number of iterations.
    pub fn new(description: impl Into<String>, rubric: OutcomeRubric) -> Self {
        Self {
            id: None,
            processed_at: None,
            outcome_id: None,
            description: description.into(),
            rubric,
            max_iterations: None,
        }
    }
}

/// The criteria of an outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum OutcomeRubric {
    /// Given in place.
    Text {
        /// At most 262,144 characters.
        content: String,
    },
    /// Uploaded earlier.
    File {
        /// The id from the Files API.
        file_id: String,
    },
}
