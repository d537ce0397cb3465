//! The gate's Managed Agents stand-in: the service behind HTTP, with a scenario for its model.
//!
//! The [`script`] is about the session that got its conversation's latest message. Any other gets plain
//! answers. [`fitting`] finds tools of the host's agent for the scenario's calls.

mod fitting;
mod script;

use std::{collections::BTreeMap, io, sync::mpsc::SyncSender, time::Duration};

use serde_json::{Value, json};

use super::{
    host_process::Event,
    stand_in::{Site, StandIn},
    state::{Flow, State, Stop, Wait},
};
use crate::capture::writer;
use crate::{
    agent::{
        service::{Input, Kind, READY_SESSION, Service, ServiceSession, Setup},
        situation::{Activity, Situation},
    },
    capture::Feature,
    capture::observed::Observed,
    screen::{FIRST_CONVERSATION, Place},
    script::{scenario::Scenario, step::Step},
    transport::{
        connection::Connection,
        environment::Environment,
        http::{Arrival, BadRequest, RequestReader},
        listener::Decoder,
        now, random,
        server::{Note, Server},
    },
    wire::text::clip,
};

pub(super) struct Api {
    server: Server,
    scripted: String,
    /// The session that got each conversation's latest message.
    latest: BTreeMap<String, String>,
    conversation: String,
    is_literal: bool,
    /// What the scenario needs, and what the user has required.
    needs: Vec<Feature>,
    required: Vec<Feature>,
    /// In a literal scenario: the sessions with a message that the script does not know.
    unscripted: Vec<String>,
}

impl Api {
    pub(super) fn new(scenario: &Scenario, setup: Setup, required: &[Feature]) -> Self {
        let setup = Setup {
            is_self_hosted: scenario.needs(Feature::SelfHosted),
            has_workflows: scenario.needs(Feature::Workflow),
            kind: if scenario.is_literal { Kind::Playback } else { Kind::Model },
            ..setup
        };
        Self {
            server: Server::new(Service::new(setup, now())),
            scripted: READY_SESSION.to_owned(),
            latest: BTreeMap::new(),
            conversation: FIRST_CONVERSATION.to_owned(),
            is_literal: scenario.is_literal,
            needs: scenario.terms.needs.clone(),
            required: required.to_vec(),
            unscripted: Vec::new(),
        }
    }

    fn session(&self) -> Option<&ServiceSession> {
        self.server.service.session(&self.scripted)
    }

    fn feed(&mut self, input: Input<'_>, state: &mut State) -> Flow {
        self.server.feed(now(), input);
        self.take_notes(state).map(drop)
    }

    /// Puts all on record, also what follows a stop. Returns the session and the id of each message logged.
    fn take_notes(&mut self, state: &mut State) -> Flow<Vec<(String, Value)>> {
        let mut flow = Ok(());
        let mut messages = Vec::new();
        for note in self.server.take_notes() {
            let noted = match note {
                Note::Record(from, members) => {
                    state.recorder.add(from, &members);
                    // A poll gets the whole log each time, and the capture keeps every copy.
                    match writer::kind_of(&members) {
                        "request" | "response" => state.spend(members.len()),
                        _ => Ok(()),
                    }
                }
                Note::Logged { session, event } => {
                    let kind = event["type"].as_str().unwrap_or_default();
                    if matches!(kind, "user.message" | "user.define_outcome") {
                        messages.push((session.clone(), event["id"].clone()));
                    }
                    // It means nothing to a user.
                    if kind != "span.model_request_start" {
                        state.observe(Observed::Logged { session, event });
                    }
                    Ok(())
                }
                Note::Refused(status, why) => {
                    state.observe(Observed::Refused { status, why: clip(&why, 240) });
                    Ok(())
                }
                Note::Bad(bad) => {
                    state.observe(Observed::BadRequest {
                        why: bad.to_string(),
                        abandoned: bad == BadRequest::Abandoned,
                    });
                    state.spend(1 << 20)
                }
                Note::Gap(route) => {
                    Err(Stop::Broken(format!("the stand-in does not serve {}", clip(&route, 160))))
                }
                Note::Fact(_) => Ok(()),
            };
            flow = flow.and(noted);
        }
        for send in state.screen().sends() {
            if let Some(Place::Session(session)) =
                send.arrival.as_ref().map(|arrival| &arrival.place)
            {
                self.latest.insert(send.conversation.clone(), session.clone());
            }
        }
        if let Some(session) = self.latest.get(&self.conversation) {
            self.scripted.clone_from(session);
            state.abilities.extend(self.abilities());
        }
        state.paused = self.server.paused;
        flow.map(|()| messages)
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

    fn install(site: &Site<'_>, _: &SyncSender<Event<Arrival>>) -> io::Result<(Self, Value)> {
        let start = json!({
            "op": "start", "protocol": site.gate.protocol,
            "base_url": format!("http://{}", site.address), "session_id": READY_SESSION,
        });
        let setup = Setup { seed: random(), agent: site.gate.agent.clone(), ..Setup::default() };
        let mut api = Self::new(site.scenario, setup, &site.gate.required);
        api.server.pace = site.gate.pace;
        Ok((api, start))
    }

    fn handle(&mut self, connection: &Connection, arrival: Arrival, state: &mut State) -> Flow {
        state.was_contacted = true;
        if let Arrival::Request(request) = &arrival {
            request.tell_secrets(&mut state.recorder.secrets);
        }
        self.server.take(now(), connection, arrival);
        for (session, id) in self.take_notes(state)? {
            let is_the_users = state.screen().sends().any(|send| {
                send.arrival.as_ref().is_some_and(|arrival| arrival.id.as_deref() == id.as_str())
            });
            if self.is_literal && !is_the_users {
                self.unscripted.push(session);
            }
        }
        Ok(())
    }

    fn switch_to(&mut self, conversation: &str) {
        conversation.clone_into(&mut self.conversation);
        if let Some(session) = self.latest.get(conversation) {
            self.scripted.clone_from(session);
        }
    }

    fn approach(&mut self, step: &Step, state: &mut State) -> Wait {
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
        self.take_notes(state)?;
        self.answer_the_unscripted(is_script_over, state)
    }

    fn situation(&self) -> Situation {
        self.session().map(ServiceSession::situation).unwrap_or_default()
    }

    fn open_calls(&self) -> Vec<String> {
        let session = self.session().filter(|_| !self.is_literal);
        session.into_iter().flat_map(ServiceSession::open_calls).map(str::to_owned).collect()
    }

    fn is_heard(&self) -> bool {
        self.session().is_some_and(ServiceSession::is_heard)
    }

    fn holds_reply(&self) -> bool {
        self.server.holds_reply()
    }

    fn is_owed(&self, pattern: &Value, _: &mut State) -> Flow<bool> {
        let call = pattern["tool_use_id"].as_str().or(pattern["custom_tool_use_id"].as_str());
        let (Some(session), Some(call)) = (self.session(), call) else { return Ok(true) };
        let is_verdict = pattern["type"] == "user.tool_confirmation";
        Ok(if self.is_literal {
            is_verdict || !session.has_denied(call)
        } else {
            session.awaits(call, is_verdict)
        })
    }

    fn leftovers(&self) -> Vec<Observed> {
        let is_at_work = |session: &&ServiceSession| {
            !matches!(session.situation().activity, Activity::Idle | Activity::Stopping)
        };
        self.server
            .service
            .sessions()
            .filter(is_at_work)
            .map(|session| Observed::SessionLeft(session.id.clone()))
            .collect()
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
