//! What the server has to tell: records for the transcript, and facts for the user.

use serde_json::Value;

use super::Api;
use crate::{
    Evidence, Outcome,
    agent::service::Fact,
    check::gate_rules::BAD_REQUEST,
    gate::{
        state::State,
        stop::{Fault, Flow, Stop},
        user::Turn,
    },
    transport::{http::BadRequest, server::Note},
    wire::text::clip,
};

impl Api {
    /// All records are kept, also those that follow a fault.
    pub(super) fn take_notes(&mut self, state: &mut State) -> Flow {
        let notes = self.server.take_notes();
        let mut flow = Ok(());
        for note in notes {
            flow = flow.and(self.take_note(note, state));
        }
        flow
    }

    fn take_note(&mut self, note: Note, state: &mut State) -> Flow {
        match note {
            Note::Record(from, members) => {
                state.transcript.add(0, from, &members);
                // A poll gets the whole log each time, and the transcript keeps every copy.
                if members.starts_with(r#""re"#) { state.spend(members.len()) } else { Ok(()) }
            }
            Note::Fact { session, fact } => self.take_fact(session, fact, state),
            Note::Refused(why) => {
                state.refusal = Some(clip(&why, 240));
                state.refused_at =
                    Some(state.transcript.latest()).filter(|_| !self.refuses_on_purpose);
                Ok(())
            }
            // The first suite let a host carry on after the 404.
            Note::Gap(_) if state.user.suite == 1 => Ok(()),
            Note::Gap(route) => {
                Err(Stop::Broken(format!("the stand-in does not serve {}", clip(&route, 160))))
            }
            Note::Bad(bad) => {
                let fault = Fault::new(&BAD_REQUEST, Evidence::Wire, format!("a request {bad}"));
                state.faults.push(Fault {
                    only_warns: bad == BadRequest::Abandoned,
                    mark: Some(state.transcript.latest()),
                    ..fault
                });
                state.spend(1 << 20)
            }
        }
    }

    fn take_fact(&mut self, session: String, fact: Fact, state: &mut State) -> Flow {
        match fact {
            Fact::Sent { event, is_retry: true, .. } => return state.hear(event),
            Fact::Sent { event, id, .. } => return self.take_sent(session, event, id, state),
            Fact::Rebuffed => state.user.may_give_up = true,
            Fact::Runnable { call, is_runnable } => state.user.bar(&call, !is_runnable),
            Fact::TurnEnded { messages, mut texts, outcome } => {
                let labels: Vec<_> = messages
                    .iter()
                    .filter_map(|id| self.labels.get(id))
                    .flatten()
                    .cloned()
                    .collect();
                texts.iter().for_each(|text| state.user.said(text));
                // A host that has raised the budget went beyond the script, whose text is all that counts.
                texts.retain(|_| labels.iter().all(|label| state.user.is_open(label)));
                // What came before the first message is history, which the host need not show.
                if state.user.has_prompted() {
                    let is_good = outcome == Outcome::Completed;
                    let outcome = Some(outcome).filter(|_| !self.is_dictated);
                    let end = Some(state.transcript.latest());
                    state.user.answered(
                        &labels,
                        Turn { texts, is_good, outcome, end, ..Turn::default() },
                    );
                }
            }
            Fact::Unfit(_) => {}
        }
        Ok(())
    }

    /// Holds an accepted event against what the user did.
    fn take_sent(&mut self, session: String, event: Value, id: String, state: &mut State) -> Flow {
        let text = |key: &str| event[key].as_str().unwrap_or_default();
        match text("type") {
            "user.message" | "user.define_outcome" => {
                match state.user.recognise(&event.to_string())? {
                    labels if labels.is_empty() => self.unscripted.push(session),
                    labels => {
                        self.labels.insert(id, labels);
                        self.scripted = session;
                        state.declared.extend(self.abilities());
                    }
                }
            }
            "user.interrupt" => state.user.interrupted_by_host(),
            "user.tool_confirmation" => state.user.decided(
                text("tool_use_id"),
                text("result") == "allow",
                text("deny_message"),
            )?,
            "user.custom_tool_result" | "user.tool_result" => {
                let blocks = event["content"].as_array().into_iter().flatten();
                let content: String = blocks.filter_map(|block| block["text"].as_str()).collect();
                let call = event["custom_tool_use_id"].as_str().unwrap_or(text("tool_use_id"));
                state.user.returned(call, &content, event["is_error"] == true)?
            }
            _ => {}
        }
        state.hear(event)
    }
}
