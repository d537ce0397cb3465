//! A host of the other common kind: one process for each prompt, resumed by its session id. It queues
//! follow-ups, shows only the final answer, and stops a turn by killing the process.

use std::{
    collections::VecDeque,
    io::Read,
    process::{Child, Command, Stdio},
    thread,
};

use serde_json::{Value, json};
use turnspec::stream_json::Frame;

use super::{
    Result, fault, flag,
    ui::{Input, Ui},
};

struct Turn {
    send: Value,
    process: Child,
    frames: Vec<Value>,
    was_stopped: bool,
}

pub(super) fn run(ui: &Ui) -> Result {
    let start = ui.first_op()?;
    let (mut queue, mut running, mut session) = (VecDeque::new(), None::<Turn>, None);
    loop {
        match (ui.next().1, &mut running) {
            (Input::Op(op), Some(turn)) if op["op"] == "interrupt" => {
                turn.was_stopped = true;
                if flag("--sigint") {
                    Command::new("sh")
                        .arg("-c")
                        .arg(format!("kill -INT {}", turn.process.id()))
                        .status()?;
                } else {
                    turn.process.kill()?
                }
            }
            (Input::Op(op), _) if op["op"] == "send" && fault("takes-the-newest-first") => {
                queue.push_front(op)
            }
            (Input::Op(op), _) if op["op"] == "send" => queue.push_back(op),
            (Input::Agent(frames), Some(turn)) => turn.frames = frames,
            (Input::AgentGone(log), _) => {
                if let Some(turn) = running.take() {
                    turn.end(&log, &mut session, ui)?;
                }
            }
            (Input::Quit, _) => return Ok(running.map_or(Ok(()), |mut turn| turn.process.kill())?),
            _ => {}
        }
        if let Some(send) = queue.pop_front_if(|_| running.is_none()) {
            running = Some(Turn::start(&start, send, session.as_deref(), ui)?);
        }
    }
}

impl Turn {
    fn start(start: &Value, send: Value, session: Option<&str>, ui: &Ui) -> Result<Self> {
        let output =
            if flag("--json") { ["json"].as_slice() } else { &["stream-json", "--verbose"] };
        let mut process = Command::new(start["executable"].as_str().ok_or("no executable")?)
            .args(["--print", "--output-format"])
            .args(output)
            .args(session.into_iter().flat_map(|id| ["--resume", id]))
            .args((!fault("passes-the-prompt-bare")).then_some("--"))
            .arg(send["text"].as_str().unwrap_or_default())
            .stdin(if fault("leaves-stdin-open") { Stdio::piped() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut stdout = process.stdout.take().ok_or("no stdout")?;
        let inputs = ui.inbox(0);
        let stderr = process.stderr.take().ok_or("no stderr")?;
        let log = thread::spawn(|| std::io::read_to_string(stderr).unwrap_or_default());
        thread::spawn(move || {
            let mut text = String::new();
            let _ = stdout.read_to_string(&mut text);
            let frames = text.split('\n').filter_map(|line| line.parse::<Frame>().ok());
            inputs
                .send(Input::Agent(frames.map(|frame| frame.fields().clone().into()).collect()))?;
            inputs.send(Input::AgentGone(log.join().unwrap_or_default()))
        });
        Ok(Self { send, process, frames: Vec::new(), was_stopped: false })
    }

    fn end(mut self, log: &str, session: &mut Option<String>, ui: &Ui) -> Result {
        self.process.wait()?;
        let key = if fault("resumes-a-frames-uuid") { "uuid" } else { "session_id" };
        let named = self.frames.iter().rev().find_map(|frame| frame[key].as_str()).map(Into::into);
        *session = named
            .or(session.take())
            .filter(|_| !(self.was_stopped && fault("forgets-after-a-kill")));

        session.take_if(|_| log.contains("No conversation found"));

        // A result with an origin is that of background work. With `--json` it may be the only one.
        let results = self.frames.iter().filter(|frame| frame["type"] == "result");
        let result = results.min_by_key(|frame| frame["origin"].is_object());
        let outcome = match result.filter(|result| result["is_error"] == false) {
            _ if self.was_stopped => "interrupted",
            Some(result) => {
                ui.show(json!({ "ev": "text", "text": result["result"] }));
                "completed"
            }
            None => "failed",
        };
        ui.show(json!({ "ev": "turn_end", "outcome": outcome, "of": [self.send["id"]] }));
        ui.idle();
        Ok(())
    }
}
