//! A scenario as its user lives it: what the user did, what the agent made of that, and what the host
//! showed. It is read from the gate's capture, and from nothing else.
//!
//! Each protocol tells its side as [`Happening`]s. The model here only takes note, in [`user`], [`agent`] and
//! [`shown`]. The [`rules`] hold the host to it, and the gate asks it what it may wait for: [`progress`].

mod adapter;
mod agent;
mod attribution;
mod continuity;
mod happening;
mod permissions;
mod processes;
mod progress;
pub(crate) mod rules;
mod shown;
mod text;
mod user;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use self::{
    adapter::Op, continuity::Continuity, permissions::Permission, processes::AgentProcess,
    text::Texts,
};
pub(crate) use self::{
    adapter::{Answers, FIRST_CONVERSATION, Style},
    happening::{
        COST, Ending, Figures, Happening, Key, Place, ProcessChange, Prompt, Spent, Voice, figures,
        growth,
    },
    text::RESTATED,
};
use crate::{
    Outcome, Protocol, Rule,
    capture::Feature,
    capture::observed::{Awaited, Observed, Terms},
    findings::{At, Ledger},
    wire::json::Json,
};

#[derive(Default)]
pub(crate) struct Screen {
    terms: Terms,
    /// The protocol says when a message is picked up.
    knows_pick_ups: bool,
    /// From `hello`.
    features: Option<BTreeSet<String>>,
    pub style: Style,
    sends: Vec<Send>,
    turns: Vec<EndedTurn>,
    texts: Texts,
    /// Permission prompts and custom calls, by the id of the call.
    prompts: HashMap<String, Permission>,
    calls: HashMap<String, CustomCall>,
    /// The call behind each id of the host's own that it has shown a prompt under.
    prompt_ids: HashMap<String, String>,
    processes: BTreeMap<usize, AgentProcess>,
    /// Each call that the agent has made or asked about, and whether the host may run it at present.
    runnable: HashMap<String, (At, bool)>,
    script: Script,
    host: Host,
    /// By conversation.
    continuity: HashMap<String, Continuity>,
    /// The first MCP server that the host was told had failed.
    failed_server: Option<(At, String)>,
    /// The user has pressed stop between turns, which may yet hit the next one.
    has_stray_stop: bool,
    /// The turns whose end the host has been sent.
    delivered: Vec<Key>,
}

/// A message of the user's.
#[derive(Default)]
pub(crate) struct Send {
    pub label: String,
    pub text: String,
    pub conversation: String,
    at: At,
    /// The user had not seen the end of an earlier turn, or had a prompt open.
    found_host_busy: bool,
    /// The host has declined it, and has told the user.
    is_refused: bool,
    /// Where the user first pressed stop on it.
    stopped: Option<At>,
    pub arrival: Option<Arrival>,
    /// It was sent during a turn, and nothing has said yet that it is being worked on.
    is_waiting: bool,
    is_shown_picked_up: bool,
    /// The strongest reason that there has been to stop its turn.
    cause: Option<Cause>,
    /// The notice that stopped its turn, and the rule against sending it again.
    notice: Option<(At, &'static Rule)>,
    /// An urgent message has stopped its turn, in whichever way the host has for that.
    makes_way: bool,
    /// The turn that answered it.
    turn: Option<usize>,
    shown: Option<ShownEnding>,
    /// How the script means its turn to end.
    expected: Option<Outcome>,
}

/// How a message reached the agent.
pub(crate) struct Arrival {
    at: At,
    key: Key,
    pub place: Place,
    pub id: Option<String>,
    /// All of the prompt that held it.
    pub text: String,
}

#[derive(Clone, Copy)]
struct ShownEnding {
    at: At,
    outcome: Outcome,
    /// The moment among the texts.
    text: usize,
    /// The running turn had taken up a later message, under which a host may show the rest of it.
    hands_over: bool,
}

/// Why a turn may stop, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// The host may stop the turn for it, by an interrupt or a priority.
    FollowUp,
    /// A denial may carry `interrupt`.
    Denial,
    Interrupt,
    Notice,
}

/// A turn that has ended.
struct EndedTurn {
    key: Key,
    end: At,
    outcome: Outcome,
    structured: Option<Value>,
    is_final_only: bool,
    spent: Spent,
    conversation: Option<String>,
    /// The last answer of a process that went on after this turn, which a host may take for the answer.
    epilogue: Option<String>,
    /// `None` if the user did not prompt it.
    last_send: Option<usize>,
    /// The ending without `of` that was put down to it, if the user did not prompt it.
    shown_unprompted: Option<At>,
}

/// A call of a tool that the host runs.
#[derive(Default)]
struct CustomCall {
    shown: Option<At>,
    conversation: Option<String>,
    /// What the script has the tool return. The host is held only to that.
    plan: Option<Op>,
    is_answered: bool,
}

