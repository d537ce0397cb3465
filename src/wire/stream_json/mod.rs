//! The reference decoder: a parsed line becomes a borrowed [`View`] of the fields that rules read.

mod control;
mod conversation;
mod owned;
mod summary;
mod system;

use std::sync::LazyLock;

pub(crate) use control::{Reply, Request, RequestKind};
pub(crate) use conversation::{Assistant, Block, Priority, StreamEvent, TurnResult, User};
pub use owned::{Frame, TurnPreemptedMessage};
pub(crate) use system::{Notice, State, TaskEvent, Version};

use super::json::{Json, Kind, Kinds, Schema, Text};

pub(crate) static KINDS: LazyLock<Kinds> = LazyLock::new(|| Kinds::in_folder("stream-json/frames"));
/// Every field that the SDK's types require of the agent's frames.
pub(crate) static STRICT: LazyLock<Option<Schema>> =
    LazyLock::new(|| Schema::at("stream-json/strict.json"));

pub(crate) struct View<'a> {
    pub json: Json<'a>,
    pub type_name: Text<'a>,
    /// The subtype of a `system` frame or a request.
    pub subtype: Option<Text<'a>>,
    /// The most exact schema that there is for it.
    pub kind: Option<&'static Kind>,
    pub uuid: Json<'a>,
    pub session_id: Option<Text<'a>>,
    /// The call that started the subagent whose frame this is. `None` is the main thread.
    pub thread: Option<Text<'a>>,
    /// Replayed from an earlier process.
    pub historical: bool,
    /// Part of a turn that a restarted worker runs again.
    pub resumed: bool,
    pub echo: Echo<'a>,
    pub body: Body<'a>,
}

/// The prompts that a frame says it answers.
#[derive(Clone, Copy)]
pub(crate) struct Echo<'a> {
    pub single: Json<'a>,
    pub list: Json<'a>,
}

impl<'a> Echo<'a> {
    pub(crate) fn names(self) -> impl Iterator<Item = Text<'a>> {
        let unlisted = self.single.id().filter(|single| !self.list.items().any(|id| id.is(single)));
        self.list.items().filter_map(Json::id).chain(unlisted)
    }
}

pub(crate) enum Body<'a> {
    User(User<'a>),
    Assistant(Assistant<'a>),
    Stream(StreamEvent),
    Result(TurnResult<'a>),
    Lifecycle {
        command: Text<'a>,
        state: State,
    },
    Init {
        version: Option<Version>,
        gives_receipts: bool,
    },
    Notice(Box<Notice>),
    Idle,
    Reset,
    Retraction(Json<'a>),
    Task(TaskEvent<'a>),
    Hook {
        id: Text<'a>,
        starts: bool,
    },
    Request(Request<'a>),
    Reply(Reply<'a>),
    Cancel(Text<'a>),
    /// No rule reads it, or the field that would identify it is unreadable.
    Other,
}

pub(crate) fn subtype_of<'a>(type_name: &str, frame: Json<'a>) -> Option<Text<'a>> {
    match type_name {
        "system" => frame.get("subtype").str(),
        "control_request" => frame.get("request").get("subtype").str(),
        _ => None,
    }
}

/// The most exact kind that there is a schema for.
pub(crate) fn kind_of(type_name: &str, subtype: Option<&str>) -> Option<&'static Kind> {
    let kind = KINDS.get(type_name)?;
    Some(subtype.and_then(|name| kind.subkinds.get(name)).unwrap_or(kind))
}

impl<'a> View<'a> {
    /// `None` unless `json` is an object with a string `type`.
    pub(crate) fn decode(json: Json<'a>) -> Option<Self> {
        let type_name = json.get("type").str()?;
        let subtype = subtype_of(&type_name, json);
        let body = match &*type_name {
            "stream_event" => StreamEvent::decode(json.get("event")).map(Body::Stream),
            "assistant" => Some(Body::Assistant(Assistant::decode(json))),
            "user" => Some(Body::User(User::decode(json))),
            "result" => Some(Body::Result(TurnResult::decode(json))),
            "command_lifecycle" => system::lifecycle(json),
            "system" => subtype.as_ref().and_then(|subtype| system::decode(subtype, json)),
            "conversation_reset" => Some(Body::Reset),
            "control_request" => Some(Body::Request(Request::decode(json))),
            "control_response" => Some(Body::Reply(Reply::decode(json.get("response")))),
            "control_cancel_request" => json.get("request_id").str().map(Body::Cancel),
            _ => None,
        };
        Some(Self {
            json,
            kind: kind_of(&type_name, subtype.as_deref()),
            type_name,
            subtype,
            uuid: json.get("uuid"),
            session_id: json.get("session_id").id(),
            thread: json.get("parent_tool_use_id").id(),
            historical: json.get("historical").is_true(),
            resumed: json.get("resume_reason").is_set(),
            echo: Echo {
                single: json.get("user_message_uuid"),
                list: json.get("user_message_uuids"),
            },
            body: body.unwrap_or(Body::Other),
        })
    }

    /// Its kind, if that has a schema of its own.
    pub(crate) fn known_kind(&self) -> Option<&'static Kind> {
        self.kind.filter(|kind| self.subtype.is_none() || kind.name != self.type_name)
    }

    pub(crate) fn kind_name(&self) -> String {
        match &self.subtype {
            Some(subtype) => format!("{}/{subtype}", self.type_name),
            None => self.type_name.to_string(),
        }
    }

    /// Whether it is model output that a user would see as text.
    pub(crate) fn shows_text(&self) -> bool {
        let is_visible = |text: Json<'_>| text.str().is_some_and(|text| !text.trim().is_empty());
        let streams = |part| is_visible(self.json.get("event").get(part).get("text"));
        match &self.body {
            Body::Stream(StreamEvent::BlockStart { .. }) => streams("content_block"),
            Body::Stream(StreamEvent::BlockDelta { .. }) => streams("delta"),
            Body::Assistant(assistant) if !assistant.synthetic => assistant
                .blocks()
                .any(|block| matches!(block, Block::Text(text) if is_visible(text))),
            _ => false,
        }
    }

    /// The only side that may send it, as its schema declares.
    pub(crate) fn sole_sender(&self) -> Option<crate::Side> {
        self.kind?.schema.sole_sender()
    }
}
