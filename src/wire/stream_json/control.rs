//! Control requests and their replies.

use crate::wire::json::{Digest, Json, Text, fields};

pub(crate) struct Request<'a> {
    pub id: Option<Text<'a>>,
    /// The inner `request` object.
    pub body: Json<'a>,
    pub kind: RequestKind,
}

/// What must be remembered of a request to judge its answer.
#[derive(Clone, PartialEq)]
pub(crate) enum RequestKind {
    Initialize,
    /// One with fields that we do not know is not `plain`: it may requeue or spare work.
    Interrupt {
        plain: bool,
        cancels_queue: bool,
    },
    CancelMessage(Box<str>),
    StopTask(Digest),
    EndSession,
    Permission(Ask),
    Hook,
    /// With its id, if the JSON-RPC message is a request.
    Mcp(Option<Digest>),
    Dialog(Box<str>),
    Other,
}

/// A `can_use_tool` request.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Ask {
    pub call: Option<Digest>,
    pub tool: Digest,
    /// The model asks the user something, and the reply carries the answers.
    pub is_question: bool,
    pub non_blocking: bool,
    pub forbids_standing_grant: bool,
}

impl<'a> Request<'a> {
    pub(crate) fn decode(frame: Json<'a>) -> Self {
        let [id, body] = fields!(frame, "request_id", "request");
        Self { id: id.str(), body, kind: RequestKind::decode(body).unwrap_or(RequestKind::Other) }
    }
}

impl RequestKind {
    fn decode(body: Json<'_>) -> Option<Self> {
        Some(match &*body.get("subtype").str()? {
            "initialize" => Self::Initialize,
            "interrupt" => Self::Interrupt {
                plain: body.members().all(|(key, _)| key == "subtype" || key == "cancel_queued"),
                cancels_queue: body.get("cancel_queued").is_true(),
            },
            "cancel_async_message" => Self::CancelMessage(body.get("message_uuid").str()?.into()),
            "stop_task" => Self::StopTask(Digest::of(body.get("task_id").str()?)),
            "end_session" => Self::EndSession,
            "can_use_tool" => {
                let [call, tool, non_blocking, forbids] = fields!(
                    body,
                    "tool_use_id",
                    "tool_name",
                    "non_blocking",
                    "suppress_always_allow_rule"
                );
                Self::Permission(Ask {
                    call: call.str().map(Digest::of),
                    tool: tool.digest(),
                    is_question: tool.is("AskUserQuestion"),
                    non_blocking: non_blocking.is_true(),
                    forbids_standing_grant: forbids.is_true(),
                })
            }
            "hook_callback" => Self::Hook,
            "mcp_message" => {
                let [id, method] = fields!(body.get("message"), "id", "method");
                Self::Mcp((id.is_set() && method.is_set()).then(|| id.digest()))
            }
            "request_user_dialog" => Self::Dialog(body.get("dialog_kind").str()?.into()),
            _ => return None,
        })
    }
}

pub(crate) struct Reply<'a> {
    pub id: Option<Text<'a>>,
    pub success: bool,
    /// The outer `response` object, and the one inside it.
    pub envelope: Json<'a>,
    pub payload: Json<'a>,
}

impl<'a> Reply<'a> {
    pub(crate) fn decode(envelope: Json<'a>) -> Self {
        let [id, subtype, payload] = fields!(envelope, "request_id", "subtype", "response");
        Self { id: id.str(), success: subtype.is("success"), envelope, payload }
    }

    /// The requests that the agent says are still open, for a host that joins late.
    pub(crate) fn pending(&self) -> impl Iterator<Item = Request<'a>> + use<'a> {
        let lists = self.envelope.members().filter(|(key, _)| key.starts_with("pending_"));
        lists.flat_map(|(_, list)| list.items()).map(Request::decode)
    }

    pub(crate) fn denies(&self) -> bool {
        self.success && self.payload.get("behavior").is("deny")
    }
}