/// What a `turn_end` says that the turn of some messages has used.
struct Bill {
    at: At,
    sends: Vec<usize>,
    figures: Figures,
}

/// What the script has said.
#[derive(Default)]
struct Script {
    next_is_urgent: bool,
    unwanted_frames: Vec<Value>,
    unwanted_starts: Vec<Vec<String>>,
    /// The moment among the texts at which the conversation was deleted.
    forgot_at: Option<usize>,
    notices_before_forgetting: usize,
    service_misbehaves: bool,
    /// The script has asked for the host's shutdown.
    closing: Option<At>,
    skip: Option<Skip>,
    /// The adapter has said that it does not support an operation.
    is_declined: bool,
    is_finished: bool,
    passed_afresh: Option<At>,
    /// How the agent's order differs from another's.
    diffs: Vec<String>,
}

#[derive(Clone)]
struct Skip {
    at: At,
    need: Option<Feature>,
    reason: String,
    /// The wire shows that the host does not have that feature.
    is_missing: bool,
}

/// How the host has fared.
#[derive(Default)]
struct Host {
    /// Its frames that the agent has accepted, or the latest of them.
    heard: Vec<(At, Value)>,
    /// It has closed for good, with an error or without.
    closed: Option<(At, Option<String>)>,
    /// The latest error with which a host that goes on has closed.
    last_error: Option<(At, String)>,
    /// It stops a turn by killing, has closed, and cannot resume.
    is_spent: bool,
    /// The service has refused something valid, so the host may end the turn as failed.
    may_give_up: bool,
    /// The refusals that were the host's own doing.
    refusals: Vec<(At, String)>,
    /// The labels that it has shown, and that the user never sent.
    strays: Vec<(At, String)>,
    waits: Vec<Wait>,
    notices: usize,
    bills: Vec<Bill>,
    /// Where the user last restarted it.
    restarted: Option<At>,
    exit: Option<Exit>,
    unread: Option<(At, String)>,
}

/// A wait of the script's that came to nothing.
struct Wait {
    at: At,
    awaited: Awaited,
    /// For how long, and how the host stood. `None` if the host had left.
    timeout: Option<(u64, String)>,
}

struct Exit {
    at: At,
    status: i32,
    stdout: String,
}

impl Send {
    fn has_arrived(&self) -> bool {
        self.arrival.is_some()
    }

    /// A host may carry out a slash command itself.
    fn is_command(&self) -> bool {
        self.text.starts_with('/')
    }

    /// The host has shown its end without the agent having seen it.
    fn ended_with_host(&self) -> bool {
        !self.has_arrived() && self.shown.is_some()
    }

    pub(crate) fn is_open(&self) -> bool {
        self.turn.is_none() && !self.ended_with_host()
    }

    fn shown_as(&self) -> Option<Outcome> {
        self.shown.map(|shown| shown.outcome)
    }
}

/// Each record is first held against the rules, and then noted.
impl Screen {
    pub(crate) fn new(terms: Terms, protocol: Protocol) -> Self {
        Self { terms, knows_pick_ups: protocol == Protocol::StreamJson, ..Self::default() }
    }

    pub(crate) fn user(&mut self, at: At, line: Json<'_>) {
        if let Ok(op) = serde_json::from_value(line.to_value()) {
            self.act(at, &conversation_of(line), op);
        }
    }

    pub(crate) fn shown(&mut self, at: At, line: Json<'_>, out: &mut Ledger) {
        let shown = serde_json::from_value(line.to_value());
        let conversation = if self.has(Feature::Conversations) {
            conversation_of(line)
        } else {
            FIRST_CONVERSATION.to_owned()
        };
        rules::shown(self, at, &conversation, shown.as_ref(), out);
        if let Ok(shown) = shown {
            self.see(at, &conversation, shown);
        }
    }

    pub(crate) fn observed(
        &mut self,
        at: At,
        process: usize,
        observed: Observed,
        out: &mut Ledger,
    ) {
        match observed {
            Observed::PromptToolCalled { call, tool, input } => {
                self.happened(at, Some(process), Happening::Asked { call, tool, input }, out)
            }
            Observed::PromptToolAnswered { call, verdict } => {
                self.happened(at, Some(process), Happening::verdict(call, &verdict), out)
            }
            observed => {
                rules::observed(self, at, &observed, out);
                self.note(at, observed);
            }
        }
    }

    /// `process` is the CLI's process in which it happened.
    pub(crate) fn happened(
        &mut self,
        at: At,
        process: Option<usize>,
        happening: Happening,
        out: &mut Ledger,
    ) {
        if let Some(process) = process {
            self.follow_process(at, process, &happening);
            if self.processes[&process].is_side_call {
                return;
            }
        }
        rules::happening(self, at, process, &happening, out);
        self.learn(at, process, happening);
    }
}

fn conversation_of(line: Json<'_>) -> String {
    line.get("conversation").str().map_or(FIRST_CONVERSATION.to_owned(), String::from)
}
