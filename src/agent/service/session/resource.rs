//! A session and its threads as resources: how they are described, changed, archived and deleted.

use serde_json::{Value, json};

use super::{PRIMARY, ServiceSession, Status, log::cost, text, values::PublicStatus};
use crate::{
    Outcome,
    agent::{
        Millis,
        service::{
            context::Context,
            interface::{Answer, Lag, invalid, not_found},
            listing::EVENTS,
            store::kinds::{AGENT, SESSION},
        },
    },
    wire::managed_agents::route::Query,
};

/// In millionths of a dollar.
const CENT: u64 = 10_000;

fn only(body: &Value, keys: &[&str]) -> Value {
    keys.iter().filter_map(|key| Some((*key, body.get(key)?.clone()))).collect()
}

fn amount(budget: &Value) -> Option<u64> {
    Some(budget["max_list_cost"]["amount"].as_str()?.parse::<u64>().ok()?.saturating_mul(CENT))
}

fn usage([input, output, cached]: [u64; 3], spent: u64) -> Value {
    let cost = json!({ "amount": (spent / CENT).to_string(), "currency": "USD" });
    json!({ "input_tokens": input, "output_tokens": output, "cache_read_input_tokens": cached, "list_cost": cost })
}

impl ServiceSession {
    pub(crate) fn describe(&self, now: Millis) -> Value {
        let mut session = self.fields.clone();
        session["status"] = json!(self.public_status());
        session["usage"] = self.usage();
        session["outcome_evaluations"] = self.outcomes.clone().into();
        session["stats"] =
            json!({ "active_seconds": 0, "duration_seconds": (now - self.created) / 1000 });
        session
    }

    pub(super) fn public_status(&self) -> PublicStatus {
        match self.status {
            Status::Idle | Status::Blocked(_) | Status::AtBudget => PublicStatus::Idle,
            Status::Running => PublicStatus::Running,
            Status::Rescheduling => PublicStatus::Rescheduling,
            Status::Terminated | Status::Deleted => PublicStatus::Terminated,
        }
    }

    /// The status as a request finds it, which can lag behind the events either way.
    pub(crate) fn read_status(&mut self, cx: &mut Context) -> PublicStatus {
        self.polls = self.polls.saturating_add(1);
        match self.status {
            Status::Running if cx.lags(Lag::Start) => PublicStatus::Idle,
            Status::Idle if self.spent > 0 && cx.lags(Lag::End) => PublicStatus::Running,
            _ => self.public_status(),
        }
    }

    pub(super) fn usage(&self) -> Value {
        let mut all = [0; 3];
        for thread in &self.threads {
            all = std::array::from_fn(|kind| all[kind] + thread.tokens[kind]);
        }
        usage(all, self.spent)
    }

    fn budget(&self) -> Option<u64> {
        amount(&self.fields["budget"])
    }

    pub(crate) fn has_budget(&self) -> bool {
        self.budget().is_some()
    }

    pub(super) fn is_over_budget(&self) -> bool {
        self.budget().is_some_and(|budget| self.spent >= budget)
    }

    pub(super) fn spend_budget(&mut self) {
        self.spent = self.spent.max(self.budget().unwrap_or(0));
    }

    pub(crate) fn has_async_tools(&self) -> bool {
        self.fields["async_tools"]["type"] == "enabled"
    }

    pub(crate) fn set_async_tools(&mut self, is_on: bool) {
        self.fields["async_tools"] = json!({ "type": if is_on { "enabled" } else { "disabled" } });
    }

