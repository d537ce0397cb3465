//! The host's requests that change something. The rest are in [`queries`](super::queries).

use serde_json::{Value, json};

use super::{
    Model, catalogue,
    context::Context,
    mcp,
    permissions::Mode,
    queries::{self, Reply, field, text},
    slash,
    stop::Stop,
    turn::CliTurn,
};

impl Model {
    pub(super) fn request(&mut self, id: &Value, request: &Value) {
        let cx = &mut self.cx;
        let reply = match request["subtype"].as_str().unwrap_or_default() {
            "initialize" => return initialize(id, request, cx),
            "mcp_set_servers" => match field(request, "servers", Value::as_object) {
                Ok(servers) => {
                    return cx.servers.replace(id, servers, &mut cx.requests, &mut cx.out);
                }
                Err(error) => Err(error),
            },
            "mcp_call" | "mcp_read_resource"
                if cx.servers.pass_on(id, request, &mut cx.requests, &mut cx.out) =>
            {
                return;
            }
            "interrupt" => Ok(self.interrupt(request["cancel_queued"] == true)),
            "end_session" => {
                cx.out.reply(id, Ok(Value::Null));
                self.discards_queue = true;
                return self.leave(None);
            }
            "cancel_async_message" => text(request, "message_uuid").map(|uuid| {
                let found = self.queue.withdraw(|prompt| prompt.uuid.as_deref() == Some(uuid));
                for prompt in found.iter() {
                    prompt.report("cancelled", &mut cx.out);
                }
                json!({ "cancelled": !found.is_empty() })
            }),
            subtype => change(subtype, request, cx)
                .transpose()
                .unwrap_or_else(|| queries::answer(subtype, request, cx)),
        };
        self.cx.out.reply(id, reply);
    }

    /// Stops the turn, and returns the receipt: what is still going to run.
    fn interrupt(&mut self, cancels_queue: bool) -> Value {
        let cx = &mut self.cx;
        cx.is_in_burst = false;
        if let Some(turn) = &mut self.turn {
            turn.stop(Stop::Interrupt);
        }
        if !cx.options.stops_tasks_itself {
            cx.tasks.stop(|task| task.is_background && task.is_subagent(), &mut cx.out);
        }
        if cancels_queue {
            let cancelled = self.queue.withdraw(|prompt| prompt.uuid.is_some());
            for prompt in cancelled.iter() {
                prompt.report("cancelled", &mut cx.out);
            }
            let uuids: Vec<_> = cancelled.into_iter().filter_map(|prompt| prompt.uuid).collect();
            return json!({ "still_queued": [], "cancelled": uuids });
        }
        let unstarted = self.turn.iter().flat_map(CliTurn::unstarted);
        let waiting = self.queue.waiting().filter_map(|prompt| prompt.uuid.as_deref());
        json!({ "still_queued": unstarted.chain(waiting).collect::<Vec<_>>() })
    }
}

fn initialize(id: &Value, request: &Value, cx: &mut Context) {
    let options = &mut cx.options;
    options.declared_preempt |= request["rapidFollowupPreempt"] == true;
    options.forwards_subagent_text |= request["forwardSubagentText"] == true;
    options.stops_tasks_itself |= request["perTaskStopAffordance"] == true;
    options.schema = request
        .get("jsonSchema")
        .filter(|schema| schema.is_object())
        .cloned()
        .or(options.schema.take());
    options.agents.extend(request["agents"].as_object().cloned().unwrap_or_default());
    options.dialog =
        request["supportedDialogKinds"][0].as_str().map(Into::into).or(options.dialog.take());
    if let Some(title) = request["title"].as_str().filter(|_| cx.out.transcript.title.is_none()) {
        rename(title, cx);
    }
    let strings =
        |key: &str| request[key].as_array().into_iter().flatten().filter_map(Value::as_str);
    for name in strings("sdkMcpServers") {
        cx.servers.add(name, json!({ "type": "sdk", "name": name }), false);
    }
    if request["hooks"].is_object() {
        cx.hooks.callbacks = request["hooks"].clone();
    }

    // What would otherwise be flags counts only in the request for which the launch has waited.
    if let Some(fields) = cx.options.awaited_fields.take() {
        let is_named = |name: &str| fields.iter().any(|field| field == name);
        let mut taken =
            json!({ "mcpServers": request["mcpServers"], "plugins": request["plugins"] });
        let servers = request["mcpServers"].as_object().into_iter().flatten();
        for (name, config) in servers {
            cx.servers.add(name, config.clone(), true);
        }
        if is_named("settings") {
            taken["settings"] = request["settings"].clone();
            cx.apply_settings(&request["settings"], "flagSettings");
        }
        for rule in strings("disallowedTools") {
            cx.permissions.add("deny", rule, "cliArg");
        }
        cx.options.directories.extend(strings("additionalDirectories").map(String::from));
        for key in ["disallowedTools", "additionalDirectories", "managedSettings"] {
            taken[key] = request[key].clone();
        }
        cx.options.taken_at_launch = taken;
    }

    let mut payload = json!({
        "commands": cx.commands(),
        "agents": queries::agents(cx),
        "output_style": cx.output_style(),
        "available_output_styles": catalogue::OUTPUT_STYLES,
        "models": catalogue::models(),
        "account": { "tokenSource": "none", "apiKeySource": cx.key_source(), "apiProvider": "firstParty" },
        "claude_code_version": cx.setup.version,
        "current_permission_mode": cx.permissions.mode,
        "hook_on_failure_supported": true,
        "fast_mode_state": "off",
        "session_state": cx.out.state,
    });
    let confirmations = [
        ("hooks", "hooks_applied"),
        ("settings", "settings_applied"),
        ("mcpServers", "mcp_servers_applied"),
        ("plugins", "plugins_applied"),
        ("disallowedTools", "disallowed_tools_applied"),
        ("additionalDirectories", "additional_directories_applied"),
        ("managedSettings", "managed_settings_applied"),
    ];
    for (key, confirmation) in confirmations.into_iter().filter(|(key, _)| !request[key].is_null())
    {
        payload[confirmation] =
            (key == "hooks" || cx.options.taken_at_launch[key] == request[key]).into();
    }
    let pending: Vec<_> = cx.requests.open_permissions().collect();
    let mut response = json!({ "subtype": "success", "response": payload, "pending_permission_requests": pending });
    if !id.is_null() {
        response["request_id"] = id.clone();
    }
    cx.out.control(json!({ "type": "control_response", "response": response }));
}

