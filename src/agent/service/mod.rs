//! The Managed Agents service. `docs/stand-in.md` says what it serves, and where it is a guess.
//!
//! A request goes to the [`store`], or by [`routes`] to a [`session`]. Each session then moves on as
//! far as it can without the host, the model or a timer.

mod context;
mod interface;
mod limits;
mod listing;
mod parameters;
mod routes;
mod session;
mod store;

use serde_json::{Value, json};

use self::{
    context::Context,
    interface::{Answer, invalid},
    store::{
        Call, Store,
        kinds::{AGENT, usual_agent},
    },
};
pub(crate) use self::{
    interface::{
        Fact, Failure, Input, Kind, Lag, Output, Quirks, READY_SESSION, Refusal, Reply, Request,
        Setup, Upload,
    },
    session::{
        ServiceSession,
        errors::is_error_type,
        tools::{Family, Tool},
    },
};
use super::Millis;
use crate::wire::managed_agents::route::{BETA, Query, names_beta};

/// The collections that belong to the beta. Files, skills and memory stores have betas of their own.
const IN_THE_BETA: [&str; 6] =
    ["sessions", "agents", "environments", "vaults", "deployments", "deployment_runs"];

pub(crate) struct Service {
    setup: Setup,
    cx: Context,
    store: Store,
    sessions: Vec<ServiceSession>,
}

/// Why an agent that the user describes could not have been made.
pub(crate) fn check_agent(agent: &Value) -> Result<(), String> {
    AGENT.made_with(agent).map(drop).map_err(|refusal| refusal.message)
}

impl Service {
    pub(crate) fn new(setup: Setup, now: Millis) -> Self {
        let mut agent = setup.agent.clone().unwrap_or_else(usual_agent);
        if setup.has_workflows && setup.agent.is_none() {
            agent["multiagent"] = json!({ "type": "multiagent_20261001" });
        }
        let store = Store::new(AGENT.made_with(&agent).unwrap_or_default());
        let mut service =
            Self { cx: Context::new(setup.seed, now), setup, store, sessions: Vec::new() };
        service.make_ready_session(agent["id"].as_str().unwrap_or("agent_turnspec"));
        service
    }

    pub(crate) fn on(&mut self, now: Millis, input: Input<'_>) -> Vec<Output> {
        self.cx.now = now.max(self.cx.now);
        let cx = &mut self.cx;
        let mut sessions = self.sessions.iter_mut();
        let mut session = |id: &str| sessions.find(|session| session.id == id);
        match input {
            Input::Request(request) => self.reply_to(request),
            Input::Closed(stream) => {
                for session in &mut self.sessions {
                    session.forget_stream(stream);
                }
            }
            Input::Model(id, step) => {
                if let Some(session) = session(id) {
                    session.feed(0, &step, cx);
                }
            }
            Input::FireTimer(id) => {
                if let Some(session) = session(id) {
                    session.fire_timer();
                }
            }
            Input::Literal(id, event) => {
                if let Some(session) = session(id) {
                    session.write_literal(event, cx);
                }
            }
            Input::Time => {}
        }
        for session in &mut self.sessions {
            session.advance(&mut self.cx);
            for call in session.take_edits() {
                self.store.edit(&session.id, &call, &mut self.cx);
            }
            if let Some(environment) = session.worker_wanted() {
                self.store.queue_work(&environment, &session.id, &mut self.cx);
            }
        }
        std::mem::take(&mut self.cx.out)
    }

    pub(crate) fn sessions(&self) -> impl Iterator<Item = &ServiceSession> {
        self.sessions.iter()
    }

    pub(crate) fn session(&self, id: &str) -> Option<&ServiceSession> {
        self.sessions.iter().find(|session| session.id == id)
    }

    /// Returns the streams of one session, or of all. Its host counts as polling only once it polls again.
    pub(crate) fn forget_listeners(&mut self, id: Option<&str>) -> Vec<usize> {
        let chosen =
            self.sessions.iter_mut().filter(|session| id.is_none_or(|id| session.id == id));
        chosen.flat_map(ServiceSession::forget_listeners).collect()
    }

    pub(crate) fn quirks(&mut self) -> &mut Quirks {
        &mut self.cx.quirks
    }

    pub(crate) fn next_timer(&self) -> Option<Millis> {
        self.sessions.iter().filter_map(ServiceSession::next_timer).min()
    }

    fn reply_to(&mut self, request: &Request) {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        let body = request.body.as_ref().unwrap_or(&Value::Null);
        let below = parts.strip_prefix(&["v1"]).unwrap_or_default();
        let call = Call { request, path: below, query: &Query::parse(query), body };
        let reply = match admit(&call, &self.setup).map(|()| self.route(&call)) {
            Ok(Some(Ok(reply))) => reply,
            Ok(Some(Err(refusal))) | Err(refusal) => refusal.into(),
            Ok(None) => {
                let route = format!("{} {path}", request.method);
                let refusal =
                    Refusal::new(404, format!("The turnspec stand-in has no such route: {route}"));
                self.cx.out.push(Output::Gap(route));
                refusal.into()
            }
        };
        self.cx.out.insert(0, Output::Reply(reply));
    }

    fn position(&self, id: &str) -> Option<usize> {
        self.sessions.iter().position(|session| session.id == id)
    }
}

/// What is asked of every request.
fn admit(call: &Call<'_>, setup: &Setup) -> Answer<()> {
    let header = |name: &'static str| {
        let all = call.request.headers.iter();
        all.filter(move |(header, value)| header == name && !value.is_empty())
            .map(|(_, value)| value.as_str())
    };
    if header("x-api-key").chain(header("authorization")).next().is_none() {
        Err(Refusal::new(401, "No API key was given."))
    } else if setup.is_logged_out {
        Err(Refusal::new(401, "The API key is not valid."))
    } else if call.path.first().is_some_and(|first| IN_THE_BETA.contains(first))
        && !header("anthropic-beta").any(names_beta)
    {
        Err(Refusal::new(404, format!("Not found. This route needs `anthropic-beta: {BETA}`.")))
    } else if header("anthropic-version").next().is_none() {
        invalid("anthropic-version: The header is required.")
    } else if call.request.body.is_none() {
        invalid("The body is not valid JSON.")
    } else {
        parameters::check(call)
    }
}
