//! What the agent's side of a capture means to a user, in the same words for both protocols.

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
    Epilogue {
        process: usize,
        text: String,
    },
    Interrupted,
    /// The agent has made a call, or asked about one. The host may run it only while it `is_runnable`.
    Call {
        id: String,
        is_runnable: bool,
    },
    Decided {
        call: String,
        allows: bool,
        message: String,
    },
    Returned {
        call: String,
        text: String,
        is_error: bool,
    },
    /// A process has begun its first turn, and continues the conversation of this session, if any.
    Opened {
        process: usize,
        resumed: Option<String>,
    },
    /// A turn of the user's has run in this session. The host may not have `learnt` its id.
    RanIn {
        session: String,
        learnt: bool,
    },
    /// A process has found nothing to resume, for this reason.
    NoSuchSession(String),
}
