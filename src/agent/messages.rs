//! The Messages API: what a request asks of the model, and the reply that one of the model's steps makes.

use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};

use super::{
    Millis,
    model::{Block, CUT_OFF, Content, Step, Stop, Tokens},
};

const MODELS: [&str; 3] = ["claude-opus-5-6", "claude-sonnet-5", "claude-haiku-4-5"];
/// In the note with which the CLI folds a message into the running turn.
const FOLDED: &str = "sent a new message";

/// The body of a request for a message.
pub(crate) struct Request(pub Value);

pub(crate) enum Reply {
    Json(u16, Value),
    /// An error. The client is told whether to try again.
    Error {
        status: u16,
        is_final: bool,
        text: Option<String>,
    },
    /// Events, which begin a stream or go on with one. After `message_stop` it ends.
    Events(Vec<Value>),
}

impl Reply {
    pub(crate) fn error(status: u16, is_final: bool) -> Self {
        Self::Error { status, is_final, text: None }
    }
}

/// The reply to anything but a request for a message, if this API has the route.
pub(crate) fn answer_other(method: &str, path: &str, body: &[u8]) -> Option<Reply> {
    let model = |id: &str| json!({ "type": "model", "id": id, "display_name": id, "created_at": "2026-01-01T00:00:00Z" });
    let body = match (method, path) {
        ("POST", "/v1/messages/count_tokens") => json!({ "input_tokens": body.len() / 4 }),
        ("GET", "/v1/models") => {
            json!({ "data": MODELS.map(model), "has_more": false, "first_id": MODELS.first(), "last_id": MODELS.last() })
        }
        ("GET", _) => model(path.strip_prefix("/v1/models/")?),
        _ => return None,
    };
    Some(Reply::Json(200, body))
}

pub(super) fn texts(message: &Value) -> impl Iterator<Item = &str> {
    let blocks = message["content"].as_array().into_iter().flatten().map(|block| &block["text"]);
    blocks.chain([&message["content"]]).filter_map(Value::as_str)
}

impl Request {
    /// Oldest first. The CLI's notes to the model are left out, but for those that pass a message on.
    pub(crate) fn prompts(&self) -> Vec<String> {
        let passes_on = |text: &str| text.contains("<task-notification>") || text.contains(FOLDED);
        let messages = self.0["messages"].as_array().into_iter().flatten();
        let prompts =
            messages.filter(|message| message["role"] != "assistant").flat_map(|message| {
                let is_note = |text: &str| {
                    message["role"] != "user"
                        || text.starts_with("<system-reminder>")
                        || text.starts_with("[Request interrupted")
                };
                texts(message).filter(move |text| !is_note(text) || passes_on(text))
            });
        prompts.map(str::to_owned).collect()
    }

    /// The messages since the model's last one, latest first.
    fn latest(&self) -> impl Iterator<Item = &Value> {
        let messages = self.0["messages"].as_array().into_iter().flatten().rev();
        messages.take_while(|message| message["role"] != "assistant")
    }

    /// Whether the CLI has folded a message with this text into the turn, since the model last spoke.
    pub(crate) fn folds_in(&self, prompt: &str) -> bool {
        self.latest().flat_map(texts).any(|note| note.contains(FOLDED) && note.contains(prompt))
    }

    /// The file in which the CLI has told the model to write its plan, if that is inside `folder`.
    pub(crate) fn plan_file_in(&self, folder: &Path) -> Option<PathBuf> {
        let prefix = format!("{}/", folder.to_str()?);
        let messages = self.0["messages"].as_array()?.iter().rev();
        let after_prefix = messages.flat_map(texts).flat_map(|text| text.split(&prefix).skip(1));
        let mut paths = after_prefix.filter_map(|rest| rest.split_whitespace().next());
        let is_plan = |path: &&str| {
            path.contains("/plans/")
                && path.ends_with(".md")
                && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
        };
        paths.find(is_plan).map(|path| folder.join(path))
    }

    pub(crate) fn tools(&self) -> impl Iterator<Item = &Value> {
        self.0["tools"].as_array().into_iter().flatten()
    }

    /// The model's last message, if it is text alone and nothing but a note has followed it.
    pub(crate) fn unanswered_text(&self) -> Option<&str> {
        let mut messages = self.0["messages"].as_array()?.iter().rev();
        let last = messages.find(|message| message["role"] == "assistant")?;
        let has_call = last["content"].as_array()?.iter().any(|block| block["type"] == "tool_use");
        texts(last).last().filter(|_| !has_call)
    }

