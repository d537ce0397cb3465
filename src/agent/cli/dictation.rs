//! Frames that a script spells out. The agent fills in their routine fields, adds what the host's
//! flags call for, and keeps track of what they mean.

use serde_json::{Value, json};

use super::{
    Agent, Answered, Fact, PromptId,
    message::{block_delta, block_start, message_delta},
    requests::{Answer, RequestId},
    result::{self, TurnResult},
    speaker::api_message,
    turn::Turn,
};
use crate::{Outcome, wire::json::fill};

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Agent {
    pub(super) fn take_up(&mut self, id: PromptId) {
        for prompt in self.queue.withdraw(|prompt| prompt.id == id) {
            self.turn.get_or_insert_with(Turn::dictated).take_up(prompt, &mut self.cx);
        }
    }

    pub(super) fn end_dictation(&mut self) {
        self.is_dictated = false;
        self.turn.take_if(|turn| turn.is_dictated());
        self.cx.tasks.forget_dictated();
        self.queue.release(None);
    }

    pub(super) fn dictate(&mut self, mut frame: Value) {
        let cx = &mut self.cx;
        match (text(&frame["type"]), text(&frame["subtype"])) {
            ("assistant", _) => return self.dictate_assistant(frame),
            ("result", _) => return self.dictate_result(frame),
            ("system", "init") => {
                cx.out.wake();
                return self.turn.get_or_insert_with(Turn::dictated).dictate_init(frame, cx);
            }
            ("control_request", _) => return cx.requests.write(frame, &mut cx.out),
            ("control_cancel_request", _) => {
                let id = RequestId(text(&frame["request_id"]).to_owned());
                cx.out.control(frame);
                return cx.requests.settle(&id, Answer::Closed, &mut cx.out);
            }
            ("control_response" | "keep_alive", _) => return cx.out.control(frame),
            ("user", _) => fill(&mut frame, json!({ "message": { "role": "user" } })),
            ("system", "task_started") if frame["task_type"] == "local_agent" => {
                cx.tasks.note_dictated(text(&frame["task_id"]), true);
            }
            ("system", "task_notification") => {
                cx.tasks.note_dictated(text(&frame["task_id"]), false)
            }
            ("system", "turn_preempted") => {
                let by = frame["preempted_by_uuid"].as_str();
                let follow_up = self.queue.waiting().filter(|prompt| prompt.uuid.as_deref() == by);
                follow_up.for_each(|prompt| cx.out.tell(Fact::PickedUp(prompt.id)));
                cx.out.tell(Fact::Preempted(self.turn.iter().flat_map(Turn::prompts).collect()));
            }
            ("command_lifecycle", _)
                if frame["state"] != "queued" && frame["state"] != "started" =>
            {
                self.queue
                    .withdraw(|prompt| prompt.uuid.as_deref() == frame["command_uuid"].as_str());
            }
            _ => {}
        }
        cx.out.frame(frame);
    }

    fn dictate_assistant(&mut self, mut frame: Value) {
        let cx = &mut self.cx;
        let tokens = cx.usage.charge(&cx.options.model, 0);
        let head = api_message(&cx.out.ids.tagged("msg_01", 22), &cx.options.model, tokens);
        fill(&mut frame, json!({ "message": head }));
        let blocks = frame["message"]["content"].as_array().cloned().unwrap_or_default();
        let is_main = frame["parent_tool_use_id"].is_null();
        let mut turn = self.turn.as_mut().filter(|_| is_main);
        // The CLI's own words come again in the result, and a host may show either or neither.
        let is_models = frame["message"]["model"] != "<synthetic>";
        for said in
            blocks.iter().filter(|block| block["type"] == "text").map(|block| text(&block["text"]))
        {
            cx.out.tell(Fact::Said(said.to_owned()));
            turn.iter_mut()
                .filter(|_| is_models)
                .for_each(|own| own.thread.record.texts.push(said.to_owned()));
        }
        turn.into_iter().for_each(|turn| fill(&mut frame, turn.names()));
        if !(cx.options.partials && is_main && is_models && frame["message"].is_object()) {
            return cx.out.frame(frame);
        }

        let mut head = frame["message"].clone();
        head["content"] = json!([]);
        let (mut before, mut after) =
            (vec![json!({ "type": "message_start", "message": head })], Vec::new());
        for (index, block) in blocks.iter().enumerate() {
            before.append(&mut after);
            before.push(block_start(index, block.clone()));
            let spelled = block.get("input").map(Value::to_string);
            let spelled =
                spelled.as_deref().or(block["text"].as_str()).or(block["thinking"].as_str());
            let pieces = spelled.into_iter().flat_map(|text| text.split_inclusive(", "));
            before.extend(pieces.map(|piece| block_delta(index, &block["type"], piece)));
            after.push(json!({ "type": "content_block_stop", "index": index }));
        }
        let calls = blocks.iter().any(|block| block["type"] == "tool_use");
        after.push(message_delta(Some(if calls { "tool_use" } else { "end_turn" }), tokens));
        after.push(json!({ "type": "message_stop" }));
        let partial =
            |event| json!({ "type": "stream_event", "event": event, "parent_tool_use_id": null });
        let frames =
            before.into_iter().map(partial).chain([frame]).chain(after.into_iter().map(partial));
        frames.for_each(|frame| cx.out.frame(frame));
    }

    fn dictate_result(&mut self, mut frame: Value) {
        let turn = self.turn.take().unwrap_or_else(Turn::dictated);
        let (prompts, names, texts) = (turn.prompts(), turn.names(), turn.thread.record.texts);
        let defaults = match frame["subtype"].as_str().unwrap_or("success") {
            "success" => result::success(texts.last().map_or("", |text| text)),
            subtype => result::failure(subtype, "The turn did not finish."),
        };
        let stop_reason = (defaults["is_error"] == false).then_some("end_turn");
        let routine =
            json!({ "terminal_reason": "completed", "num_turns": 1, "stop_reason": stop_reason });
        [defaults, routine, names].into_iter().for_each(|fields| fill(&mut frame, fields));
        let outcome = match text(&frame["terminal_reason"]) {
            "aborted_streaming" | "aborted_tools" => Outcome::Interrupted,
            "completed" if frame["is_error"] != true => Outcome::Completed,
            _ => Outcome::Failed,
        };
        TurnResult {
            frame,
            answered: Answered { prompts, outcome, texts, structured: None, has_result: true },
        }
        .write(&mut self.cx);
    }
}
