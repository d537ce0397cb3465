//! Whose frames these are: the main thread's, or a subagent's.

use serde_json::{Value, json};

use super::{outbox::Outbox, usage::Tokens};
use crate::wire::json::fill;

#[derive(Clone, Default)]
pub(super) enum Speaker {
    #[default]
    Main,
    Subagent {
        task: String,
        /// The fields that mark each of its frames.
        marks: Value,
        /// Otherwise only its tool calls and their results reach the host.
        is_heard: bool,
    },
}

impl Speaker {
    pub(super) fn task(&self) -> Option<&str> {
        match self {
            Self::Main => None,
            Self::Subagent { task, .. } => Some(task),
        }
    }

    pub(super) fn is_heard(&self) -> bool {
        !matches!(self, Self::Subagent { is_heard: false, .. })
    }

    pub(super) fn write(&self, mut frame: Value, out: &mut Outbox) {
        if let Self::Subagent { marks, .. } = self {
            fill(&mut frame, marks.clone());
        }
        out.frame(frame);
    }

    /// For a message that only the transcript gets.
    pub(super) fn record(&self, mut frame: Value, out: &mut Outbox) {
        frame["agent_id"] = self.task().into();
        out.record(&frame);
    }

    /// Text that the CLI puts into the conversation on the user's side.
    pub(super) fn user_text(&self, text: &str, fields: Value, out: &mut Outbox) {
        let content = json!([{ "type": "text", "text": text }]);
        let mut frame =
            json!({ "type": "user", "message": { "role": "user", "content": content } });
        fill(&mut frame, fields);
        self.write(frame, out);
    }

    pub(super) fn interrupted(&self, in_a_call: bool, out: &mut Outbox) {
        let place = if in_a_call { " for tool use" } else { "" };
        self.user_text(&format!("[Request interrupted by user{place}]"), Value::Null, out);
    }

    /// Text that the CLI puts into the model's mouth.
    pub(super) fn synthetic(&self, text: &str, fields: Value, out: &mut Outbox) {
        let mut message = api_message(&out.ids.uuid(), "<synthetic>", Tokens::default());
        message["content"] = json!([{ "type": "text", "text": text, "citations": [] }]);
        message["stop_reason"] = "stop_sequence".into();
        let mut frame = json!({ "type": "assistant", "message": message });
        fill(&mut frame, fields);
        self.write(frame, out);
    }
}

/// A message of the Messages API, before any content.
pub(super) fn api_message(id: &str, model: &str, tokens: Tokens) -> Value {
    json!({
        "id": id, "type": "message", "role": "assistant", "model": model, "content": [],
        "stop_reason": null, "stop_sequence": null, "stop_details": null, "usage": tokens.usage(),
        "container": null, "context_management": null, "diagnostics": null,
    })
}
