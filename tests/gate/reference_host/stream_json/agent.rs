//! One process of the CLI: how it is started, written to and read.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use serde_json::Value;
use turnspec::stream_json::Frame;

use super::super::{
    Result, fault, flag,
    ui::{Inbox, Input},
};

const SCHEMA: &str =
    r#"{"type":"object","properties":{"answer":{"type":"string"}},"required":["answer"]}"#;

pub(super) struct Agent {
    child: Child,
    /// Whether the host still wants to hear of its end.
    is_wanted: Arc<AtomicBool>,
}

impl Agent {
    pub(super) fn start(executable: &str, session: Option<&str>, inputs: Inbox) -> Result<Self> {
        let mut child = Command::new(executable)
            .args(["--print", "--input-format=stream-json", "--output-format=stream-json"])
            .args(["--include-partial-messages", "--replay-user-messages"])
            .args(["--permission-prompt-tool", "stdio"])
            .args(fault("never-lets-it-ask").then_some("--permission-mode=dontAsk"))
            .args((!fault("omits-verbose")).then_some("--verbose"))
            .args(flag("--schema").then_some(["--json-schema", SCHEMA]).into_iter().flatten())
            .args(session.into_iter().flat_map(|id| ["--resume", id]))
            .env("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(if fault("leaves-stderr-unread") { Stdio::piped() } else { Stdio::null() })
            .spawn()?;
        let stdout = child.stdout.take().ok_or("no stdout")?;
        let is_wanted = Arc::new(AtomicBool::new(true));
        let agent = Self { child, is_wanted: is_wanted.clone() };
        thread::spawn(move || match read(stdout, &inputs) {
            Ok(()) if !is_wanted.load(Ordering::Relaxed) => Ok(()),
            Ok(()) => inputs.send(Input::AgentGone("the agent exited".to_owned())),
            Err(error) => inputs.send(Input::Broken(error.to_string())),
        });
        Ok(agent)
    }

    /// If the agent has gone, the reader says so.
    pub(super) fn write(&mut self, frame: &Value) {
        if let Some(stdin) = &mut self.child.stdin {
            let _ = stdin.write_all(format!("{frame}\n").as_bytes());
        }
    }

    pub(super) fn close_input(&mut self) {
        self.child.stdin = None;
    }

    pub(super) fn retire(self) -> Result {
        self.is_wanted.store(false, Ordering::Relaxed);
        self.wait()
    }

    /// It closes stdin first.
    pub(super) fn wait(mut self) -> Result {
        Ok(self.child.wait().map(drop)?)
    }
}

fn read(stdout: ChildStdout, sender: &Inbox) -> Result {
    let mut stdout = BufReader::with_capacity(1 << 16, stdout);
    let mut pending = Vec::new();
    while let bytes @ [_, ..] = stdout.fill_buf()? {
        let find_result = || String::from_utf8_lossy(bytes).find(r#"{"type":"result""#);
        if let Some(result @ 1..) = fault("skips-a-backlog").then(find_result).flatten() {
            stdout.consume(result);
            continue;
        }
        let length =
            bytes.iter().position(|byte| *byte == b'\n').map_or(bytes.len(), |end| end + 1);
        if fault("decodes-each-read") {
            pending.extend(String::from_utf8_lossy(&bytes[..length]).bytes())
        } else {
            pending.extend(&bytes[..length])
        }
        stdout.consume(length);
        if fault("limits-lines") && pending.len() > 1 << 20 {
            return Err("a line is too long".into());
        }
        if pending.ends_with(b"\n") {
            let line = String::from_utf8(std::mem::take(&mut pending))?;
            if fault("rejects-what-is-not-json") {
                serde_json::from_str::<Value>(&line)?;
            }
            let lines = line.split(if fault("splits-at-separators") { '\u{2028}' } else { '\n' });
            let frames = lines.filter_map(|line| line.parse::<Frame>().ok());
            sender
                .send(Input::Agent(frames.map(|frame| frame.fields().clone().into()).collect()))?;
        }
    }
    Ok(())
}