    /// Whether the last message reports a call that was not allowed. Nothing but its words tells that
    /// from a call that failed.
    pub(crate) fn reports_a_denial(&self) -> bool {
        self.latest().filter_map(|message| message["content"].as_array()).flatten().any(|block| {
            let words = block["content"].to_string().to_lowercase();
            block["is_error"] == true
                && ["permission", "hook", "approv"].iter().any(|word| words.contains(word))
        })
    }

    /// The reply that a step makes, in parts, each with the pause that comes before it. Every call must
    /// have its id. It is empty for a step that is not the API's.
    pub(crate) fn reply(&self, id: &str, step: &Step) -> Vec<(Millis, Reply)> {
        match step {
            Step::Message(blocks) => {
                self.message(id, blocks, if step.has_call() { "tool_use" } else { "end_turn" })
            }
            Step::Stop(stop @ (Stop::Refusal | Stop::MaxTokens)) => {
                let reason = if *stop == Stop::Refusal { "refusal" } else { "max_tokens" };
                self.message(id, &[Content::Text(CUT_OFF.into()).into()], reason)
            }
            Step::Retry { status, .. } => vec![(0, Reply::error(*status, false))],
            Step::Error { status, text } => {
                vec![(0, Reply::Error { status: *status, is_final: true, text: text.clone() })]
            }
            _ => Vec::new(),
        }
    }

    fn message(&self, id: &str, blocks: &[Block], stop_reason: &str) -> Vec<(Millis, Reply)> {
        let stop = json!({ "stop_reason": stop_reason, "stop_sequence": null });
        let usage = Tokens::of(blocks);
        let mut message = json!({
            "id": id, "type": "message", "role": "assistant", "model": self.0["model"], "content": [],
            "stop_reason": null, "stop_sequence": null, "usage": usage,
        });
        if self.0["stream"] != true {
            message["content"] = blocks.iter().map(|block| whole(&block.content)).collect();
            message["stop_reason"] = stop["stop_reason"].clone();
            return vec![(
                blocks.iter().fold(0, |sum, block| block.stall.saturating_add(sum)),
                Reply::Json(200, message),
            )];
        }
        let (mut parts, mut pause) = (Vec::new(), 0);
        let mut events = vec![json!({ "type": "message_start", "message": message })];
        for (index, block) in blocks.iter().enumerate() {
            let (start, kind, key, text) = match &block.content {
                Content::Text(text) => {
                    (whole(&Content::Text(String::new())), "text_delta", "text", text.clone())
                }
                Content::Thinking(text) => (
                    json!({ "type": "thinking", "thinking": "", "signature": "" }),
                    "thinking_delta",
                    "thinking",
                    text.clone(),
                ),
                Content::Tool(call) => {
                    let start = json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": {} });
                    (start, "input_json_delta", "partial_json", call.input.to_string())
                }
            };
            let delta =
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
            let (head, rest) = text.split_at(text.floor_char_boundary(text.len() / 2));
            events.push(
                json!({ "type": "content_block_start", "index": index, "content_block": start }),
            );
            events.push(delta(json!({ "type": kind, key: head })));
            if block.stall > 0 {
                parts.push((
                    std::mem::replace(&mut pause, block.stall),
                    Reply::Events(std::mem::take(&mut events)),
                ));
            }
            events.push(delta(json!({ "type": kind, key: rest })));
            if key == "thinking" {
                events.push(delta(json!({ "type": "signature_delta", "signature": SIGNATURE })));
            }
            events.push(json!({ "type": "content_block_stop", "index": index }));
        }
        // The turn cannot end before its message does.
        if let Some(lingers @ 1..) = blocks.iter().map(|block| block.lingers).max() {
            parts.push((
                std::mem::replace(&mut pause, lingers),
                Reply::Events(std::mem::take(&mut events)),
            ));
        }
        events.extend([
            json!({ "type": "message_delta", "delta": stop, "usage": usage }),
            json!({ "type": "message_stop" }),
        ]);
        parts.push((pause, Reply::Events(events)));
        parts
    }
}

const SIGNATURE: &str = "dHVybnNwZWM=";

fn whole(content: &Content) -> Value {
    match content {
        Content::Text(text) => json!({ "type": "text", "text": text }),
        Content::Thinking(text) => {
            json!({ "type": "thinking", "thinking": text, "signature": SIGNATURE })
        }
        Content::Tool(call) => {
            json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.input })
        }
    }
}
