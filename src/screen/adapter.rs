//! What passes between the gate and an adapter. `schemas/adapter.json` describes the same.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::{Outcome, capture::Feature};

/// The conversation of a line that names none.
pub(crate) const FIRST_CONVERSATION: &str = "1";

/// The label of the option that the user has chosen for each question.
pub(crate) type Answers = BTreeMap<String, String>;

/// What the user does, as far as rules read it.
#[derive(Clone, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub(super) enum Op {
    Send {
        id: String,
        text: String,
    },
    DefineOutcome {
        id: String,
        description: String,
    },
    Interrupt,
    Decide {
        id: String,
        allow: bool,
        message: Option<String>,
        #[serde(default)]
        answers: Answers,
    },
    Restart,
    ToolResult {
        id: String,
        text: String,
        #[serde(default)]
        is_error: bool,
    },
}

/// A line from the adapter.
#[derive(Deserialize)]
#[serde(tag = "ev", rename_all = "snake_case")]
pub(super) enum Shown {
    Hello {
        contract: u32,
        #[serde(default)]
        features: BTreeSet<String>,
        #[serde(default)]
        style: Value,
    },
    Text {
        text: String,
        #[serde(default)]
        id: Value,
    },
    Notice,
    Refused {
        id: String,
    },
    PickedUp {
        id: String,
    },
    Ask {
        id: String,
        #[serde(default)]
        tool: Value,
    },
    AskClosed {
        id: String,
    },
    ToolCall {
        id: String,
    },
    TurnEnd {
        outcome: Outcome,
        of: Option<Vec<String>>,
        #[serde(default)]
        usage: Value,
        #[serde(default)]
        cost_usd: Value,
    },
    Closed {
        error: Option<Value>,
    },
    Reset,
    Unsupported {
        op: String,
    },
    #[serde(other)]
    Unknown,
}

/// The ways in which a correct host may differ from one that passes everything on as it comes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Style {
    /// It holds a follow-up until the turn has ended.
    pub queues: bool,
    /// It shows a turn's last text, and none before.
    pub shows_final_only: bool,
    /// It stops a turn by closing stdin, or by a signal.
    pub kills: bool,
    /// It has no box for the reason of a denial.
    pub denies_plainly: bool,
    /// Between turns it denies a request for permission without asking.
    pub denies_when_idle: bool,
}

type Declaration = (&'static str, &'static str);

impl Style {
    pub(crate) const QUEUE: Declaration = ("follow_up", "queue");
    pub(crate) const FINAL: Declaration = ("text", "final");
    pub(crate) const KILL: Declaration = ("interrupt", "kill");
    pub(crate) const PLAIN_DENIAL: Declaration = ("deny", "plain");
    pub(crate) const IDLE_DENIAL: Declaration = ("idle_ask", "deny");

    pub(super) fn of(style: &Value) -> Self {
        let has = |(key, value): Declaration| style[key] == value;
        Self {
            queues: has(Self::QUEUE),
            shows_final_only: has(Self::FINAL),
            kills: has(Self::KILL),
            denies_plainly: has(Self::PLAIN_DENIAL),
            denies_when_idle: has(Self::IDLE_DENIAL),
        }
    }

    /// The line for a host that behaves like a style which it has not declared.
    pub(crate) fn hint(behaviour: &str, (key, value): Declaration) -> String {
        format!(r#"if it {behaviour}, add "style":{{"{key}":"{value}"}} to its `hello`"#)
    }
}

/// The feature that an operation belongs to.
pub(super) fn feature_of(op: &str) -> Feature {
    match op {
        "send" => Feature::FollowUp,
        "interrupt" => Feature::Interrupt,
        "decide" => Feature::Ask,
        "tool_result" => Feature::CustomTool,
        "define_outcome" => Feature::Outcome,
        "restart" => Feature::Restart,
        _ => Feature::Adapter,
    }
}
