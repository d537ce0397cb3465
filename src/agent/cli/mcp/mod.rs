//! MCP servers. One that lives in the host is reached by `mcp_message` requests, and one on stdio is
//! started. Any other counts as connected, and is never contacted.

mod server;

use std::path::Path;

use serde_json::{Map, Value, json};

use self::server::{Link, Server};
use super::{
    Output, ServerOrder,
    outbox::Outbox,
    requests::{Answer, RequestId, Requests},
};
use crate::{agent::Millis, wire::json::strings};

/// What the names of a server's tools begin with.
pub(super) fn prefix(server: &str) -> String {
    format!("mcp__{}__", server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"))
}

#[derive(Default)]
pub(super) struct Servers {
    all: Vec<Server>,
    /// The host has written, so it is ready to be asked.
    pub host_is_there: bool,
    /// Replies that wait until every handshake is over: a request's id and the payload.
    owed: Vec<(Value, Value)>,
    /// The host's requests that have been passed on to a server, each with the host's id for it.
    passed_on: Vec<(RequestId, Value)>,
    pub starts_processes: bool,
    started: usize,
}

impl Servers {
    /// Returns whether it is new.
    pub(super) fn add(&mut self, name: &str, config: Value, is_fixed: bool) -> bool {
        let is_new = !self.has(name);
        if is_new {
            self.all.push(Server::new(name, config, is_fixed));
        }
        is_new
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.all.iter().any(|server| server.name == name)
    }

    pub(super) fn take(
        &mut self,
        process: usize,
        line: Option<&[u8]>,
        cwd: &Path,
        requests: &mut Requests,
        out: &mut Outbox,
    ) {
        if let Some(server) = self.all.iter_mut().find(|server| server.process == Some(process)) {
            server.take(line, cwd, requests, out);
        }
    }

    pub(super) fn step(&mut self, requests: &mut Requests, out: &mut Outbox) -> bool {
        let mut moved = false;
        for server in &mut self.all {
            if matches!(server.link, Link::Due) && (self.host_is_there || !server.is_in_host()) {
                if self.starts_processes && server.is_on_stdio() {
                    server.stop(out);
                    server.process = Some(self.started);
                    self.started += 1;
                    out.push(Output::Server(ServerOrder::Start(
                        self.started - 1,
                        server.config.clone(),
                    )));
                }
                server.link =
                    if server.is_real() { server.greet(0, requests, out) } else { Link::Connected };
                moved = true;
            }
            moved |= server.step(requests, out);
        }
        self.passed_on.retain(|(request, id)| {
            let Some(answer) = requests.take(request) else { return true };
            out.reply(id, result_in(answer));
            false
        });
        if self.are_ready() {
            for (id, mut payload) in self.owed.drain(..) {
                let is_new = |server: &&Server| strings(&payload["added"]).contains(&&*server.name);
                let failed = self
                    .all
                    .iter()
                    .filter(is_new)
                    .filter(|server| matches!(server.link, Link::Failed));
                payload["errors"] =
                    failed.map(|server| (server.name.clone(), "Connection failed")).collect();
                out.reply(&id, Ok(payload));
            }
        }
        moved
    }

    pub(super) fn owe_a_reply(&self) -> bool {
        !self.owed.is_empty() || !self.passed_on.is_empty()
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
            self.all.extract_if(.., |server| !server.is_fixed && !wanted.contains_key(&server.name))
        {
            if let Link::Greeting { request, .. } = &server.link {
                requests.cancel(request, out);
            }
            server.stop(out);
            removed.push(server.name);
        }
        let added = wanted.iter().filter(|(name, config)| self.add(name, (*config).clone(), false));
        let added: Vec<_> = added.map(|(name, _)| name).collect();
        self.owed.push((id.clone(), json!({ "added": added, "removed": removed })));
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

    pub(super) fn tools_in_host(&self) -> impl Iterator<Item = (String, &Value)> {
        self.tools().filter(|(name, _)| {
            self.all.iter().any(|server| server.is_in_host() && name.starts_with(&server.prefix()))
        })
    }

    /// The requests that the servers' processes have yet to answer.
    pub(super) fn awaited(&self) -> impl Iterator<Item = RequestId> {
        self.all.iter().flat_map(Server::awaited)
    }

    /// Whether the tool would be a server's, but that server does not offer it.
    pub(super) fn lack(&self, tool: &str) -> bool {
        self.all.iter().any(|server| server.is_real() && tool.starts_with(&server.prefix()))
            && self.tools().all(|(name, _)| name != tool)
    }

    /// Whether the tool would be that of a server which is never contacted.
    pub(super) fn is_out_of_reach(&self, tool: &str) -> bool {
        self.all.iter().any(|server| !server.is_real() && tool.starts_with(&server.prefix()))
    }

    /// Calls the tool, if a server offers it.
    pub(super) fn call(
        &mut self,
        tool: &str,
        arguments: &Value,
        requests: &mut Requests,
        out: &mut Outbox,
    ) -> Option<RequestId> {
        self.tools().find(|(name, _)| name == tool)?;
        let server = self
            .all
            .iter_mut()
            .find(|server| server.is_real() && tool.starts_with(&server.prefix()))?;
        let params =
            json!({ "name": tool.strip_prefix(&server.prefix())?, "arguments": arguments });
        Some(server.send("tools/call", params, requests, out))
    }

    /// Passes `mcp_call` or `mcp_read_resource` on to a server that runs, and returns whether there is one.
    pub(super) fn pass_on(
        &mut self,
        id: &Value,
        request: &Value,
        requests: &mut Requests,
        out: &mut Outbox,
    ) -> bool {
        let tool = request["tool"].as_str().unwrap_or_default();
        let is_meant = |server: &&mut Server| {
            request["serverName"] == server.name || tool.starts_with(&server.prefix())
        };
        let mut running = self
            .all
            .iter_mut()
            .filter(|server| server.process.is_some() && matches!(server.link, Link::Connected));
        let Some(server) = running.find(is_meant) else { return false };
        let sent = match tool.strip_prefix(&server.prefix()) {
            Some(name) => server.send("tools/call", json!({ "name": name, "arguments": request.get("arguments").unwrap_or(&json!({})) }), requests, out),
            None => server.send("resources/read", json!({ "uri": request["uri"] }), requests, out),
        };
        self.passed_on.push((sent, id.clone()));
        true
    }

    /// Whether the host may use a server through the agent, which it may not do with its own.
    /// `chosen` is given each one's name and the prefix of its tools.
    pub(super) fn reach(&self, chosen: impl Fn(&str, &str) -> bool) -> Result<(), String> {
        let mut others = self
            .all
            .iter()
            .filter(|server| !server.is_in_host() && matches!(server.link, Link::Connected));
        others
            .any(|server| chosen(&server.name, &server.prefix()))
            .then_some(())
            .ok_or("No such MCP server is connected".into())
    }

    pub(super) fn statuses(&self) -> Value {
        self.all
            .iter()
            .map(|server| json!({ "name": server.name, "status": server.status() }))
            .collect()
    }

    pub(super) fn details(&self) -> Value {
        let entry = |server: &Server| {
            let tools: Value =
                server.tools.iter().map(|tool| json!({ "name": tool["name"] })).collect();
            let info = server.greeting.get("serverInfo").cloned();
            let info = info.unwrap_or_else(|| json!({ "name": server.name, "version": "0.0.0" }));
            json!({
                "name": server.name, "status": server.status(), "serverInfo": info, "config": server.config,
                "scope": "dynamic", "tools": tools,
            })
        };
        self.all.iter().map(entry).collect()
    }
}

fn result_in(answer: Answer) -> Result<Value, String> {
    match answer {
        Answer::Success(answer) => match answer["mcp_response"]["error"]["message"].as_str() {
            Some(error) => Err(error.to_owned()),
            None => Ok(answer["mcp_response"]["result"].clone()),
        },
        Answer::Error(error) => Err(error),
        Answer::Closed => Err("Connection closed".to_owned()),
    }
}
