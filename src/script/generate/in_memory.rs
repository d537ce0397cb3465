//! A pure agent of either protocol, behind the least that a correct host would do.

use serde_json::{Value, json};

use super::moves::Profile;
use crate::{
    Outcome,
    agent::{
        Millis, cli,
        model::{Content, Step},
        service::{self, Family, READY_SESSION, Service},
        situation::Situation,
    },
    wire::managed_agents::route::BETA,
};

/// The labels of the sends that a turn answered, and how it ended.
pub(super) type Ending = (Vec<String>, Outcome);

pub(super) trait InMemoryAgent {
    fn situation(&self) -> Situation;
    /// The calls that wait for the host.
    fn open_calls(&self) -> Vec<String>;
    fn has_timer(&self) -> bool;
    /// The agent reads all of them at once.
    fn send(&mut self, labels: &[String]);
    fn interrupt(&mut self);
    fn answer(&mut self, call: &str, allows: bool);
    fn feed(&mut self, step: Step);
    /// Fires the next timer. Returns how long that took, if a script can let time pass.
    fn wait(&mut self) -> Option<Millis>;
    /// Ends the agent's process and starts another, where there is one.
    fn restart(&mut self, _is_crash: bool) {}
    fn take_endings(&mut self) -> Vec<Ending>;
}

pub(super) struct Cli {
    driver: cli::Driver,
    setup: cli::Setup,
    now: Millis,
    /// In the order of their prompts.
    labels: Vec<String>,
    prompts: Vec<cli::PromptId>,
    endings: Vec<Ending>,
}

impl Cli {
    pub(super) fn setup(host: &Profile, preempts: bool) -> cli::Setup {
        let flags = "--input-format=stream-json --output-format=stream-json --verbose --permission-prompt-tool=stdio";
        let mut argv: Vec<_> = flags.split(' ').map(str::to_owned).collect();
        if host.reads_partials {
            argv.push("--include-partial-messages".to_owned());
        }
        cli::Setup { preempts, ..cli::Setup::new(argv, 0) }
    }

    pub(super) fn start(setup: cli::Setup) -> Self {
        let mut agent = Self {
            driver: cli::Driver::of_model(setup.clone(), &cli::SessionsInMemory::new(), 0),
            setup,
            now: 0,
            labels: Vec::new(),
            prompts: Vec::new(),
            endings: Vec::new(),
        };
        agent.request(json!({ "subtype": "initialize", "rapidFollowupPreempt": true }));
        agent
    }

    fn take(&mut self, input: cli::Input<'_>) {
        for effect in self.driver.on(self.now, input) {
            match effect {
                cli::Effect::Fact(cli::Fact::Prompted(prompt, _)) => self.prompts.push(prompt),
                cli::Effect::Fact(cli::Fact::TurnEnded { prompts, outcome }) => {
                    let taken = self
                        .labels
                        .iter()
                        .zip(&self.prompts)
                        .filter(|(_, prompt)| prompts.contains(prompt));
                    self.endings.push((taken.map(|(label, _)| label.clone()).collect(), outcome));
                }
                _ => {}
            }
        }
    }

    fn write(&mut self, frames: impl IntoIterator<Item = Value>) {
        let lines: String = frames.into_iter().map(|frame| format!("{frame}\n")).collect();
        self.take(cli::Input::Stdin(lines.as_bytes()));
    }

    fn request(&mut self, request: Value) {
        self.write([json!({ "type": "control_request", "request_id": "r", "request": request })]);
    }
}

impl InMemoryAgent for Cli {
    fn situation(&self) -> Situation {
        self.driver.status().situation()
    }

    fn open_calls(&self) -> Vec<String> {
        self.driver.status().open_prompts().into_iter().map(|(call, _)| call.to_owned()).collect()
    }

    fn has_timer(&self) -> bool {
        self.driver.status().next_timer().is_some()
    }

    fn send(&mut self, labels: &[String]) {
        self.labels.extend_from_slice(labels);
        self.write(labels.iter().map(|label| {
            json!({ "type": "user", "uuid": label, "message": { "role": "user", "content": label } })
        }));
    }

    fn interrupt(&mut self) {
        self.request(json!({ "subtype": "interrupt" }));
    }

    fn answer(&mut self, call: &str, allows: bool) {
        let id = self
            .driver
            .status()
            .open_prompts()
            .into_iter()
            .find(|(open, _)| *open == call)
            .map(|(_, id)| id.clone());
        let verdict =
            json!({ "behavior": if allows { "allow" } else { "deny" }, "message": "No." });
        let response = json!({ "subtype": "success", "request_id": id, "response": verdict });
        self.write([json!({ "type": "control_response", "response": response })]);
    }

    fn feed(&mut self, step: Step) {
        self.take(cli::Input::Model(step));
    }

