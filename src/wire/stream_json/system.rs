//! The agent's reports about itself: lifecycle states, notices, tasks and hooks.

use std::fmt;

use super::{Body, TurnPreemptedMessage};
use crate::wire::json::{Json, Text, fields};

/// The state of a command, as `command_lifecycle` reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Queued,
    Started,
    Completed,
    Cancelled,
    Discarded,
    Refused,
    Unknown,
}

impl State {
    const NAMED: [(Self, &str); 6] = [
        (Self::Queued, "queued"),
        (Self::Started, "started"),
        (Self::Completed, "completed"),
        (Self::Cancelled, "cancelled"),
        (Self::Discarded, "discarded"),
        (Self::Refused, "refused"),
    ];
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            Self::NAMED
                .iter()
                .find(|(state, _)| state == self)
                .map_or("in a new state", |(_, name)| name),
        )
    }
}

pub(crate) fn lifecycle(frame: Json<'_>) -> Option<Body<'_>> {
    let [command, state] = fields!(frame, "command_uuid", "state");
    let named = State::NAMED.iter().find(|(_, name)| state.is(name));
    Some(Body::Lifecycle {
        command: command.id()?,
        state: named.map_or(State::Unknown, |(state, _)| *state),
    })
}

/// A release of the CLI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(pub u32, pub u32, pub u32);

impl Version {
    pub(crate) fn decode(version: Json<'_>) -> Option<Self> {
        let text = version.str()?;
        let mut numbers = text.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??, numbers.next()??))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// A `turn_preempted` frame. A field that was unreadable is empty.
pub(crate) struct Notice {
    pub message: TurnPreemptedMessage,
    pub lists_members: bool,
}

impl Notice {
    fn decode(frame: Json<'_>) -> Self {
        let [reason, follow_up, members, uuid, session_id] = fields!(
            frame,
            "reason",
            "preempted_by_uuid",
            "preempted_message_uuids",
            "uuid",
            "session_id"
        );
        let owned = |field: Json<'_>| field.str().unwrap_or_default().into_owned();
        let message = TurnPreemptedMessage {
            reason: owned(reason),
            preempted_by_uuid: owned(follow_up),
            preempted_message_uuids: members.strings().map(Text::into_owned).collect(),
            uuid: owned(uuid),
            session_id: owned(session_id),
            extra: serde_json::Map::new(),
        };
        Self {
            message,
            lists_members: !members.exists()
                || (members.is_array() && members.items().all(Json::is_string)),
        }
    }
}

pub(crate) enum TaskEvent<'a> {
    Started {
        id: Text<'a>,
        run: Json<'a>,
        call: Option<Text<'a>>,
        own_shell: bool,
    },
    Progress {
        id: Text<'a>,
    },
    /// `task_updated` or, if `notified`, `task_notification`.
    Status {
        id: Text<'a>,
        run: Json<'a>,
        status: Option<Text<'a>>,
        notified: bool,
    },
    LiveSet(Json<'a>),
}

pub(crate) fn decode<'a>(subtype: &str, frame: Json<'a>) -> Option<Body<'a>> {
    Some(match subtype {
        "init" => {
            let [version, capabilities] = fields!(frame, "claude_code_version", "capabilities");
            let gives_receipts = capabilities.items().any(|name| name.is("interrupt_receipt_v1"));
            Body::Init { version: Version::decode(version), gives_receipts }
        }
        "turn_preempted" => Body::Notice(Box::new(Notice::decode(frame))),
        "session_state_changed" if frame.get("state").is("idle") => Body::Idle,
        "model_refusal_fallback" => Body::Retraction(frame.get("retracted_message_uuids")),
        "background_tasks_changed" => Body::Task(TaskEvent::LiveSet(frame.get("tasks"))),
        "task_started" | "task_progress" | "task_updated" | "task_notification" => {
            Body::Task(task(subtype, frame)?)
        }
        "hook_started" | "hook_progress" | "hook_response" => {
            Body::Hook { id: frame.get("hook_id").str()?, starts: subtype == "hook_started" }
        }
        _ => return None,
    })
}

fn task<'a>(subtype: &str, frame: Json<'a>) -> Option<TaskEvent<'a>> {
    let [id, run, call, kind, parent, status, patch] = fields!(
        frame,
        "task_id",
        "run_id",
        "tool_use_id",
        "task_type",
        "parent_task_id",
        "status",
        "patch"
    );
    let id = id.str()?;
    Some(match subtype {
        "task_started" => TaskEvent::Started {
            id,
            run,
            call: call.str(),
            own_shell: kind.is("local_bash") && !parent.is_set(),
        },
        "task_updated" => {
            TaskEvent::Status { id, run, status: patch.get("status").str(), notified: false }
        }
        "task_notification" => TaskEvent::Status { id, run, status: status.str(), notified: true },
        _ => TaskEvent::Progress { id },
    })
}
