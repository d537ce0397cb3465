//! A small, correct host in Rust, with its adapter. It keeps one `claude` process for its one chat.
//!
//! ```sh
//! cargo build --example example-host
//! turnspec host --adapter -- target/debug/examples/example-host
//! ```

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{Sender, channel},
    thread,
};

use serde_json::{Value, json};
use turnspec::stream_json::Frame;

enum Input {
    /// What the user does.
    Op(Value),
    Frame(Value),
    UserGone,
    AgentGone,
}

#[derive(Default)]
struct Host {
    executable: String,
    agent: Option<Child>,
    /// What the next process resumes.
    session: Option<String>,
    ids_given: usize,
    /// The uuid and the label of each message that has no result yet.
    unanswered: Vec<(Value, Value)>,
    /// Open permission requests, by their id.
    asks: HashMap<Value, Value>,
    /// A notice has said that the running turn is stopped for a follow-up.
    is_preempted: bool,
}

pub(crate) fn main() -> io::Result<()> {
    let features = ["follow_up", "interrupt", "ask", "resume"];
    show(json!({ "ev": "hello", "contract": 1, "name": "example-host", "features": features }));
    let (sender, inputs) = channel();
    read_lines(io::stdin(), sender.clone(), Input::UserGone, |line| {
        line.parse().ok().map(Input::Op)
    });
    let mut host = Host::default();
    for input in inputs {
        match input {
            Input::Op(op) => host.op(&op, &sender)?,
            Input::Frame(frame) => host.frame(&frame),
            Input::AgentGone => host.agent_gone()?,
            Input::UserGone => break,
        }
    }
    // With stdin closed, a turn would still run to its end.
    if !host.unanswered.is_empty() {
        host.request(json!({ "subtype": "interrupt" }));
    }
    host.agent.map_or(Ok(()), |mut agent| agent.wait().map(drop))
}

fn show(event: Value) {
    println!("{event}");
}

/// On a thread of its own, so that no pipe fills while the host is busy. A bad line is passed over.
fn read_lines(
    pipe: impl Read + Send + 'static,
    sender: Sender<Input>,
    last: Input,
    parse: fn(&str) -> Option<Input>,
) {
    thread::spawn(move || {
        let lines = BufReader::new(pipe).lines().map_while(Result::ok);
        lines.filter_map(|line| parse(&line)).chain([last]).try_for_each(|input| sender.send(input))
    });
}

impl Host {
    fn op(&mut self, op: &Value, sender: &Sender<Input>) -> io::Result<()> {
        match op["op"].as_str() {
            Some("start") => self.executable = op["executable"].as_str().unwrap_or("claude").into(),
            Some("send") => {
                if self.agent.is_none() {
                    self.start_agent(sender)?;
                }
                let uuid = self.new_id();
                let message = json!({ "role": "user", "content": op["text"] });
                self.write(json!({ "type": "user", "uuid": uuid, "message": message, "origin": { "kind": "human" } }));
                self.unanswered.push((uuid, op["id"].clone()));
            }
            // Only the result says whether this came in time.
            Some("interrupt") => self.request(json!({ "subtype": "interrupt" })),
            Some("decide") => self.decide(op),
            _ => {}
        }
        Ok(())
    }

    fn start_agent(&mut self, sender: &Sender<Input>) -> io::Result<()> {
        let mut agent = Command::new(&self.executable)
            .args(["--print", "--input-format=stream-json", "--output-format=stream-json"])
            .args(["--verbose", "--permission-prompt-tool=stdio"])
            .args(self.session.as_ref().map(|id| format!("--resume={id}")))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        if let Some(stdout) = agent.stdout.take() {
            // `Frame` also reads half a surrogate pair, which the CLI can write and serde_json refuses.
            read_lines(stdout, sender.clone(), Input::AgentGone, |line| {
                Some(Input::Frame(line.parse::<Frame>().ok()?.fields().clone().into()))
            });
        }
        self.agent = Some(agent);
        self.request(json!({ "subtype": "initialize", "rapidFollowupPreempt": true }));
        Ok(())
    }

