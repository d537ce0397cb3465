//! The routes that make sessions, or lead to one.

use serde_json::{Value, json};

use super::{
    Service,
    interface::{Answer, READY_SESSION, Reply, invalid, not_found},
    listing::RESOURCES,
    session::{ServiceSession, refusals},
    store::{
        Call,
        kinds::{MOUNT, SESSION},
    },
};
use crate::wire::json::fill;

fn json(answer: Answer) -> Answer<Reply> {
    answer.map(|body| Reply::Json(200, body))
}

fn mounts_of(session: &str) -> String {
    format!("sessions/{session}/resources")
}

impl Service {
    /// `None` if there is no such route.
    pub(super) fn route(&mut self, call: &Call<'_>) -> Option<Answer<Reply>> {
        Some(match (call.request.method.as_str(), call.path) {
            ("POST", ["sessions"]) => json(self.create(call.body, json!({}))),
            ("GET", ["sessions"]) => {
                let live =
                    (0..self.sessions.len()).filter(|index| !self.sessions[*index].is_deleted());
                let all: Vec<_> = live.map(|index| (index, self.describe(index))).collect();
                json(RESOURCES.page(
                    all.iter().map(|(index, session)| (*index, session)),
                    call.query,
                    None,
                ))
            }
            (_, ["sessions", id, ..]) => {
                match self.position(id).filter(|index| !self.sessions[*index].is_deleted()) {
                    Some(index) => return self.route_to(index, call),
                    None => Err(not_found("session", id)),
                }
            }
            ("POST", ["deployments", id, "run"]) => json(self.run_deployment(id)),
            ("GET", ["files", id, "content"]) => self.store.content(id).map(Reply::File),
            _ => json(self.store.serve(call, &mut self.cx)?),
        })
    }

    fn route_to(&mut self, index: usize, call: &Call<'_>) -> Option<Answer<Reply>> {
        let (session, cx) = (&mut self.sessions[index], &mut self.cx);
        let (id, query, body) = (call.request.id, call.query, call.body);
        Some(match (call.request.method.as_str(), &call.path[2..]) {
            ("GET", []) => {
                let status = session.read_status(cx);
                let mut described = self.describe(index);
                described["status"] = json!(status);
                json(Ok(described))
            }
            ("POST", []) => json(session.update(body, cx).map(|()| self.describe(index))),
            ("POST", ["archive"]) => json(session.archive(cx).map(|()| self.describe(index))),
            ("DELETE", []) => json(session.delete(cx)),
            ("POST", ["events"]) => session.send(body, cx),
            ("GET", ["events"]) => json(session.list(None, query, cx)),
            ("GET", ["events", "stream"] | ["stream"]) => session.listen(id, None, query, cx),
            ("GET", ["threads"]) => json(session.list_threads(query)),
            ("GET", ["threads", thread]) => {
                json(session.thread_named(thread).map(|thread| session.describe_thread(thread)))
            }
            ("POST", ["threads", thread, "archive"]) => json(session.archive_thread(thread, cx)),
            ("GET", ["threads", thread, "events"]) => json(session.list(Some(thread), query, cx)),
            ("GET", ["threads", thread, "stream"] | ["threads", thread, "events", "stream"]) => {
                session.listen(id, Some(thread), query, cx)
            }
            (_, ["resources", ..]) => json(self.store.serve(call, cx)?),
            _ => return None,
        })
    }

    fn describe(&self, index: usize) -> Value {
        let mut described = self.sessions[index].describe(self.cx.now);
        described["resources"] = self
            .store
            .all(&mounts_of(&self.sessions[index].id))
            .map(|(_, resource)| resource.clone())
            .collect();
        described
    }

    /// `given` holds the fields that no request can set.
    fn create(&mut self, body: &Value, given: Value) -> Answer {
        let (store, cx) = (&mut self.store, &mut self.cx);
        let mut fields = SESSION.made_with(body)?;
        let events =
            refusals::check_initial(&body["initial_events"], given["deployment_id"].is_string())?;
        let now = cx.stamp();
        fill(&mut fields, given);
        fill(
            &mut fields,
            json!({ "id": cx.id(SESSION.prefix), "type": "session", "created_at": now, "updated_at": now, "archived_at": null, "deployment_id": null }),
        );
        let collection = mounts_of(fields["id"].as_str().unwrap_or_default());
        let mut mounts = Vec::new();
        for asked in fields["resources"].take().as_array().into_iter().flatten() {
            let mut mount = MOUNT.made_with(asked)?;
            store.settle(&collection, &mut mount, cx)?;
            mounts.push(mount);
        }
        for vault in fields["vault_ids"].as_array().into_iter().flatten().filter_map(Value::as_str)
        {
            store.find_live("vaults", vault, cx)?;
        }
        let environment = store.find_live(
            "environments",
            fields["environment_id"].as_str().unwrap_or_default(),
            cx,
        )?;
        fields["agent"] = store.agent_to_run(&fields["agent"], cx)?;

        for mount in mounts {
            store.add(&collection, mount, cx);
        }
        let mut session = ServiceSession::new(
            fields,
            environment["config"]["type"] == "self_hosted",
            self.setup.kind,
            cx,
        );
        for event in events.iter() {
            session.accept(event, cx);
        }
        session.advance(cx);
        self.sessions.push(session);
        Ok(self.describe(self.sessions.len() - 1))
    }

    pub(super) fn make_ready_session(&mut self, agent: &str) {
        const ENVIRONMENT: &str = "env_turnspec";
        if self.setup.is_self_hosted {
            let config = json!({ "type": "self_hosted" });
            let _ = self.store.amend("environments", ENVIRONMENT, &mut self.cx, |resource, _| {
                resource["config"] = config
            });
        }
        let budget =
            json!({ "type": "limit", "max_list_cost": { "amount": "100000", "currency": "USD" } });
        let body = json!({ "agent": agent, "environment_id": ENVIRONMENT, "budget": budget });
        let _ = self.create(&body, json!({ "id": READY_SESSION }));
    }

    /// Turns async tools on or off in the session that exists from the start.
    pub(crate) fn set_async_tools(&mut self, is_on: bool) {
        self.cx.quirks.runs_on = is_on;
        if let Some(ready) = self.sessions.first_mut() {
            ready.set_async_tools(is_on);
        }
    }

    fn run_deployment(&mut self, id: &str) -> Answer {
        let deployment = self.store.find_live("deployments", id, &mut self.cx)?;
        if deployment["initial_events"] == json!([]) {
            return invalid("initial_events: The deployment has none.");
        }
        let session = self.create(&deployment, json!({ "deployment_id": id }))?;
        let run = json!({
            "agent": deployment["agent"], "deployment_id": id, "session_id": session["id"], "error": null,
            "trigger_context": { "type": "manual" },
        });
        Ok(self.store.add("deployment_runs", run, &mut self.cx))
    }
}
