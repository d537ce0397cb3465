//! What the script, the user and the stand-in share during one scenario.

use std::{collections::BTreeSet, time::Duration};

use serde_json::Value;

use super::recorder::Recorder;
use crate::{
    Side,
    agent::situation::Situation,
    capture::Feature,
    capture::observed::{Awaited, Observed},
    findings::At,
    screen::{FIRST_CONVERSATION, Screen},
};

const MOST_FRAMES: usize = 100_000;
const MOST_BYTES: usize = 128 << 20;

/// Why a script ends before its last step.
pub(super) enum Stop {
    /// It cannot go on, and the capture says why.
    Stuck,
    /// The host has rightly closed for good, so the rest of the script is not for it.
    Spent,
    /// The host has given up where it may, and has said so.
    Excused,
    /// The script has the host shut down in the middle of a turn.
    Shutdown,
    /// The gate's own fault, or the scenario's.
    Broken(String),
    OtherCli(String),
}

pub(super) type Flow<T = ()> = Result<T, Stop>;

/// What is awaited from the host. `None` ends the wait.
pub(super) type Wait = Flow<Option<Awaited>>;

pub(super) struct State {
    pub recorder: Recorder,
    pub user: User,
    /// The one that the script is in.
    pub conversation: String,
    /// How long `--pace` has held the agent back. That time is not the host's.
    pub paused: Duration,
    /// What the host has shown on the wire that it can do.
    pub abilities: BTreeSet<Ability>,
    pub was_contacted: bool,
    /// The host has made a step impossible.
    pub is_off_script: bool,
    /// The situation that each step has met.
    pub met: Vec<Situation>,
    /// The host's frames that a step has taken for its own.
    claimed: Vec<(At, Value)>,
    spent_by_host: Spent,
    /// Only a real agent is counted.
    spent_by_agent: Spent,
}

/// How much one side has written.
#[derive(Default)]
struct Spent {
    messages: usize,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct User {
    /// Lines for the adapter that are still to be written.
    pub outbox: Vec<Value>,
    /// The adapter's first line.
    pub hello: Option<Value>,
    /// The answers that wait for their prompt or call to be shown. Hosts may show those in any order.
    pub plans: Vec<Value>,
    /// The calls whose prompt has an answer, or a plan.
    pub decided: Vec<String>,
    /// The messages for which the script did not wait.
    pub hurried: Vec<String>,
    /// The messages that the host has written, while the agent is not reading.
    pub in_pipe: Vec<String>,
}

impl State {
    pub(super) fn new(recorder: Recorder) -> Self {
        Self {
            recorder,
            user: User::default(),
            conversation: FIRST_CONVERSATION.to_owned(),
            paused: Duration::ZERO,
            abilities: BTreeSet::new(),
            was_contacted: false,
            is_off_script: false,
            met: Vec::new(),
            claimed: Vec::new(),
            spent_by_host: Spent::default(),
            spent_by_agent: Spent::default(),
        }
    }

    pub(super) fn screen(&self) -> &Screen {
        self.recorder.screen()
    }

    pub(super) fn observe(&mut self, observed: Observed) {
        self.recorder.observe(&observed);
    }

    /// The scenario has missed its point, perhaps for want of a `need`. It is still played out, so that
    /// no crash passes for a skip.
    pub(super) fn miss(&mut self, need: Option<Feature>, reason: impl Into<String>) {
        self.note_skip(need, reason.into(), false);
    }

    /// The same, where the wire shows that the host does not have a feature at all.
    pub(super) fn lack(&mut self, feature: Feature, reason: impl Into<String>) {
        self.note_skip(Some(feature), reason.into(), true);
    }

    fn note_skip(&mut self, need: Option<Feature>, reason: String, is_missing: bool) {
        if !self.screen().is_skipped() {
            self.observe(Observed::Skipped { need, reason, is_missing });
        }
    }

    /// The same, where the rest of the script cannot be played.
    pub(super) fn skip<T>(&mut self, need: Option<Feature>, reason: impl Into<String>) -> Flow<T> {
        self.miss(need, reason);
        Err(Stop::Stuck)
    }

    /// The host has made it impossible that this still comes. The turn is played out all the same, so that
    /// the host gets to say why.
    pub(super) fn give_up_on(&mut self, awaited: Awaited) {
        if !std::mem::replace(&mut self.is_off_script, true) {
            self.observe(Observed::Left(awaited));
        }
    }

    /// Whether the steps that await something of the host have lost their sense.
    pub(super) fn has_lost_the_thread(&self) -> bool {
        self.is_off_script || self.screen().is_skipped() || self.screen().has_refused_a_message()
    }

    /// Counts a message from the host against the scenario's allowance.
    pub(super) fn spend(&mut self, bytes: usize) -> Flow {
        self.spend_of(Side::Host, bytes)
    }

    pub(super) fn spend_of_agent(&mut self, bytes: usize) -> Flow {
        self.spend_of(Side::Agent, bytes)
    }

    fn spend_of(&mut self, side: Side, bytes: usize) -> Flow {
        let spent = match side {
            Side::Host => &mut self.spent_by_host,
            Side::Agent => &mut self.spent_by_agent,
        };
        spent.messages += 1;
        spent.bytes += bytes;
        if spent.messages <= MOST_FRAMES && spent.bytes <= MOST_BYTES {
            return Ok(());
        }
        self.observe(if side == Side::Host { Observed::Flooded } else { Observed::AgentFlooded });
        Err(Stop::Stuck)
    }

    /// Takes the host's first such frame that no step has taken, and returns whether there is one.
    pub(super) fn claim(&mut self, is_wanted: impl Fn(&Value) -> bool) -> bool {
        let is_claimed = |at, frame| {
            self.claimed.iter().any(|(other, claimed)| (*other, claimed) == (at, frame))
        };
        let found =
            self.screen().heard().find(|(at, frame)| is_wanted(frame) && !is_claimed(*at, *frame));
        let Some((at, frame)) = found else { return false };
        self.claimed.push((at, frame.clone()));
        true
    }
}

/// What the wire shows that a host, or the agent as the host has set it up, can do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ability {
    Has(Feature),
    AsksQuestions,
    SendsUuids,
    ReadsFrames,
    ReadsPartials,
    BuiltInTool,
    FetchTool,
    Subagents,
    /// Its end of stdout is a socket, so how far it has read cannot be seen.
    HidesReads,
}
