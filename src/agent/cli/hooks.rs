//! Hooks. The host's callbacks are asked; shell hooks from the settings are reported, never run.

use serde_json::{Value, json};

use super::{
    Output,
    outbox::Outbox,
    requests::{Answer, RequestId, Requests},
};
use crate::agent::Millis;

const DEFAULT_TIMEOUT_SECONDS: f64 = 600.0;

#[derive(Default)]
pub(super) struct Hooks {
    /// Lists of matchers by event, from `initialize`.
    pub callbacks: Value,
    /// The same from the settings.
    pub shell: Value,
    pub reports_shell_hooks: bool,
}

/// The callbacks for one event, which are asked all at once.
#[derive(Default)]
pub(super) struct HookRun {
    event: String,
    pending: Vec<Pending>,
    verdict: Verdict,
}

struct Pending {
    request: RequestId,
    callback: Value,
    deadline: Millis,
    blocks_on_failure: bool,
}

/// What the callbacks for one event have said together.
#[derive(Default)]
pub(super) struct Verdict {
    /// Why the action must not go ahead.
    pub block: Option<String>,
    /// It needs no permission, or needs it whatever the flags say.
    pub allows: bool,
    pub asks: bool,
    pub input: Option<Value>,
    /// `continue: false`.
    pub ends_turn: bool,
    pub timed_out: bool,
}

fn matching<'a>(all: &'a Value, event: &str, subject: &'a str) -> impl Iterator<Item = &'a Value> {
    let fits = move |matcher: &&Value| match matcher["matcher"].as_str().unwrap_or_default() {
        _ if subject.is_empty() => true,
        "" | "*" => true,
        names if names.chars().all(|c| c.is_alphanumeric() || "_|".contains(c)) => {
            names.split('|').any(|name| name == subject)
        }
        pattern => regex::Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(subject)),
    };
    all[event].as_array().into_iter().flatten().filter(fits)
}

impl Hooks {
    pub(super) fn has_callbacks(&self) -> bool {
        let mut events = self.callbacks.as_object().into_iter().flatten();
        events.any(|(_, matchers)| matchers.as_array().is_some_and(|all| !all.is_empty()))
    }

    pub(super) fn report_shell_hooks(&self, event: &str, subject: &str, out: &mut Outbox) {
        let matchers = matching(&self.shell, event, subject);
        let hooks = matchers.filter_map(|matcher| matcher["hooks"].as_array()).flatten();
        for _ in hooks.filter(|_| self.reports_shell_hooks || event == "SessionStart") {
            let name = if subject.is_empty() { event.into() } else { format!("{event}:{subject}") };
            let mut hook =
                json!({ "hook_id": out.ids.uuid(), "hook_name": name, "hook_event": event });
            out.system("hook_started", hook.clone());
            let ran = json!({ "output": "", "stdout": "", "stderr": "", "exit_code": 0, "outcome": "success" });
            crate::wire::json::fill(&mut hook, ran);
            out.system("hook_response", hook);
        }
    }

    /// `subject` is what matchers select by, such as a tool's name.
    pub(super) fn start(
        &self,
        (event, subject): (&str, &str),
        input: impl Fn() -> Value,
        requests: &mut Requests,
        out: &mut Outbox,
    ) -> HookRun {
        self.report_shell_hooks(event, subject, out);
        let mut run = HookRun { event: event.to_owned(), ..HookRun::default() };
        for matcher in matching(&self.callbacks, event, subject) {
            for callback in matcher["hookCallbackIds"].as_array().into_iter().flatten() {
                let input = input();
                let call =
                    input.get("tool_use_id").cloned().unwrap_or_else(|| out.ids.uuid().into());
                let request = json!({
                    "subtype": "hook_callback", "callback_id": callback, "input": input, "tool_use_id": call,
                });
                let seconds = matcher["timeout"].as_f64().unwrap_or(DEFAULT_TIMEOUT_SECONDS);
                run.pending.push(Pending {
                    request: requests.send(request, out),
                    callback: callback.clone(),
                    deadline: out.after((seconds * 1000.0) as Millis),
                    blocks_on_failure: matcher["onFailure"] == "block" && !event.ends_with("Stop"),
                });
            }
        }
        run
    }
}

impl HookRun {
    /// The verdict, once every callback has answered or run out of time.
    pub(super) fn poll(&mut self, requests: &mut Requests, out: &mut Outbox) -> Option<Verdict> {
        let Self { event, pending, verdict } = self;
        pending.retain(|hook| {
            match requests.take(&hook.request) {
                Some(Answer::Success(answer)) if is_well_formed(&answer) => verdict.add(&answer),
                Some(_) => {
                    let content = format!("{event}: the hook callback {} failed.", hook.callback);
                    verdict.block =
                        hook.blocks_on_failure.then(|| content.clone()).or(verdict.block.take());
                    out.push(Output::Stderr(content.clone()));
                    let tag = "hook_callback_failed";
                    out.system(
                        "informational",
                        json!({ "content": content, "level": "warning", "tag": tag }),
                    );
                }
                None if out.now >= hook.deadline => {
                    requests.cancel(&hook.request, out);
                    verdict.timed_out = true;
                }
                None => return true,
            }
            false
        });
        pending.is_empty().then(|| std::mem::take(verdict))
    }

    /// Returns whether anything was still awaited.
    pub(super) fn cancel(&mut self, requests: &mut Requests, out: &mut Outbox) -> bool {
        let was_awaited = !self.pending.is_empty();
        for hook in self.pending.drain(..) {
            requests.cancel(&hook.request, out);
        }
        was_awaited
    }

    pub(super) fn next_timer(&self) -> Option<Millis> {
        self.pending.iter().map(|hook| hook.deadline).min()
    }
}

fn is_well_formed(answer: &Value) -> bool {
    let is = |key: &str, fits: fn(&Value) -> bool| answer[key].is_null() || fits(&answer[key]);
    ["continue", "suppressOutput"].iter().all(|key| is(key, Value::is_boolean))
        && ["decision", "reason", "stopReason", "systemMessage"]
            .iter()
            .all(|key| is(key, Value::is_string))
        && is("hookSpecificOutput", Value::is_object)
}

impl Verdict {
    fn add(&mut self, answer: &Value) {
        let specific = &answer["hookSpecificOutput"];
        let ruling = &answer["hookSpecificOutput"]["decision"];
        let decisions = [
            (&specific["permissionDecision"], &specific["permissionDecisionReason"]),
            (&ruling["behavior"], &ruling["message"]),
            (&answer["decision"], &answer["reason"]),
        ];
        for (decision, reason) in decisions {
            match decision.as_str() {
                Some("deny" | "block") => {
                    self.block = Some(reason.as_str().unwrap_or("Blocked.").into())
                }
                Some("allow" | "approve") => self.allows = true,
                Some("ask") => self.asks = true,
                _ => {}
            }
        }
        let input = specific.get("updatedInput").or(ruling.get("updatedInput"));
        self.input = input.filter(|input| input.is_object()).cloned().or(self.input.take());
        self.ends_turn |= answer["continue"] == false;
    }
}
