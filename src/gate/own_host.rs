//! The host of `turnspec agent`: an adapter that asks the agent for all that it can give, and answers at once.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Read, Write},
    process::{ChildStdin, Command, Stdio},
    sync::mpsc,
    thread,
};

use serde_json::{Value, json};

use crate::wire::json;

const FLAGS: &str = "--print --verbose --input-format=stream-json --output-format=stream-json --include-partial-messages --replay-user-messages --permission-prompt-tool=stdio --allowedTools=mcp__weather";
const HOOKS: [&str; 4] = ["UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"];
/// The built-in scenarios read these.
const FILES: [&str; 2] = ["almanac.txt", "forecast.txt"];

/// `None` is the end of that input.
enum Input {
    User(Option<Value>),
    Agent(Option<Value>),
}

struct Host {
    inputs: mpsc::Sender<Input>,
    executable: String,
    stdin: Option<ChildStdin>,
    session: Option<String>,
    /// How many messages and requests have been sent.
    sent: usize,
    /// The uuid and the label of each message that has no result.
    open: Vec<(Value, Value)>,
    /// The open requests for permission.
    asks: Vec<Value>,
}

pub(crate) fn run() -> io::Result<()> {
    let (inputs, received) = mpsc::channel();
    follow(io::stdin(), inputs.clone(), Input::User)?;
    show(
        json!({ "ev": "hello", "contract": 1, "features": ["follow_up", "interrupt", "ask", "resume"] }),
    );
    let mut host = Host {
        inputs,
        executable: String::new(),
        stdin: None,
        session: None,
        sent: 0,
        open: Vec::new(),
        asks: Vec::new(),
    };
    let mut is_closing = false;
    for input in received {
        match input {
            Input::User(Some(op)) => host.act(&op)?,
            Input::User(None) if host.stdin.take().is_some() => is_closing = true,
            Input::Agent(Some(frame)) => host.take(frame),
            Input::Agent(None) if !is_closing => {
                host.stdin = None;
                host.asks.clear();
                host.end("failed", |_| true);
            }
            Input::User(None) | Input::Agent(None) => break,
        }
    }
    Ok(())
}

fn follow(
    pipe: impl Read + Send + 'static,
    inputs: mpsc::Sender<Input>,
    input: fn(Option<Value>) -> Input,
) -> io::Result<()> {
    let read = move || {
        let lines = BufReader::new(pipe).split(b'\n').map_while(Result::ok);
        let values = lines.filter_map(|line| json::parse_value(&line).ok());
        values.map(Some).chain([None]).try_for_each(|value| inputs.send(input(value)).map_err(drop))
    };
    thread::Builder::new().spawn(read).map(drop)
}

fn show(event: Value) {
    let _ = writeln!(io::stdout(), "{event}");
}

impl Host {
    fn write(&mut self, frame: Value) {
        // If the agent has gone, its output says so.
        if let Some(stdin) = &mut self.stdin {
            let _ = stdin.write_all(format!("{frame}\n").as_bytes());
        }
    }

    fn request(&mut self, request: Value) {
        self.sent += 1;
        self.write(json!({ "type": "control_request", "request_id": format!("request-{}", self.sent), "request": request }));
    }

    fn answer(&mut self, request: &Value, response: Value) {
        let response = json!({ "subtype": "success", "request_id": request["request_id"], "response": response });
        self.write(json!({ "type": "control_response", "response": response }));
    }

    fn start_agent(&mut self) -> io::Result<()> {
        // The gate has made this folder for this scenario.
        let folder = env::temp_dir();
        for name in FILES {
            fs::write(folder.join(name), "Rain.")?;
        }
        let mut command = Command::new(&self.executable);
        command.args(FLAGS.split(' ')).args(self.session.iter().map(|id| format!("--resume={id}")));
        let mut agent =
            command.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        if let Some(stdout) = agent.stdout.take() {
            follow(stdout, self.inputs.clone(), Input::Agent)?;
        }
        self.stdin = agent.stdin.take();
        let hooks: Value = HOOKS
            .into_iter()
            .map(|event| (event, json!([{ "hookCallbackIds": [event] }])))
            .collect();
        self.request(
            json!({ "subtype": "initialize", "hooks": hooks, "sdkMcpServers": ["weather"] }),
        );
        Ok(())
    }

