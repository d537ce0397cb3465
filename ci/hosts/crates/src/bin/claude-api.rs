//! An adapter on the `claude-api` crate. It parses, lists and retries; the rest is a host's job.

use std::{collections::HashSet, env, error::Error};

use claude_api::{
    Client,
    managed_agents::events::{Events, OutgoingUserEvent},
};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

#[derive(Default)]
struct Host {
    seen: HashSet<Value>,
    /// `send` returns no echo, so our message is known again by its text.
    prompt: Option<String>,
    is_in_turn: bool,
    was_interrupted: bool,
    /// The open calls, and what the user has yet to be shown of each.
    calls: Vec<(Value, Option<&'static str>)>,
}

impl Host {
    fn take(&mut self, event: Value) {
        if !self.seen.insert(event["id"].clone()) {
            return;
        }
        self.is_in_turn |=
            self.prompt.take_if(|text| event["content"][0]["text"] == **text).is_some();
        let (permission, reason) = (&event["evaluated_permission"], &event["stop_reason"]["type"]);
        match event["type"].as_str().unwrap_or_default() {
            _ if !self.is_in_turn => {}
            "agent.message" => println!(
                "{}",
                json!({ "ev": "text", "text": event["content"][0]["text"].as_str().unwrap_or_default() })
            ),
            "session.status_idle" if reason == "requires_action" => {}
            "session.status_idle" if reason == "end_turn" => {
                self.end(if self.was_interrupted { "interrupted" } else { "completed" })
            }
            "session.status_idle" | "session.status_terminated" | "session.deleted" => {
                self.end("failed")
            }
            _ if permission == "ask" => self.calls.push((event, Some("ask"))),
            "agent.custom_tool_use" if permission != "deny" => {
                self.calls.push((event, Some("tool_call")))
            }
            _ => self.calls.retain_mut(|(call, unshown)| {
                let is_answered =
                    [&event["tool_use_id"], &event["custom_tool_use_id"]].contains(&&call["id"]);
                let now_runs = is_answered
                    && event["result"] == "allow"
                    && call["type"] == "agent.custom_tool_use";
                *unshown = now_runs.then_some("tool_call").or(*unshown);
                now_runs || !is_answered
            }),
        }
    }

    fn end(&mut self, outcome: &str) {
        println!("{}", json!({ "ev": "turn_end", "outcome": outcome }));
        self.is_in_turn = false;
        self.was_interrupted = false;
        self.calls.clear();
    }

    async fn act(&mut self, op: &Value, events: &Events<'_>) -> claude_api::Result<()> {
        let text = |key: &str| op[key].as_str().unwrap_or_default();
        let call = self.calls.iter().map(|(call, _)| call).find(|call| call["id"] == op["id"]);
        let mut event = match (text("op"), call) {
            ("send", _) => {
                OutgoingUserEvent::message(&*self.prompt.insert(text("text").to_owned()))
            }
            ("interrupt", _) => OutgoingUserEvent::interrupt(),
            ("decide", Some(_)) if op["allow"] == true => OutgoingUserEvent::allow_tool(text("id")),
            ("decide", Some(_)) => {
                OutgoingUserEvent::deny_tool(text("id"), op["message"].as_str().unwrap_or("No."))
            }
            ("tool_result", Some(_)) if text("text").is_empty() => {
                OutgoingUserEvent::custom_tool_result_text(text("id"), "(no output)")
            }
            ("tool_result", Some(_)) => {
                OutgoingUserEvent::custom_tool_result_text(text("id"), text("text"))
            }
            _ => return Ok(()),
        };
        if let OutgoingUserEvent::CustomToolResult { is_error, .. } = &mut event {
            *is_error = op["is_error"].as_bool();
        }
        if let Some(thread) = call.and_then(|call| call["session_thread_id"].as_str()) {
            event = event.with_session_thread_id(thread);
        }
        self.was_interrupted |= op["op"] == "interrupt";
        events.send(&[event]).await
    }
}

async fn run() -> Result<(), Box<dyn Error>> {
    let client = Client::builder()
        .api_key(env::var("ANTHROPIC_API_KEY")?)
        .base_url(env::var("ANTHROPIC_BASE_URL")?)
        .build()?;
    let sessions = client.managed_agents().sessions();
    let events = sessions.events(env::var("TURNSPEC_SESSION")?);
    let mut host = Host::default();
    let mut ops = BufReader::new(stdin()).lines();
    loop {
        let mut stream = events.stream().await?;
        for event in &events.list().await?.data {
            host.take(json!(event));
        }
        loop {
            for (call, unshown) in &mut host.calls {
                if let Some(ev) = unshown.take() {
                    println!("{}", json!({ "ev": ev, "id": call["id"] }));
                }
            }
            tokio::select! {
                op = ops.next_line() => match op? {
                    Some(op) => host.act(&serde_json::from_str(&op)?, &events).await?,
                    None => return Ok(()),
                },
                event = stream.next() => match event {
                    Some(Ok(event)) => host.take(json!(event)),
                    _ => break,
                },
            }
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!(
        "{}",
        json!({ "ev": "hello", "contract": 1, "name": "claude-api", "features": ["interrupt", "ask", "custom_tool"] })
    );
    if let Err(error) = run().await {
        println!("{}", json!({ "ev": "closed", "error": error.to_string() }));
    }
}
