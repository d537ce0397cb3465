//! With `--chat-app`: the habits of an application that lives in a chat window, laid over the plain host.
//!
//! Its prompts have ids of its own, and only two buttons. It edits one post as the answer grows. It takes no
//! message while a prompt is open, and has a second model give the chat a title.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

#[derive(Default)]
pub(super) struct ChatApp {
    /// The id and the call of each open prompt.
    prompts: Vec<(String, Value)>,
    posts: usize,
    post: String,
    executable: String,
    has_title: bool,
}

impl ChatApp {
    /// Changes what the user does into what the host hears of it. The error is shown instead.
    pub(super) fn take(&mut self, mut op: Value) -> Result<Value, Value> {
        match op["op"].as_str().unwrap_or_default() {
            "start" => {
                op["executable"].as_str().unwrap_or_default().clone_into(&mut self.executable)
            }
            "send" if !self.prompts.is_empty() => {
                return Err(json!({ "ev": "refused", "id": op["id"] }));
            }
            "send" if !std::mem::replace(&mut self.has_title, true) => {
                let prompt = format!(
                    "Find a title for this chat: {}",
                    op["text"].as_str().unwrap_or_default()
                );
                let _ = Command::new(&self.executable)
                    .args(["-p", &prompt])
                    .stdin(Stdio::null())
                    .output();
            }
            "decide" => {
                let prompt = self.prompts.extract_if(.., |(id, _)| op["id"] == **id).next();
                op["id"] = prompt.map(|(_, call)| call).into();
                op["message"] = Value::Null;
            }
            _ => {}
        }
        Ok(op)
    }

    pub(super) fn show(&mut self, event: &mut Value) {
        match event["ev"].as_str().unwrap_or_default() {
            "hello" => {
                event["features"] = json!(["follow_up", "interrupt", "ask", "resume", "notice"]);
                event["style"] = json!({ "deny": "plain", "idle_ask": "deny" });
            }
            "text" => {
                self.post += event["text"].as_str().unwrap_or_default();
                event["id"] = self.posts.into();
                event["text"] = self.post.clone().into();
            }
            "turn_end" => {
                self.posts += 1;
                self.post = String::new();
            }
            "ask" => {
                let id =
                    format!("button-{}", event["id"].to_string().chars().rev().collect::<String>());
                self.prompts.push((id.clone(), std::mem::replace(&mut event["id"], id.into())));
            }
            "ask_closed" => {
                let prompt = self.prompts.extract_if(.., |(_, call)| *call == event["id"]).next();
                event["id"] = prompt.map(|(id, _)| id).into();
            }
            _ => {}
        }
    }
}
