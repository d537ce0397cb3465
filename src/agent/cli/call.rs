//! One tool call: hooks, permission, the work itself, hooks again, and its result.

use serde_json::{Value, json};

use super::{
    Fact,
    context::Context,
    edits,
    hooks::{HookRun, Verdict},
    permissions::{Mode, Ruling, needs_a_person},
    requests::{Answer, RequestId},
    speaker::Speaker,
    stop::Stop,
    tasks::is_subagent,
    tool_result::ToolResult,
};
use crate::{
    agent::{
        Millis,
        model::{Asks, STRUCTURED_OUTPUT, ToolUse},
    },
    wire::json::fill,
};

pub(super) struct Call {
    pub tool: ToolUse,
    speaker: Speaker,
    state: State,
    /// What it means for the turn, beyond its result.
    pub effect: Option<Effect>,
    pub was_denied: bool,
}

enum State {
    Waiting,
    /// `PreToolUse` hooks.
    Screening(HookRun),
    /// `PermissionRequest` hooks.
    Consulting(HookRun),
    Asking {
        request: RequestId,
        expires: Option<Millis>,
    },
    /// As the task with this id.
    Working(String),
    /// In one of the host's MCP servers.
    Remote(RequestId),
    Stopping {
        task: String,
        until: Millis,
    },
    /// `PostToolUse` hooks.
    Reviewing(HookRun, ToolResult),
    Done,
}

pub(super) enum Effect {
    /// A denial with `interrupt: true`.
    Interrupts,
    HookStops,
    Answers(Value),
    MissesSchema,
}

impl Call {
    pub(super) fn new(tool: ToolUse, speaker: Speaker) -> Self {
        Self { tool, speaker, state: State::Waiting, effect: None, was_denied: false }
    }

    pub(super) fn is_done(&self) -> bool {
        matches!(self.state, State::Done)
    }

    /// Calls that only read run side by side. Any other runs alone.
    pub(super) fn shares(&self) -> bool {
        let reads = ["Read", "Glob", "Grep", "WebFetch", "WebSearch", "ToolSearch"];
        let only_looks = self.tool.name == "Bash" && !self.tool.asks.is_scripted();
        reads.contains(&&*self.tool.name) || only_looks || is_subagent(&self.tool)
    }

    /// As hooks are told of it.
    pub(super) fn describe(&self) -> Value {
        json!({ "tool_name": self.tool.name, "tool_input": self.tool.input, "tool_use_id": self.tool.id })
    }

    pub(super) fn task(&self) -> Option<&str> {
        if let State::Working(task) = &self.state { Some(task) } else { None }
    }

    pub(super) fn next_timer(&self) -> Option<Millis> {
        match &self.state {
            State::Screening(hooks) | State::Consulting(hooks) | State::Reviewing(hooks, _) => {
                hooks.next_timer()
            }
            State::Asking { expires, .. } => *expires,
            State::Stopping { until, .. } => Some(*until),
            _ => None,
        }
    }

    /// Returns whether it moved.
    pub(super) fn step(&mut self, stop: Option<Stop>, cx: &mut Context) -> bool {
        let mut state = std::mem::replace(&mut self.state, State::Done);
        let next = match stop {
            Some(stop) => self.wind_down(&mut state, stop, cx),
            None => self.advance(&mut state, cx),
        };
        let moved = next.is_some();
        self.state = next.unwrap_or(state);
        moved
    }

