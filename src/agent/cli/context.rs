//! What turns, threads and calls share.

use serde_json::{Value, json};

use super::{
    Conversation, Output, Setup,
    catalogue::{self, AGENTS, CAPABILITIES, COMMANDS, VERSION},
    hooks::{HookRun, Hooks, Verdict},
    launch::{Launch, Options},
    mcp::Servers,
    outbox::Outbox,
    permissions::{Mode, Permissions},
    requests::Requests,
    tasks::Tasks,
    usage::Usage,
};
use crate::{agent::model::STRUCTURED_OUTPUT, wire::json::fill};

pub(super) struct Context {
    pub setup: Setup,
    pub options: Options,
    pub out: Outbox,
    pub requests: Requests,
    pub hooks: Hooks,
    pub permissions: Permissions,
    pub servers: Servers,
    pub tasks: Tasks,
    pub usage: Usage,
    pub conversation: Conversation,
    /// The prompts that this process has put to the model, since the last `/clear`.
    pub prompts: Vec<String>,
    pub cleared: usize,
    /// The calls that were refused since the last result.
    pub denials: Vec<Value>,
    /// A turn was preempted, and the conversation has not moved on since.
    pub is_in_burst: bool,
}

impl Context {
    pub(super) fn new(setup: Setup, out: Outbox) -> Self {
        Self {
            setup,
            options: Options::default(),
            out,
            requests: Requests::default(),
            hooks: Hooks::default(),
            permissions: Permissions::default(),
            servers: Servers::default(),
            tasks: Tasks::default(),
            usage: Usage::default(),
            conversation: Conversation::default(),
            prompts: Vec::new(),
            cleared: 0,
            denials: Vec::new(),
            is_in_burst: false,
        }
    }

    pub(super) fn adopt(&mut self, Launch { flags, options, mode, servers, conversation }: Launch) {
        (self.options, self.conversation) = (options, conversation);
        let settings = Value::from(std::mem::take(&mut self.options.settings));
        let default_mode = settings["permissions"]["defaultMode"].as_str().and_then(Mode::named);
        self.permissions = Permissions::new(&flags, mode.or(default_mode));
        self.options.model = catalogue::model("");
        self.apply_settings(&settings);
        let model =
            flags.value("--model").or(self.setup.env.get("ANTHROPIC_MODEL").map(|own| &**own));
        model.into_iter().for_each(|model| self.options.model = catalogue::model(model));
        servers.into_iter().for_each(|(name, config)| _ = self.servers.add(&name, config, true));
        self.hooks.reports_shell_hooks = flags.has("--include-hook-events");
        let source = if self.options.resumed.is_some() { "resume" } else { "startup" };
        self.hooks.report_shell_hooks("SessionStart", source, &mut self.out);
    }

    pub(super) fn apply_settings(&mut self, settings: &Value) {
        self.options.settings.extend(settings.as_object().cloned().unwrap_or_default());
        self.permissions.adopt(&settings["permissions"]);
        self.hooks.shell = self.options.settings.get("hooks").cloned().unwrap_or_default();
        settings["model"]
            .as_str()
            .into_iter()
            .for_each(|own| self.options.model = catalogue::model(own));
    }

    pub(super) fn save(&mut self) {
        self.conversation.updated = self.out.now;
        if self.options.persists {
            self.out.push(Output::Save(self.conversation.clone()));
        }
    }

    pub(super) fn is_over_budget(&self) -> bool {
        self.options.budget.is_some_and(|budget| self.usage.cost() >= budget)
    }

    /// Replaces the conversation with a summary, which comes as a `user` frame with a bare string.
    pub(super) fn compact(&mut self, trigger: &str, summary: &str) {
        let metadata = json!({ "trigger": trigger, "pre_tokens": self.usage.context() });
        self.out.system("compact_boundary", json!({ "compact_metadata": metadata }));
        self.usage.compact(summary);
        self.out.frame(json!({ "type": "user", "message": { "role": "user", "content": summary }, "isSynthetic": true }));
    }

    /// Tells the host, if the mode is no longer what it was.
    pub(super) fn announce_mode(&mut self, before: Mode) {
        if self.permissions.mode != before {
            self.out.system(
                "status",
                json!({ "status": null, "permissionMode": self.permissions.mode }),
            );
        }
    }

    pub(super) fn start_hooks(
        &mut self,
        event: &'static str,
        subject: &str,
        fields: Value,
    ) -> HookRun {
        let (session, cwd) = (self.out.session_id.clone(), self.setup.cwd.to_string_lossy());
        let input = || {
            let mut input = json!({
                "session_id": session, "transcript_path": "/dev/null", "cwd": cwd,
                "permission_mode": self.permissions.mode, "hook_event_name": event,
            });
            fill(&mut input, fields.clone());
            input
        };
        self.hooks.start((event, subject), input, &mut self.requests, &mut self.out)
    }

    pub(super) fn poll_hooks(&mut self, run: &mut HookRun) -> Option<Verdict> {
        run.poll(&mut self.requests, &mut self.out)
    }

    pub(super) fn cancel_hooks(&mut self, run: &mut HookRun) -> bool {
        run.cancel(&mut self.requests, &mut self.out)
    }

    pub(super) fn agents(&self) -> impl Iterator<Item = (&str, &str)> {
        let own = self.options.agents.iter();
        let own =
            own.map(|(name, agent)| (&**name, agent["description"].as_str().unwrap_or_default()));
        AGENTS.into_iter().chain(own)
    }

    pub(super) fn output_style(&self) -> &str {
        self.options.settings.get("outputStyle").and_then(Value::as_str).unwrap_or("default")
    }

    /// The fields of `system/init`.
    pub(super) fn init(&self) -> Value {
        let built_in = self.permissions.built_in_tools();
        let built_in = built_in.chain(self.options.schema.as_ref().map(|_| STRUCTURED_OUTPUT));
        let served = self
            .servers
            .tools()
            .map(|(name, _)| name)
            .filter(|name| self.permissions.has_tool(name));
        let commands = COMMANDS.iter().filter(|_| self.options.has_slash_commands);
        json!({
            "cwd": self.setup.cwd.to_string_lossy(),
            "tools": built_in.map(String::from).chain(served).collect::<Value>(),
            "mcp_servers": self.servers.statuses(),
            "model": self.options.model,
            "permissionMode": self.permissions.mode,
            "slash_commands": commands.map(|(name, _)| *name).collect::<Value>(),
            "apiKeySource": "ANTHROPIC_API_KEY",
            "claude_code_version": VERSION,
            "output_style": self.output_style(),
            "agents": self.agents().map(|(name, _)| name).collect::<Value>(),
            "skills": [],
            "plugins": [],
            "capabilities": CAPABILITIES,
            "additional_directories": self.options.directories,
            "fast_mode_state": "off",
        })
    }
}
