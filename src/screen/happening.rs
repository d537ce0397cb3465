//! What the agent's side of a capture means to a user, in the same words for both protocols.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Outcome, Rule, wire::json::Digest};

/// Names a prompt or a turn within one capture.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key(pub Digest);

/// Where a prompt has gone.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Place {
    Process(usize),
    Session(String),
}

pub(crate) struct Prompt {
    pub key: Key,
    pub place: Place,
    pub text: String,
    /// Its uuid, or its event's id.
    pub id: Option<String>,
    /// It asks for an answer, and is not just context.
    pub queries: bool,
    /// Its process was told to continue an earlier session, and not to fork it.
    pub resumes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Voice {
    /// The main thread's model.
    Answer,
    /// A subagent, on its way to something else.
    Aside,
    /// Anything that a host may show or leave out, such as the CLI's own words or an unfinished message.
    Optional,
}

pub(crate) struct Ending {
    pub turn: Key,
    pub prompts: Vec<Key>,
    pub outcome: Outcome,
    pub structured: Option<Value>,
    /// The host's choice of output gives it the last text only.
    pub is_final_only: bool,
    pub spent: Spent,
}

/// Tokens by their keys in `usage`, and dollars under [`COST`].
pub(crate) type Figures = BTreeMap<String, f64>;

pub(crate) const COST: &str = "cost_usd";

/// What a turn has used. A figure that the agent does not give is missing.
#[derive(Default)]
pub(crate) struct Spent {
    pub main_thread: Figures,
    pub with_subagents: Figures,
}

/// The numbers among an object's fields.
pub(crate) fn figures(usage: &Value) -> Figures {
    let fields = usage.as_object().into_iter().flatten();
    fields.filter_map(|(key, value)| Some((key.clone(), value.as_f64()?))).collect()
}

/// What running totals have grown by. A total that has fallen was started again.
pub(crate) fn growth(before: &Figures, now: &Figures) -> Figures {
    let has_restarted =
        before.iter().any(|(key, total)| now.get(key).is_some_and(|now| now < total));
    let base = |key| before.get(key).filter(|_| !has_restarted).unwrap_or(&0.0);
    now.iter().map(|(key, total)| (key.clone(), total - base(key))).collect()
}

/// What is done to a process of the CLI, or becomes of it.
#[derive(Clone, Copy)]
pub(crate) enum ProcessChange {
    InputClosed,
    Interrupted,
    /// By a signal, or by `end_session`.
    ToldToEnd,
    Exited,
}

pub(crate) enum Happening {
    /// The agent has accepted a frame or an event of the host's.
    Heard(Value),
    Prompted(Prompt),
    /// A turn has begun work on this prompt, or a notice has named it as the next.
    PickedUp(Key),
    /// A notice has stopped the turn of these prompts. Sending one again breaks this rule.
    Preempted(Vec<Key>, &'static Rule),
    /// This turn has begun, so nothing that was shown earlier can be its text.
    Working(Key),
    Said {
        turn: Option<Key>,
        text: String,
        voice: Voice,
    },
    Ended(Ending),
    /// The end of this turn, or its answer, has been sent to the host.
    Delivered(Key),
    /// A process has exited. The last thing that it said was this, in a turn that nobody prompted.
    Epilogue(String),
    Interrupted,
    /// The agent has made a call, or asked about one. The host may run it only while it `is_runnable`.
    Call {
        id: String,
        is_runnable: bool,
    },
    /// The agent asks for permission to make this call.
    Asked {
        call: String,
        tool: String,
        input: Value,
    },
    Decided {
        call: String,
        allows: bool,
        message: String,
        /// To the questions in the call's input.
        answers: Value,
    },
    Returned {
        call: String,
        text: String,
        is_error: bool,
    },
    /// A process has begun its first turn, and continues the conversation of this session, if any.
    Opened {
        session: Option<String>,
        resumed: Option<String>,
    },
    Process(ProcessChange),
    /// The agent says that the MCP server of this name has failed.
    ServerFailed(String),
    /// A turn of the user's has run in this session. The host may not have `learnt` its id.
    RanIn {
        session: String,
        learnt: bool,
    },
    /// A process has found nothing to resume, for this reason.
    NoSuchSession(String),
}

impl Happening {
    /// The host's answer to a request of the CLI's for permission.
    pub(crate) fn verdict(call: String, verdict: &Value) -> Self {
        Self::Decided {
            call,
            allows: verdict["behavior"] == "allow",
            message: verdict["message"].as_str().unwrap_or_default().to_owned(),
            answers: verdict["updatedInput"]["answers"].clone(),
        }
    }
}