    fn advance(&mut self, state: &mut State, cx: &mut Context) -> Option<State> {
        Some(match state {
            State::Waiting => self.screen(cx),
            State::Screening(hooks) => {
                let verdict = cx.poll_hooks(hooks)?;
                self.screened(verdict, cx)
            }
            State::Consulting(hooks) => match cx.poll_hooks(hooks)? {
                Verdict { block: Some(reason), .. } => self.refuse(&reason, cx),
                Verdict { allows: true, input, .. } => self.run(input, cx),
                _ => self.ask(cx),
            },
            State::Asking { request, expires } => match cx.requests.take(request) {
                Some(answer) => self.answered(answer, cx),
                None if expires.is_some_and(|time| cx.out.now >= time) => {
                    cx.requests.cancel(request, &mut cx.out);
                    self.refuse("A hook refused the call.", cx)
                }
                None => return None,
            },
            State::Working(id) => {
                let result = ToolResult::of_task(&self.tool, cx.tasks.get(id)?)?;
                cx.tasks.release(id);
                self.review(result, cx)
            }
            State::Remote(request) => {
                self.review(ToolResult::of_server(cx.requests.take(request)?), cx)
            }
            State::Reviewing(hooks, result) => {
                if cx.poll_hooks(hooks)?.ends_turn {
                    self.effect = Some(Effect::HookStops);
                }
                self.finish(std::mem::take(result), cx)
            }
            State::Stopping { .. } | State::Done => return None,
        })
    }

    fn wind_down(&mut self, state: &mut State, stop: Stop, cx: &mut Context) -> Option<State> {
        let result = match state {
            State::Done => return None,
            State::Working(id) => {
                let task = cx.tasks.get(id)?;
                let moves = stop == Stop::Preempt
                    || (stop == Stop::Urgent { is_human: true } && task.is_announced);
                match ToolResult::of_task(&self.tool, task) {
                    Some(result) => result,
                    None if stop == Stop::Interrupt || task.is_subagent() => {
                        cx.tasks.get_mut(id)?.is_stopping = true;
                        return Some(State::Stopping {
                            task: id.clone(),
                            until: cx.out.after(self.tool.stops_in),
                        });
                    }
                    None if moves && task.can_move() => {
                        cx.tasks.move_to_background(id, &mut cx.out);
                        ToolResult::of_task(&self.tool, cx.tasks.get(id)?)?
                    }
                    None => return None,
                }
            }
            State::Stopping { until, .. } if cx.out.now < *until => return None,
            State::Stopping { task, .. }
                if cx.tasks.get(task).is_some_and(|task| task.ends_late) =>
            {
                let done = self.finish(ToolResult::error(REJECTED), cx);
                Self::let_go(state, cx);
                return Some(done);
            }
            State::Reviewing(_, result) => std::mem::take(result),
            State::Asking { .. } => {
                self.note_denial(cx);
                ToolResult::error(if stop == Stop::Interrupt {
                    REJECTED
                } else {
                    "Tool permission request aborted"
                })
            }
            _ => ToolResult::error(REJECTED),
        };
        Self::let_go(state, cx);
        Some(self.finish(result, cx))
    }

    /// Ends it with no result.
    pub(super) fn abandon(&mut self, cx: &mut Context) {
        Self::let_go(&mut std::mem::replace(&mut self.state, State::Done), cx);
    }

    fn let_go(state: &mut State, cx: &mut Context) {
        match state {
            State::Screening(hooks) | State::Consulting(hooks) | State::Reviewing(hooks, _) => {
                cx.cancel_hooks(hooks);
            }
            State::Asking { request, .. } | State::Remote(request) => {
                cx.requests.cancel(request, &mut cx.out)
            }
            State::Working(id) | State::Stopping { task: id, .. } => {
                cx.tasks.stop(|task| task.id == *id && !task.is_background, &mut cx.out);
                cx.tasks.release(id);
            }
            State::Waiting | State::Done => {}
        }
    }

    fn hooks(&self, event: &str, mut fields: Value, cx: &mut Context) -> HookRun {
        fill(&mut fields, self.describe());
        if let Some(task) = self.speaker.task() {
            fields["agent_id"] = task.into();
        }
        cx.start_hooks(event, &self.tool.name, fields)
    }

    fn screen(&mut self, cx: &mut Context) -> State {
        let name = &self.tool.name;
        let exists = match &**name {
            STRUCTURED_OUTPUT => cx.options.schema.is_some(),
            _ => cx.permissions.has_tool(name) && !cx.servers.lack(name),
        };
        if exists {
            return State::Screening(self.hooks("PreToolUse", json!({}), cx));
        }
        cx.out.tell(Fact::NoSuchTool(name.clone()));
        let error =
            format!("<tool_use_error>Error: No such tool available: {name}</tool_use_error>");
        self.finish(ToolResult::error(&error), cx)
    }

