//! Which tools there are, and whether a call may run without a question.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{catalogue::TOOLS, flags::Flags};
use crate::agent::model::{Asks, ToolUse};

const EDITORS: [&str; 3] = ["Edit", "Write", "NotebookEdit"];

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Mode {
    #[default]
    #[serde(alias = "manual")]
    Default,
    AcceptEdits,
    Auto,
    BypassPermissions,
    DontAsk,
    Plan,
}

impl Mode {
    pub(super) fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }
}

pub(super) enum Ruling {
    Run,
    Ask,
    Deny(String),
}

#[derive(Default)]
pub(super) struct Permissions {
    pub mode: Mode,
    pub may_bypass: bool,
    pub prompt_tool: Option<String>,
    /// The prefixes of the tools that no mode grants.
    guarded_servers: Vec<String>,
    /// From `--tools`.
    only: Option<Vec<String>>,
    rules: Vec<Rule>,
}

/// Such as `Read`, `Bash(git *)` or `mcp__calc`.
struct Rule {
    behavior: String,
    text: String,
    source: &'static str,
}

/// The model calls it `Agent`, while `init` and older rules say `Task`.
fn listed_name(tool: &str) -> &str {
    if tool == "Agent" { "Task" } else { tool }
}

/// Its answer is the tool's result, so no flag can stand in for the user.
pub(super) fn needs_a_person(tool: &str) -> bool {
    ["AskUserQuestion", "ExitPlanMode"].contains(&tool)
}

/// Commas and spaces divide a list, but not within brackets.
fn list(text: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    let divides = move |c: char| {
        is_inside = c == '(' || (is_inside && c != ')');
        !is_inside && (c == ',' || c == ' ')
    };
    text.split(divides).filter(|item| !item.is_empty())
}

fn fits(pattern: &str, text: &str) -> bool {
    let pattern = regex::escape(pattern).replace(r":\*", r"\*").replace(r"\*", ".*");
    regex::Regex::new(&format!("(?s)^{pattern}$")).is_ok_and(|pattern| pattern.is_match(text))
}

impl Rule {
    fn names(pattern: &str, tool: &str) -> bool {
        let is_of_server = tool.strip_prefix(pattern).is_some_and(|rest| rest.starts_with("__"));
        listed_name(pattern) == listed_name(tool) || is_of_server || fits(pattern, tool)
    }

    fn covers(&self, tool: &ToolUse) -> bool {
        let Some((name, pattern)) =
            self.text.strip_suffix(')').and_then(|text| text.split_once('('))
        else {
            return Self::names(&self.text, &tool.name);
        };
        let keys = ["command", "file_path", "url", "subagent_type", "skill"];
        let subject = keys.iter().find_map(|key| tool.input[key].as_str()).unwrap_or_default();
        let pattern =
            pattern.strip_prefix("domain:").map_or(pattern.into(), |host| format!("*//{host}*"));
        Self::names(name, &tool.name) && fits(&pattern, subject)
    }
}

impl Permissions {
    pub(super) fn new(flags: &Flags, mode: Option<Mode>) -> Self {
        let skips = flags.has("--dangerously-skip-permissions");
        let mode = if skips { Mode::BypassPermissions } else { mode.unwrap_or_default() };
        let only: Vec<_> = flags.values("--tools").flat_map(list).map(String::from).collect();
        let prompt_tool = flags.value("--permission-prompt-tool");
        let mut permissions = Self {
            mode,
            may_bypass: mode == Mode::BypassPermissions
                || flags.has("--allow-dangerously-skip-permissions"),
            prompt_tool: prompt_tool
                .filter(|_| flags.value("--permission-prompts") != Some("none"))
                .map(Into::into),
            only: (flags.has("--tools") && only != ["default"]).then_some(only),
            rules: Vec::new(),
            guarded_servers: Vec::new(),
        };
        for (flag, behavior) in [("--allowedTools", "allow"), ("--disallowedTools", "deny")] {
            for rule in flags.values(flag).flat_map(list) {
                permissions.add(behavior, rule, "cliArg");
            }
        }
        permissions
    }

    pub(super) fn add(&mut self, behavior: &str, rule: &str, source: &'static str) {
        self.rules.push(Rule { behavior: behavior.into(), text: rule.into(), source });
    }

    /// Takes the `permissions` of a settings object.
    pub(super) fn adopt(&mut self, settings: &Value, source: &'static str) {
        for behavior in ["allow", "ask", "deny"] {
            let rules =
                settings[behavior].as_array().into_iter().flatten().filter_map(Value::as_str);
            for rule in rules {
                self.add(behavior, rule, source);
            }
        }
    }

