//! One MCP server: its handshake, and the messages to it and from it.

use std::path::Path;

use serde_json::{Value, json};

use super::prefix;
use crate::agent::{
    Millis,
    cli::{
        Output, ServerOrder,
        catalogue::VERSION,
        outbox::Outbox,
        requests::{Answer, RequestId, Requests},
    },
};

const HANDSHAKE_TIMEOUT: Millis = 30_000;
const HANDSHAKE: [&str; 3] = ["initialize", "notifications/initialized", "tools/list"];

pub(super) struct Server {
    pub name: String,
    pub config: Value,
    pub link: Link,
    /// Its reply to `initialize`.
    pub greeting: Value,
    pub tools: Vec<Value>,
    /// It came from a flag, so `mcp_set_servers` does not remove it.
    pub is_fixed: bool,
    /// The number of its process, if it is on stdio and has been started.
    pub process: Option<usize>,
    next_id: u64,
    /// The ids of the requests that its process has yet to answer.
    awaited: Vec<u64>,
    /// Its own requests that have been put to the host, each with the server's id for it.
    elicitations: Vec<(RequestId, Value)>,
}

pub(super) enum Link {
    Due,
    Greeting { step: usize, request: RequestId, deadline: Millis },
    Connected,
    Failed,
    Disabled,
}

impl Server {
    pub(super) fn new(name: &str, config: Value, is_fixed: bool) -> Self {
        let is_fixed = is_fixed && config["type"] != "sdk";
        Self {
            name: name.into(),
            config,
            link: Link::Due,
            greeting: Value::Null,
            tools: Vec::new(),
            is_fixed,
            process: None,
            next_id: 0,
            awaited: Vec::new(),
            elicitations: Vec::new(),
        }
    }

    pub(super) fn is_in_host(&self) -> bool {
        self.config["type"] == "sdk"
    }

    pub(super) fn is_on_stdio(&self) -> bool {
        self.config["type"] == "stdio"
            || (self.config["type"].is_null() && self.config["url"].is_null())
    }

    /// Otherwise it only counts as connected.
    pub(super) fn is_real(&self) -> bool {
        self.is_in_host() || self.process.is_some()
    }

    pub(super) fn prefix(&self) -> String {
        prefix(&self.name)
    }

    fn request_id(&self, id: u64) -> RequestId {
        RequestId(format!("{:?}/{id}", self.process))
    }

    pub(super) fn awaited(&self) -> impl Iterator<Item = RequestId> {
        self.awaited
            .iter()
            .filter(|_| !matches!(self.link, Link::Failed))
            .map(|id| self.request_id(*id))
    }

    fn write(&self, mut message: Value, out: &mut Outbox) {
        message["jsonrpc"] = "2.0".into();
        if let Some(number) = self.process {
            out.push(Output::Server(ServerOrder::Write(number, message)));
        }
    }

    pub(super) fn send(
        &mut self,
        method: &str,
        params: Value,
        requests: &mut Requests,
        out: &mut Outbox,
    ) -> RequestId {
        let mut message = json!({ "jsonrpc": "2.0", "method": method });
        let id = self.next_id;
        if !params.is_null() {
            message["params"] = params;
        }
        let is_notification = method.starts_with("notifications/");
        if !is_notification {
            message["id"] = id.into();
            self.next_id = id + 1;
        }
        if self.is_in_host() {
            return requests.send(
                json!({ "subtype": "mcp_message", "server_name": self.name, "message": message }),
                out,
            );
        }
        self.write(message, out);
        if is_notification {
            requests.deliver(self.request_id(id), Answer::Success(Value::Null))
        } else {
            self.awaited.push(id)
        }
        self.request_id(id)
    }

