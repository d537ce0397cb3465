//! What turns, threads and calls share.

use serde_json::{Value, json};

use super::{
    Setup,
    catalogue::{self, AGENTS, CAPABILITIES, COMMANDS},
    checkpoints::Checkpoints,
    hooks::{HookRun, Hooks, Verdict},
    launch::{Launch, Options},
    mcp::Servers,
    outbox::Outbox,
    permissions::{Mode, Permissions},
    requests::Requests,
    tasks::Tasks,
    usage::Usage,
};
use crate::{
    agent::{Millis, model::STRUCTURED_OUTPUT},
    wire::json::fill,
};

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
    pub checkpoints: Checkpoints,
    /// Hooks that are only told of something. The turn waits for them, and heeds no answer.
    notified: Vec<HookRun>,
    /// Why the process is about to exit.
    pub fatal_error: Option<String>,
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
            checkpoints: Checkpoints::default(),
            notified: Vec::new(),
            fatal_error: None,
            prompts: Vec::new(),
            cleared: 0,
            denials: Vec::new(),
            is_in_burst: false,
        }
    }

    pub(super) fn adopt(&mut self, Launch { flags, options, mode, servers, layers }: Launch) {
        self.options = options;
        let default_mode = |(_, settings): &(_, Value)| {
            settings["permissions"]["defaultMode"].as_str().and_then(Mode::named)
        };
        self.permissions =
            Permissions::new(&flags, mode.or(layers.iter().rev().find_map(default_mode)));
        self.options.model = catalogue::model("");
        for (source, settings) in layers.iter() {
            self.apply_settings(settings, source);
        }
        self.servers.starts_processes = self.setup.starts_servers;
        self.checkpoints.are_kept = self.setup.is_on("CLAUDE_CODE_ENABLE_SDK_FILE_CHECKPOINTING");
        let model =
            flags.value("--model").or(self.setup.env.get("ANTHROPIC_MODEL").map(|name| &**name));
        if let Some(model) = model {
            self.options.model = catalogue::model(model);
        }
        for (name, config) in servers {
            self.servers.add(&name, config, true);
        }
        self.hooks.reports_shell_hooks = flags.has("--include-hook-events");
        let source = if self.options.is_resumed { "resume" } else { "startup" };
        self.hooks.report_shell_hooks("SessionStart", source, &mut self.out);
    }

    pub(super) fn apply_settings(&mut self, settings: &Value, source: &'static str) {
        self.options.settings.extend(settings.as_object().cloned().unwrap_or_default());
        self.permissions.adopt(&settings["permissions"], source);
        let folders = crate::wire::json::strings(&settings["permissions"]["additionalDirectories"]);
        self.options.directories.extend(folders.into_iter().map(String::from));
        self.hooks.shell = self.options.settings.get("hooks").cloned().unwrap_or_default();
        if let Some(name) = settings["model"].as_str() {
            self.options.model = catalogue::model(name);
        }
    }

    pub(super) fn is_over_budget(&self) -> bool {
        self.options.budget.is_some_and(|budget| self.usage.cost() >= budget)
    }

    pub(super) fn begin_compaction(&mut self, trigger: &str, summary: &str) {
        self.out.system("status", json!({ "status": "compacting" }));
        self.notify_hooks(
            "PreCompact",
            trigger,
            json!({ "trigger": trigger, "custom_instructions": null }),
        );
        self.notify_hooks("SessionStart", "compact", json!({ "source": "compact" }));
        self.notify_hooks(
            "PostCompact",
            trigger,
            json!({ "trigger": trigger, "compact_summary": summary }),
        );
        self.out.system("status", json!({ "status": null, "compact_result": "success" }));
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

    pub(super) fn start_hooks(&mut self, event: &str, subject: &str, fields: Value) -> HookRun {
        let session = self.out.session_id.clone();
        let cwd = self.setup.cwd.to_string_lossy();
        let transcript = self.out.transcript.path(None);
        let input = || {
            let mut input = json!({
                "session_id": session, "transcript_path": transcript.to_string_lossy(), "cwd": cwd,
                "permission_mode": self.permissions.mode, "hook_event_name": event,
            });
            fill(&mut input, fields.clone());
            input
        };
        self.hooks.start((event, subject), input, &mut self.requests, &mut self.out)
    }

    pub(super) fn notify_hooks(&mut self, event: &str, subject: &str, fields: Value) {
        let run = self.start_hooks(event, subject, fields);
        if run.next_timer().is_some() {
            self.notified.push(run);
        }
    }

    /// Returns whether any have finished.
    pub(super) fn poll_notified_hooks(&mut self) -> bool {
        self.notified
            .extract_if(.., |run| run.poll(&mut self.requests, &mut self.out).is_some())
            .count()
            > 0
    }

    pub(super) fn awaits_hooks(&mut self, is_stopping: bool) -> bool {
        for mut run in self.notified.extract_if(.., |_| is_stopping) {
            run.cancel(&mut self.requests, &mut self.out);
        }
        !self.notified.is_empty()
    }

    pub(super) fn next_timer(&self) -> Option<Millis> {
        self.notified.iter().filter_map(HookRun::next_timer).min()
    }

    pub(super) fn poll_hooks(&mut self, run: &mut HookRun) -> Option<Verdict> {
        run.poll(&mut self.requests, &mut self.out)
    }

    pub(super) fn cancel_hooks(&mut self, run: &mut HookRun) -> bool {
        run.cancel(&mut self.requests, &mut self.out)
    }

    pub(super) fn agents(&self) -> impl Iterator<Item = (&str, &str)> {
        let added = self.options.agents.iter();
        let added =
            added.map(|(name, agent)| (&**name, agent["description"].as_str().unwrap_or_default()));
        AGENTS.into_iter().chain(added)
    }

    fn command_names(&self) -> impl Iterator<Item = (&str, &str)> {
        let added = self.options.skills.iter().chain(&self.options.commands);
        added.map(|name| (&**name, "")).chain(COMMANDS)
    }

    pub(super) fn commands(&self) -> Value {
        self.command_names().map(|(name, about)| catalogue::command(name, about)).collect()
    }

    pub(super) fn key_source(&self) -> &'static str {
        if self.setup.is_logged_out { "none" } else { "ANTHROPIC_API_KEY" }
    }

    pub(super) fn output_style(&self) -> &str {
        self.options.settings.get("outputStyle").and_then(Value::as_str).unwrap_or("default")
    }

    /// The fields of `system/init`.
    pub(super) fn init(&self) -> Value {
        let built_in = self.permissions.built_in_tools();
        let built_in = built_in.chain(self.options.schema.as_ref().map(|_| STRUCTURED_OUTPUT));
        let served = self.servers.tools().map(|(name, _)| name).filter(|name| {
            self.permissions.has_tool(name) && self.permissions.prompt_tool.as_ref() != Some(name)
        });
        let commands = self.command_names().filter(|_| self.options.has_slash_commands);
        json!({
            "cwd": self.setup.cwd.to_string_lossy(),
            "tools": built_in.map(String::from).chain(served).collect::<Value>(),
            "mcp_servers": self.servers.statuses(),
            "model": self.options.model,
            "permissionMode": self.permissions.mode,
            "slash_commands": commands.map(|(name, _)| name).collect::<Value>(),
            "apiKeySource": self.key_source(),
            "claude_code_version": self.setup.version,
            "output_style": self.output_style(),
            "agents": self.agents().map(|(name, _)| name).collect::<Value>(),
            "skills": self.options.skills,
            "plugins": [],
            "capabilities": CAPABILITIES,
            "additional_directories": self.options.directories,
            "fast_mode_state": "off",
        })
    }
}
