//! MCP servers. One that lives in the host is reached by `mcp_message` requests. Any other counts as
//! connected, and is never started.

use serde_json::{Map, Value, json};

use super::{
    catalogue::VERSION,
    outbox::Outbox,
    requests::{Answer, RequestId, Requests},
};
use crate::agent::Millis;

const HANDSHAKE_TIMEOUT: Millis = 30_000;
const HANDSHAKE: [&str; 3] = ["initialize", "notifications/initialized", "tools/list"];

#[derive(Default)]
pub(super) struct Servers {
    all: Vec<Server>,
    /// The host has written, so it is ready to be asked.
    pub host_is_there: bool,
    /// Replies that wait until every handshake is over: a request's id and the payload.
    owed: Vec<(Value, Value)>,
}

struct Server {
    name: String,
    config: Value,
    link: Link,
    /// Its reply to `initialize`.
    greeting: Value,
    tools: Vec<Value>,
    next_id: u64,
    /// It came from a flag, so `mcp_set_servers` does not remove it.
    is_fixed: bool,
}

enum Link {
    Due,
    Greeting { step: usize, request: RequestId, deadline: Millis },
    Connected,
    Failed,
    Disabled,
}

impl Server {
    fn is_in_host(&self) -> bool {
        self.config["type"] == "sdk"
    }

    fn prefix(&self) -> String {
        format!(
            "mcp__{}__",
            self.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
        )
    }

    fn send(
        &mut self,
        method: &str,
        params: Value,
        requests: &mut Requests,
        out: &mut Outbox,
    ) -> RequestId {
        let mut message = json!({ "jsonrpc": "2.0", "method": method });
        if !params.is_null() {
            message["params"] = params;
        }
        if !method.starts_with("notifications/") {
            (message["id"], self.next_id) = (self.next_id.into(), self.next_id + 1);
        }
        requests.send(
            json!({ "subtype": "mcp_message", "server_name": self.name, "message": message }),
            out,
        )
    }

    fn greet(&mut self, step: usize, requests: &mut Requests, out: &mut Outbox) -> Link {
        let params = match HANDSHAKE.get(step) {
            None => return Link::Connected,
            Some(&"tools/list") if self.greeting["capabilities"]["tools"].is_null() => {
                return Link::Connected;
            }
            Some(&"initialize") => json!({
                "protocolVersion": "2025-11-25", "capabilities": {},
                "clientInfo": { "name": "claude-code", "version": VERSION },
            }),
            Some(_) => Value::Null,
        };
        let request = self.send(HANDSHAKE[step], params, requests, out);
        Link::Greeting { step, request, deadline: out.after(HANDSHAKE_TIMEOUT) }
    }

    fn step(&mut self, host_is_there: bool, requests: &mut Requests, out: &mut Outbox) -> bool {
        self.link = match &self.link {
            Link::Due if !self.is_in_host() => Link::Connected,
            Link::Due if host_is_there => self.greet(0, requests, out),
            &Link::Greeting { step, ref request, deadline } => match requests.take(request) {
                Some(Answer::Success(mut answer)) if answer["mcp_response"]["error"].is_null() => {
                    let result = answer
                        .pointer_mut("/mcp_response/result")
                        .map(Value::take)
                        .unwrap_or_default();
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
            },
            _ => return false,
        };
        true
    }

    fn status(&self) -> &'static str {
        match self.link {
            Link::Due | Link::Greeting { .. } => "pending",
            Link::Connected => "connected",
            Link::Failed => "failed",
            Link::Disabled => "disabled",
        }
    }
}

impl Servers {
    /// Returns whether it is new.
    pub(super) fn add(&mut self, name: &str, config: Value, is_fixed: bool) -> bool {
        let is_new = self.all.iter().all(|server| server.name != name);
        let (name, link, greeting, tools) = (name.into(), Link::Due, Value::Null, Vec::new());
        let is_fixed = is_fixed && config["type"] != "sdk";
        self.all.extend(is_new.then_some(Server {
            name,
            config,
            link,
            greeting,
            tools,
            next_id: 0,
            is_fixed,
        }));
        is_new
    }

