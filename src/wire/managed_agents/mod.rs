//! The reference decoder: a parsed event becomes a borrowed [`View`] of the fields that rules read.

mod outgoing;
mod received;
pub(crate) mod route;
mod summary;

use std::sync::LazyLock;

use serde::Serialize;

pub use outgoing::{
    ConfirmationResult, OutcomeRubric, OutgoingUserEvent, UserContentBlock, UserDefineOutcomeEvent,
};
pub use received::SessionEvent;

use super::json::{Digest, Json, Kind, Kinds, Schema, Text, fields};
use crate::Side;

/// In characters.
pub(crate) const LONGEST_RUBRIC: usize = 262_144;

pub(crate) static SENT: LazyLock<Kinds> = LazyLock::new(|| Kinds::in_folder("managed-agents/sent"));
pub(crate) static RECEIVED: LazyLock<Kinds> =
    LazyLock::new(|| Kinds::in_folder("managed-agents/received"));

/// Every field that the SDK's types require of a received event.
pub(crate) static STRICT: LazyLock<Option<Schema>> =
    LazyLock::new(|| Schema::at("managed-agents/strict.json"));

pub(crate) struct View<'a> {
    pub json: Json<'a>,
    pub type_name: Text<'a>,
    /// Its schema for the direction in which it travels.
    pub kind: Option<&'static Kind>,
    pub from: Side,
    pub id: Option<Text<'a>>,
    /// The session looks the event up by this.
    pub id_digest: Option<Digest>,
    /// `session_thread_id`. Absent, null and empty all mean the primary thread.
    pub thread: Option<Text<'a>>,
    pub content: Json<'a>,
    pub body: Body<'a>,
}

