//! What the modelled release offers.

use serde_json::{Value, json};

pub(super) const VERSION: &str = "2.1.358";

pub(super) const CONTEXT_WINDOW: u64 = 1_000_000;

pub(super) const TOOLS: [&str; 17] = [
    "Task",
    "AskUserQuestion",
    "Bash",
    "Edit",
    "EnterPlanMode",
    "ExitPlanMode",
    "Glob",
    "Grep",
    "Monitor",
    "NotebookEdit",
    "Read",
    "Skill",
    "TaskStop",
    "ToolSearch",
    "WebFetch",
    "WebSearch",
    "Write",
];

/// Only those that the agent lives up to.
pub(super) const CAPABILITIES: [&str; 3] =
    ["interrupt_receipt_v1", "interrupt_cancel_queued_v1", "msg_lifecycle_v1"];

pub(super) const OUTPUT_STYLES: [&str; 3] = ["default", "Explanatory", "Learning"];

pub(super) const AGENTS: [(&str, &str); 3] = [
    ("general-purpose", "Carries out a job of several steps."),
    ("Explore", "Searches a code base."),
    ("Plan", "Works out a plan."),
];

pub(super) const COMMANDS: [(&str, &str); 5] = [
    ("clear", "Start a new conversation"),
    ("compact", "Replace the conversation with a summary"),
    ("context", "Show how full the context is"),
    ("model", "Choose the model"),
    ("usage", "Show what the session has cost"),
];

/// Alias, model and name.
const MODELS: [(&str, &str, &str); 5] = [
    ("default", "claude-opus-5-6", "Default (recommended)"),
    ("opus", "claude-opus-5-6", "Opus"),
    ("fable", "claude-fable-5-2", "Fable"),
    ("sonnet", "claude-sonnet-5-6", "Sonnet"),
    ("haiku", "claude-haiku-4-5", "Haiku"),
];

/// Any name that is no alias is taken for a model's own.
pub(super) fn model(name: &str) -> String {
    let name = if name.is_empty() { "default" } else { name };
    MODELS.iter().find(|(alias, ..)| *alias == name).map_or(name, |(_, model, _)| model).to_owned()
}

pub(super) fn models() -> Value {
    let entry = |(alias, model, name): (&str, &str, &str)| {
        json!({
            "value": alias, "resolvedModel": model, "displayName": name, "description": model,
            "supportsEffort": true, "supportedEffortLevels": ["low", "medium", "high", "xhigh", "max"],
            "supportsAdaptiveThinking": true, "supportsAutoMode": true,
        })
    };
    MODELS.map(entry).into()
}

pub(super) fn command(name: &str, about: &str) -> Value {
    json!({ "name": name, "description": about, "argumentHint": "" })
}
