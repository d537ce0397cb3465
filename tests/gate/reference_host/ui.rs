//! The user's side: the adapter protocol, or without `--adapter` one prompt that agrees to everything.

use std::{
    cell::{Cell, RefCell},
    env, io,
    process::ExitCode,
    sync::mpsc::{Receiver, Sender, channel},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use super::{chat_app::ChatApp, fault, flag};

pub(super) enum Input {
    Op(Value),
    Quit,
    /// Frames that arrived together.
    Agent(Vec<Value>),
    AgentGone(String),
    /// The host itself cannot go on.
    Broken(String),
    /// Nothing has come for two seconds, which only a fault takes note of.
    Silence,
}

/// Passes on what the agent of one chat does, with the number of that chat.
#[derive(Clone)]
pub(super) struct Inbox {
    pub chat: usize,
    sender: Sender<(usize, Input)>,
}

impl Inbox {
    pub(super) fn send(&self, input: Input) -> super::Result {
        Ok(self.sender.send((self.chat, input))?)
    }
}

pub(super) struct Ui {
    is_adapter: bool,
    sender: Sender<(usize, Input)>,
    inputs: Receiver<(usize, Input)>,
    /// The one that is being served.
    pub conversation: RefCell<Value>,
    chat_app: Option<RefCell<ChatApp>>,
    has_failed: Cell<bool>,
    /// Which only a fault reads.
    pub resets: Cell<usize>,
}

fn hello() -> Value {
    let mut hello = json!({ "ev": "hello", "contract": 1, "name": "reference-host" });
    hello["features"] = if flag("--bot") {
        json!(["follow_up", "interrupt", "resume"])
    } else if flag("--managed-agents") {
        json!([
            "follow_up",
            "interrupt",
            "ask",
            "custom_tool",
            "outcome",
            "async_tools",
            "self_hosted",
            "workflow",
            "conversations",
            "restart"
        ])
    } else {
        json!([
            "follow_up",
            "interrupt",
            "ask",
            "picked_up",
            "resume",
            "notice",
            "conversations",
            "restart"
        ])
    };
    if flag("--resets")
        && let Some(features) = hello["features"].as_array_mut()
    {
        features.push(json!("reset"));
    }
    if flag("--bot") && !fault("declares-no-style") {
        hello["style"] = json!({ "follow_up": "queue", "text": "final", "interrupt": "kill" });
    } else if fault("stops-by-closing-stdin") {
        hello["style"] = json!({ "interrupt": "kill" });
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
            conversation: RefCell::default(),
            chat_app: flag("--chat-app").then(RefCell::default),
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
                ops.map(Input::Op)
                    .chain([Input::Quit])
                    .try_for_each(|input| sender.send((0, input)))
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
        let _ = self.sender.send((0, Input::Op(op)));
    }

    pub(super) fn inbox(&self, chat: usize) -> Inbox {
        Inbox { chat, sender: self.sender.clone() }
    }

    /// With the number of its chat, if it is the agent's.
    pub(super) fn next(&self) -> (usize, Input) {
        match (self.inputs.recv_timeout(Duration::from_secs(2)), &self.chat_app) {
            (Ok((_, Input::Op(op))), Some(app)) => {
                let taken = app.borrow_mut().take(op);
                taken.map(|op| (0, Input::Op(op))).unwrap_or_else(|refusal| {
                    self.show(refusal);
                    self.next()
                })
            }
            (input, _) => input.unwrap_or((0, Input::Silence)),
        }
    }

    pub(super) fn first_op(&self) -> super::Result<Value> {
        match self.next().1 {
            Input::Op(op) => Ok(op),
            Input::Silence => self.first_op(),
            _ => Err("no `start` came".into()),
        }
    }

    pub(super) fn show(&self, mut event: Value) {
        if let Some(app) = &self.chat_app {
            app.borrow_mut().show(&mut event);
        }
        if self.conversation.borrow().is_string() {
            event["conversation"] = self.conversation.borrow().clone();
        }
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
            let _ = self.sender.send((0, Input::Quit));
        }
    }

    pub(super) fn close(&self, outcome: super::Result) -> ExitCode {
        let error = outcome.err().map(|error| error.to_string());
        self.show(json!({ "ev": "closed", "error": error }));
        if let Some(error) = &error {
            eprintln!("error: {error}");
        }
        if error.is_some() || self.has_failed.get() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}
