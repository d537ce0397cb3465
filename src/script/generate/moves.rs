//! What the user and the model can do in a generated session, and with which hosts.

use serde_json::{Value, json};

use crate::{Protocol, agent::Millis, capture::Feature};

/// What a host can do, and its style.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Profile {
    pub protocol: Protocol,
    pub has_adapter: bool,
    pub follows_up: bool,
    pub interrupts: bool,
    pub asks: bool,
    pub preempts: bool,
    pub resumes: bool,
    pub has_custom_tool: bool,
    /// Its agent has a tool that the agent runs itself.
    pub has_built_in_tool: bool,
    pub has_subagents: bool,
    /// Otherwise it reads `text` or `json` output, which has only a process's last result.
    pub reads_frames: bool,
    /// It gets a message in pieces. The first piece of thinking then ends a burst of follow-ups.
    pub reads_partials: bool,
    pub answers_questions: bool,
    /// It can be given two messages without a wait between them.
    pub hurries: bool,
    pub has_conversations: bool,
    pub restarts: bool,
    /// It can be told to shut down in mid-turn, and must then leave no process.
    pub shuts_down: bool,
    /// The agent is a real program, which cannot be made to do all that the stand-in can.
    pub is_agent_real: bool,
    pub queues: bool,
    pub kills: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Move {
    Send,
    Interrupt,
    /// Each of these three answers all that is open.
    Allow,
    Deny,
    Return,
    /// Two sends that the agent reads at once.
    Burst,
    /// A send that is still in the pipe when the running turn ends.
    Cross,
    /// Two sends with no wait for the wire between them.
    SendTwice,
    /// A whole turn in a second conversation.
    OtherChat,
    Restart,
    Shutdown,

    /// Time passes, until something happens.
    Wait,
    Crash,
    DropStream,

    Text,
    Error,
    Tool,
    Retry,
    Thinking,
    SlowText,
    SlowThinking,
    LingeringText,
    FailingTool,
    SlowTool,
    Ask,
    TwoAsks,
    Question,
    Custom,
    TwoCustoms,
    Subagent,
    SubagentRequest,
    Background,
    BackgroundSubagent,
    Compact,
    RateLimit,
    Refusal,
}

use Move::*;

pub(super) const QUESTION: &str = "Which city?";

impl Move {
    #[rustfmt::skip]
    pub(super) const ALL: [Self; 36] = [
        Send, Interrupt, Allow, Deny, Return, Burst, Cross, Wait, Crash, DropStream, Text, Error, Tool,
        Retry, Thinking, SlowText, SlowThinking, LingeringText, FailingTool, SlowTool, Ask, TwoAsks,
        Custom, TwoCustoms, Subagent, SubagentRequest, Background, BackgroundSubagent, Compact,
        RateLimit, Refusal, SendTwice, OtherChat, Restart, Shutdown, Question,
    ];
    /// With these alone, any session comes to its end.
    pub(super) const PLAIN: [Self; 5] = [Text, Allow, Return, Wait, Send];

    /// In how many tenths of the sessions it may be made, if most moves may in `usual`.
    pub(super) fn tenths(self, usual: u32) -> u32 {
        match self {
            _ if Self::PLAIN.contains(&self) => 10,
            // What a host has wrongly kept often shows only when a later turn is stopped or fails.
            Interrupt | Error => usual + 4,
            // These cut short the history in which its state piles up.
            Restart | Shutdown => 1,
            _ => usual,
        }
    }

    pub(super) fn suits(self, host: &Profile) -> bool {
        let is_cli = host.protocol == Protocol::StreamJson;
        match self {
            Compact | RateLimit | LingeringText if host.is_agent_real => false,
            Send | Wait | Text | Error | Retry | Thinking | SlowText | SlowThinking | Compact => {
                true
            }
            Interrupt => host.interrupts,
            Allow | Ask | TwoAsks => host.asks,
            Deny => host.asks && host.has_adapter,
            Return | Custom | TwoCustoms => host.has_custom_tool,
            // Any other host may wait for an answer between the two.
            Burst => (host.preempts || host.is_agent_real) && host.follows_up && !host.queues,
            Cross => host.reads_frames && host.has_adapter && !host.queues,
            SendTwice => host.hurries && !host.queues && is_cli,
            OtherChat => host.has_conversations,
            Restart => host.restarts,
            Shutdown => host.shuts_down,
            Question => host.answers_questions,
            Crash => is_cli && host.resumes,
            DropStream | Refusal => !is_cli,
            LingeringText | RateLimit => is_cli,
            Tool | FailingTool | SlowTool => host.has_built_in_tool,
            Subagent => host.has_subagents,
            SubagentRequest => {
                host.has_subagents && if is_cli { host.asks } else { host.has_custom_tool }
            }
            Background => host.reads_frames && host.has_built_in_tool,
            BackgroundSubagent => host.reads_frames && host.has_subagents,
        }
    }