    /// Takes one of the `updatedPermissions` of an answer.
    pub(super) fn update(&mut self, update: &Value) {
        let text = |rule: &Value| match (
            rule["toolName"].as_str().unwrap_or_default(),
            rule["ruleContent"].as_str(),
        ) {
            (tool, Some(content)) => format!("{tool}({content})"),
            (tool, None) => tool.to_owned(),
        };
        let rules: Vec<_> = update["rules"].as_array().into_iter().flatten().map(text).collect();
        let behavior = update["behavior"].as_str().unwrap_or_default();
        let kind = update["type"].as_str().unwrap_or_default();
        self.rules.retain(|rule| match kind {
            "removeRules" => rule.behavior != behavior || !rules.contains(&rule.text),
            "replaceRules" => rule.behavior != behavior || rule.source != "session",
            _ => true,
        });
        match kind {
            "addRules" | "replaceRules" => {
                for rule in rules.iter() {
                    self.add(behavior, rule, "session");
                }
            }
            "setMode" => {
                self.mode = update["mode"].as_str().and_then(Mode::named).unwrap_or(self.mode)
            }
            _ => {}
        }
    }

    pub(super) fn guard_server(&mut self, prefix: String, is_guarded: bool) {
        self.guarded_servers.retain(|guarded| *guarded != prefix);
        if is_guarded {
            self.guarded_servers.push(prefix);
        }
    }

    pub(super) fn host_answers(&self) -> bool {
        self.prompt_tool.as_deref() == Some("stdio")
    }

    /// A tool that we do not know is taken to exist, unless a flag leaves it out.
    pub(super) fn has_tool(&self, tool: &str) -> bool {
        let is_listed =
            |only: &Vec<String>| only.iter().any(|listed| listed_name(listed) == listed_name(tool));
        (tool.starts_with("mcp__") || self.only.as_ref().is_none_or(is_listed))
            && !self
                .rules
                .iter()
                .any(|rule| rule.behavior == "deny" && Rule::names(&rule.text, tool))
    }

    pub(super) fn built_in_tools(&self) -> impl Iterator<Item = &'static str> {
        let is_usable = |tool: &str| {
            !(needs_a_person(tool) || tool == "EnterPlanMode") || self.prompt_tool.is_some()
        };
        TOOLS.into_iter().filter(move |tool| self.has_tool(tool) && is_usable(tool))
    }

    /// `is_inside` tells whether the call's file lies in a working directory.
    pub(super) fn rule_on(&self, tool: &ToolUse, is_inside: impl Fn() -> bool) -> Ruling {
        let has_rule =
            |behavior| self.rules.iter().any(|rule| rule.behavior == behavior && rule.covers(tool));
        let usually_asks = EDITORS.contains(&&*tool.name) || tool.name.starts_with("mcp__");
        let follows_the_mode =
            !self.guarded_servers.iter().any(|prefix| tool.name.starts_with(prefix));
        let is_granted = tool.asks == Asks::Never
            || (tool.asks == Asks::AsUsual && !usually_asks)
            || (matches!(self.mode, Mode::BypassPermissions | Mode::Auto) && follows_the_mode)
            || (self.mode == Mode::AcceptEdits && edits_files(tool) && is_inside())
            || has_rule("allow");
        let is_guarded = tool.asks == Asks::Always || needs_a_person(&tool.name) || has_rule("ask");
        let name = &tool.name;
        match &self.prompt_tool {
            _ if has_rule("deny") => {
                Ruling::Deny(format!("Permission to use {name} has been denied."))
            }
            _ if is_granted && !is_guarded => Ruling::Run,
            Some(_) if self.mode != Mode::DontAsk => Ruling::Ask,
            _ => Ruling::Deny(format!("{name} needs approval, and there is nobody to ask.")),
        }
    }

    pub(super) fn listing(&self) -> Value {
        let entry = |rule: &Rule| {
            let editability =
                if rule.source.ends_with("Settings") { "readonly" } else { "session" };
            json!({ "behavior": rule.behavior, "source": rule.source, "rule": rule.text, "editability": editability })
        };
        self.rules.iter().map(entry).collect()
    }
}

fn edits_files(tool: &ToolUse) -> bool {
    let program = tool.input["command"].as_str().and_then(|command| command.split(' ').next());
    match &*tool.name {
        "Bash" => matches!(program, Some("mkdir" | "touch" | "rm" | "rmdir" | "mv" | "cp" | "sed")),
        name => EDITORS.contains(&name),
    }
}