    fn act(&mut self, op: &Value) -> io::Result<()> {
        match op["op"].as_str().unwrap_or_default() {
            "start" => {
                op["executable"].as_str().unwrap_or_default().clone_into(&mut self.executable)
            }
            "send" => {
                if self.stdin.is_none() {
                    self.start_agent()?;
                }
                self.sent += 1;
                let uuid = json!(format!("00000000-0000-4000-8000-{:012}", self.sent));
                self.write(json!({ "type": "user", "uuid": uuid, "message": { "role": "user", "content": op["text"] } }));
                self.open.push((uuid, op["id"].clone()));
            }
            "interrupt" => self.request(json!({ "subtype": "interrupt" })),
            "decide" => {
                let Some(ask) = self
                    .asks
                    .extract_if(.., |ask| ask["request"]["tool_use_id"] == op["id"])
                    .next()
                else {
                    return Ok(());
                };
                let mut input = ask["request"]["input"].clone();
                if let (Some(fields), Some(answers)) = (input.as_object_mut(), op.get("answers")) {
                    fields.insert("answers".to_owned(), answers.clone());
                }
                let verdict = if op["allow"] == true {
                    json!({ "behavior": "allow", "updatedInput": input })
                } else {
                    json!({ "behavior": "deny", "message": op["message"].as_str().unwrap_or("The user said no.") })
                };
                self.answer(&ask, verdict);
            }
            _ => {}
        }
        Ok(())
    }

    fn take(&mut self, frame: Value) {
        match (frame["type"].as_str().unwrap_or_default(), frame["request"]["subtype"].as_str()) {
            ("system", _) if frame["subtype"] == "init" => {
                self.session = frame["session_id"].as_str().map(Into::into)
            }
            ("result", _)
                if frame["errors"][0]
                    .as_str()
                    .is_some_and(|error| error.starts_with("No conversation found")) =>
            {
                self.session = None
            }
            ("result", _) => {
                let outcome = match frame["terminal_reason"].as_str() {
                    Some(reason) if reason.starts_with("aborted") => "interrupted",
                    _ if frame["is_error"] == true => "failed",
                    _ => "completed",
                };
                // An agent that names no message is taken to answer the oldest.
                let oldest = self
                    .open
                    .first()
                    .filter(|_| frame["origin"].is_null())
                    .map(|(uuid, _)| vec![uuid.clone()]);
                let named =
                    frame["user_message_uuids"].as_array().cloned().or(oldest).unwrap_or_default();
                self.end(outcome, |uuid| named.contains(uuid));
            }
            ("control_request", Some("can_use_tool")) => {
                show(json!({ "ev": "ask", "id": frame["request"]["tool_use_id"] }));
                self.asks.push(frame);
            }
            ("control_request", Some("mcp_message")) => {
                self.answer(&frame, mcp_answer(&frame["request"]["message"]))
            }
            ("control_request", _) => self.answer(&frame, json!({})),
            ("control_cancel_request", _) => {
                for ask in self.asks.extract_if(.., |ask| ask["request_id"] == frame["request_id"])
                {
                    show(json!({ "ev": "ask_closed", "id": ask["request"]["tool_use_id"] }));
                }
            }
            _ => {}
        }
    }

    fn end(&mut self, outcome: &str, is_meant: impl Fn(&Value) -> bool) {
        let labels: Vec<_> =
            self.open.extract_if(.., |(uuid, _)| is_meant(uuid)).map(|(_, label)| label).collect();
        show(json!({ "ev": "turn_end", "outcome": outcome, "of": labels }));
    }
}

/// An MCP server with one tool.
fn mcp_answer(message: &Value) -> Value {
    let result = match message["method"].as_str().unwrap_or_default() {
        "initialize" => {
            let server = json!({ "name": "weather", "version": "1" });
            json!({ "protocolVersion": message["params"]["protocolVersion"], "capabilities": { "tools": {} }, "serverInfo": server })
        }
        "tools/list" => {
            json!({ "tools": [{ "name": "forecast", "inputSchema": { "type": "object" } }] })
        }
        "tools/call" => json!({ "content": [{ "type": "text", "text": "Rain." }] }),
        _ => json!({}),
    };
    json!({ "mcp_response": { "jsonrpc": "2.0", "id": message.get("id").unwrap_or(&json!(0)), "result": result } })
}
