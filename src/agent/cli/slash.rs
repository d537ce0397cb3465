//! Slash commands that the CLI carries out itself. Any other goes to the model as text.

use serde_json::{Value, json};

use super::{catalogue, context::Context, speaker::Speaker, transcript::Transcript, usage::Usage};

const SUMMARY: &str = "The conversation so far, in short.";

#[derive(Clone)]
pub(super) enum Command {
    Clear,
    Compact,
    Context,
    Model(String),
    Usage,
}

impl Command {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().strip_prefix('/')?;
        let (name, argument) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        Some(match name {
            "clear" | "reset" | "new" => Self::Clear,
            "compact" => Self::Compact,
            "context" => Self::Context,
            "model" => Self::Model(argument.trim().to_owned()),
            "usage" | "cost" => Self::Usage,
            _ => return None,
        })
    }

    /// What it does before the turn's `init`.
    pub(super) fn prepare(&self, uuid: Option<&str>, cx: &mut Context) {
        match self {
            Self::Clear => {
                cx.notify_hooks("SessionEnd", "clear", json!({ "reason": "clear" }));
                // The id that this frame announces is not the session's next.
                let announced = cx.out.ids.uuid();
                let mut reset = json!({ "type": "conversation_reset", "new_conversation_id": announced, "trigger": "clear" });
                if let Some(uuid) = uuid {
                    reset["user_message_uuid"] = uuid.into();
                }
                cx.out.frame(reset);
                cx.tasks.list_background(&mut cx.out);
                cx.out.session_id = cx.out.ids.uuid();
                cx.out.write_mirror();
                let earlier = std::mem::replace(
                    &mut cx.out.transcript,
                    Transcript::new(&cx.out.session_id, &cx.setup),
                );
                cx.out.transcript.is_kept = earlier.is_kept;
                cx.out.transcript.mirror = earlier.mirror;
                cx.cleared += std::mem::take(&mut cx.prompts).len();
                cx.usage = Usage::default();
                let message =
                    json!({ "role": "user", "content": "<command-name>/clear</command-name>" });
                cx.out.record(&json!({ "type": "user", "message": message }));
                cx.notify_hooks("SessionStart", "clear", json!({ "source": "clear" }));
            }
            Self::Compact => cx.begin_compaction("manual", SUMMARY),
            Self::Model(name) if !name.is_empty() => {
                let from = std::mem::replace(&mut cx.options.model, catalogue::model(name));
                let fields = json!({
                    "from_model": from, "to_model": cx.options.model, "requested_model": name, "source": "command",
                    "context_tokens": cx.usage.context(), "prompt_cache_warm": false, "cache_ttl": "5m",
                    "estimated_cache_write_usd": 0, "pricing": "catalog",
                });
                for event in ["PreModelSwitch", "PostModelSwitch"] {
                    cx.notify_hooks(event, "", fields.clone());
                }
            }
            _ => {}
        }
    }

    /// What it does after that. Returns the text of its result.
    pub(super) fn answer(&self, cx: &mut Context) -> String {
        let text = match self {
            Self::Clear => return String::new(),
            Self::Compact => {
                cx.compact("manual", SUMMARY);
                echo("Compacted", cx);
                return String::new();
            }
            Self::Context => {
                format!("Context: {} of {} tokens", cx.usage.context(), catalogue::CONTEXT_WINDOW)
            }
            Self::Model(_) => format!("Model: {}", cx.options.model),
            Self::Usage => cx.usage.summary(),
        };
        Speaker::Main.synthetic(&text, Value::Null, &mut cx.out);
        text
    }
}

/// A command's output, which is marked as a replay whether or not the host asked for replays.
pub(super) fn echo(output: &str, cx: &mut Context) {
    let content = format!("<local-command-stdout>{output}</local-command-stdout>");
    cx.out.frame(json!({ "type": "user", "message": { "role": "user", "content": content }, "isReplay": true }));
}
