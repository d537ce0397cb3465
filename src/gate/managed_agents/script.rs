//! Takes the model's and the agent's steps. Timers fire only when the next step needs them to.

use serde_json::{Value, json};

use super::Api;
use crate::{
    agent::{
        model,
        service::{Family, Input, Lag, READY_SESSION, ServiceSession},
    },
    capture::Feature,
    capture::observed::{Awaited, Observed},
    gate::state::{Flow, State, Stop, Wait},
    script::{
        agent_step::AgentStep,
        model_step,
        placeholder::bind,
        step::{HostStep, Sight, Step},
    },
    transport::now,
};

const PLAIN_ANSWER: &str = "OK.";

impl Api {
    pub(super) fn move_up_to(&mut self, step: &Step, state: &mut State) -> Wait {
        let id = self.scripted.clone();
        match step {
            Step::Sees(Sight::Ask { id } | Sight::ToolCall { id })
                if !self.is_literal && self.was_left_out(id, state)? =>
            {
                state.skip(None, "the host's agent lacks the tool that the scenario waits for")
            }
            Step::Model(_) => {
                self.run_timers(&id, state)?;
                self.awaited_by_turn(state)
            }
            Step::Sees(Sight::TurnEnd { of, .. }) if !self.is_literal => {
                self.server.release_reply();
                while of.iter().any(|label| state.screen().is_open(label))
                    && self.move_on(&id, state)?
                {}
                self.allow_open_calls(state);
                self.take_notes(state).map(|_| None)
            }
            Step::Host(HostStep::Frame(_)) => self.run_timers(&id, state).map(|()| None),
            _ => Ok(None),
        }
    }

    fn was_left_out(&mut self, call: &str, state: &mut State) -> Flow<bool> {
        self.run_timers(&self.scripted.clone(), state)?;
        Ok(self.session().is_none_or(|session| !session.has_call(call)))
    }

    /// What stands between the scripted turn and the model's next step.
    fn awaited_by_turn(&mut self, state: &mut State) -> Wait {
        self.allow_open_calls(state);
        let Some(session) = self.session().filter(|session| session.model_request().is_none())
        else {
            return Ok(None);
        };
        Ok(session
            .open_calls()
            .next()
            .map(|call| Awaited::Answer(call.to_owned()))
            .or_else(|| state.awaited_sends()))
    }

    fn allow_open_calls(&self, state: &mut State) {
        for call in self.session().into_iter().flat_map(ServiceSession::open_calls) {
            state.allow_by_default(call);
        }
    }

    /// Until the model is asked, or only the host can move things on.
    fn run_timers(&mut self, id: &str, state: &mut State) -> Flow {
        while self.server.service.session(id).is_some_and(|session| {
            session.model_request().is_none() && session.next_timer().is_some()
        }) {
            self.feed(Input::FireTimer(id), state)?;
        }
        Ok(())
    }

    /// Fires a timer, or gives a plain answer. Returns whether there was either to do.
    fn move_on(&mut self, id: &str, state: &mut State) -> Flow<bool> {
        let input = match self.server.service.session(id) {
            Some(session) if session.model_request().is_some() => {
                Input::Model(id, model::Step::text(PLAIN_ANSWER))
            }
            Some(session) if session.next_timer().is_some() => Input::FireTimer(id),
            _ => return Ok(false),
        };
        self.feed(input, state).map(|()| true)
    }

    pub(super) fn answer_the_unscripted(
        &mut self,
        is_script_over: bool,
        state: &mut State,
    ) -> Flow {
        let has_open_turn =
            state.screen().sends().any(|send| send.arrival.is_some() && send.is_open());
        let is_free = |id: &str| {
            is_script_over || !has_open_turn || self.latest.values().all(|latest| latest != id)
        };
        let heard = self
            .server
            .service
            .sessions()
            .filter(|session| session.is_heard() && is_free(&session.id));
        for id in heard.map(|session| session.id.clone()).collect::<Vec<_>>() {
            while self.move_on(&id, state)? {}
            if self.unscripted.contains(&id) {
                self.unscripted.retain(|session| *session != id);
                for event in plain_turn() {
                    self.feed(Input::Literal(&id, event), state)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn answer(&mut self, step: &Value, state: &mut State) -> Flow {
        let mut step =
            model_step::parse(&bind(step, &|_| None).unwrap_or_default()).map_err(Stop::Broken)?;
        self.fit(&mut step, state)?;
        let flow = self.feed(Input::Model(&self.scripted.clone(), step), state);
        self.server.write_options = Default::default();
        flow
    }

    pub(super) fn act(&mut self, step: &AgentStep, state: &mut State) -> Flow {
        if step.response.is_some() {
            state.observe(Observed::Misbehaves);
        }
        self.arrange(step);
        self.server.write_options = step.write_options();
        if let Some(event) = &step.frame {
            self.write_event(event, state)?;
        }
        if let Some(text) = &step.text {
            self.server.write_text(text);
        }
        // A bare `split` or `hold` is for the model's next step.
        if step.frame.is_some() || step.text.is_some() || step.cut {
            self.server.write_options = Default::default();
        }
        if step.eof || step.cut || step.stream_error.is_some() {
            self.server.end_streams(now(), None, step.eof || !step.cut, step.stream_error);
        }
        self.take_notes(state).map(drop)
    }

    fn arrange(&mut self, AgentStep { set, response, .. }: &AgentStep) {
        let server = &mut self.server;
        server.uses_crlf = set.crlf.unwrap_or(server.uses_crlf);
        server.replies_late = set.late_reply.unwrap_or(server.replies_late);
        if let Some(is_on) = set.async_tools {
            server.service.set_async_tools(is_on);
        }
        let quirks = server.service.quirks();
        quirks.page_size = set.page_size.or(quirks.page_size);
        quirks.lags.extend(set.lags.or((set.lag == Some(true)).then_some(Lag::Start)));
        quirks.failures.extend(*response);
    }

    fn write_event(&mut self, script: &Value, state: &mut State) -> Flow {
        let id = self.scripted.clone();
        let event =
            bind(script, &|name| (name == "SESSION").then(|| Some(id.clone()))).unwrap_or_default();
        let has_custom_tool = || {
            self.session().is_some_and(|session| {
                session.tools(false).iter().any(|tool| tool.family == Family::Custom)
            })
        };
        let is_history = id == READY_SESSION && !state.screen().has_prompted();
        if event["type"] == "agent.custom_tool_use" && !is_history && !has_custom_tool() {
            return state.skip(Some(Feature::CustomTool), "the host's agent has no custom tool");
        }
        self.feed(Input::Literal(&id, event), state)
    }
}

/// A whole turn, for a message that a literal script does not know.
fn plain_turn() -> [Value; 3] {
    [
        json!({ "type": "session.status_running" }),
        json!({ "type": "agent.message", "content": [{ "type": "text", "text": PLAIN_ANSWER }] }),
        json!({ "type": "session.status_idle", "stop_reason": { "type": "end_turn" } }),
    ]
}
