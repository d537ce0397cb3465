//! The one driver of the CLI's agents. It turns what an agent puts out into bytes and into a capture's
//! records. The stand-in, the gate, the generator and the tests all use it, and each passes its own clock.

use std::collections::VecDeque;

use serde_json::{Map, Value};

use super::{
    Agent, Fact, FileChange, Input, Model, Output, ServerOrder, Sessions, Setup, Status,
    outbox::encode,
    playback::Playback,
    remote::{self, Remote},
};
use crate::{
    Side,
    agent::{
        Millis,
        write_options::{Split, WriteOptions},
    },
    capture::writer,
    wire::{
        json::{self, matches},
        text::clip,
    },
};

/// In a script's text, this noncharacter stands for half a surrogate pair. No Rust string can hold that,
/// and no file holds it safely.
pub(crate) const HALF: char = '\u{fdd0}';
const HALF_IN_JSON: &str = r"\ud83d";

pub(crate) struct Driver {
    agent: Box<dyn Agent>,
    argv: Vec<String>,
    /// The ids of the requests that a script has spelled out. The agent does not wait for those.
    literal_requests: Vec<Value>,
    /// It stops before its next turn, and keeps back what follows until the next input.
    pub pauses: bool,
    has_ended_turn: bool,
    outputs: VecDeque<Output>,
    /// Texts that the host has to pass on. One that is taken for a flag is no new flag.
    pub known_prompts: Vec<String>,
}

/// What is to be done in the world, in this order.
pub(crate) enum Effect {
    /// The members of a capture's record.
    Record(Side, String),
    /// A line with its line feed. `frame` is `null` if it is no frame.
    Stdout {
        line: String,
        frame: Value,
        options: WriteOptions,
    },
    Stderr(String),
    File(FileChange),
    Server(ServerOrder),
    Fact(Fact),
    Remote(remote::Order),
    Exit(u8),
}

impl Effect {
    /// Whether it gives a capture something to judge. A probe such as `--version` has no such effect.
    pub(crate) fn is_traffic(&self) -> bool {
        let Self::Record(_, members) = self else { return false };
        matches!(writer::kind_of(members), "frame" | "text" | "bytes" | "refused")
    }
}

/// What a script does to the output of an agent.
#[derive(Default)]
pub(crate) struct Tampering {
    /// For each, the fields that pick a frame, and those to set in it.
    pub patches: Vec<(Value, Map<String, Value>)>,
    /// Every line that has this is written in two.
    pub split: Option<Split>,
    /// All lines go out in one write.
    pub holds: bool,
    pub raw_separators: bool,
}

/// A frame in two words.
pub(crate) fn kind_of(frame: &Value) -> String {
    if frame.is_null() {
        return "a line that is no frame".to_owned();
    }
    let words = [&frame["type"], &frame["subtype"], &frame["request"]["subtype"]];
    format!(
        "`{}`",
        clip(&words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join("/"), 60)
    )
}

impl Driver {
    /// The model of the CLI. Nothing comes out before the first input, which may be [`Input::Time`].
    pub(crate) fn of_model(setup: Setup, sessions: &dyn Sessions, now: Millis) -> Self {
        Self::new(setup.argv.clone(), Box::new(Model::new(setup, sessions, now)))
    }

    /// The playback of a script's frames.
    pub(crate) fn of_playback(setup: Setup, sessions: &dyn Sessions, now: Millis) -> Self {
        Self::new(setup.argv.clone(), Box::new(Playback::new(Model::new(setup, sessions, now))))
    }

    /// Another program, such as the real CLI.
    pub(crate) fn of_remote(setup: &Setup, pace: remote::Pace) -> Self {
        Self::new(setup.argv.clone(), Box::new(Remote::new(setup, pace)))
    }

    fn new(argv: Vec<String>, agent: Box<dyn Agent>) -> Self {
        Self {
            agent,
            argv,
            literal_requests: Vec::new(),
            pauses: false,
            has_ended_turn: false,
            outputs: VecDeque::new(),
            known_prompts: Vec::new(),
        }
    }

