//! An event in a few words, for timelines.

use super::{Answer, Body, Evaluation, Status, View};
use crate::wire::text::{clip, short};

impl View<'_> {
    pub(crate) fn summary(&self) -> String {
        let text = |name| self.json.get(name).str().unwrap_or_default();
        let said = || {
            let first = self.content.items().find_map(|block| block.get("text").str());
            format!("\"{}\"", clip(&first.unwrap_or_default(), 24))
        };
        let name = self.type_name.split_once('.').map_or(&*self.type_name, |(_, name)| name);
        let summary = match &self.body {
            Body::Message => format!("message {}", said()),
            Body::SystemMessage => format!("system {}", said()),
            Body::Answer { call, answer } => {
                let what = match answer {
                    Answer::Confirmation(_) => clip(&text("result"), 16),
                    Answer::Result { is_error, .. } => result(*is_error).to_owned(),
                };
                format!("{what} {}", short(call.as_deref().unwrap_or_default()))
            }
            Body::Call { .. } => {
                let id = short(self.id.as_deref().unwrap_or_default());
                format!("{name} {} {id} {}", clip(&text("name"), 24), text("evaluated_permission"))
            }
            Body::AgentResult { call, is_error, .. } => {
                format!("tool {} {}", result(*is_error), short(call))
            }
            Body::Status(Status::Idle(_)) | Body::ThreadStatus(Status::Idle(_)) => {
                let reason = self.json.get("stop_reason").get("type").str().unwrap_or_default();
                self.awaited()
                    .take(8)
                    .fold(format!("idle {reason}"), |summary, id| summary + " " + &short(&id))
            }
            Body::Status(_) | Body::ThreadStatus(_) => {
                name.rsplit('_').next().unwrap_or(name).to_owned()
            }
            Body::Evaluation { iteration, phase: Evaluation::End { .. }, .. } => {
                format!("evaluation {iteration} {}", text("result"))
            }
            Body::Delta { .. } => "delta".to_owned(),
            Body::Interrupt
            | Body::Outcome { .. }
            | Body::RequestStart
            | Body::RequestEnd { .. }
            | Body::ThreadCreated => name.to_owned(),
            _ if self.type_name == "agent.message" => format!("text {}", said()),
            _ => self.type_name.to_string(),
        };
        let is_echo = self.from == crate::Side::Agent && super::SENT.get(&self.type_name).is_some();
        let thread = self.thread.as_ref().map(|id| format!("{}: ", short(id))).unwrap_or_default();
        format!("{thread}{}{}", if is_echo { "echo " } else { "" }, summary.trim_end())
    }
}

fn result(is_error: bool) -> &'static str {
    if is_error { "error" } else { "result" }
}
