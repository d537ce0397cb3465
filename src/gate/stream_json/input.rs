//! What the stand-in does with the host's input. Each step returns whether a scripted prompt came.

use serde_json::{Value, json};

use super::{
    frames,
    process::{Process, Prompt},
    relay::{pack, tag},
};
use crate::{
    Evidence, Side,
    check::gate_rules::{FLOOD, QUITS_EARLY},
    gate::{
        stage::{Flow, Stage, fail, skip},
        transcript::wire_line,
    },
    wire::json,
};

const LONGEST_LINE: usize = 32 << 20;

impl Process {
    pub(super) fn begin(&mut self, stage: &mut Stage) -> Flow<bool> {
        stage.transcript.begin(self.number);
        if !self.flags.writes_frames {
            let reason = "it started `claude` without `--output-format stream-json`, which is all that the stand-in speaks";
            self.link.write(pack(tag::STDERR, format!("turnspec: {reason}\n").as_bytes()));
            stage.turned_away = Some(reason.to_owned());
            self.exit(1, stage);
            return Ok(false);
        }
        stage.was_contacted = true;
        stage.declared.extend(self.flags.takes_prompts.then_some("ask"));
        if self.flags.reads_frames {
            return Ok(false);
        }
        self.is_input_over = true;
        let label = stage.user.recognise_any();
        self.queue(Prompt { label, uuid: None, frame: Value::Null }, stage)
    }

    pub(super) fn stdin(&mut self, bytes: &[u8], stage: &mut Stage) -> Flow<bool> {
        stage.spend(bytes.len())?;
        let mut is_scripted = false;
        if !self.reads_input() {
            return Ok(false);
        }
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.partial_line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                is_scripted |= self.line(stage)?;
            }
        }
        if self.partial_line.len() > LONGEST_LINE {
            return fail(&FLOOD, Evidence::Wire, "the host writes a line without end");
        }
        if bytes.is_empty() {
            is_scripted = !self.partial_line.is_empty() && self.line(stage)?;
            self.is_input_over = true;
            stage.transcript.add(self.number, Side::Host, r#""eof":true"#);
        }
        Ok(is_scripted)
    }

    fn line(&mut self, stage: &mut Stage) -> Flow<bool> {
        let line = std::mem::take(&mut self.partial_line);
        stage.spend(0)?;
        stage.transcript.add(self.number, Side::Host, wire_line(&line));
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let frame = json::parse(text, |parsed| parsed.json.to_value()).unwrap_or_default();
        match frame["type"].as_str() {
            _ if text.is_empty() => {}
            Some("user") if frame["message"]["role"] == "user" => return self.prompt(frame, stage),
            Some("control_request") if frame["request"].is_object() => {
                self.request(frame, stage)?
            }
            Some("control_response") => self.reply(frame, stage)?,
            kind if frame.is_null() || matches!(kind, Some("user" | "control_request")) => {
                self.exit(1, stage);
                return fail(&QUITS_EARLY, Evidence::Wire, "the CLI exits on this line");
            }
            _ => stage.hear(frame)?,
        }
        Ok(false)
    }

    fn prompt(&mut self, frame: Value, stage: &mut Stage) -> Flow<bool> {
        let uuid = frame["uuid"].as_str().map(str::to_owned);
        let is_context = frame["shouldQuery"] == false && !stage.user.has_adapter;
        let mid_turn = self.turn.is_some();
        let label = if is_context {
            None
        } else {
            stage.user.recognise(&frame["message"]["content"].to_string(), mid_turn)?
        };
        if label.is_some()
            && mid_turn
            && matches!(frame["priority"].as_str(), Some("now" | "later"))
        {
            return skip(
                "follow_up",
                "the host gives its follow-ups a priority, and the scenario is about plain ones",
            );
        }
        stage.hear(json!({ "type": "user", "uuid": uuid }))?;
        // The CLI drops a uuid that it has seen.
        match uuid.as_ref().is_some_and(|uuid| self.uuids.insert(uuid.clone(), None).is_some()) {
            true => Ok(false),
            false => self.queue(Prompt { label, uuid, frame }, stage),
        }
    }

    fn queue(&mut self, prompt: Prompt, stage: &mut Stage) -> Flow<bool> {
        self.uuids
            .extend(prompt.label.clone().map(|label| (format!("${label}"), prompt.uuid.clone())));
        if self.state == "idle" {
            self.enter("running", stage)?;
        }
        self.lifecycle(prompt.uuid.as_deref(), "queued", stage)?;
        let is_scripted = prompt.label.is_some();
        self.waiting.push(prompt);
        Ok(is_scripted)
    }

    fn request(&mut self, frame: Value, stage: &mut Stage) -> Flow {
        let request = &frame["request"];
        if request["subtype"] == "initialize" && request["rapidFollowupPreempt"] == true {
            self.declared_preempt = true;
            stage.declared.insert("preempt");
        }
        let payload = if request["subtype"] == "interrupt" {
            Some(self.receipt(request, stage)?)
        } else {
            frames::reply(request)
        };
        let response = match payload {
            Some(payload) => {
                json!({ "subtype": "success", "request_id": frame["request_id"], "response": payload })
            }
            None => {
                json!({ "subtype": "error", "request_id": frame["request_id"], "error": "The stand-in does not support this request." })
            }
        };
        self.write(
            &json!({ "type": "control_response", "response": response }),
            &Default::default(),
            stage,
        );
        self.is_input_over |= request["subtype"] == "end_session";
        stage.hear(frame)
    }

    fn receipt(&mut self, interrupt: &Value, stage: &mut Stage) -> Flow<Value> {
        let uuids: Vec<_> = self.waiting.iter().filter_map(|prompt| prompt.uuid.clone()).collect();
        if interrupt["cancel_queued"] != true {
            return Ok(json!({ "still_queued": uuids }));
        }
        self.waiting.clear();
        uuids.iter().try_for_each(|uuid| self.lifecycle(Some(uuid), "cancelled", stage))?;
        Ok(json!({ "still_queued": [], "cancelled": uuids }))
    }

    fn reply(&mut self, frame: Value, stage: &mut Stage) -> Flow {
        let response = &frame["response"];
        if let Some(call) = response["request_id"].as_str().and_then(|id| self.asks.remove(id)) {
            let answer = &response["response"];
            let allows = answer["behavior"] == "allow";
            stage.user.decided(&call, allows, answer["message"].as_str().unwrap_or_default())?;
            self.denied.extend((!allows).then_some(call));
            if self.flags.replays && response["subtype"].is_string() {
                self.write(&frame, &Default::default(), stage);
            }
            if self.asks.is_empty() {
                self.enter("running", stage)?;
            }
        }
        stage.hear(frame)
    }
}
