//! Outcomes: a grader judges each answer, until it is satisfied or the iterations run out.

use serde_json::{Value, json};

use super::{ServiceSession, text, thread::model_usage};
use crate::agent::service::context::Context;

impl ServiceSession {
    pub(super) fn note_outcome(&mut self, event: &Value) {
        let graded =
            self.outcomes.iter_mut().find(|outcome| outcome["outcome_id"] == event["outcome_id"]);
        match (text(&event["type"]), graded) {
            ("user.define_outcome", _) => self.outcomes.push(json!({
                "type": "outcome_evaluation", "outcome_id": event["outcome_id"], "description": event["description"],
                "iteration": 0, "result": "running", "explanation": null, "completed_at": null,
            })),
            ("span.outcome_evaluation_end", Some(graded)) if event["result"] == "needs_revision" => {
                graded["explanation"] = event["explanation"].clone();
                graded["iteration"] = event["iteration"].as_u64().unwrap_or(0).saturating_add(1).into();
            }
            ("span.outcome_evaluation_end", Some(graded)) => {
                graded["result"] = event["result"].clone();
                graded["explanation"] = event["explanation"].clone();
                graded["completed_at"] = event["processed_at"].clone();
            }
            _ => {}
        }
    }

    /// One whose turn has failed is over too, though it has no verdict.
    fn open_outcome(&self) -> Option<(&Value, &Value)> {
        let outcome = self.outcomes.last().filter(|outcome| outcome["completed_at"].is_null())?;
        let mut events = self.log.iter().map(|entry| &entry.event);
        let defined = events.find(|event| event["outcome_id"] == outcome["outcome_id"])?;
        self.turn
            .as_ref()?
            .messages
            .iter()
            .any(|id| defined["id"] == **id)
            .then_some((outcome, defined))
    }

    pub(super) fn has_open_outcome(&self, sent_with_it: &[Value]) -> bool {
        self.open_outcome().is_some()
            || self
                .queue
                .iter()
                .chain(sent_with_it)
                .any(|event| event["type"] == "user.define_outcome")
    }

    /// Returns whether the answer stands.
    pub(super) fn grade(&mut self, verdict: Option<String>, cx: &mut Context) -> bool {
        let Some((outcome, defined)) = self.open_outcome().filter(|_| self.run.is_none()) else {
            return true;
        };
        let is_last = outcome["iteration"].as_i64().map(|iteration| iteration + 1)
            >= defined["max_iterations"].as_i64();
        let verdict = match verdict.as_deref().unwrap_or("satisfied") {
            "needs_revision" if is_last => "max_iterations_reached",
            verdict => verdict,
        };
        let outcome = outcome.clone();
        let start = self.emit(evaluation("start", &outcome), cx);
        self.emit(verdict_on(&outcome, &start, verdict), cx);
        verdict != "needs_revision"
    }

    pub(super) fn interrupt_outcome(&mut self, cx: &mut Context) {
        if let Some((outcome, _)) = self.open_outcome() {
            self.emit(verdict_on(outcome, "", "interrupted"), cx);
        }
    }
}

fn evaluation(phase: &str, outcome: &Value) -> Value {
    json!({ "type": format!("span.outcome_evaluation_{phase}"), "outcome_id": outcome["outcome_id"], "iteration": outcome["iteration"] })
}

fn verdict_on(outcome: &Value, start: &str, result: &str) -> Value {
    let mut end = evaluation("end", outcome);
    end["outcome_evaluation_start_id"] = start.into();
    end["result"] = result.into();
    end["explanation"] = "See the rubric.".into();
    end["usage"] = model_usage();
    end
}
