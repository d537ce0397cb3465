//! A frame in a few words, for timelines.

use super::{Block, Body, StreamEvent, View};
use crate::wire::text::{clip, short};

impl View<'_> {
    pub(crate) fn summary(&self, from: crate::Side) -> String {
        let said = |text: &str| format!("\"{}\"", clip(text, 24));
        let summary = match &self.body {
            Body::User(user) => match user.tool_results().next() {
                Some(result) if result.is_error => format!("tool error {}", short(&result.call)),
                Some(result) => format!("tool result {}", short(&result.call)),
                None if user.replay => {
                    format!("replay {}", short(&self.uuid.str().unwrap_or_default()))
                }
                None if from == crate::Side::Agent => {
                    format!("user {}", said(&user.text().unwrap_or_default()))
                }
                None => {
                    let priority = self.json.get("priority").str().map(|name| format!("({name})"));
                    let parts = [
                        self.uuid.str().map(|id| short(&id)),
                        priority,
                        user.text().map(|text| said(&text)),
                    ];
                    parts
                        .into_iter()
                        .flatten()
                        .fold("prompt".to_owned(), |summary, part| summary + " " + &part)
                }
            },
            Body::Assistant(assistant) => match assistant.blocks().last() {
                Some(Block::Text(text)) => {
                    format!("text {}", said(&text.str().unwrap_or_default()))
                }
                Some(Block::ToolUse { id, name }) => {
                    format!("call {} {}", clip(&name, 24), short(&id))
                }
                Some(Block::Other(kind)) => kind.into_owned(),
                None => "assistant".to_owned(),
            },
            Body::Stream(StreamEvent::BlockDelta { .. }) => "delta".to_owned(),
            Body::Stream(_) => {
                self.json.get("event").get("type").str().unwrap_or_default().into_owned()
            }
            Body::Result(result) => {
                let how = result.terminal_reason.as_ref().unwrap_or(&result.subtype);
                format!(
                    "result {how}{}",
                    if result.errored() && !result.aborted() { " (error)" } else { "" }
                )
            }
            Body::Lifecycle { command, state } => format!("{state} {}", short(command)),
            Body::Notice(notice) => {
                format!("turn_preempted by {}", short(&notice.message.preempted_by_uuid))
            }
            Body::Idle => "idle".to_owned(),
            Body::Request(request) => {
                let subtype = self.subtype.as_deref().unwrap_or("request");
                format!("{subtype}? {}", short(request.id.as_deref().unwrap_or_default()))
            }
            Body::Reply(reply) => {
                let verdict = reply.payload.get("behavior").str();
                let verdict =
                    verdict.as_deref().unwrap_or(if reply.success { "ok" } else { "error" });
                format!("{verdict} {}", short(reply.id.as_deref().unwrap_or_default()))
            }
            Body::Cancel(id) => format!("cancel {}", short(id)),
            _ => self.subtype.as_ref().unwrap_or(&self.type_name).to_string(),
        };
        if self.thread.is_some() { format!("sub: {summary}") } else { summary }
    }
}
