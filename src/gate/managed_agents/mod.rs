//! The gate's Managed Agents stand-in: the service behind HTTP, with a scenario for its model.
//!
//! The [`script`] is about the session that got the user's latest message. Any other gets plain
//! answers. [`fitting`] finds tools of the host's agent for the scenario's calls, and [`truth`] tells
//! the user what happened.

mod fitting;
mod script;
mod truth;

use std::{collections::HashMap, io, time::Duration};

use serde_json::{Value, json};

use super::{
    stand_in::{Site, StandIn},
    state::State,
    stop::{Awaited, Flow},
};
use crate::{
    agent::{
        service::{Input, READY_SESSION, Service, Session, Setup},
        situation::Situation,
    },
    script::{scenario::Scenario, step::Step},
    transport::{
        connection::Connection,
        environment::Environment,
        http::{Arrival, RequestReader},
        listener::Decoder,
        now, random,
        server::Server,
    },
};

pub(super) struct Api {
    server: Server,
    scripted: String,
    is_dictated: bool,
    /// The scenario has made the service refuse what is valid.
    refuses_on_purpose: bool,
    /// What the scenario needs, and what the user has vouched for.
    needs: Vec<String>,
    required: Vec<String>,
    /// The labels of the user's sends, by the id of their echo.
    labels: HashMap<String, Vec<String>>,
    /// In a dictated scenario: the sessions with a message that the script does not know.
    unscripted: Vec<String>,
}

impl Api {
    pub(super) fn new(scenario: &Scenario, setup: Setup, required: &[String]) -> Self {
        let setup = Setup {
            is_self_hosted: scenario.needs("self_hosted"),
            has_workflows: scenario.needs("workflow"),
            is_dictated: scenario.is_dictated,
            ..setup
        };
        Self {
            server: Server::new(Service::new(setup, now())),
            scripted: READY_SESSION.to_owned(),
            is_dictated: scenario.is_dictated,
            refuses_on_purpose: false,
            needs: scenario.terms.needs.clone(),
            required: required.to_vec(),
            labels: HashMap::new(),
            unscripted: Vec::new(),
        }
    }

    fn session(&self) -> Option<&Session> {
        self.server.service.session(&self.scripted)
    }

    fn feed(&mut self, input: Input<'_>, state: &mut State) -> Flow {
        self.server.feed(now(), input);
        self.take_notes(state)
    }
}

impl StandIn for Api {
    type Message = Arrival;

    fn decoder(timeout: Duration) -> impl Decoder<Message = Arrival> + Clone + use<> {
        // The deadline comes before that of the step which waits for this request.
        RequestReader::new(timeout / 2)
    }

    fn offer(_: &Site<'_>, environment: &mut Environment) -> io::Result<()> {
        environment.command.env("TURNSPEC_SESSION", READY_SESSION);
        Ok(())
    }

    fn install(site: &Site<'_>) -> io::Result<(Self, Value)> {
        let start = json!({
            "op": "start", "protocol": site.gate.protocol,
            "base_url": format!("http://{}", site.address), "session_id": READY_SESSION,
        });
        let setup = Setup {
            seed: random(),
            agent: site.gate.agent.clone(),
            takes_any_session: site.gate.suite == 1,
            ..Setup::default()
        };
        Ok((Self::new(site.scenario, setup, &site.gate.required), start))
    }

    fn handle(&mut self, connection: &Connection, arrival: Arrival, state: &mut State) -> Flow {
        state.was_contacted = true;
        if let Arrival::Request(request) = &arrival {
            request.tell_secrets(&mut state.transcript.secrets);
            state.last_heard = Some(format!(
                "{} {}",
                request.method,
                request.path.split('?').next().unwrap_or_default()
            ));
        }
        self.server.take(now(), connection, arrival);
        self.take_notes(state)
    }

    fn approach(&mut self, step: &Step, state: &mut State) -> Flow<Awaited> {
        self.move_up_to(step, state)
    }

    fn perform(&mut self, step: &Step, state: &mut State) -> Flow {
        match step {
            Step::Model(step) => self.answer(step, state),
            Step::Agent(step) => self.act(step, state),
            _ => Ok(()),
        }
    }

    fn settle(&mut self, is_script_over: bool, state: &mut State) -> Flow {
        self.server.release_reply();
        self.server.flush();
        self.answer_the_unscripted(is_script_over, state)
    }

    fn situation(&self) -> Situation {
        self.session().map(Session::situation).unwrap_or_default()
    }

    fn open_calls(&self) -> Vec<String> {
        self.session().into_iter().flat_map(Session::open_calls).map(str::to_owned).collect()
    }

    fn is_heard(&self) -> bool {
        self.session().is_some_and(Session::is_heard)
    }

    fn holds_reply(&self) -> bool {
        self.server.holds_reply()
    }

    fn is_owed(&self, pattern: &Value, _: &mut State) -> Flow<bool> {
        let (Some(session), Some((call, kind))) = (self.session(), Self::answered(pattern)) else {
            return Ok(true);
        };
        let call = call.as_str().unwrap_or_default();
        Ok(if self.is_dictated {
            !session.has_denied(call) || kind == "user.tool_confirmation"
        } else {
            session.awaits(call, kind == "user.tool_confirmation")
        })
    }

    fn answered(event: &Value) -> Option<(&Value, &Value)> {
        Some((event.get("tool_use_id").or(event.get("custom_tool_use_id"))?, &event["type"]))
    }

    fn is_drained(&self) -> bool {
        !self.server.has_streams()
    }

    fn interrupt() -> Value {
        json!({ "type": "user.interrupt" })
    }

    fn standing(&self) -> Vec<String> {
        let Some(session) = self.session() else { return Vec::new() };
        let open: Vec<_> = session.open_calls().collect();
        let owed = (!open.is_empty()).then(|| format!("it owed an answer for {}", open.join(", ")));
        owed.into_iter()
            .chain((!session.is_heard()).then(|| "it had no stream open".to_owned()))
            .collect()
    }
}
