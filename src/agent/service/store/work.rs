//! The queue from which the workers of a self-hosted environment take sessions.

use serde_json::{Value, json};

use super::{Call, Store};
use crate::agent::service::{context::Context, interface::Answer};

impl Store {
    /// A session that is at work needs a worker, unless it has one.
    pub(crate) fn queue_work(&mut self, environment: &str, session: &str, cx: &mut Context) {
        let queue = format!("environments/{environment}/work");
        if !self
            .all(&queue)
            .any(|(_, work)| work["data"]["id"] == session && work["state"] != "stopped")
        {
            let work = json!({
                "data": { "type": "session", "id": session }, "state": "queued", "metadata": {}, "secret": null,
                "acknowledged_at": null, "started_at": null, "latest_heartbeat_at": null,
                "stop_requested_at": null, "stopped_at": null,
            });
            self.add(&queue, work, cx);
        }
    }

    /// `None` for the routes that all resources have.
    pub(super) fn serve_work(
        &mut self,
        queue: &str,
        id: &str,
        call: &Call<'_>,
        cx: &mut Context,
    ) -> Option<Answer> {
        let in_state = |state: &'static str| {
            self.all(queue).map(|(_, work)| work).filter(move |work| work["state"] == state)
        };
        let (state, stamps): (_, &[&str]) = match (call.request.method.as_str(), &call.path[3..]) {
            ("GET", ["poll"]) => {
                return Some(Ok(in_state("queued").next().cloned().unwrap_or_default()));
            }
            ("GET", ["stats"]) => {
                return Some(Ok(json!({
                    "type": "work_queue_stats", "depth": in_state("queued").count(), "pending": in_state("starting").count(),
                    "oldest_queued_at": in_state("queued").next().map(|work| &work["created_at"]), "workers_polling": null,
                })));
            }
            ("POST", [_, "ack"]) => ("starting", &["acknowledged_at"]),
            ("POST", [_, "heartbeat"]) => ("active", &["started_at"]),
            ("POST", [_, "stop"]) => ("stopped", &["stop_requested_at", "stopped_at"]),
            _ => return None,
        };
        let work = self.amend(queue, id, cx, |work, now| {
            if work["state"] != "stopped" {
                work["state"] = state.into();
            }
            for key in stamps.iter() {
                if work[key].is_null() {
                    work[key] = now.clone();
                }
            }
            if state == "active" {
                work["latest_heartbeat_at"] = now;
            }
        });
        Some(if state == "active" { work.map(|work| heartbeat(&work)) } else { work })
    }
}

fn heartbeat(work: &Value) -> Value {
    json!({
        "type": "work_heartbeat", "state": work["state"], "last_heartbeat": work["latest_heartbeat_at"],
        "lease_extended": work["state"] == "active", "ttl_seconds": 300,
    })
}
