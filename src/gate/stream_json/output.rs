//! What the stand-in writes: the script's frames, completed, and those that the host's flags add.

use serde_json::{Value, json};

use super::{
    frames,
    process::{Process, Prompt},
    relay::{pack, tag},
};
use crate::{
    Side,
    gate::{
        scenario::{AgentStep, bind, fill, filler},
        stage::{Flow, Stage, skip},
        transcript::wire_line,
    },
};

/// In a scenario's text this stands for half a surrogate pair, which JSON files cannot hold safely.
const HALF: &str = "$HALF";

impl Process {
    pub(super) fn perform(&mut self, step: &AgentStep, stage: &mut Stage) -> Flow {
        if let Some(frame) = &step.frame {
            self.scripted_frame(frame, step, stage)?;
        }
        if let Some(text) = &step.text {
            self.write_line(text, step, stage);
        }
        if let Some(text) = &step.stderr {
            let text = filler(text).unwrap_or_else(|| text.clone());
            self.link.write(pack(tag::STDERR, format!("{text}\n").as_bytes()));
            stage.transcript.add(
                self.number,
                Side::Agent,
                format_args!(r#""stderr":{}"#, Value::from(crate::wire::text::clip(&text, 200))),
            );
        }
        if let Some(status) = step.exit {
            let labels = self.end_turn();
            stage.user.turn_ended(&labels, false);
            self.exit(status, stage);
        }
        Ok(())
    }

    fn scripted_frame(&mut self, script: &Value, step: &AgentStep, stage: &mut Stage) -> Flow {
        let label = |key: &str| script[key].as_str().and_then(|name| name.strip_prefix('$'));
        if script["state"] == "started"
            && let Some(index) = self.waiting.iter().position(|prompt| {
                prompt.label.is_some() && prompt.label.as_deref() == label("command_uuid")
            })
        {
            return self.start(index, stage);
        }
        let live = |name: &str| match name {
            "SESSION" => Some(Some(self.session_id.clone())),
            _ => self.uuids.get(&format!("${name}")).cloned(),
        };
        let frame = bind(script, &live).unwrap_or_default();
        match (
            frame["type"].as_str(),
            frame["subtype"].as_str().or(frame["request"]["subtype"].as_str()),
        ) {
            // A message without a uuid has no lifecycle.
            (Some("command_lifecycle"), _) if frame["command_uuid"].is_null() => return Ok(()),
            (_, Some("turn_preempted")) if !self.declared_preempt => {
                return skip("preempt", "the host did not declare `rapidFollowupPreempt`");
            }
            (_, Some("turn_preempted")) if frame["preempted_by_uuid"].is_null() => {
                return skip(
                    "preempt",
                    "the host's messages have no uuid, so no notice can name one",
                );
            }
            (_, Some("turn_preempted")) => {
                stage.user.picked_up(label("preempted_by_uuid").unwrap_or_default())
            }
            (_, Some("can_use_tool")) if !self.flags.takes_prompts => {
                return skip("ask", "the host did not pass `--permission-prompt-tool stdio`");
            }
            _ => {}
        }
        self.emit(frame, step, stage)
    }

    /// Takes a waiting prompt into the turn.
    pub(super) fn start(&mut self, index: usize, stage: &mut Stage) -> Flow {
        let prompt = self.waiting.remove(index);
        stage.user.picked_up(prompt.label.as_deref().unwrap_or_default());
        if self.turn.as_ref().is_some_and(|turn| turn.has_init) {
            self.replay(&prompt, stage);
        }
        self.lifecycle(prompt.uuid.as_deref(), "started", stage)?;
        self.turn.get_or_insert_default().prompts.push(prompt);
        Ok(())
    }

    fn replay(&mut self, prompt: &Prompt, stage: &mut Stage) {
        if self.flags.replays && prompt.frame.is_object() {
            let uuid = prompt.uuid.clone().unwrap_or_else(frames::uuid);
            let replay = json!({ "type": "user", "message": prompt.frame["message"], "parent_tool_use_id": null, "uuid": uuid, "session_id": self.session_id, "isReplay": true });
            self.write(&replay, &AgentStep::default(), stage);
        }
    }

    pub(super) fn lifecycle(&mut self, uuid: Option<&str>, state: &str, stage: &mut Stage) -> Flow {
        let frame = uuid.map(
            |uuid| json!({ "type": "command_lifecycle", "command_uuid": uuid, "state": state }),
        );
        frame.map_or(Ok(()), |frame| self.emit(frame, &AgentStep::default(), stage))
    }

    pub(super) fn enter(&mut self, state: &'static str, stage: &mut Stage) -> Flow {
        let is_new = std::mem::replace(&mut self.state, state) != state;
        let Some(extra) = self.flags.states.clone().filter(|_| is_new) else { return Ok(()) };
        let mut frame =
            json!({ "type": "system", "subtype": "session_state_changed", "state": state });
        fill(&mut frame, extra);
        self.emit(frame, &AgentStep::default(), stage)
    }

    /// Completes a frame, notes what it means, and writes it with those that surround it.
    pub(super) fn emit(&mut self, mut frame: Value, how: &AgentStep, stage: &mut Stage) -> Flow {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (kind, subtype) = (text(&frame["type"]), text(&frame["subtype"]));
        if !kind.starts_with("control_") && kind != "keep_alive" {
            fill(&mut frame, json!({ "uuid": frames::uuid(), "session_id": self.session_id }));
        }
        match (kind.as_str(), subtype.as_str()) {
            ("system", "init") => return self.init(frame, how, stage),
            ("assistant", _) => return self.assistant(frame, how, stage),
            ("result", _) => self.result(&mut frame, stage),
            ("user", _) => self.tool_results(&mut frame),
            ("system", "task_started") if frame["task_type"] == "local_agent" => {
                self.subagents.extend([text(&frame["task_id"])])
            }
            ("system", "task_notification") => self.subagents.retain(|id| frame["task_id"] != **id),
            ("control_request", _) if frame["request"]["subtype"] == "can_use_tool" => {
                self.asks
                    .insert(text(&frame["request_id"]), text(&frame["request"]["tool_use_id"]));
                self.enter("requires_action", stage)?;
            }
            ("control_cancel_request", _)
                if self.asks.remove(&text(&frame["request_id"])).is_some()
                    && self.asks.is_empty() =>
            {
                self.write(&frame, how, stage);
                return self.enter("running", stage);
            }
            _ => {}
        }
        self.write(&frame, how, stage);
        Ok(())
    }

    /// The fields by which a frame names the prompts of the turn.
    fn names(&self) -> Value {
        let uuids: Vec<_> = self
            .turn
            .iter()
            .flat_map(|turn| &turn.prompts)
            .filter_map(|prompt| prompt.uuid.as_ref())
            .collect();
        uuids.last().map_or(
            json!({}),
            |last| json!({ "user_message_uuid": last, "user_message_uuids": uuids }),
        )
    }

    fn init(&mut self, mut frame: Value, how: &AgentStep, stage: &mut Stage) -> Flow {
        self.enter("running", stage)?;
        fill(&mut frame, frames::init(&self.flags.permission_mode));
        if let Some(uuids) = self.names().get("user_message_uuids") {
            fill(&mut frame, json!({ "user_message_uuids": uuids }));
        }
        self.write(&frame, how, stage);
        let mut turn = self.turn.take().unwrap_or_default();
        turn.prompts.iter().for_each(|prompt| self.replay(prompt, stage));
        turn.has_init = true;
        self.turn = Some(turn);
        Ok(())
    }

    fn assistant(&mut self, mut frame: Value, how: &AgentStep, stage: &mut Stage) -> Flow {
        fill(&mut frame, frames::assistant());
        let is_main = frame["parent_tool_use_id"].is_null();
        for text in frame["message"]["content"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|block| block["text"].as_str().filter(|_| block["type"] == "text"))
        {
            stage.user.said(&text.replace(HALF, "\u{fffd}"), is_main);
            self.turn
                .iter_mut()
                .filter(|_| is_main)
                .for_each(|turn| turn.last_text = text.to_owned());
        }
        let is_streamed = self.flags.partials
            && is_main
            && frame["message"].is_object()
            && frame["message"]["model"] != "<synthetic>";
        let (before, after) =
            if is_streamed { frames::partials(&frame["message"]) } else { Default::default() };
        if is_main {
            fill(&mut frame, self.names());
        }
        // The step's way of writing applies to its partial messages too, where it can.
        let partial =
            |event| json!({ "type": "stream_event", "event": event, "parent_tool_use_id": null });
        let alike = AgentStep {
            split: how
                .split
                .clone()
                .filter(|split| matches!(split, crate::gate::scenario::Split::Inside(_))),
            hold: how.hold,
            ..AgentStep::default()
        };
        before.into_iter().try_for_each(|event| self.emit(partial(event), &alike, stage))?;
        self.write(&frame, how, stage);
        after.into_iter().try_for_each(|event| self.emit(partial(event), &alike, stage))
    }

    fn tool_results(&self, frame: &mut Value) {
        fill(frame, json!({ "message": { "role": "user" }, "parent_tool_use_id": null }));
        let blocks = frame
            .pointer_mut("/message/content")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        for block in blocks.filter(|block| {
            block["tool_use_id"].as_str().is_some_and(|call| self.denied.contains(call))
        }) {
            (block["is_error"], block["content"]) = (true.into(), "Permission was denied.".into());
        }
    }

    fn result(&mut self, frame: &mut Value, stage: &mut Stage) {
        let text = self.turn.as_ref().map_or("", |turn| &turn.last_text);
        fill(
            frame,
            frames::result(
                frame["subtype"].clone().as_str().unwrap_or("success"),
                self.results,
                text,
            ),
        );
        fill(frame, self.names());
        self.results += 1;
        self.last_result_failed = frame["is_error"] == true;
        let labels = self.end_turn();
        stage.user.turn_ended(
            &labels,
            !self.last_result_failed && frame["terminal_reason"] == "completed",
        );
    }

    fn end_turn(&mut self) -> Vec<String> {
        self.turn
            .take()
            .into_iter()
            .flat_map(|turn| turn.prompts)
            .filter_map(|prompt| prompt.label)
            .collect()
    }

    pub(super) fn write(&mut self, frame: &Value, how: &AgentStep, stage: &mut Stage) {
        self.write_line(&frame.to_string().replace(HALF, r"\ud83d"), how, stage);
    }

    fn write_line(&mut self, text: &str, how: &AgentStep, stage: &mut Stage) {
        if self.has_ended {
            return;
        }
        let line = format!("{text}\n");
        let (head, rest) = how.divide(line.as_bytes());
        stage.transcript.add(
            self.number,
            Side::Agent,
            wire_line(if how.cut { head } else { line.as_bytes() }),
        );
        self.held.extend_from_slice(head);
        if let Some(time) = how.pause().filter(|_| !head.is_empty() || how.stall.is_some()) {
            self.flush();
            self.link.write(pack(tag::PAUSE, &time.to_be_bytes()));
        }
        self.held.extend_from_slice(if how.cut { b"" } else { rest });
        if !how.hold {
            self.flush();
        }
    }

    pub(super) fn flush(&mut self) {
        if !self.held.is_empty() {
            self.link.write(pack(tag::STDOUT, &std::mem::take(&mut self.held)));
        }
    }
}
