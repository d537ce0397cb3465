//! One process of the stand-in: what it was started with, and where its session stands.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{
    frames,
    relay::{Hello, pack, tag},
};
use crate::{
    Side,
    gate::{
        link::Link,
        stage::{Flow, Stage},
    },
};

pub(super) struct Flags {
    pub writes_frames: bool,
    /// Otherwise the prompt is an argument, or plain text on stdin.
    pub reads_frames: bool,
    /// The host answers permission requests.
    pub takes_prompts: bool,
    pub partials: bool,
    pub replays: bool,
    /// The extra fields of state frames, if they are wanted.
    pub states: Option<Value>,
    pub permission_mode: String,
}

pub(super) struct Prompt {
    /// The scenario's name for it, unless the host sent it of its own accord.
    pub label: Option<String>,
    pub uuid: Option<String>,
    pub frame: Value,
}

#[derive(Default)]
pub(super) struct Turn {
    pub prompts: Vec<Prompt>,
    pub has_init: bool,
    pub last_text: String,
}

pub(super) struct Process {
    pub number: usize,
    pub link: Link,
    pub flags: Flags,
    pub session_id: String,
    pub declared_preempt: bool,
    pub waiting: Vec<Prompt>,
    pub turn: Option<Turn>,
    /// The uuid that the host gave each of the scenario's messages.
    pub uuids: HashMap<String, Option<String>>,
    /// The call of each open permission request, by request id.
    pub asks: HashMap<String, String>,
    pub denied: HashSet<String>,
    /// Running subagents, which keep the session from going idle.
    pub subagents: HashSet<String>,
    pub state: &'static str,
    pub results: u32,
    pub last_result_failed: bool,
    pub partial_line: Vec<u8>,
    /// Output that is to go out in one write with what follows.
    pub held: Vec<u8>,
    pub is_input_over: bool,
    pub has_ended: bool,
}

impl Process {
    pub(super) fn new(number: usize, link: Link, hello: &Hello) -> Self {
        let arguments = &hello.arguments;
        let value = |flag: &str| {
            let joined = arguments
                .iter()
                .find_map(|argument| argument.strip_prefix(flag)?.strip_prefix('='));
            joined
                .or_else(|| arguments.windows(2).find(|pair| pair[0] == flag).map(|pair| &*pair[1]))
        };
        let (has, is_on) = (
            |flag| arguments.iter().any(|own| own == flag),
            |name| hello.switches.iter().any(|own| own == name),
        );
        let for_the_sdk =
            is_on("CLAUDE_CODE_SDK_READS_SESSION_STATE").then(|| json!({ "sdk_host_only": true }));
        let flags = Flags {
            writes_frames: value("--output-format") == Some("stream-json"),
            reads_frames: value("--input-format") == Some("stream-json"),
            takes_prompts: value("--permission-prompt-tool") == Some("stdio"),
            partials: has("--include-partial-messages"),
            replays: has("--replay-user-messages"),
            states: is_on("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS")
                .then(|| json!({}))
                .or(for_the_sdk),
            permission_mode: value("--permission-mode").unwrap_or("default").to_owned(),
        };
        let given = value("--session-id").or(value("--resume").filter(|_| !has("--fork-session")));
        Self {
            number,
            link,
            flags,
            session_id: given.map_or_else(frames::uuid, str::to_owned),
            declared_preempt: false,
            waiting: Vec::new(),
            turn: None,
            uuids: HashMap::new(),
            asks: HashMap::new(),
            denied: HashSet::new(),
            subagents: HashSet::new(),
            state: "idle",
            results: 0,
            last_result_failed: false,
            partial_line: Vec::new(),
            held: Vec::new(),
            is_input_over: false,
            has_ended: false,
        }
    }

    pub(super) fn reads_input(&self) -> bool {
        !self.is_input_over && !self.has_ended
    }

    /// Returns false, as the script does not move to this process.
    pub(super) fn killed(&mut self, signal: u8, stage: &mut Stage) -> bool {
        if !std::mem::replace(&mut self.has_ended, true) {
            stage.transcript.add(self.number, Side::Host, format_args!(r#""signal":{signal}"#));
        }
        false
    }

    pub(super) fn exit(&mut self, status: u8, stage: &mut Stage) {
        self.flush();
        if !std::mem::replace(&mut self.has_ended, true) {
            self.link.write(pack(tag::EXIT, &[status]));
            stage.transcript.add(self.number, Side::Agent, format_args!(r#""exit":{status}"#));
        }
    }

    /// Runs the prompts that the script does not know, goes idle, and exits when input is over.
    pub(super) fn settle(&mut self, is_scripted: bool, stage: &mut Stage) -> Flow {
        self.flush();
        while self.turn.is_none()
            && !self.has_ended
            && let Some(index) =
                self.waiting.iter().position(|prompt| prompt.label.is_none() || !is_scripted)
        {
            let uuid = self.waiting[index].uuid.clone();
            self.start(index, stage)?;
            frames::plain_turn()
                .into_iter()
                .try_for_each(|frame| self.emit(frame, &Default::default(), stage))?;
            self.lifecycle(uuid.as_deref(), "completed", stage)?;
        }
        if self.turn.is_none() && self.waiting.is_empty() && self.subagents.is_empty() {
            self.enter("idle", stage)?;
        }
        // Closing stdin excuses the agent nothing, so the script is finished first.
        if self.is_input_over && !is_scripted {
            self.exit(self.last_result_failed.into(), stage);
        }
        Ok(())
    }
}