/// `None` if the request is not one that changes anything.
fn change(subtype: &str, request: &Value, cx: &mut Context) -> Result<Option<Value>, String> {
    match subtype {
        "set_permission_mode" => return set_permission_mode(request, cx).map(Some),
        "rewind_files" => return cx.checkpoints.rewind(request, &mut cx.out).map(Some),
        "set_mcp_permission_mode_override" => {
            let server = text(request, "serverName")?;
            cx.permissions.guard_server(mcp::prefix(server), request["mode"] == "default");
            if !cx.servers.has(server) {
                return Ok(Some(
                    json!({ "warning": format!("MCP server '{server}' is not yet known.") }),
                ));
            }
        }
        "set_model" => {
            let name = if request["model"].is_null() { "default" } else { text(request, "model")? };
            cx.options.model = catalogue::model(name);
            slash::echo(&format!("Set model to {}", cx.options.model), cx);
            return Ok(Some(json!({ "model": cx.options.model })));
        }
        "background_tasks" => {
            let call = request["tool_use_id"].as_str();
            let chosen = cx
                .tasks
                .running()
                .filter(|task| task.can_move() && call.is_none_or(|call| task.call == call));
            let ids: Vec<_> = chosen.map(|task| task.id.clone()).collect();
            for id in ids.iter() {
                cx.tasks.move_to_background(id, &mut cx.out);
            }
            return Ok(Some(json!({ "backgrounded": !ids.is_empty() })));
        }
        "stop_task" => {
            let id = text(request, "task_id")?;
            cx.tasks.stop(|task| task.id == id, &mut cx.out);
        }
        "apply_flag_settings" | "update_settings" => {
            field(request, "settings", Value::as_object)?;
            cx.apply_settings(&request["settings"], "flagSettings");
        }
        "rename_session" => {
            let title = field(request, "title", |title| {
                title.as_str().filter(|title| !title.trim().is_empty())
            })?;
            rename(title, cx);
        }
        "register_repo_root" => {
            let directory = cx.setup.cwd.join(text(request, "directory")?);
            let name = directory.to_string_lossy().into_owned();
            let roots = cx.options.directories.iter().map(|root| cx.setup.cwd.join(root));
            let roots: Vec<_> = roots.chain([cx.setup.cwd.clone()]).collect();
            if roots.contains(&directory) || !roots.iter().any(|root| directory.starts_with(root)) {
                return Err(format!("{name} is not a new folder inside a working directory"));
            }
            cx.options.directories.push(name);
        }
        "mcp_toggle" => cx
            .servers
            .switch(text(request, "serverName")?, field(request, "enabled", Value::as_bool)?)?,
        "mcp_reconnect" => cx.servers.switch(text(request, "serverName")?, true)?,
        _ => return Ok(None),
    }
    Ok(Some(json!({})))
}

fn rename(title: &str, cx: &mut Context) {
    let change = cx.out.transcript.rename(title);
    cx.out.change(change);
}

fn set_permission_mode(request: &Value, cx: &mut Context) -> Reply {
    let modes = "acceptEdits, auto, bypassPermissions, default, dontAsk, plan";
    let mode = request["mode"].as_str().and_then(Mode::named);
    let mode = mode.ok_or_else(|| format!("Cannot set permission mode: must be one of {modes}"))?;
    if mode == Mode::BypassPermissions && !cx.permissions.may_bypass {
        return Err(
            "Cannot set permission mode to bypassPermissions: the session was not launched with \
            --dangerously-skip-permissions"
                .to_owned(),
        );
    }
    let before = std::mem::replace(&mut cx.permissions.mode, mode);
    cx.announce_mode(before);
    Ok(json!({ "mode": mode }))
}