    pub(super) fn step(&mut self, requests: &mut Requests, out: &mut Outbox) -> bool {
        let is_there = self.host_is_there;
        let moved =
            self.all.iter_mut().fold(false, |any, own| own.step(is_there, requests, out) | any);
        if self.are_ready() {
            self.owed.drain(..).for_each(|(id, payload)| out.reply(&id, Ok(payload)));
        }
        moved
    }

    pub(super) fn are_ready(&self) -> bool {
        self.all.iter().all(|server| server.status() != "pending")
    }

    pub(super) fn next_timer(&self) -> Option<Millis> {
        let deadline = |server: &Server| match server.link {
            Link::Greeting { deadline, .. } => Some(deadline),
            _ => None,
        };
        self.all.iter().filter_map(deadline).min()
    }

    /// `mcp_set_servers`, which is answered when the new ones have connected.
    pub(super) fn replace(
        &mut self,
        id: &Value,
        wanted: &Map<String, Value>,
        requests: &mut Requests,
        out: &mut Outbox,
    ) {
        let mut removed = Vec::new();
        for server in
            self.all.extract_if(.., |own| !own.is_fixed && !wanted.contains_key(&own.name))
        {
            if let Link::Greeting { request, .. } = &server.link {
                requests.cancel(request, out);
            }
            removed.push(server.name);
        }
        let added = wanted.iter().filter(|(name, config)| self.add(name, (*config).clone(), false));
        let added: Vec<_> = added.map(|(name, _)| name).collect();
        self.owed.push((id.clone(), json!({ "added": added, "removed": removed, "errors": {} })));
    }

    /// Disables a server, or connects to one that is not connected.
    pub(super) fn switch(&mut self, name: &str, is_enabled: bool) -> Result<(), String> {
        let server = self.all.iter_mut().find(|server| server.name == name);
        let server = server.ok_or_else(|| format!("Server not found: {name}"))?;
        match server.link {
            Link::Failed | Link::Disabled if is_enabled => server.link = Link::Due,
            Link::Connected | Link::Failed if !is_enabled => server.link = Link::Disabled,
            _ => {}
        }
        Ok(())
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = (String, &Value)> {
        let connected = self.all.iter().filter(|server| matches!(server.link, Link::Connected));
        connected.flat_map(|server| {
            let name = |tool: &Value| server.prefix() + tool["name"].as_str().unwrap_or_default();
            server.tools.iter().map(move |tool| (name(tool), tool))
        })
    }

    /// Whether the tool would be one of the host's, but the host does not offer it.
    pub(super) fn lack(&self, tool: &str) -> bool {
        self.all.iter().any(|server| server.is_in_host() && tool.starts_with(&server.prefix()))
            && self.tools().all(|(name, _)| name != tool)
    }

    /// Calls the tool, if it is one of the host's.
    pub(super) fn call(
        &mut self,
        tool: &str,
        arguments: &Value,
        requests: &mut Requests,
        out: &mut Outbox,
    ) -> Option<RequestId> {
        let server =
            self.all.iter_mut().find(|own| own.is_in_host() && tool.starts_with(&own.prefix()))?;
        let params =
            json!({ "name": tool.strip_prefix(&server.prefix())?, "arguments": arguments });
        Some(server.send("tools/call", params, requests, out))
    }

    /// Whether the host may use a server through the agent, which it may not do with its own.
    /// `chosen` is given each one's name and the prefix of its tools.
    pub(super) fn reach(&self, chosen: impl Fn(&str, &str) -> bool) -> Result<(), String> {
        let mut others =
            self.all.iter().filter(|own| !own.is_in_host() && matches!(own.link, Link::Connected));
        others
            .any(|own| chosen(&own.name, &own.prefix()))
            .then_some(())
            .ok_or("No such MCP server is connected".into())
    }

    pub(super) fn statuses(&self) -> Value {
        self.all.iter().map(|own| json!({ "name": own.name, "status": own.status() })).collect()
    }

    pub(super) fn details(&self) -> Value {
        let entry = |own: &Server| {
            let tools: Value =
                own.tools.iter().map(|tool| json!({ "name": tool["name"] })).collect();
            let info = own.greeting.get("serverInfo").cloned();
            let info = info.unwrap_or_else(|| json!({ "name": own.name, "version": "0.0.0" }));
            json!({
                "name": own.name, "status": own.status(), "serverInfo": info, "config": own.config,
                "scope": "dynamic", "tools": tools,
            })
        };
        self.all.iter().map(entry).collect()
    }
}
