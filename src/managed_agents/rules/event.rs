//! The shape of events, sent and received.

use foldhash::HashMap;
use serde_json::Value;

use super::{CONTRACT, Received, Sent, TYPES};
use crate::{
    findings::{
        At, Breach,
        Culprit::{Agent, Host},
        Ledger, Needs, Rule, Subject,
    },
    managed_agents::session::Feed,
    wire::{
        json::{Digest, Json},
        managed_agents::{RECEIVED, STRICT, View},
        text::quote,
    },
};

pub(super) const RULES: &[&Rule] = &[
    &OUTGOING_TYPE,
    &OUTGOING_SHAPE,
    &UNKNOWN_FIELD,
    &EMPTY_TEXT,
    &SYSTEM_MESSAGE_POSITION,
    &RECEIVED_SHAPE,
    &ID_STABLE,
    &ECHO_MATCHES,
];

const REFUSALS: &str = "Public reports of the service's refusals.";

pub(super) static OUTGOING_TYPE: Rule = Rule::error("event/outgoing-type", Host, Needs::IN)
    .on(&["(sent event)"])
    .states("A sent event has one of the seven sendable types.")
    .except("An unfamiliar `user.*` type that the server accepts or echoes. If the log may stop before that, it only warns.")
    .source(CONTRACT)
    .fix("Send only the types in `schemas/managed-agents/sent/`, and never an event that you received.");

static OUTGOING_SHAPE: Rule = Rule::error("event/outgoing-shape", Host, Needs::IN)
    .on(&["(sent event)"])
    .states("A sent event matches its schema in `schemas/managed-agents/sent/`: `content` is an array of blocks, each with the fields of its type and source, and `result` is `allow` or `deny`.")
    .except("`null` in an optional field; a result with no content.")
    .source(CONTRACT)
    .fix("Give the field the type that its schema states.");

static UNKNOWN_FIELD: Rule = Rule::warning("event/unknown-field", Host, Needs::IN)
    .certain_in_a_test()
    .on(&["(sent event)"])
    .states("A sent event has no field or block that its schema lacks, such as the server's `id` or a `redacted` block.")
    .except("A thread id on answers and interrupts; fields that are `null`.")
    .source(REFUSALS)
    .fix("Remove the field. The service has refused events that have unknown fields.");

static EMPTY_TEXT: Rule = Rule::warning("event/empty-text", Host, Needs::IN)
    .certain_in_a_test()
    .on(&["(sent content)"])
    .states("No text block is empty. A result that is refused for this leaves its call open.")
    .except("A result may have no content at all.")
    .source(REFUSALS)
    .fix("Leave the block out, or send a placeholder such as \"(no output)\".");

static SYSTEM_MESSAGE_POSITION: Rule = Rule::error("event/system-message-position", Host, Needs::HTTP)
    .on(&["system.message"])
    .once()
    .states("A request has at most one system message: last, and directly after a message or a tool result. One that is sent alone only warns, since some guides show that.")
    .source(TYPES)
    .fix("Put the system message straight after the event that it accompanies.");

static RECEIVED_SHAPE: Rule = Rule::error("event/received-shape", Agent, Needs::OUT)
    .on(&["agent.", "session.", "span.", "workflow_run."])
    .states("A received event of a known type matches its schema in `schemas/managed-agents/received/`. With `--strict` it also has every field that the SDK's types require.")
    .except("Unknown fields and values; an empty id; `null` in an optional field, `processed_at` included. In a bare log, what the `claude-api` crate drops when it writes an event back out.")
    .source(TYPES)
    .fix("Give the field the type that its schema states.");

static ID_STABLE: Rule = Rule::error("event/id-stable", Agent, Needs::OUT)
    .on(&["(second copy)"])
    .once()
    .states("Copies of one event id agree in `type` and, for `agent.*` events, in `name`, `input` and `content`.")
    .except("Empty ids. `processed_at` can change, and a cross-posted call gains a thread id.")
    .source(TYPES)
    .fix("Give every event an id of its own: hosts skip ids that they have seen.");

static ECHO_MATCHES: Rule = Rule::warning("event/echo-matches", Agent, Needs::HTTP)
    .on(&["(echo in a reply)"])
    .yields_to(&["event/"])
    .states("An echo in the reply to a send keeps the type, the call id and the content that were sent.")
    .except("Added defaults and thread ids; a file rubric turned into text. No echo is ever required.")
    .source("The TypeScript SDK's type declarations, and real captures.")
    .fix("Return each event as it was recorded, in the order of the request.");

#[derive(Default)]
pub(crate) struct EventRules {
    /// Each unfamiliar `user.*` type, and where it was sent unless the server has since accepted it.
    unfamiliar: HashMap<String, Option<At>>,
}

impl EventRules {
    pub(super) fn sent(&mut self, sent: &Sent<'_>, out: &mut Ledger) {
        out.report_all(self.outgoing_type(sent));
        out.report_all(outgoing_shape(sent));
        out.report_all(unknown_field(sent));
        out.report_all(empty_text(sent));
    }

    /// Returns whether the event is sound enough for the rules of order to judge it.
    #[inline]
    pub(super) fn received(&mut self, received: &Received<'_>, out: &mut Ledger) -> bool {
        self.accepted(&received.event.type_name);
        let shape = received_shape(received);
        let id = id_stable(received);
        let is_sound = shape.is_none() && id.is_none();
        out.report_all(shape);
        if out.is_strict {
            out.report_all(declared_fields(received));
        }
        out.report_all(id);
        is_sound
    }

