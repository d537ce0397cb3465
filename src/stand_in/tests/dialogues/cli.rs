//! The verbs of a dialogue with the CLI.

use std::{collections::VecDeque, path::Path};

use serde_json::{Value, json};

use super::{Page, Played, Player, first_word, json, steps};
use crate::{
    Side,
    agent::{
        Millis,
        cli::{
            Driver, Effect, FileChange, Input, PromptId, Sessions, SessionsInMemory, Setup, Status,
        },
        model::Step,
    },
    wire::json::fill,
};

const SDK: &str = "claude --verbose --input-format=stream-json --output-format=stream-json";

#[derive(Default)]
pub(super) struct Cli {
    driver: Option<Driver>,
    sessions: SessionsInMemory,
    steps: VecDeque<Step>,
    now: Millis,
}

fn read_file(path: &Path) -> Option<Vec<u8>> {
    let content = match path.file_name()?.to_str()? {
        _ if path.starts_with("/config") || path.starts_with("/app/.claude") => return None,
        "notes.txt" => "It rains.",
        "settings.json" => r#"{"model":"haiku"}"#,
        "servers.json" => r#"{"mcpServers":{"filed":{"command":"serve"}}}"#,
        _ => return None,
    };
    Some(content.into())
}

impl Cli {
    fn start(&mut self, line: &str, page: &mut Page) -> Played {
        let words = shlex::split(&line.replace("claude SDK", SDK));
        let words = words.ok_or("a quote is open")?;
        let program =
            words.iter().position(|word| word == "claude").ok_or("`claude` is missing")?;
        self.now += 1;
        let mut setup = Setup::new(words[program + 1..].to_vec(), self.now);
        setup.read_file = read_file;
        setup.cwd = "/app".into();
        setup.preempts = true;
        let mut start: fn(_, &dyn Sessions, _) -> _ = Driver::of_model;
        for (name, value) in
            words[..program].iter().map(|word| word.split_once('=').unwrap_or((word, "")))
        {
            match name {
                "cwd" => setup.cwd = value.into(),
                "allow" => setup.allowed_flags.push(value.into()),
                "terminal" => setup.stdin_is_terminal = true,
                "playback" => start = Driver::of_playback,
                "unflagged" => setup.preempts = false,
                _ => {
                    if Setup::reads(name) {
                        setup.env.insert(name.into(), value.into());
                    }
                }
            }
        }
        self.driver = Some(start(setup, &self.sessions, self.now));
        self.steps = VecDeque::new();
        self.feed(Input::Time, page)
    }

