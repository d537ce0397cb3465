//! The verbs of a dialogue with the Managed Agents service.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::{Page, Played, Player, first_word, json, steps};
use crate::{
    agent::{
        Millis,
        model::Step,
        service::{
            Input, Kind, Output, READY_SESSION, Reply, Request, Service, ServiceSession, Setup,
            Upload,
        },
    },
    wire::managed_agents::route::BETA,
};

const HEADERS: [(&str, &str); 3] =
    [("x-api-key", "key"), ("anthropic-version", "2023-06-01"), ("anthropic-beta", BETA)];

pub(super) struct Client {
    service: Service,
    steps: VecDeque<Step>,
    now: Millis,
    streams: usize,
    /// What the next request has beyond its line.
    next: Request,
}

impl Default for Client {
    fn default() -> Self {
        Self::new(Setup::default())
    }
}

impl Client {
    fn new(setup: Setup) -> Self {
        Self {
            service: Service::new(setup, 0),
            steps: VecDeque::new(),
            now: 0,
            streams: 0,
            next: Request::default(),
        }
    }

    /// The verbs that name no session are about the latest.
    fn session(&self) -> Result<&ServiceSession, &'static str> {
        self.service.sessions().last().ok_or("there is no session")
    }

    fn request(&mut self, method: &str, line: &str, page: &mut Page) -> Played {
        let (path, body) = first_word(line);
        let session = format!("sessions/{}", self.session()?.id);
        let path = path.strip_prefix('.').map_or(path.to_owned(), |below| session + below);
        let mut request = std::mem::take(&mut self.next);
        for (name, value) in HEADERS {
            if request.headers.iter().all(|(header, _)| header != name) {
                request.headers.push((name.into(), value.into()));
            }
        }
        request.method = method.into();
        request.path = format!("/v1/{path}");
        request.id = self.streams + 1;
        request.body = json(body).ok();
        self.feed(Input::Request(&request), page)
    }

    fn send(&mut self, events: Vec<Value>, page: &mut Page) -> Played {
        self.request("POST", &format!("./events {}", json!({ "events": events })), page)
    }

    fn feed(&mut self, input: Input<'_>, page: &mut Page) -> Played {
        for output in self.service.on(self.now, input) {
            match output {
                Output::Reply(Reply::Json(status, body)) => page.frame(&format!("{status} "), body),
                Output::Reply(Reply::File(bytes)) => page.note(String::from_utf8(bytes)?),
                Output::Reply(Reply::Stream) => self.streams += 1,
                Output::Reply(Reply::Lost) => page.note("the connection is cut"),
                Output::Streamed { stream: 1, event } => page.frame("", event),
                Output::Streamed { stream, event } => page.frame(&format!("{stream}> "), event),
                Output::StreamEnded(stream) => page.note(format!("stream {stream} ends")),
                Output::Logged { .. } => {}
                Output::Fact(fact) => page.note(format!("fact: {fact:?}")),
                Output::Gap(route) => page.note(format!("gap: {route}")),
            }
        }
        let id = self.session()?.id.clone();
        let is_asked = self.session()?.model_request().is_some();
        match self.steps.pop_front_if(|_| is_asked) {
            Some(step) => self.feed(Input::Model(&id, step), page),
            None => Ok(()),
        }
    }

    fn start(&mut self, line: &str, page: &mut Page) -> Played {
        let has = |word| line.split(' ').any(|other| other == word);
        *self = Self::new(Setup {
            seed: 0,
            is_logged_out: false,
            agent: line.find('{').map(|start| json(&line[start..])).transpose()?,
            is_self_hosted: has("self-hosted"),
            has_workflows: has("workflows"),
            kind: if has("playback") { Kind::Playback } else { Kind::Model },
        });
        page.forget_ids();
        if has("async") {
            self.service.set_async_tools(true);
        }
        let stream = format!("sessions/{READY_SESSION}/events/stream");
        if has("unheard") { Ok(()) } else { self.request("GET", &stream, page) }
    }

    fn state(&self, calls: &str, page: &mut Page) -> Played {
        let session = self.session()?;
        let holds = [
            ("heard", session.is_heard()),
            ("self-hosted", session.is_self_hosted()),
            ("timer", self.service.next_timer().is_some()),
        ];
        page.situation(session.situation(), session.model_request(), &holds);
        for call in calls.split_whitespace() {
            let verdict = session.awaits(call, true);
            let result = session.awaits(call, false);
            page.note(format!(
                "{call}: made={} verdict={verdict} result={result}",
                session.has_call(call)
            ));
        }
        Ok(())
    }
}

fn event(line: &str) -> serde_json::Result<Value> {
    let (verb, rest) = first_word(line);
    let content = json!([{ "type": "text", "text": rest }]);
    Ok(match verb {
        "say" => json!({ "type": "user.message", "content": content }),
        "tell" => json!({ "type": "system.message", "content": content }),
        "allow" | "deny" => {
            json!({ "type": "user.tool_confirmation", "tool_use_id": rest, "result": verb })
        }
        "result" => json!({ "type": "user.custom_tool_result", "custom_tool_use_id": rest }),
        "ran" => json!({ "type": "user.tool_result", "tool_use_id": rest }),
        "interrupt" => {
            json!({ "type": "user.interrupt", "session_thread_id": (!rest.is_empty()).then_some(rest) })
        }
        "define" => {
            let rubric = json!({ "type": "text", "content": "Short." });
            let mut outcome = json!({ "type": "user.define_outcome", "description": "Sum up.", "rubric": rubric });
            crate::wire::json::fill(&mut outcome, json(rest)?);
            outcome
        }
        _ => serde_json::from_str(line.strip_prefix("send ").unwrap_or(line))?,
    })
}

impl Player for Client {
    fn play(&mut self, verb: &str, rest: &str, page: &mut Page) -> Played {
        let id = self.session()?.id.clone();
        let (name, value) = first_word(rest);
        match verb {
            "$" => self.start(rest, page)?,
            "state" => self.state(rest, page)?,
            "GET" | "POST" | "DELETE" => self.request(verb, rest, page)?,
            "header" => self.next.headers.push((name.into(), value.into())),
            "upload" => {
                let content = value.replace("\\n", "\n").into();
                self.next.uploads.push(Upload { filename: name.into(), media_type: None, content });
            }
            "model" => {
                self.steps.extend(steps(rest)?);
                self.feed(Input::Time, page)?;
            }
            "wait" => {
                let due = self.service.next_timer().ok_or("nothing is due")?;
                page.note(format!("after {} ms", due - self.now));
                self.now = due;
                self.feed(Input::Time, page)?;
            }
            "fire-timer" => self.feed(Input::FireTimer(&id), page)?,
            "close" => self.feed(Input::Closed(rest.parse()?), page)?,
            "literal" => self.feed(Input::Literal(&id, json(rest)?), page)?,
            "forget-polls" => {
                self.service.forget_listeners(None);
            }
            "lag" => self.service.quirks().lags.push(serde_json::from_value(rest.into())?),
            "failure" => self.service.quirks().failures.push(serde_json::from_str(rest)?),
            "page-size" => self.service.quirks().page_size = Some(rest.parse()?),
            _ => {
                let events =
                    format!("{verb} {rest}").split(" & ").map(event).collect::<Result<_, _>>()?;
                self.send(events, page)?;
            }
        }
        Ok(())
    }
}
