//! The CLI as a script spells it out, turn by turn and frame by frame.
//!
//! A [`Model`] inside it reads the command line and stdin, and answers control requests. Its prompts wait
//! until the script's turn takes them up, or leaves them to the model.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    Agent, Input, Life, Model, Output, PromptId, Status, literal, members, queue::Prompt, result,
};
use crate::wire::json::text;
use crate::{Outcome, agent::Millis, wire::json::fill};

pub(super) struct Playback {
    model: Model,
    turn: Option<LiteralTurn>,
    /// The subagents that the script has announced. They keep the session from going idle.
    subagents: HashSet<String>,
    is_script_over: bool,
}

#[derive(Default)]
struct LiteralTurn {
    /// Those that opened it, and then those that were folded in.
    members: Vec<Prompt>,
    openers: usize,
    has_init: bool,
    answer: String,
}

impl Playback {
    pub(super) fn new(mut model: Model) -> Self {
        model.queue.reserves = true;
        Self { model, turn: None, subagents: HashSet::new(), is_script_over: false }
    }

    fn take(&mut self, input: Input<'_>) {
        match input {
            Input::Literal(frame) => self.write(frame),
            Input::TakeUp(prompt) => self.take_up(prompt),
            Input::Release(prompt) => self.model.queue.release(Some(prompt)),
            Input::EndOfScript => {
                self.turn = None;
                self.is_script_over = true;
                self.model.queue.reserves = false;
                self.subagents.clear();
                self.model.queue.release(None);
            }
            input => {
                self.model.take(input);
                // Only the script could end its turn, so one that is told to leave just ends.
                if matches!(self.model.life, Life::Leaving(_)) && self.turn.take().is_some() {
                    self.model.die(0, Outcome::Interrupted);
                }
            }
        }
    }

    fn take_up(&mut self, id: PromptId) {
        let cx = &mut self.model.cx;
        for prompt in self.model.queue.withdraw(|prompt| prompt.id == id) {
            let turn = self.turn.get_or_insert_default();
            if turn.has_init {
                members::admit(&prompt, cx);
                cx.out.write_owed_replays();
            } else {
                turn.openers += 1;
            }
            prompt.report("started", &mut cx.out);
            turn.members.push(prompt);
        }
    }

    fn write(&mut self, frame: Value) {
        let cx = &mut self.model.cx;
        match (text(&frame["type"]), text(&frame["subtype"])) {
            ("result", _) => return self.write_result(frame),
            ("system", "init") => {
                let turn = self.turn.get_or_insert_default();
                turn.has_init = true;
                cx.out.wake();
                members::write_init(&turn.members, frame, cx);
                for prompt in &turn.members {
                    members::admit(prompt, cx);
                }
                return cx.out.write_owed_replays();
            }
            ("assistant", _)
                if frame["parent_tool_use_id"].is_null()
                    && frame["message"]["model"] != "<synthetic>" =>
            {
                let blocks = frame["message"]["content"].as_array().into_iter().flatten();
                let said = blocks.filter_map(|block| block["text"].as_str()).next_back();
                if let (Some(turn), Some(said)) = (&mut self.turn, said) {
                    said.clone_into(&mut turn.answer);
                }
            }
            ("system", "task_started") if frame["task_type"] == "local_agent" => {
                self.subagents.insert(text(&frame["task_id"]).to_owned());
            }
            ("system", "task_notification") => {
                self.subagents.remove(text(&frame["task_id"]));
            }
            ("command_lifecycle", _)
                if frame["state"] != "queued" && frame["state"] != "started" =>
            {
                self.model
                    .queue
                    .withdraw(|prompt| prompt.uuid.as_deref() == frame["command_uuid"].as_str());
            }
            _ => {}
        }
        let names = self.turn.as_ref().map(|turn| members::names(&turn.members, turn.openers));
        literal::write(frame, names.unwrap_or_default(), cx);
    }

    fn write_result(&mut self, mut frame: Value) {
        let turn = self.turn.take().unwrap_or_default();
        let defaults = match frame["subtype"].as_str().unwrap_or("success") {
            "success" => result::success(&turn.answer),
            subtype => result::failure(subtype, "The turn did not finish."),
        };
        let stop_reason = (defaults["is_error"] == false).then_some("end_turn");
        let routine =
            json!({ "terminal_reason": "completed", "num_turns": 1, "stop_reason": stop_reason });
        for fields in [defaults, routine, members::names(&turn.members, turn.openers)] {
            fill(&mut frame, fields);
        }
        result::write(frame, &mut self.model.cx);
    }

    fn step(&mut self) -> bool {
        let may_rest = self.subagents.is_empty() || self.model.life != Life::Serving;
        self.model.work()
            || (self.turn.is_none()
                && (self.model.begin_turn() || (may_rest && self.model.rest(self.is_script_over))))
    }
}

impl Agent for Playback {
    fn on(&mut self, now: Millis, input: Input<'_>) -> Vec<Output> {
        if self.model.pass_time(now) {
            self.take(input);
        }
        while !self.model.has_ended() && self.step() {}
        self.model.cx.out.take()
    }

    fn status(&self) -> &dyn Status {
        &self.model
    }
}
