//! The user's side: the adapter protocol, or without `--adapter` one prompt that agrees to everything.

use std::{
    cell::Cell,
    env, io,
    process::ExitCode,
    sync::mpsc::{Receiver, Sender, channel},
    thread,
};

use serde_json::{Value, json};

use super::{fault, flag};

pub(super) enum Input {
    Op(Value),
    Quit,
    /// Frames that arrived together.
    Agent(Vec<Value>),
    AgentGone(String),
    /// The host itself cannot go on.
    Broken(String),
}

pub(super) struct Ui {
    is_adapter: bool,
    pub sender: Sender<Input>,
    pub inputs: Receiver<Input>,
    has_failed: Cell<bool>,
    /// Which only a fault reads.
    pub resets: Cell<usize>,
}

fn hello() -> Value {
    let mut hello = json!({ "ev": "hello", "contract": 1, "name": "reference-host" });
    hello["features"] = match () {
        _ if flag("--bot") => json!(["follow_up", "interrupt", "resume"]),
        _ if flag("--managed-agents") => {
            json!([
                "follow_up",
                "interrupt",
                "ask",
                "custom_tool",
                "outcome",
                "async_tools",
                "self_hosted",
                "workflow"
            ])
        }
        _ if flag("--resets") => {
            json!(["follow_up", "interrupt", "ask", "picked_up", "resume", "reset"])
        }
        _ => json!(["follow_up", "interrupt", "ask", "picked_up", "resume"]),
    };
    if flag("--bot") && !fault("declares-no-style") {
        hello["style"] = json!({ "follow_up": "queue", "text": "final", "interrupt": "kill" });
    }
    hello
}

impl Ui {
    pub(super) fn start(is_adapter: bool) -> Self {
        let (sender, inputs) = channel();
        let ui = Self {
            is_adapter,
            sender: sender.clone(),
            inputs,
            has_failed: Cell::new(false),
            resets: Cell::new(0),
        };
        if is_adapter {
            ui.show(hello());
            thread::spawn(move || {
                let ops = io::stdin()
                    .lines()
                    .map_while(Result::ok)
                    .filter_map(|line| serde_json::from_str(&line).ok());
                ops.map(Input::Op).chain([Input::Quit]).try_for_each(|input| sender.send(input))
            });
        } else {
            let [base_url, session_id, prompt] =
                ["ANTHROPIC_BASE_URL", "TURNSPEC_SESSION", "TURNSPEC_PROMPT"]
                    .map(|name| env::var(name).ok());
            ui.act(json!({ "op": "start", "executable": "claude", "base_url": base_url, "session_id": session_id }));
            ui.act(json!({ "op": "send", "id": "only", "text": prompt }));
        }
        ui
    }

    fn act(&self, op: Value) {
        let _ = self.sender.send(Input::Op(op));
    }

    pub(super) fn first_op(&self) -> super::Result<Value> {
        if let Input::Op(start) = self.inputs.recv()? {
            Ok(start)
        } else {
            Err("no `start` came".into())
        }
    }

    pub(super) fn show(&self, event: Value) {
        match event["ev"].as_str() {
            _ if self.is_adapter => println!("{event}"),
            Some("text") => print!("{}", event["text"].as_str().unwrap_or_default()),
            Some("ask") => self.act(json!({ "op": "decide", "id": event["id"], "allow": true })),
            Some("tool_call") => {
                self.act(json!({ "op": "tool_result", "id": event["id"], "text": "18 degrees" }))
            }
            Some("turn_end") => {
                self.has_failed.set(self.has_failed.get() || event["outcome"] != "completed")
            }
            _ => {}
        }
    }

    /// The agent has nothing left to do, which for a single prompt is the end.
    pub(super) fn idle(&self) {
        if !self.is_adapter {
            let _ = self.sender.send(Input::Quit);
        }
    }

    pub(super) fn close(&self, outcome: super::Result) -> ExitCode {
        let error = outcome.err().map(|error| error.to_string());
        self.show(json!({ "ev": "closed", "error": error }));
        error.iter().for_each(|error| eprintln!("error: {error}"));
        if error.is_some() || self.has_failed.get() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}