pub(crate) enum Body<'a> {
    Message,
    SystemMessage,
    Interrupt,
    /// The id is the server's, so only an echo has it.
    Outcome {
        id: Option<Text<'a>>,
    },
    Answer {
        call: Option<Text<'a>>,
        answer: Answer,
    },
    Call {
        tool: Tool,
        permission: Option<Permission>,
    },
    AgentResult {
        call: Text<'a>,
        tool: Tool,
        is_error: bool,
    },
    Status(Status<'a>),
    ThreadCreated,
    ThreadStatus(Status<'a>),
    /// A message to a subagent's thread, or from one.
    ThreadMessage {
        subagent: Text<'a>,
    },
    Deleted,
    BudgetChanged,
    RequestStart,
    RequestEnd {
        start: Text<'a>,
    },
    Evaluation {
        outcome: Text<'a>,
        iteration: i64,
        phase: Evaluation<'a>,
    },
    Workflow {
        run: Text<'a>,
        step: RunStep<'a>,
    },
    PreviewStart {
        of: Text<'a>,
        type_name: Text<'a>,
    },
    Delta {
        of: Text<'a>,
        index: i64,
        text: Text<'a>,
    },
    /// No rule reads it, or the field that would identify it is unreadable.
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Answer {
    Confirmation(Option<ConfirmationResult>),
    Result { tool: Tool, is_error: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tool {
    BuiltIn,
    Mcp,
    Custom,
}

impl Tool {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::BuiltIn => "a built-in",
            Self::Mcp => "an MCP",
            Self::Custom => "a custom",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Permission {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Copy)]
pub(crate) enum Status<'a> {
    Running,
    Rescheduled,
    Idle(Stop<'a>),
    Terminated,
}

#[derive(Clone, Copy)]
pub(crate) enum Stop<'a> {
    EndTurn,
    /// With the ids of the calls that wait.
    RequiresAction(Json<'a>),
    BudgetReached,
    /// Retries ran out, or the model refused.
    Failure,
    Unknown,
}

pub(crate) enum Evaluation<'a> {
    Start,
    Ongoing,
    End { start: Option<Text<'a>>, grade: Grade },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grade {
    NeedsRevision,
    Interrupted,
    Final,
    Unknown,
}

pub(crate) enum RunStep<'a> {
    Created,
    Running,
    Idle,
    Ended,
    Error,
    PhaseStarted,
    PhaseEnded { start: Text<'a> },
}

impl<'a> View<'a> {
    /// `None` unless `json` is an object with a string `type`. In a bare log, where the sender is
    /// not given, an event that a host may send is the host's until the server has given it an id.
    pub(crate) fn decode(json: Json<'a>, from: Option<Side>) -> Option<Self> {
        let [type_name, id, thread, content] =
            fields!(json, "type", "id", "session_thread_id", "content");
        let type_name = type_name.str()?;
        let is_sendable = || type_name.starts_with("user.") || type_name == "system.message";
        let from = from.unwrap_or_else(|| {
            if !id.exists() && is_sendable() { Side::Host } else { Side::Agent }
        });
        let kind = if from == Side::Host { &SENT } else { &RECEIVED }.get(&type_name);
        let body = kind.and_then(|_| Body::decode(&type_name, json)).unwrap_or(Body::Other);
        let id = id.id();
        let id_digest = id.as_ref().map(Digest::of);
        Some(Self {
            json,
            type_name,
            kind,
            from,
            id,
            id_digest,
            thread: thread.id(),
            content,
            body,
        })
    }

    /// Whether it lacks just what the `claude-api` crate drops when it writes an event back out.
    pub(crate) fn went_through_the_crate(&self) -> bool {
        let kept: &[&str] = match &*self.type_name {
            "agent.mcp_tool_result" => &["content", "is_error", "tool_use_id"],
            name if name.starts_with("span.outcome_evaluation_") => &[],
            _ => return false,
        };
        let is_kept = |key: &str| {
            ["type", "id", "processed_at"].iter().chain(kept).any(|known| *known == key)
        };
        self.id.is_some() && self.json.members().all(|(key, _)| is_kept(&key))
    }

    /// The ids that an idle of the session or of a thread waits on.
    #[inline]
    pub(crate) fn awaited(&self) -> impl Iterator<Item = Text<'a>> + use<'a> {
        let ids = match self.body {
            Body::Status(Status::Idle(Stop::RequiresAction(ids)))
            | Body::ThreadStatus(Status::Idle(Stop::RequiresAction(ids))) => ids,
            _ => Json::default(),
        };
        ids.strings()
    }
}

impl<'a> Body<'a> {
    #[inline]
    fn decode(type_name: &str, event: Json<'a>) -> Option<Self> {
        let is_error = || event.get("is_error").is_true();
        let result = |call, tool| Self::Answer {
            call: event.get(call).str(),
            answer: Answer::Result { tool, is_error: is_error() },
        };
        let call = |tool| Self::Call {
            tool,
            permission: event
                .get("evaluated_permission")
                .str()
                .as_deref()
                .and_then(Permission::named),
        };
        Some(match type_name {
            "event_delta" => {
                let [index, content] = fields!(event.get("delta"), "index", "content");
                Self::Delta {
                    of: event.get("event_id").str()?,
                    index: index.int().unwrap_or(0),
                    text: content.get("text").str().unwrap_or_default(),
                }
            }
            "event_start" => {
                let [id, type_name] = fields!(event.get("event"), "id", "type");
                Self::PreviewStart { of: id.str()?, type_name: type_name.str().unwrap_or_default() }
            }
            "user.message" => Self::Message,
            "system.message" => Self::SystemMessage,
            "user.interrupt" => Self::Interrupt,
            "user.define_outcome" => Self::Outcome { id: event.get("outcome_id").str() },
            "user.tool_confirmation" => {
                let decision = serde_json::from_value(event.get("result").to_value()).ok();
                Self::Answer {
                    call: event.get("tool_use_id").str(),
                    answer: Answer::Confirmation(decision),
                }
            }
            "user.custom_tool_result" => result("custom_tool_use_id", Tool::Custom),
            "user.tool_result" => result("tool_use_id", Tool::BuiltIn),
            "agent.tool_use" => call(Tool::BuiltIn),
            "agent.mcp_tool_use" => call(Tool::Mcp),
            "agent.custom_tool_use" => call(Tool::Custom),
            "agent.tool_result" => Self::AgentResult {
                call: event.get("tool_use_id").str()?,
                tool: Tool::BuiltIn,
                is_error: is_error(),
            },
            "agent.mcp_tool_result" => Self::AgentResult {
                call: event.get("mcp_tool_use_id").str()?,
                tool: Tool::Mcp,
                is_error: is_error(),
            },
            "agent.thread_message_sent" => {
                Self::ThreadMessage { subagent: event.get("to_session_thread_id").str()? }
            }
            "agent.thread_message_received" => {
                Self::ThreadMessage { subagent: event.get("from_session_thread_id").str()? }
            }
            "session.thread_created" => Self::ThreadCreated,
            "session.deleted" => Self::Deleted,
            "session.updated" if event.get("budget").exists() => Self::BudgetChanged,
            "span.model_request_start" => Self::RequestStart,
            "span.model_request_end" => {
                Self::RequestEnd { start: event.get("model_request_start_id").str()? }
            }
            _ => return Self::decode_family(type_name, event),
        })
    }

    /// The types that share a prefix and their fields.
    fn decode_family(type_name: &str, event: Json<'a>) -> Option<Self> {
        if let Some(status) = type_name.strip_prefix("session.status_") {
            Some(Self::Status(Status::decode(status, event)))
        } else if let Some(status) = type_name.strip_prefix("session.thread_status_") {
            Some(Self::ThreadStatus(Status::decode(status, event)))
        } else if let Some(phase) = type_name.strip_prefix("span.outcome_evaluation_") {
            let [outcome, iteration] = fields!(event, "outcome_id", "iteration");
            Some(Self::Evaluation {
                outcome: outcome.str()?,
                iteration: iteration.int()?,
                phase: Evaluation::decode(phase, event),
            })
        } else {
            let step = RunStep::decode(type_name.strip_prefix("workflow_run.")?, event)?;
            Some(Self::Workflow { run: event.get("workflow_run_id").id()?, step })
        }
    }
}

impl Permission {
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "allow" => Some(Self::Allow),
            "ask" => Some(Self::Ask),
            "deny" => Some(Self::Deny),
            _ => None,
        }
    }
}

impl<'a> Status<'a> {
    fn decode(name: &str, event: Json<'a>) -> Self {
        match name {
            "running" => Self::Running,
            "rescheduled" => Self::Rescheduled,
            "terminated" => Self::Terminated,
            _ => {
                let [reason, ids] = fields!(event.get("stop_reason"), "type", "event_ids");
                Self::Idle(match reason.str().as_deref() {
                    Some("end_turn") => Stop::EndTurn,
                    Some("requires_action") => Stop::RequiresAction(ids),
                    Some("budget_reached") => Stop::BudgetReached,
                    Some("retries_exhausted" | "refusal") => Stop::Failure,
                    _ => Stop::Unknown,
                })
            }
        }
    }
}

impl<'a> Evaluation<'a> {
    fn decode(phase: &str, event: Json<'a>) -> Self {
        let [start, result] = fields!(event, "outcome_evaluation_start_id", "result");
        let grade = match result.str().as_deref() {
            Some("needs_revision") => Grade::NeedsRevision,
            Some("interrupted") => Grade::Interrupted,
            Some("satisfied" | "max_iterations_reached" | "failed") => Grade::Final,
            _ => Grade::Unknown,
        };
        match phase {
            "start" => Self::Start,
            "ongoing" => Self::Ongoing,
            _ => Self::End { start: start.id(), grade },
        }
    }
}

impl<'a> RunStep<'a> {
    fn decode(name: &str, event: Json<'a>) -> Option<Self> {
        Some(match name {
            "created" => Self::Created,
            "status_running" => Self::Running,
            "status_idle" => Self::Idle,
            "status_ended" => Self::Ended,
            "phase_started" => Self::PhaseStarted,
            "phase_ended" => Self::PhaseEnded { start: event.get("phase_started_id").str()? },
            _ => Self::Error,
        })
    }
}
