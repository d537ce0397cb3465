//! The verbs of a dialogue with the CLI.

use std::{collections::VecDeque, path::Path};

use serde_json::{Value, json};

use super::{Page, Played, Player, first_word, json, steps};
use crate::{
    agent::{
        Millis,
        cli::{Agent, Conversation, Input, Output, PromptId, Setup},
        model::Step,
    },
    wire::json::fill,
};

const SDK: &str = "claude --verbose --input-format=stream-json --output-format=stream-json";

#[derive(Default)]
pub(super) struct Cli {
    agent: Option<Agent>,
    sessions: Vec<Conversation>,
    steps: VecDeque<Step>,
    now: Millis,
}

fn read_file(path: &Path) -> Option<Vec<u8>> {
    let content = match path.file_name()?.to_str()? {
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
        (setup.read_file, setup.cwd, setup.preempts) = (read_file, "/app".into(), true);
        for (name, value) in
            words[..program].iter().map(|own| own.split_once('=').unwrap_or((own, "")))
        {
            match name {
                "cwd" => setup.cwd = value.into(),
                "allow" => setup.allowed_flags.push(value.into()),
                "terminal" => setup.stdin_is_terminal = true,
                "dictated" => setup.is_dictated = true,
                "unflagged" => setup.preempts = false,
                _ => setup.env.extend(Setup::reads(name).then(|| (name.into(), value.into()))),
            }
        }
        let (agent, outputs) = Agent::start(setup, &self.sessions, self.now);
        (self.agent, self.steps) = (Some(agent), VecDeque::new());
        self.print(outputs, page);
        Ok(())
    }

    fn agent(&self) -> Result<&Agent, &'static str> {
        self.agent.as_ref().ok_or("no process has started")
    }

    fn feed(&mut self, input: Input<'_>, page: &mut Page) -> Played {
        let outputs = self.agent.as_mut().map(|agent| agent.on(self.now, input));
        self.print(outputs.unwrap_or_default(), page);
        let is_asked = self.agent()?.wish().is_some();
        match self.steps.pop_front_if(|_| is_asked) {
            Some(step) => self.feed(Input::Model(step), page),
            None => Ok(()),
        }
    }

    fn print(&mut self, outputs: Vec<Output>, page: &mut Page) {
        for output in outputs {
            match output {
                Output::Frame(frame) => page.frame("", frame),
                Output::Unwritten(frame) => page.frame("unwritten: ", frame),
                Output::Stdout(text) => match serde_json::from_str(&text) {
                    Ok(value) => page.frame("stdout: JSON ", value),
                    Err(_) => page.note(format!("stdout: {text}")),
                },
                Output::Stderr(text) => page.note(format!("stderr: {text}")),
                Output::Read(line) => page.note(format!("read: {} bytes", line.len())),
                Output::ReadToEnd => page.note("read: to the end"),
                Output::Save(saved) => {
                    page.note(format!("saved: {} {:?} {:?}", saved.id, saved.title, saved.uuids));
                    self.sessions.push(saved);
                }
                Output::Fact(fact) => page.note(format!("fact: {fact:?}")),
                Output::Exit(status) => page.note(format!("exit {status}")),
            }
        }
    }

    fn host_frame(&self, line: &str) -> Result<Value, Box<dyn std::error::Error>> {
        let (verb, rest) = first_word(line);
        let (name, fields) = rest.split_at(rest.find('{').unwrap_or(rest.len()));
        let (name, mut fields) = (name.trim(), json(fields)?);
        let response = |mut response: Value| {
            let oldest = self.agent()?.open_requests().next().ok_or("no request is open")?;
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
            ("runs", agent.is_running_by_itself()),
            ("writes-frames", agent.writes_frames()),
            ("asks", agent.host_takes_prompts()),
            ("preempts", agent.host_declared_preempt()),
            ("hooks", agent.host_has_hooks()),
            ("schema", agent.host_schema().is_some()),
            ("resumed", agent.resumed().is_some()),
            ("has-bash", agent.has_tool("Bash")),
            ("timer", agent.next_timer().is_some()),
        ];
        page.situation(agent.situation(), agent.wish(), &holds);
        Ok(())
    }
}

impl Player for Cli {
    fn play(&mut self, verb: &str, rest: &str, page: &mut Page) -> Played {
        let input = match verb {
            "$" => {
                (self.sessions, self.now) = Default::default();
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
            "dictate" if rest.is_empty() => Input::EndOfDictation,
            "dictate" => Input::Dictate(json(rest)?),
            "take" => Input::TakeUp(PromptId(rest.parse()?)),
            "release" => Input::Release(PromptId(rest.parse()?)),
            _ => {
                let line = format!("{verb} {rest}");
                let frames =
                    line.split(" & ").map(|own| Ok(format!("{}\n", self.host_frame(own)?)));
                let bytes = frames.collect::<Result<String, Box<dyn std::error::Error>>>()?;
                return self.feed(Input::Stdin(bytes.as_bytes()), page);
            }
        };
        self.feed(input, page)
    }
}