    pub(crate) fn status(&self) -> &dyn Status {
        self.agent.status()
    }

    pub(crate) fn on(&mut self, now: Millis, input: Input<'_>) -> Vec<Effect> {
        self.push(now, input);
        self.drain(&mut Tampering::default())
    }

    /// Gives the agent an input, whose effects are then to be [pulled](Self::pull).
    pub(crate) fn push(&mut self, now: Millis, input: Input<'_>) {
        match &input {
            Input::Signal(number) if !self.status().has_ended() => {
                self.outputs.push_back(Output::Signalled(*number))
            }
            Input::Literal(frame) => self.literal_requests.extend(frame.get("request_id").cloned()),
            _ => {}
        }
        self.outputs.extend(self.agent.on(now, input));
        self.has_ended_turn = false;
    }

    /// The effects of one output. A script may change its `tampering` by what it has seen so far.
    pub(crate) fn pull(&mut self, tampering: &mut Tampering) -> Option<Vec<Effect>> {
        if let Output::Frame(frame) = self.outputs.front()? {
            if self.has_ended_turn
                && frame["state"] == "started"
                && std::mem::take(&mut self.pauses)
            {
                return None;
            }
            self.has_ended_turn |= frame["type"] == "result";
        }
        let output = self.outputs.pop_front()?;
        let mut effects = Vec::new();
        self.carry_out(output, tampering, &mut effects);
        Some(effects)
    }

    fn drain(&mut self, tampering: &mut Tampering) -> Vec<Effect> {
        std::iter::from_fn(|| self.pull(tampering)).flatten().collect()
    }

    /// Writes a script's frame. Its `options` apply to its partial messages too, where they can.
    pub(crate) fn write_frame(
        &mut self,
        now: Millis,
        frame: Value,
        options: &WriteOptions,
        tampering: &mut Tampering,
    ) -> Vec<Effect> {
        let kind = frame["type"].clone();
        let split = options.split.clone().filter(|split| matches!(split, Split::Inside(_)));
        let for_partials = WriteOptions { split, hold: options.hold, ..WriteOptions::default() };
        self.push(now, Input::Literal(frame));
        let mut effects = self.drain(tampering);
        for index in 1..effects.len() {
            if let [Effect::Record(_, record), Effect::Stdout { line, frame, options: given }] =
                &mut effects[index - 1..=index]
            {
                let is_the_frame = frame["type"] == kind && frame["isReplay"] != true;
                let wanted = if is_the_frame { options } else { &for_partials };
                *given = WriteOptions {
                    split: wanted.split.clone().or(given.split.take()),
                    hold: wanted.hold || given.hold,
                    ..wanted.clone()
                };
                *record = record_of(line, given);
            }
        }
        effects
    }

    /// Writes a line that is no frame.
    pub(crate) fn write_text(&self, text: &str, options: WriteOptions) -> Vec<Effect> {
        let lines =
            (!self.status().has_ended()).then(|| stdout(format!("{text}\n"), Value::Null, options));
        lines.into_iter().flatten().collect()
    }

    pub(crate) fn write_stderr(text: &str) -> Vec<Effect> {
        vec![
            Effect::Record(Side::Agent, writer::stderr_line(&clip(text, 400))),
            Effect::Stderr(format!("{text}\n")),
        ]
    }

    /// Whether the host has yet to answer a request that a script has spelled out.
    pub(crate) fn has_open_literal_request(&self) -> bool {
        self.awaited_requests().count() < self.status().open_requests().len()
    }

    pub(crate) fn is_paused(&self) -> bool {
        !self.outputs.is_empty()
    }

    /// The requests whose answers the agent itself waits for, as frames.
    pub(crate) fn awaited_requests(&self) -> impl Iterator<Item = &Value> {
        self.status()
            .open_requests()
            .into_iter()
            .filter(|frame| !self.literal_requests.contains(&frame["request_id"]))
    }

