//! Breaches, as rules state them.

use std::borrow::Cow;

use super::{At, Blame, Culprit, Evidence, Level, Rule, Subject};

/// What a rule reports. The [`Ledger`](super::Ledger) decides whether it becomes a finding.
#[must_use = "report it to the ledger"]
pub(crate) struct Breach {
    pub rule: &'static Rule,
    pub(super) level: Level,
    pub blame: Blame,
    pub at: At,
    pub message: String,
    pub(super) field: Cow<'static, str>,
    pub(super) related: Vec<(At, &'static str)>,
    pub(super) subjects: Vec<Subject>,
    pub needs_start: bool,
    pub(super) evidence: Evidence,
    pub role: Role,
}

/// How a breach on the wire bears on what else the gate sees of the host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It can be why a scenario could not go on.
    Obstacle,
    /// The agent goes on as if nothing had happened.
    Harmless,
    /// It is a way of leaving, and so no further fault of a host that has given up or was told to stop.
    Leaving,
    /// It is an error if the host then misses something. If it `stands`, it is a warning otherwise.
    Omission { stands: bool },
}

impl Breach {
    pub(super) fn new(rule: &'static Rule, blame: Blame, at: At, message: String) -> Self {
        Self {
            rule,
            level: rule.level,
            blame,
            at,
            message,
            field: Cow::Borrowed(""),
            related: Vec::new(),
            subjects: vec![Subject::Frame(at)],
            needs_start: rule.needs.start,
            evidence: Evidence::Wire,
            role: Role::Obstacle,
        }
    }

    pub(crate) fn by(self, blame: impl Into<Blame>) -> Self {
        Self { blame: blame.into(), ..self }
    }

    /// The JSON pointer of the field to underline.
    pub(crate) fn field(self, pointer: impl Into<Cow<'static, str>>) -> Self {
        Self { field: pointer.into(), ..self }
    }

    pub(crate) fn related(mut self, at: impl Into<Option<At>>, label: &'static str) -> Self {
        self.related.extend(at.into().map(|at| (at, label)));
        self
    }

    pub(crate) fn about(mut self, subject: impl Into<Subject>) -> Self {
        self.subjects.push(subject.into());
        self
    }

    /// Like [`Self::about`], where one frame can carry several such faults.
    pub(crate) fn only_about(self, subject: impl Into<Subject>) -> Self {
        Self { subjects: vec![subject.into()], ..self }
    }

    pub(crate) fn warn_if(self, lesser: bool) -> Self {
        if lesser { Self { level: Level::Warning, ..self } } else { self }
    }

    /// An error, whatever the rule's level and even if the log starts late.
    pub(crate) fn proven(self) -> Self {
        Self { level: Level::Error, needs_start: false, ..self }
    }

    /// It rests on the host's own word.
    pub(crate) fn reported(self) -> Self {
        Self { evidence: Evidence::Reported, ..self }
    }

    pub(crate) fn in_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    pub(crate) fn is_of(&self, rule: &Rule) -> bool {
        self.rule.id == rule.id
    }
}

impl Rule {
    /// A breach of this rule. One that blames the sender or receiver needs [`Breach::by`].
    pub(crate) fn at(&'static self, at: At, message: impl Into<String>) -> Breach {
        let blame = match self.culprit {
            Culprit::Host => Blame::Host,
            Culprit::Capture => Blame::Capture,
            _ => Blame::Agent,
        };
        Breach::new(self, blame, at, message.into())
    }
}