    fn screened(&mut self, verdict: Verdict, cx: &mut Context) -> State {
        self.effect = verdict.ends_turn.then_some(Effect::HookStops);
        if let Some(reason) = verdict.block {
            return self.refuse(&format!("PreToolUse:{} hook error: {reason}", self.tool.name), cx);
        } else if verdict.timed_out || verdict.ends_turn {
            return self
                .finish(ToolResult::error("A PreToolUse hook did not let the call run."), cx);
        }
        self.tool.input = verdict.input.unwrap_or(self.tool.input.take());
        self.tool.asks = match self.tool.asks {
            _ if verdict.asks => Asks::Always,
            Asks::UnlessGranted | Asks::AsUsual if verdict.allows => Asks::Never,
            asks => asks,
        };
        let is_inside =
            || edits::file_inside(&self.tool, &cx.setup, &cx.options.directories).is_some();
        match cx.permissions.rule_on(&self.tool, is_inside) {
            Ruling::Run => self.run(None, cx),
            Ruling::Ask => State::Consulting(self.hooks("PermissionRequest", json!({}), cx)),
            Ruling::Deny(message) => {
                let fields = json!({ "tool_name": self.tool.name, "tool_use_id": self.tool.id, "message": message });
                cx.out.system("permission_denied", fields);
                self.refuse(&message, cx)
            }
        }
    }

    fn ask(&mut self, cx: &mut Context) -> State {
        if let Some(prompt_tool) =
            cx.permissions.prompt_tool.clone().filter(|_| !cx.permissions.host_answers())
        {
            return self.ask_a_tool(&prompt_tool, cx);
        }
        let ToolUse { id, name, input, expires, .. } = &self.tool;
        let mut request = json!({
            "subtype": "can_use_tool", "tool_name": name, "display_name": name, "input": input, "tool_use_id": id,
        });
        if needs_a_person(name) {
            request["requires_user_interaction"] = true.into();
        } else {
            let mut rule = json!({ "toolName": name });
            if let Some(command) = input.get("command") {
                rule["ruleContent"] = command.clone();
            }
            request["permission_suggestions"] = json!([{ "type": "addRules", "rules": [rule], "behavior": "allow", "destination": "localSettings" }]);
        }
        if let Some(task) = self.speaker.task() {
            request["agent_id"] = task.into();
        }
        let request = cx.requests.send(request, &mut cx.out);
        State::Asking { request, expires: expires.map(|delay| cx.out.after(delay)) }
    }

    /// `--permission-prompt-tool` names a tool of an MCP server.
    fn ask_a_tool(&mut self, prompt_tool: &str, cx: &mut Context) -> State {
        if !cx.setup.starts_servers || cx.servers.is_out_of_reach(prompt_tool) {
            return self.refuse(
                &format!("turnspec: the stand-in cannot ask the prompt tool {prompt_tool}."),
                cx,
            );
        }
        let ToolUse { id, name, input, expires, .. } = &self.tool;
        let arguments = json!({ "tool_name": name, "input": input, "tool_use_id": id });
        match cx.servers.call(prompt_tool, &arguments, &mut cx.requests, &mut cx.out) {
            Some(request) => {
                cx.requests.note_prompt_tool_call(request.clone(), id);
                cx.out.tell(Fact::PromptToolCalled {
                    call: id.clone(),
                    tool: name.clone(),
                    input: input.clone(),
                });
                State::Asking { request, expires: expires.map(|delay| cx.out.after(delay)) }
            }
            None => {
                let error = format!(
                    "MCP tool {prompt_tool} (passed via --permission-prompt-tool) not found."
                );
                cx.fatal_error = Some(error.clone());
                self.finish(
                    ToolResult::error(&format!("<tool_use_error>{error}</tool_use_error>")),
                    cx,
                )
            }
        }
    }

