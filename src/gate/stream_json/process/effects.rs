//! Carries out what the agent puts out, and records it.

use serde_json::Value;

use super::{Process, with_half};
use crate::{
    Side,
    agent::cli::{Fact, Output},
    capture::writer,
    gate::{
        state::State,
        stop::{Flow, Stop},
        stream_json::{output::kind_of, world::World},
    },
    script::agent_step::AgentStep,
    transport::relay::Order,
    wire::{
        json::{self, matches},
        text::clip,
    },
};

const MOST_LINES: usize = 100_000;

impl Process {
    /// All of it is carried out, so that the capture is whole even where something stops the script.
    pub(super) fn carry_out(
        &mut self,
        outputs: Vec<Output>,
        world: &mut World,
        state: &mut State,
    ) -> Flow {
        self.kept_back.extend(outputs);
        let (mut flow, mut has_ended_turn) = (Ok(()), false);
        while let Some(output) = self.kept_back.pop_front() {
            let starts_turn =
                matches!(&output, Output::Frame(frame) if frame["state"] == "started");
            if has_ended_turn && starts_turn && std::mem::take(&mut self.pauses) {
                self.kept_back.push_front(output);
                break;
            }
            has_ended_turn |= matches!(output, Output::Fact(Fact::TurnEnded(_)));
            flow = flow.and(self.put_out(output, world, state));
        }
        match self.out.line_count() > MOST_LINES {
            true => Err(Stop::Broken(format!(
                "the scenario has the agent write more than {MOST_LINES} lines"
            ))),
            false => flow,
        }
    }

    fn put_out(&mut self, output: Output, world: &mut World, state: &mut State) -> Flow {
        match output {
            Output::Frame(frame) => self.write_frame(frame, world, state),
            Output::Unwritten(frame) => {
                self.record(Side::Agent, with_half(&writer::unwritten(&frame), r"\ud83d"), state)
            }
            Output::Stdout(text) => {
                let half = if text.starts_with(['{', '[']) { r"\ud83d" } else { "\u{fffd}" };
                let how = AgentStep { split: world.split.clone(), ..AgentStep::default() };
                self.out.write_line(
                    (with_half(&text, half) + "\n").as_bytes(),
                    "the answer".to_owned(),
                    &how,
                );
                self.out.mark_answer();
            }
            Output::Stderr(text) => self.write_stderr(&text, state),
            Output::Read(line) => {
                state.spend(0)?;
                self.record(Side::Host, writer::wire_line(&line), state);
                let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
                if let Ok(frame) = json::parse(text, |parsed| parsed.json.to_value()) {
                    self.dictation.note(&frame);
                    state.hear(frame)?;
                }
            }
            Output::ReadToEnd => self.record(Side::Host, r#""eof":true"#, state),
            Output::Save(conversation) => {
                world.sessions.retain(|own| own.id != conversation.id);
                world.sessions.push(conversation);
            }
            Output::Fact(fact) => return self.learn(fact, world, state),
            Output::Exit(status) => {
                if let (Some(send), Some(text)) = (self.sends.last(), &self.epilogue) {
                    state.user.add_epilogue(&send.label, text);
                }
                self.out.order(Order::Exit(status));
                // A status above this is that of a signal, which is on record.
                if status <= 128 || world.is_dictated {
                    self.record(Side::Agent, format_args!(r#""exit":{status}"#), state);
                }
            }
        }
        Ok(())
    }

    fn write_frame(&mut self, mut frame: Value, world: &mut World, state: &mut State) {
        let patch = world
            .patches
            .iter()
            .position(|(pattern, _)| !self.sends.is_empty() && matches(pattern, &frame));
        if let (Some(index), Some(fields)) = (patch, frame.as_object_mut()) {
            fields.extend(world.patches.remove(index).1);
        }
        if let (Some(call), Some(id)) =
            (frame["request"]["tool_use_id"].as_str(), frame["request_id"].as_str())
            && frame["request"]["subtype"] == "can_use_tool"
        {
            self.asks.insert(call.to_owned(), id.to_owned());
        }
        let mut how = self.dictation.how_to_write(&frame);
        (how.split, how.hold) = (how.split.or(world.split.clone()), how.hold || world.holds_output);
        self.write_line(&with_half(&frame.to_string(), r"\ud83d"), kind_of(&frame), &how, state);
    }

    pub(in crate::gate::stream_json) fn write_line(
        &mut self,
        text: &str,
        kind: String,
        how: &AgentStep,
        state: &mut State,
    ) {
        let line = format!("{text}\n");
        let written = self.out.write_line(line.as_bytes(), kind, how);
        self.record(Side::Agent, writer::wire_line(written), state);
    }

    pub(in crate::gate::stream_json) fn write_stderr(&mut self, text: &str, state: &mut State) {
        self.out.order(Order::Stderr(format!("{text}\n").as_bytes()));
        self.record(Side::Agent, writer::stderr_line(&clip(text, 400)), state);
    }
}