    fn wait(&mut self) -> Option<Millis> {
        let time = self.driver.status().next_timer()?.saturating_sub(self.now);
        self.now += time;
        self.take(cli::Input::Time);
        Some(time)
    }

    fn restart(&mut self, is_crash: bool) {
        self.take(if is_crash { cli::Input::Crash(1) } else { cli::Input::Signal(9) });
        *self = Self { endings: self.take_endings(), ..Self::start(self.setup.clone()) };
    }

    fn take_endings(&mut self) -> Vec<Ending> {
        std::mem::take(&mut self.endings)
    }
}

pub(super) struct Api {
    service: Service,
    /// The id of each message, and its label.
    labels: Vec<(String, String)>,
    endings: Vec<Ending>,
}

impl Api {
    pub(super) fn start() -> Self {
        let service = Service::new(service::Setup::default(), 0);
        Self { service, labels: Vec::new(), endings: Vec::new() }
    }

    fn session(&self) -> Option<&service::ServiceSession> {
        self.service.session(READY_SESSION)
    }

    fn take(&mut self, input: service::Input<'_>) {
        for output in self.service.on(0, input) {
            match output {
                service::Output::Reply(service::Reply::Json(_, body))
                    if body["data"][0]["type"] == "user.message" =>
                {
                    let [id, label] =
                        [&body["data"][0]["id"], &body["data"][0]["content"][0]["text"]];
                    self.labels.extend(
                        id.as_str().map(str::to_owned).zip(label.as_str().map(str::to_owned)),
                    );
                }
                service::Output::Fact(service::Fact::TurnEnded { messages, outcome }) => {
                    let taken = self.labels.iter().filter(|(id, _)| messages.contains(id));
                    self.endings.push((taken.map(|(_, label)| label.clone()).collect(), outcome));
                }
                _ => {}
            }
        }
    }

    fn post(&mut self, event: Value) {
        let headers = [("x-api-key", "k"), ("anthropic-version", "1"), ("anthropic-beta", BETA)];
        self.take(service::Input::Request(&service::Request {
            method: "POST".to_owned(),
            path: format!("/v1/sessions/{READY_SESSION}/events"),
            headers: headers.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
            body: Some(json!({ "events": [event] })),
            ..service::Request::default()
        }));
    }

    /// Puts a tool of the usual agent in the place of `$CUSTOM` or `$BUILTIN`.
    fn name_tools(&self, step: &mut Step) {
        let Step::Message(blocks) = step else { return };
        for block in blocks {
            let Content::Tool(call) = &mut block.content else { continue };
            if let Some(steps) = &mut call.reply {
                for step in steps.iter_mut() {
                    self.name_tools(step);
                }
                continue;
            }
            let family = if call.name == "$CUSTOM" { Family::Custom } else { Family::BuiltIn };
            let should_ask = call.asks != Default::default();
            let mut tools = self.session().into_iter().flat_map(|session| session.tools(false));
            let tool =
                tools.find(|tool| tool.family == family && tool.asks(should_ask) == should_ask);
            call.name = tool.map(|tool| tool.full_name()).unwrap_or_default();
        }
    }
}

impl InMemoryAgent for Api {
    fn situation(&self) -> Situation {
        self.session().map(service::ServiceSession::situation).unwrap_or_default()
    }

    fn open_calls(&self) -> Vec<String> {
        self.session()
            .into_iter()
            .flat_map(|session| session.open_calls())
            .map(str::to_owned)
            .collect()
    }

    fn has_timer(&self) -> bool {
        self.service.next_timer().is_some()
    }

    fn send(&mut self, labels: &[String]) {
        for label in labels {
            self.post(
                json!({ "type": "user.message", "content": [{ "type": "text", "text": label }] }),
            );
        }
    }

    fn interrupt(&mut self) {
        self.post(json!({ "type": "user.interrupt" }));
    }

    fn answer(&mut self, call: &str, allows: bool) {
        let result = if allows { "allow" } else { "deny" };
        self.post(if self.session().is_some_and(|session| session.awaits(call, false)) {
            json!({ "type": "user.custom_tool_result", "custom_tool_use_id": call })
        } else {
            json!({ "type": "user.tool_confirmation", "tool_use_id": call, "result": result })
        });
    }

    fn feed(&mut self, mut step: Step) {
        self.name_tools(&mut step);
        self.take(service::Input::Model(READY_SESSION, step));
    }

    fn wait(&mut self) -> Option<Millis> {
        let situation = self.situation();
        while self.has_timer() && self.situation() == situation {
            self.take(service::Input::FireTimer(READY_SESSION));
        }
        None
    }

    fn take_endings(&mut self) -> Vec<Ending> {
        std::mem::take(&mut self.endings)
    }
}