    fn answered(&mut self, answer: Answer, cx: &mut Context) -> State {
        let answer = match answer {
            Answer::Success(answer) if !cx.permissions.host_answers() => {
                let text = answer["mcp_response"]["result"]["content"][0]["text"].as_str();
                let verdict: Value = text.and_then(|text| text.parse().ok()).unwrap_or_default();
                cx.out.tell(Fact::PromptToolAnswered {
                    call: self.tool.id.clone(),
                    verdict: verdict.clone(),
                });
                verdict
            }
            Answer::Success(answer) => answer,
            Answer::Error(error) => {
                return self.refuse(&format!("Tool permission request failed: {error}"), cx);
            }
            Answer::Closed => {
                return self.refuse("Tool permission request failed: Error: Stream closed", cx);
            }
        };
        let input = answer.get("updatedInput");
        match (answer["behavior"].as_str(), answer["message"].as_str()) {
            (Some("allow"), _) if input.is_none_or(Value::is_object) => {
                let before = cx.permissions.mode;
                cx.permissions.mode = match before {
                    Mode::Plan if self.tool.name == "ExitPlanMode" => Mode::Default,
                    mode => mode,
                };
                let updates = answer["updatedPermissions"].as_array().into_iter().flatten();
                for update in updates {
                    cx.permissions.update(update);
                }
                cx.announce_mode(before);
                self.run(input.filter(|input| **input != json!({})).cloned(), cx)
            }
            (Some("deny"), Some(message)) => {
                self.effect = (answer["interrupt"] == true).then_some(Effect::Interrupts);
                self.refuse(message, cx)
            }
            _ => self.refuse("The canUseTool callback returned an invalid permission result.", cx),
        }
    }

    fn run(&mut self, input: Option<Value>, cx: &mut Context) -> State {
        self.tool.input = input.unwrap_or(self.tool.input.take());
        let tool = &self.tool;
        if let Some(request) =
            cx.servers.call(&tool.name, &tool.input, &mut cx.requests, &mut cx.out)
        {
            return State::Remote(request);
        } else if tool.acts && !tool.fails {
            let result = edits::act(tool, cx);
            return self.review(result, cx);
        } else if tool.takes > 0 || tool.background || is_subagent(tool) {
            return State::Working(cx.tasks.start(
                tool,
                cx.options.forwards_subagent_text,
                &mut cx.out,
            ));
        }
        let result = match (&*tool.name, &cx.options.schema) {
            (STRUCTURED_OUTPUT, Some(schema)) => {
                let result = ToolResult::of_structured(&tool.input, schema);
                self.effect = Some(if result.is_error {
                    Effect::MissesSchema
                } else {
                    Effect::Answers(tool.input.clone())
                });
                result
            }
            ("EnterPlanMode", _) => {
                let before = std::mem::replace(&mut cx.permissions.mode, Mode::Plan);
                cx.announce_mode(before);
                ToolResult::scripted(tool)
            }
            _ => ToolResult::scripted(tool),
        };
        self.review(result, cx)
    }

    fn review(&mut self, result: ToolResult, cx: &mut Context) -> State {
        let hooks = if result.is_error {
            self.hooks("PostToolUseFailure", json!({ "error": result.text() }), cx)
        } else {
            self.hooks("PostToolUse", json!({ "tool_response": result.detail }), cx)
        };
        State::Reviewing(hooks, result)
    }

    fn note_denial(&mut self, cx: &mut Context) {
        self.was_denied = true;
        let ToolUse { id, name, input, .. } = &self.tool;
        cx.denials.push(json!({ "tool_name": name, "tool_use_id": id, "tool_input": input }));
    }

    fn refuse(&mut self, reason: &str, cx: &mut Context) -> State {
        self.note_denial(cx);
        self.finish(ToolResult::error(reason), cx)
    }

    fn finish(&mut self, result: ToolResult, cx: &mut Context) -> State {
        self.speaker.write(result.into_frame(&self.tool.id), &mut cx.out);
        State::Done
    }
}

const REJECTED: &str = "The user doesn't want to proceed with this tool use.";