    fn decide(&mut self, decision: &Value) {
        let Some(mut ask) = self.asks.remove(&decision["id"]) else { return };
        if let Some(answers) = decision.get("answers") {
            ask["input"]["answers"] = answers.clone();
        }
        let reason = decision["message"].as_str().unwrap_or("The user denied this.");
        let verdict = if decision["allow"] == true {
            json!({ "behavior": "allow", "updatedInput": ask["input"] })
        } else {
            json!({ "behavior": "deny", "message": reason })
        };
        self.reply(
            json!({ "subtype": "success", "request_id": decision["id"], "response": verdict }),
        );
    }

    /// Frames and fields that it does not know are passed over.
    fn frame(&mut self, frame: &Value) {
        let (id, request) = (&frame["request_id"], &frame["request"]);
        match (frame["type"].as_str().unwrap_or_default(), frame["subtype"].as_str()) {
            ("system", Some("init")) => self.session = frame["session_id"].as_str().map(Into::into),
            // The agent keeps the stopped messages, so they are not sent again.
            ("system", Some("turn_preempted")) => self.is_preempted = true,
            // A subagent's words are no part of the answer.
            ("assistant", _) if frame["parent_tool_use_id"].is_null() => {
                let blocks = frame["message"]["content"].as_array().into_iter().flatten();
                for block in blocks.filter(|block| block["type"] == "text") {
                    show(json!({ "ev": "text", "text": block["text"] }));
                }
            }
            ("result", _) => self.result(frame),
            ("control_request", _) if request["subtype"] == "can_use_tool" => {
                self.asks.insert(id.clone(), request.clone());
                show(json!({ "ev": "ask", "id": id, "tool": request["tool_name"] }));
            }
            // The agent waits for ever unless each request gets an answer.
            ("control_request", _) => {
                self.reply(json!({ "subtype": "error", "request_id": id, "error": "Unsupported." }))
            }
            ("control_cancel_request", _) if self.asks.remove(id).is_some() => {
                show(json!({ "ev": "ask_closed", "id": id }))
            }
            _ => {}
        }
    }

    fn result(&mut self, result: &Value) {
        if result["errors"][0].as_str().is_some_and(|why| why.starts_with("No conversation found"))
        {
            self.session = None;
        }
        let is_aborted =
            result["terminal_reason"].as_str().is_some_and(|why| why.starts_with("aborted_"));
        let outcome = match (is_aborted, std::mem::take(&mut self.is_preempted)) {
            (true, true) => "superseded",
            (true, false) => "interrupted",
            _ if result["is_error"] == true => "failed",
            _ => "completed",
        };
        // One result may answer several messages, or none if it is that of background work.
        let named = result["user_message_uuids"].as_array().cloned().unwrap_or_default();
        self.end_turn(outcome, |uuid| named.contains(uuid));
    }

    /// Whatever has no result has failed. The next message starts another process.
    fn agent_gone(&mut self) -> io::Result<()> {
        if let Some(mut agent) = self.agent.take() {
            agent.wait()?;
        }
        if !self.unanswered.is_empty() {
            self.end_turn("failed", |_| true);
        }
        Ok(())
    }

    fn end_turn(&mut self, outcome: &str, is_answered: impl Fn(&Value) -> bool) {
        let ended = self.unanswered.extract_if(.., |(uuid, _)| is_answered(uuid));
        let labels: Vec<_> = ended.map(|(_, label)| label).collect();
        show(json!({ "ev": "turn_end", "outcome": outcome, "of": labels }));
    }

    /// A host that outlives its process would take random ones.
    fn new_id(&mut self) -> Value {
        self.ids_given += 1;
        format!("00000000-0000-4000-8000-{:012}", self.ids_given).into()
    }

    fn request(&mut self, request: Value) {
        let id = self.new_id();
        self.write(json!({ "type": "control_request", "request_id": id, "request": request }));
    }

    fn reply(&mut self, response: Value) {
        self.write(json!({ "type": "control_response", "response": response }));
    }

    /// If the agent has gone, the reader says so.
    fn write(&mut self, frame: Value) {
        if let Some(stdin) = self.agent.as_mut().and_then(|agent| agent.stdin.as_mut()) {
            let _ = stdin.write_all(format!("{frame}\n").as_bytes());
        }
    }
}