    pub(crate) fn update(&mut self, body: &Value, cx: &mut Context) -> Answer<()> {
        if self.has_ended() {
            return invalid("The session has ended.");
        } else if !body["vault_ids"].is_null() {
            return invalid("vault_ids: They cannot be changed once the session exists.");
        } else if !body["budget"].is_null() && !self.has_budget() {
            return invalid("budget: A session that has none cannot be given one.");
        } else if !body["agent"].is_null() && self.status == Status::Running {
            return invalid("agent: It cannot be changed while the session is running.");
        } else if amount(&body["budget"]).is_some_and(|amount| amount <= self.spent) {
            return invalid("budget: It must be above what the session has spent.");
        }
        let mut fields =
            SESSION.changed(&self.fields, &only(body, &["title", "metadata", "budget"]))?;
        fields["agent"] =
            AGENT.changed(&fields["agent"], &only(&body["agent"], &["tools", "mcp_servers"]))?;
        let changed: Vec<_> = ["title", "metadata", "budget", "agent"]
            .into_iter()
            .filter(|key| fields[key] != self.fields[key])
            .collect();
        if !changed.is_empty() {
            let mut event = only(&fields, &changed);
            event["type"] = "session.updated".into();
            fields["updated_at"] = cx.stamp().into();
            self.threads[PRIMARY].agent["tools"] = fields["agent"]["tools"].clone();
            self.fields = fields;
            self.emit(event, cx);
        }
        if body.get("budget").is_some() {
            self.engine.budget_changed(self);
        }
        Ok(())
    }

    fn check_at_rest(&mut self, cx: &mut Context) -> Answer<()> {
        if self.read_status(cx) == PublicStatus::Running || self.status == Status::Running {
            invalid("The session is running; interrupt it, and wait until it is idle.")
        } else {
            Ok(())
        }
    }

    /// It leaves no event.
    pub(crate) fn archive(&mut self, cx: &mut Context) -> Answer<()> {
        self.check_at_rest(cx)?;
        if self.fields["archived_at"].is_null() {
            self.fields["archived_at"] = cx.stamp().into();
        }
        self.end(Status::Terminated, Outcome::Interrupted, cx);
        Ok(())
    }

    pub(crate) fn delete(&mut self, cx: &mut Context) -> Answer {
        self.archive(cx)?;
        self.emit(json!({ "type": "session.deleted" }), cx);
        Ok(json!({ "id": self.id, "type": "session_deleted" }))
    }

    pub(crate) fn thread_named(&self, id: &str) -> Answer<usize> {
        self.threads
            .iter()
            .position(|thread| thread.id == id)
            .ok_or_else(|| not_found("thread", id))
    }

    pub(crate) fn describe_thread(&self, index: usize) -> Value {
        let thread = &self.threads[index];
        let is_primary = index == PRIMARY;
        let latest = self
            .log
            .iter()
            .rfind(|entry| entry.thread == index)
            .map(|entry| text(&entry.event["processed_at"]));
        let status = if self.has_ended() {
            self.public_status()
        } else if is_primary {
            self.engine.primary_status(self)
        } else {
            thread.status
        };
        json!({
            "id": thread.id, "type": "session_thread", "session_id": self.id, "agent": thread.agent,
            "parent_thread_id": (!is_primary).then(|| &self.threads[PRIMARY].id), "workflow_run_id": null,
            "status": status,
            "created_at": thread.created_at, "updated_at": latest.unwrap_or(&thread.created_at), "archived_at": thread.archived_at,
            "stats": null, "usage": (thread.tokens != [0; 3]).then(|| usage(thread.tokens, cost(thread.tokens))),
        })
    }

    pub(crate) fn list_threads(&self, query: &Query) -> Answer {
        let threads: Vec<_> =
            (0..self.threads.len()).map(|index| self.describe_thread(index)).collect();
        EVENTS.page(threads.iter().enumerate(), query, None)
    }

    pub(crate) fn archive_thread(&mut self, id: &str, cx: &mut Context) -> Answer {
        let index = self.thread_named(id)?;
        if index == PRIMARY {
            return invalid("The primary thread is archived with its session.");
        } else if !self.threads[index].is_resting() {
            return invalid("The thread is at work; interrupt it first.");
        } else if self.threads[index].archived_at.is_none() {
            self.threads[index].archived_at = Some(cx.stamp());
            self.emit_in(index, self.thread_event(index, "status_terminated"), cx);
        }
        Ok(self.describe_thread(index))
    }
}