    /// The feature that a scenario with this move needs.
    pub(super) fn need(self, protocol: Protocol) -> Option<Feature> {
        match (self, protocol) {
            (Ask | TwoAsks | Question, _) | (SubagentRequest, Protocol::StreamJson) => {
                Some(Feature::Ask)
            }
            (Custom | TwoCustoms | SubagentRequest, _) => Some(Feature::CustomTool),
            (Crash, _) => Some(Feature::Resume),
            _ => None,
        }
    }

    /// The model's step, if it is one. `number` makes its words and ids unlike any other's.
    pub(super) fn step(self, host: &Profile, number: usize) -> Option<Value> {
        let is_cli = host.protocol == Protocol::StreamJson;
        // The service's timers also run in real time, and must never fire by that.
        let long: Millis = if is_cli { 5_000 } else { 3_600_000 };
        // Two tasks of a real program cannot be made to end at the same moment.
        let in_background = 2 * long + if host.is_agent_real { number as Millis } else { 0 };
        let answer = format!("Answer {number}: it is raining in Oslo.");
        let thought = "The user wants the weather.";
        let id = |letter: &str| format!("{}{number}{letter}", if is_cli { "t" } else { "sevt_" });
        let tool = |more: Value| {
            let mut call = if is_cli {
                json!({ "tool": "Bash", "input": { "command": "date" } })
            } else {
                json!({ "tool": "$BUILTIN" })
            };
            crate::wire::json::fill(&mut call, more);
            call
        };
        let ask = |letter| {
            if is_cli {
                json!({
                    "tool": "WebFetch", "id": id(letter), "asks": "always",
                    "input": { "url": format!("https://example.com/{}", id(letter)), "prompt": "Rain?" },
                })
            } else {
                tool(json!({ "id": id(letter), "asks": true }))
            }
        };
        let custom = |letter| json!({ "tool": "$CUSTOM", "id": id(letter) });
        let subagent = |first: Value| {
            let input = json!({ "description": "Check", "prompt": "Check.", "subagent_type": "general-purpose" });
            let report = json!({ "text": format!("Report {number}: the almanac agrees.") });
            json!({ "tool": "Agent", "input": input, "reply": [first, report] })
        };
        Some(match self {
            Send | Interrupt | Allow | Deny | Return | Burst | Cross | Wait | Crash
            | DropStream | SendTwice | OtherChat | Restart | Shutdown => {
                return None;
            }
            Text => json!({ "text": answer }),
            Error => json!({ "error": 500 }),
            Tool => {
                json!({ "message": [{ "text": format!("Remark {number}: let me look.") }, tool(json!({}))] })
            }
            Retry => json!({ "retry": 529, "after": long }),
            Thinking => json!({ "message": [{ "thinking": thought }, { "text": answer }] }),
            SlowText => json!({ "text": answer, "stall": long }),
            SlowThinking => {
                json!({ "message": [{ "thinking": thought, "stall": long }, { "text": answer }] })
            }
            LingeringText => json!({ "text": answer, "lingers": long }),
            FailingTool => tool(json!({ "fails": true })),
            SlowTool => tool(json!({ "takes": long, "stops_in": long / 5 })),
            Ask => ask(""),
            TwoAsks => json!({ "message": [ask("a"), ask("b")] }),
            Question => {
                let options = ["Oslo", "Bergen"]
                    .map(|city| json!({ "label": city, "description": "A city" }));
                let question = json!({ "question": QUESTION, "header": "City", "options": options, "multiSelect": false });
                json!({ "tool": "AskUserQuestion", "id": id("q"), "input": { "questions": [question] } })
            }
            Custom => custom(""),
            TwoCustoms => json!({ "message": [custom("a"), custom("b")] }),
            Subagent => subagent(json!({ "wait": long })),
            SubagentRequest => subagent(if is_cli { ask("") } else { custom("") }),
            Background => tool(json!({ "background": true, "takes": in_background })),
            BackgroundSubagent => {
                let mut call = subagent(json!({ "wait": in_background }));
                call["background"] = true.into();
                call["input"]["run_in_background"] = true.into();
                call
            }
            Compact => json!({ "compact": "The user asked about the weather." }),
            RateLimit => json!({ "rate_limit": "allowed_warning" }),
            Refusal => json!({ "stop": "refusal" }),
        })
    }
}