    fn outgoing_type(&mut self, sent: &Sent<'_>) -> Option<Breach> {
        let name = &sent.event.type_name;
        if sent.event.kind.is_some() {
            return None;
        }
        if name.starts_with("user.") && RECEIVED.get(name).is_none() {
            self.unfamiliar.entry(name.to_string()).or_insert(Some(sent.at));
            return None;
        }
        Some(unsendable(sent.at, name))
    }

    pub(crate) fn accepted(&mut self, type_name: &str) {
        if !self.unfamiliar.is_empty()
            && let Some(sent) = self.unfamiliar.get_mut(type_name)
        {
            *sent = None;
        }
    }

    pub(super) fn end(&self, out: &mut Ledger) {
        let is_certain = out.coverage.has_end() || out.coverage.http;
        out.report_all(
            self.unfamiliar
                .iter()
                .filter_map(|(name, sent)| Some(unsendable((*sent)?, name).warn_if(!is_certain))),
        );
    }
}

fn unsendable(at: At, type_name: &str) -> Breach {
    OUTGOING_TYPE
        .at(at, format!("a host cannot send events of type {}", quote(type_name)))
        .field("/type")
}

#[inline]
fn shape(rule: &'static Rule, at: At, event: &View<'_>) -> Option<Breach> {
    let violation = event.kind?.schema.violation(event.json)?;
    Some(
        rule.at(at, format!("malformed {}: {}", quote(&event.type_name), violation.message))
            .field(violation.pointer),
    )
}

fn outgoing_shape(sent: &Sent<'_>) -> Option<Breach> {
    shape(&OUTGOING_SHAPE, sent.at, sent.event)
}

#[inline]
fn received_shape(received: &Received<'_>) -> Option<Breach> {
    let Received { at, event, .. } = *received;
    // A later copy is the same fault.
    let is_copy = received.first_copy.is_some();
    let was_rewritten = || received.log.bare && event.went_through_the_crate();
    shape(&RECEIVED_SHAPE, at, event).filter(|_| !is_copy && !was_rewritten())
}

/// The echo in a reply has a type of its own, which lacks some of these.
fn declared_fields(received: &Received<'_>) -> Option<Breach> {
    let Received { at, event, is_next: true, .. } = *received else { return None };
    let violation = STRICT.as_ref()?.violation(event.json)?;
    Some(
        RECEIVED_SHAPE
            .at(at, format!("malformed {}: {}", quote(&event.type_name), violation.message))
            .field(violation.pointer),
    )
}

fn unknown_field(sent: &Sent<'_>) -> Option<Breach> {
    let extra = sent.event.kind?.schema.extra(sent.event.json)?;
    Some(UNKNOWN_FIELD.at(sent.at, extra.message).field(extra.pointer))
}

fn empty_text(sent: &Sent<'_>) -> Option<Breach> {
    let index = sent
        .event
        .content
        .items()
        .position(|block| block.get("type").is("text") && block.get("text").is(""))?;
    Some(EMPTY_TEXT.at(sent.at, "a text block is empty").field(format!("/content/{index}/text")))
}

pub(super) fn system_message_position(at: At, events: Json<'_>) -> Option<Breach> {
    let types: Vec<_> =
        events.items().map(|event| event.get("type").str().unwrap_or_default()).collect();
    let index = types.iter().position(|name| name == "system.message")?;
    let before = index.checked_sub(1).map(|before| &*types[before]);
    let message = match before {
        _ if index + 1 < types.len() => "the system message is not the last event of its request",
        Some("user.message" | "user.custom_tool_result" | "user.tool_result") => return None,
        _ => "the system message does not follow a message or a tool result",
    };
    Some(
        SYSTEM_MESSAGE_POSITION
            .at(at, message)
            .field(format!("/body/events/{index}/type"))
            .warn_if(types.len() == 1),
    )
}

#[inline]
fn id_stable(received: &Received<'_>) -> Option<Breach> {
    let event = received.event;
    let id = received.event.id.as_ref()?;
    let first = received.first_copy?;
    let agrees = first.type_name == Digest::of(&event.type_name)
        && first.substance == Feed::substance(event);
    (!agrees).then(|| {
        let breach = ID_STABLE
            .at(received.at, format!("the id {} was that of a different event", quote(id)));
        breach.field("/id").related(first.at, "its first use").about(Subject::Id(Digest::of(id)))
    })
}

pub(crate) fn echo_matches(at: At, echo: &View<'_>, sent_at: At, sent: &Value) -> Option<Breach> {
    let kept = ["type", "tool_use_id", "custom_tool_use_id", "result", "content"];
    let changed =
        kept.into_iter().find(|key| !is_kept(&sent[key], &echo.json.get(key).to_value()))?;
    let breach = ECHO_MATCHES.at(at, format!("the echo's `{changed}` is not what was sent"));
    Some(breach.field(format!("/{changed}")).related(sent_at, "sent here"))
}

/// Whether `echo` holds all that `sent` does. It may hold more.
fn is_kept(sent: &Value, echo: &Value) -> bool {
    match (sent, echo) {
        (Value::Null, _) => true,
        (Value::Array(sent), Value::Null) => sent.is_empty(),
        (Value::Array(sent), Value::Array(echo)) => {
            sent.len() == echo.len()
                && sent.iter().zip(echo).all(|(sent, echo)| is_kept(sent, echo))
        }
        (Value::Object(sent), Value::Object(_)) => {
            sent.iter().all(|(key, sent)| is_kept(sent, &echo[key]))
        }
        _ => sent == echo,
    }
}
