//! What passes between the gate and an adapter. `schemas/adapter.json` describes the same.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use crate::Outcome;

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
    },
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
    },
    PickedUp {
        id: String,
    },
    Ask {
        id: String,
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
}

type Declaration = (&'static str, &'static str);

impl Style {
    pub(crate) const QUEUE: Declaration = ("follow_up", "queue");
    pub(crate) const FINAL: Declaration = ("text", "final");
    pub(crate) const KILL: Declaration = ("interrupt", "kill");

    pub(super) fn of(style: &Value) -> Self {
        let [queues, shows_final_only, kills] =
            [Self::QUEUE, Self::FINAL, Self::KILL].map(|(key, value)| style[key] == value);
        Self { queues, shows_final_only, kills }
    }

    /// The line for a host that behaves like a style which it has not declared.
    pub(crate) fn hint(behaviour: &str, (key, value): Declaration) -> String {
        format!(r#"if it {behaviour}, add "style":{{"{key}":"{value}"}} to its `hello`"#)
    }
}

/// The feature that an operation belongs to.
pub(super) fn feature_of(op: &str) -> &'static str {
    match op {
        "send" => "follow_up",
        "interrupt" => "interrupt",
        "decide" => "ask",
        "tool_result" => "custom_tool",
        "define_outcome" => "outcome",
        _ => "adapter",
    }
}
