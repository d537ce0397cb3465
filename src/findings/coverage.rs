//! What a log shows, and what a rule needs it to show.

use std::fmt;

use crate::Side;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Traffic {
    Agent,
    Host,
    Either,
    Both,
    /// A request together with its answer.
    Pair,
    /// The host's HTTP requests.
    Http,
    /// A host that is running under the gate.
    Gate,
}

/// The evidence without which a rule would be guessing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Needs {
    traffic: Traffic,
    pub(super) start: bool,
    end: bool,
    /// The end of a test will do for the end of the session.
    end_of_test: bool,
}

impl Needs {
    pub(crate) const OUT: Self = Self::of(Traffic::Agent);
    pub(crate) const IN: Self = Self::of(Traffic::Host);
    pub(crate) const EITHER: Self = Self::of(Traffic::Either);
    pub(crate) const BOTH: Self = Self::of(Traffic::Both);
    pub(crate) const PAIR: Self = Self::of(Traffic::Pair);
    pub(crate) const HTTP: Self = Self::of(Traffic::Http);

    pub(crate) const GATE: Self = Self::of(Traffic::Gate);

    const fn of(traffic: Traffic) -> Self {
        Self { traffic, start: false, end: false, end_of_test: false }
    }

    pub(crate) const fn and_start(self) -> Self {
        Self { start: true, ..self }
    }

    pub(crate) const fn and_end(self) -> Self {
        Self { end: true, ..self }
    }

    pub(crate) const fn and_end_of_session_or_test(self) -> Self {
        Self { end: true, end_of_test: true, ..self }
    }
}

impl fmt::Display for Needs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.traffic {
            Traffic::Agent => "agent frames",
            Traffic::Host => "host frames",
            Traffic::Either => "either side's frames",
            Traffic::Both => "both sides' frames",
            Traffic::Pair => "a request with its answer",
            Traffic::Http => "HTTP records",
            Traffic::Gate => "a capture by `turnspec host`",
        })?;
        f.write_str(match (self.start, self.end) {
            (true, true) => ", from start to end",
            (true, false) => ", from the start",
            (false, true) => ", to the end",
            (false, false) => "",
        })
    }
}

/// Whether duties that fall due at the end of a session can be judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Ending {
    #[default]
    Unseen,
    Seen,
    /// Something that is reported elsewhere, or is nobody's fault, explains any unmet duty.
    Excused(&'static str),
}

/// Who had the host under test. No person was at its keyboard then, so nobody may have meant a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tester {
    StandIn,
    /// It is also the user, so every move of the user's is known.
    Gate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Coverage {
    pub tester: Option<Tester>,
    /// The log is frames only, so directions are inferred.
    pub bare: bool,
    /// Each side had read all that is logged before each frame of its own.
    pub lockstep: bool,
    pub start: bool,
    pub ending: Ending,
    pub host: bool,
    pub agent: bool,
    pub pair: bool,
    pub http: bool,
    /// Frames are known to be missing from the middle.
    pub gap: bool,
    /// Several sessions share the log, and frames without a session id cannot be told apart.
    pub mixed: bool,
}

impl Coverage {
    /// Whether the host's frames can be set against the agent's.
    pub(crate) fn both(&self) -> bool {
        self.host && self.agent && !self.mixed
    }

    pub(crate) fn saw(&mut self, side: Side) {
        match side {
            Side::Host => self.host = true,
            Side::Agent => self.agent = true,
        }
    }

    pub(crate) fn has_end(&self) -> bool {
        self.ending == Ending::Seen
    }

    /// Why a rule cannot run at all. A missing start is judged apart, as it only weakens errors.
    pub(super) fn lacks(&self, needs: Needs) -> Option<&'static str> {
        use Traffic::{Agent, Both, Host, Http, Pair};
        Some(match (needs.traffic, self.ending) {
            (Host | Both | Pair, _) if self.mixed => "the log holds several sessions",
            (Host | Both, _) if !self.host => "the log has no host frames",
            (Agent | Both, _) if !self.agent => "the log has no agent frames",
            (Pair, _) if !self.pair && !self.both() => "the log has no request with its answer",
            (Http, _) if !self.http => "the log has no HTTP records",
            _ if needs.start && self.gap => "the log has a gap",
            (_, Ending::Unseen) if needs.end_of_test && self.tester == Some(Tester::StandIn) => {
                return None;
            }
            (_, Ending::Unseen) if needs.end => "the log may stop early",
            (_, Ending::Excused(reason)) if needs.end => reason,
            _ => return None,
        })
    }
}