    /// Takes a line from its process, or the end of its output.
    pub(super) fn take(
        &mut self,
        line: Option<&[u8]>,
        cwd: &Path,
        requests: &mut Requests,
        out: &mut Outbox,
    ) {
        let Some(line) = line else {
            for id in std::mem::take(&mut self.awaited) {
                requests.deliver(self.request_id(id), Answer::Error("Connection closed".into()));
            }
            if !matches!(self.link, Link::Disabled) {
                self.link = Link::Failed;
            }
            return;
        };
        let message: Value = serde_json::from_slice(line).unwrap_or_default();
        let (id, params) = (&message["id"], &message["params"]);
        match message["method"].as_str() {
            _ if id.is_null() => {}
            None => {
                let answered = self.awaited.extract_if(.., |awaited| *id == *awaited).next();
                if let Some(id) = answered {
                    requests.deliver(self.request_id(id), Answer::Success(json!({ "mcp_response": message })));
                }
            }
            Some("ping") => self.write(json!({ "id": id, "result": {} }), out),
            Some("roots/list") => self.write(json!({ "id": id, "result": { "roots": [{ "uri": format!("file://{}", cwd.display()) }] } }), out),
            Some("elicitation/create") => {
                let mut request = json!({ "subtype": "elicitation", "mcp_server_name": self.name, "mode": "form" });
                let keys = [("message", "message"), ("mode", "mode"), ("url", "url"), ("elicitationId", "elicitation_id"), ("requestedSchema", "requested_schema")];
                for (key, name) in keys.into_iter().filter(|(key, _)| !params[key].is_null()) {
                    request[name] = params[key].clone();
                }
                self.elicitations.push((requests.send(request, out), id.clone()));
            }
            Some(_) => self.write(json!({ "id": id, "error": { "code": -32601, "message": "Method not found" } }), out),
        }
    }

    pub(super) fn greet(&mut self, step: usize, requests: &mut Requests, out: &mut Outbox) -> Link {
        let params = match HANDSHAKE.get(step) {
            None => return Link::Connected,
            Some(&"tools/list") if self.greeting["capabilities"]["tools"].is_null() => {
                return Link::Connected;
            }
            Some(&"initialize") => {
                let capabilities = if self.is_in_host() {
                    json!({})
                } else {
                    json!({ "roots": {}, "elicitation": { "form": {}, "url": {} } })
                };
                json!({
                    "protocolVersion": "2025-11-25", "capabilities": capabilities,
                    "clientInfo": { "name": "claude-code", "version": VERSION },
                })
            }
            Some(_) => Value::Null,
        };
        let request = self.send(HANDSHAKE[step], params, requests, out);
        Link::Greeting { step, request, deadline: out.after(HANDSHAKE_TIMEOUT) }
    }

    /// Returns whether it moved.
    pub(super) fn step(&mut self, requests: &mut Requests, out: &mut Outbox) -> bool {
        for (request, id) in std::mem::take(&mut self.elicitations) {
            match requests.take(&request) {
                Some(Answer::Success(result)) => {
                    self.write(json!({ "id": id, "result": result }), out)
                }
                Some(_) => self.write(json!({ "id": id, "result": { "action": "cancel" } }), out),
                None => self.elicitations.push((request, id)),
            }
        }
        let &Link::Greeting { step, ref request, deadline } = &self.link else { return false };
        self.link = match requests.take(request) {
            Some(Answer::Success(mut answer)) if answer["mcp_response"]["error"].is_null() => {
                let result =
                    answer.pointer_mut("/mcp_response/result").map(Value::take).unwrap_or_default();
                match HANDSHAKE[step] {
                    "initialize" => self.greeting = result,
                    _ => self.tools = result["tools"].as_array().cloned().unwrap_or_default(),
                }
                self.greet(step + 1, requests, out)
            }
            // Nothing hangs on the reply to a notification.
            Some(_) if step == 1 => self.greet(step + 1, requests, out),
            Some(_) => Link::Failed,
            None if out.now >= deadline => {
                requests.cancel(request, out);
                Link::Failed
            }
            None => return false,
        };
        true
    }

    pub(super) fn stop(&self, out: &mut Outbox) {
        if let Some(number) = self.process {
            out.push(Output::Server(ServerOrder::Stop(number)));
        }
    }

    pub(super) fn status(&self) -> &'static str {
        match self.link {
            Link::Due | Link::Greeting { .. } => "pending",
            Link::Connected => "connected",
            Link::Failed => "failed",
            Link::Disabled => "disabled",
        }
    }
}