    fn agent(&self) -> Result<&dyn Status, &'static str> {
        self.driver.as_ref().map(Driver::status).ok_or("no process has started")
    }

    fn feed(&mut self, input: Input<'_>, page: &mut Page) -> Played {
        let effects = self.driver.as_mut().map(|driver| driver.on(self.now, input));
        self.print(effects.unwrap_or_default(), page)?;
        let is_asked = self.agent()?.model_request().is_some();
        match self.steps.pop_front_if(|_| is_asked) {
            Some(step) => self.feed(Input::Model(step), page),
            None => Ok(()),
        }
    }

    fn print(&mut self, effects: Vec<Effect>, page: &mut Page) -> Played {
        for effect in effects {
            match effect {
                Effect::Stdout { line, frame: Value::Null, .. } => {
                    match serde_json::from_str(&line) {
                        Ok(value) => page.frame("stdout: JSON ", value),
                        Err(_) => page.note(format!("stdout: {}", line.trim_end_matches('\n'))),
                    }
                }
                Effect::Stdout { frame, .. } => page.frame("", frame),
                Effect::Stderr(text) => {
                    page.note(format!("stderr: {}", text.trim_end_matches('\n')))
                }
                Effect::Record(from, members) => {
                    let mut record = json(&format!("{{{members}}}"))?;
                    match record
                        .as_object()
                        .and_then(|fields| fields.keys().next())
                        .map(String::as_str)
                    {
                        _ if record["written"] == false => {
                            page.frame("unwritten: ", record["frame"].take())
                        }
                        Some("frame" | "text" | "bytes") if from == Side::Host => {
                            page.note("read: a line")
                        }
                        Some("eof") => page.note("read: to the end"),
                        Some("prompt") => {
                            page.note(format!("read: the prompt {}", record["prompt"]))
                        }
                        Some("refused") if record["refused"]["unknown_flag"].is_string() => {
                            page.note("fact: not judged")
                        }
                        _ => {}
                    }
                }
                Effect::File(FileChange::Append(path, text)) => {
                    *self.sessions.entry(path).or_default() += &text
                }
                Effect::File(FileChange::Replace(path, text)) if path.starts_with("/app") => {
                    page.note(format!("written: {} {text:?}", path.display()))
                }
                Effect::File(FileChange::Remove(path)) => {
                    page.note(format!("removed: {}", path.display()))
                }
                Effect::Fact(crate::agent::cli::Fact::Prompted(id, _)) => {
                    page.note(format!("fact: Prompted({id:?})"))
                }
                Effect::Fact(fact) => page.note(format!("fact: {fact:?}")),
                Effect::Remote(_) | Effect::Server(_) | Effect::File(_) => {}
                Effect::Exit(status) => page.note(format!("exit {status}")),
            }
        }
        Ok(())
    }

    fn host_frame(&self, line: &str) -> Result<Value, Box<dyn std::error::Error>> {
        let (verb, rest) = first_word(line);
        let (name, fields) = rest.split_at(rest.find('{').unwrap_or(rest.len()));
        let name = name.trim();
        let mut fields = json(fields)?;
        let response = |mut response: Value| {
            let oldest =
                self.agent()?.open_requests().into_iter().next().ok_or("no request is open")?;
            response["request_id"] = oldest["request_id"].clone();
            Ok(json!({ "type": "control_response", "response": response }))
        };
        match verb {
            "say" => {
                let message = json!({ "role": "user", "content": name });
                fill(&mut fields, json!({ "type": "user", "uuid": name, "message": message }));
                Ok(fields)
            }
            "ask" => {
                fields["subtype"] = name.into();
                Ok(json!({ "type": "control_request", "request_id": "r", "request": fields }))
            }
            "answer" => response(json!({ "subtype": "success", "response": fields })),
            "fail" => response(json!({ "subtype": "error", "error": name })),
            _ => Err("no such verb".into()),
        }
    }

    fn state(&self, page: &mut Page) -> Played {
        let agent = self.agent()?;
        let holds = [
            ("reads", agent.reads_input()),
            ("awaits-text", agent.awaits_plain_text()),
            ("runs", agent.running().is_some()),
            ("writes-frames", agent.writes_frames()),
            ("asks", agent.host_takes_prompts()),
            ("preempts", agent.host_declared_preempt()),
            ("hooks", agent.host_has_hooks()),
            ("schema", agent.host_schema().is_some()),
            ("has-bash", agent.has_tool("Bash")),
            ("timer", agent.next_timer().is_some()),
        ];
        page.situation(agent.situation(), agent.model_request(), &holds);
        Ok(())
    }
}

impl Player for Cli {
    fn play(&mut self, verb: &str, rest: &str, page: &mut Page) -> Played {
        let input = match verb {
            "$" => {
                self.sessions.clear();
                self.now = 0;
                page.forget_ids();
                return self.start(rest, page);
            }
            "then" => return self.start(rest, page),
            "state" => return self.state(page),
            "model" => {
                self.steps.extend(steps(rest)?);
                Input::Time
            }
            "wait" => {
                let due = self.agent()?.next_timer().ok_or("nothing is due")?;
                page.note(format!("after {} ms", due - self.now));
                self.now = due;
                Input::Time
            }
            "write" => {
                let bytes = rest.replace("\\n", "\n");
                return self.feed(Input::Stdin(bytes.as_bytes()), page);
            }
            "close" => Input::StdinClosed,
            "signal" => Input::Signal(rest.parse()?),
            "crash" => Input::Crash(rest.parse()?),
            "literal" if rest.is_empty() => Input::EndOfScript,
            "literal" => Input::Literal(json(rest)?),
            "take" => Input::TakeUp(PromptId(rest.parse()?)),
            "release" => Input::Release(PromptId(rest.parse()?)),
            _ => {
                let line = format!("{verb} {rest}");
                let frames =
                    line.split(" & ").map(|frame| Ok(format!("{}\n", self.host_frame(frame)?)));
                let bytes = frames.collect::<Result<String, Box<dyn std::error::Error>>>()?;
                return self.feed(Input::Stdin(bytes.as_bytes()), page);
            }
        };
        self.feed(input, page)
    }
}
