//! Passes on what the host writes, and notes what it says.

use serde_json::Value;

use super::{Order, Pace, Queued, Remote, parse};
use crate::agent::{
    cli::{Fact, Output, PromptId},
    messages::texts,
};

impl Remote {
    pub(super) fn read(&mut self, bytes: &[u8]) {
        if !self.host.reads_frames {
            if let Some(text) = &mut self.host.plain_text {
                text.extend(bytes);
            }
            return self.pass_on(bytes.to_vec());
        }
        let mut passed = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.host.unfinished_line.extend(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.host.unfinished_line);
                passed.extend(self.admit(line));
            }
        }
        self.pass_on(passed);
    }

    fn pass_on(&mut self, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            self.order(Order::Stdin(bytes));
        }
    }

    /// Returns what the program is to get now. An idle CLI may merge two prompts that come close together, and
    /// without uuids no frame says whether it has. So under the gate the second waits for the first one's turn.
    fn admit(&mut self, line: Vec<u8>) -> Vec<u8> {
        let frame = parse(&line);
        let is_about_to_start = matches!(self.pace, Pace::Lockstep(_))
            && self.turn.is_none()
            && self.queue.iter().any(|queued| queued.uuid.is_none());
        if frame["type"] == "user" && is_about_to_start {
            self.host.delayed.push(line);
            return Vec::new();
        }
        // The turn may need an answer before it can begin. Nothing else may overtake a prompt.
        let earlier =
            if frame["type"] == "control_response" { Vec::new() } else { self.take_delayed() };
        self.take_line(&line, &frame);
        [earlier, line].concat()
    }

    pub(super) fn pass_on_delayed(&mut self) {
        let delayed = self.take_delayed();
        self.pass_on(delayed);
    }

    fn take_delayed(&mut self) -> Vec<u8> {
        let lines = std::mem::take(&mut self.host.delayed);
        for line in &lines {
            self.take_line(line, &parse(line));
        }
        lines.concat()
    }

    pub(super) fn close_stdin(&mut self) {
        if !std::mem::replace(&mut self.host.has_closed_stdin, true) {
            self.host.delayed.push(std::mem::take(&mut self.host.unfinished_line));
            self.pass_on_delayed();
            self.take_plain_text();
            self.requests.clear();
            self.out.push(Output::ReadToEnd);
            self.order(Order::CloseStdin);
        }
    }

    pub(super) fn take_plain_text(&mut self) {
        if let Some(text) = self.host.plain_text.take().filter(|text| !text.is_empty()) {
            let text = String::from_utf8_lossy(&text).into_owned();
            self.out.push(Output::PlainPrompt(text.clone()));
            self.prompted(None, text);
        }
    }

    fn prompted(&mut self, uuid: Option<&str>, text: String) {
        let id = PromptId(self.prompts);
        self.prompts += 1;
        self.queue.push(Queued { id, uuid: uuid.map(str::to_owned), text: text.clone() });
        self.out.push(Output::Fact(Fact::Prompted(id, text)));
    }

    fn take_line(&mut self, line: &[u8], frame: &Value) {
        self.out.push(Output::Read(line.to_vec()));
        let (request, response) = (&frame["request"], &frame["response"]);
        match frame["type"].as_str().unwrap_or_default() {
            "user" => {
                self.unacknowledged.extend(frame.get("uuid").cloned());
                self.prompted(
                    frame["uuid"].as_str(),
                    texts(&frame["message"]).collect::<Vec<_>>().join("\n"),
                );
            }
            "control_request" => {
                self.unacknowledged.extend(frame.get("request_id").cloned());
                self.is_stopping |= request["subtype"] == "interrupt" && self.turn.is_some();
                if request["subtype"] == "initialize" {
                    self.host.declared_preempt = request["rapidFollowupPreempt"] == true;
                    self.host.has_hooks =
                        request["hooks"].as_object().is_some_and(|hooks| !hooks.is_empty());
                    self.host.dialog = request["supportedDialogKinds"][0].as_str().map(Into::into);
                    self.host.schema =
                        request.get("jsonSchema").cloned().or(self.host.schema.take());
                }
            }
            "control_response" => {
                self.host.has_denied |= response["response"]["behavior"] == "deny";
                let asked = self
                    .requests
                    .extract_if(.., |open| open["request_id"] == response["request_id"])
                    .next();
                let server = asked
                    .as_ref()
                    .and_then(|frame| frame["request"]["server_name"].as_str())
                    .unwrap_or_default();
                for tool in response["response"]["mcp_response"]["result"]["tools"]
                    .as_array()
                    .into_iter()
                    .flatten()
                {
                    let name =
                        format!("mcp__{server}__{}", tool["name"].as_str().unwrap_or_default());
                    self.host.tools.insert(name, tool.clone());
                }
            }
            _ => {}
        }
    }
}