    fn carry_out(&self, output: Output, tampering: &mut Tampering, effects: &mut Vec<Effect>) {
        let host = |members| Effect::Record(Side::Host, members);
        let options = WriteOptions {
            split: tampering.split.clone(),
            hold: tampering.holds,
            ..WriteOptions::default()
        };
        match output {
            Output::Frame(mut frame) => {
                let patch =
                    tampering.patches.iter().position(|(pattern, _)| matches(pattern, &frame));
                if let (Some(index), Some(fields)) = (patch, frame.as_object_mut()) {
                    fields.extend(tampering.patches.remove(index).1);
                }
                let line =
                    if tampering.raw_separators { frame.to_string() } else { encode(&frame) };
                effects.extend(stdout(line.replace(HALF, HALF_IN_JSON) + "\n", frame, options));
            }
            Output::Unwritten(frame) => effects.push(Effect::Record(
                Side::Agent,
                writer::unwritten(&frame).replace(HALF, HALF_IN_JSON),
            )),
            Output::Stdout(text) => {
                let half = if text.starts_with(['{', '[']) { HALF_IN_JSON } else { "\u{fffd}" };
                effects.push(Effect::Stdout {
                    line: text.replace(HALF, half) + "\n",
                    frame: Value::Null,
                    options,
                });
            }
            Output::Line(line) => {
                let frame = json::parse_value(line.trim_ascii()).unwrap_or_default();
                effects.push(Effect::Record(Side::Agent, writer::wire_line(&line)));
                effects.push(Effect::Stdout {
                    line: String::from_utf8_lossy(&line).into(),
                    frame,
                    options,
                });
            }
            Output::Remote(order) => effects.push(Effect::Remote(order)),
            Output::Stderr(text) => effects.extend(Self::write_stderr(&text)),
            Output::Read(line) if line.trim_ascii().is_empty() => {}
            Output::Read(line) => effects.push(host(writer::wire_line(&line))),
            Output::ReadToEnd => effects.push(host(r#""eof":true"#.to_owned())),
            Output::PlainPrompt(text) => {
                effects.push(host(format!(r#""prompt":{}"#, Value::from(text))))
            }
            Output::Signalled(number) => effects.push(host(format!(r#""signal":{number}"#))),
            Output::Refused(reason) => effects
                .extend([host(writer::refused(&reason, &self.argv)), Effect::Fact(Fact::Fatal)]),
            Output::UnknownFlag(flag) => {
                let is_a_prompt = self.known_prompts.iter().any(|text| text.starts_with(&flag));
                let record = if is_a_prompt {
                    writer::refused(&format!("error: unknown option '{flag}'"), &self.argv)
                } else {
                    writer::unknown_flag(&flag, &self.argv)
                };
                effects.extend([host(record), Effect::Fact(Fact::Fatal)])
            }
            Output::File(change) => effects.push(Effect::File(change)),
            Output::Server(order) => effects.push(Effect::Server(order)),
            Output::Fact(fact) => effects.push(Effect::Fact(fact)),
            Output::Exit(status) => effects.extend([
                Effect::Record(Side::Agent, format!(r#""exit":{status}"#)),
                Effect::Exit(status),
            ]),
        }
    }
}

/// The record comes first, since the host may act on what it reads at once.
fn stdout(line: String, frame: Value, options: WriteOptions) -> [Effect; 2] {
    let record = if frame.is_null() || options.cut {
        record_of(&line, &options)
    } else {
        format!(r#""frame":{}"#, line.trim_end())
    };
    [Effect::Record(Side::Agent, record), Effect::Stdout { line, frame, options }]
}

fn record_of(line: &str, options: &WriteOptions) -> String {
    writer::wire_line(if options.cut {
        options.divide(line.as_bytes()).head
    } else {
        line.as_bytes()
    })
}
