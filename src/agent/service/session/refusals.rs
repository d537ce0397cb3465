//! What the service refuses in a send. A request is refused whole, and changes nothing.

use serde_json::Value;

use super::{PRIMARY, ServiceSession, Status, call_of, items, text, tools::Family};
use crate::{
    agent::service::{
        interface::{Answer, invalid},
        limits::MOST_INITIAL_EVENTS,
    },
    wire::{
        json,
        managed_agents::{LONGEST_RUBRIC, SENT},
    },
};

const MOST_ITERATIONS: i64 = 20;

fn starts_work(event: &Value) -> bool {
    event["type"] == "user.message" || event["type"] == "user.define_outcome"
}

/// Says which event a refusal is about.
fn each(events: &[Value], check: impl Fn(&Value, &[Value]) -> Result<(), String>) -> Answer<()> {
    events.iter().enumerate().try_for_each(|(index, event)| {
        check(event, &events[..index])
            .or_else(|reason| invalid(format!("events.{index}: {reason}")))
    })
}

pub(crate) fn check_initial(events: &Value, is_deployed: bool) -> Answer<&[Value]> {
    if !events.is_null() && !events.is_array() {
        return invalid("initial_events: It must be an array.");
    }
    let events = items(events);
    if events.len() > MOST_INITIAL_EVENTS {
        return invalid(format!("initial_events: There can be {MOST_INITIAL_EVENTS} at most."));
    }
    each(events, |event, earlier| match text(&event["type"]) {
        "user.define_outcome" if earlier.iter().any(|other| other["type"] == event["type"]) => {
            Err("There can be one outcome only.".to_owned())
        }
        kind if starts_work(event) || (is_deployed && kind == "system.message") => {
            check_shape(event)
        }
        kind => Err(format!("`initial_events` takes no `{kind}`.")),
    })?;
    Ok(events)
}

fn check_shape(event: &Value) -> Result<(), String> {
    let name = text(&event["type"]);
    let schema = &SENT.get(name).ok_or_else(|| format!("Unknown event type `{name}`."))?.schema;
    let fault = json::parse(event.to_string().as_bytes(), |parsed| {
        schema
            .violation(parsed.json)
            .or_else(|| schema.extra(parsed.json))
            .map(|fault| fault.message)
    });
    let content = items(&event["content"]);
    if let Some(fault) = fault.unwrap_or_else(|error| Some(error.to_string())) {
        Err(format!("{fault}."))
    } else if content.iter().any(|block| block["type"] == "text" && block["text"] == "") {
        Err("A text block is empty.".to_owned())
    } else if content.is_empty() && name.ends_with(".message") {
        Err("`content` is empty.".to_owned())
    } else if event["deny_message"].is_string() && event["result"] == "allow" {
        Err("`deny_message` goes only with `deny`.".to_owned())
    } else if event["max_iterations"].as_i64() > Some(MOST_ITERATIONS) {
        Err(format!("`max_iterations` is over {MOST_ITERATIONS}."))
    } else if text(&event["rubric"]["content"]).chars().count() > LONGEST_RUBRIC {
        Err(format!("The rubric is over {LONGEST_RUBRIC} characters."))
    } else {
        Ok(())
    }
}

impl ServiceSession {
    pub(super) fn check<'a>(&self, body: &'a Value) -> Answer<&'a [Value]> {
        let Some(events) = body["events"].as_array() else {
            return invalid("The body must be an object with an `events` array.");
        };
        if self.has_ended() {
            return invalid("The session has ended, and takes no events.");
        }
        each(events, |event, earlier| {
            check_shape(event)?;
            let is_stopping = self.stops_at.is_some()
                || earlier.iter().any(|other| other["type"] == "user.interrupt");
            match text(&event["type"]) {
                "user.interrupt" => Ok(()),
                "system.message" => self.check_system_message(earlier, events.len()),
                _ if !starts_work(event) => self.check_answer(event),
                _ if self.status == Status::AtBudget => {
                    Err("The session has reached its budget.".to_owned())
                }
                _ if is_stopping => Ok(()),
                "user.define_outcome" if self.has_open_outcome(earlier) => {
                    Err("An outcome is already under way.".to_owned())
                }
                _ => self.check_not_blocked(earlier),
            }
        })?;
        Ok(events)
    }

    fn check_system_message(&self, earlier: &[Value], length: usize) -> Result<(), String> {
        match earlier.last().map(|before| text(&before["type"])) {
            _ if earlier.len() + 1 < length => Err("A system message must come last.".to_owned()),
            None => self.check_not_blocked(earlier),
            Some("user.message" | "user.custom_tool_result" | "user.tool_result") => Ok(()),
            Some(_) => Err("A system message must follow a message or a tool result.".to_owned()),
        }
    }

    /// Hosts match on these words.
    fn check_not_blocked(&self, earlier: &[Value]) -> Result<(), String> {
        let is_settled = |id: &str, family| {
            let answers = earlier.iter().filter(|answer| call_of(answer) == Some(id));
            answers
                .into_iter()
                .any(|answer| answer["result"] != "allow" || family != Family::Custom)
        };
        let open = self.calls.iter().filter(|call| call.thread == PRIMARY && call.awaits_host());
        let ids: Vec<_> =
            open.filter(|call| !is_settled(&call.id, call.family)).map(|call| &*call.id).collect();
        let is_stopped = self.turn.as_ref().is_some_and(|turn| turn.is_interrupted);
        if matches!(self.status, Status::Blocked(_))
            && !self.has_async_tools()
            && !is_stopped
            && !ids.is_empty()
        {
            Err(format!("The session is waiting on responses to events [{}].", ids.join(", ")))
        } else {
            Ok(())
        }
    }

    fn check_answer(&self, answer: &Value) -> Result<(), String> {
        let id = call_of(answer).unwrap_or_default();
        let call = self.call(id).ok_or_else(|| format!("No tool call has the id `{id}`."))?;
        let fits = self.engine.takes(self, call, text(&answer["type"]));
        fits.then_some(())
            .ok_or_else(|| format!("The call `{id}` takes no `{}`.", text(&answer["type"])))
    }
}
