//! The declaration of a rule. Its logic stands beside it, in the protocol's `rules` folder.

use super::{Level, Needs};

/// One requirement of a protocol.
#[derive(Debug)]
#[non_exhaustive]
pub struct Rule {
    /// The stable name, as `family/name`.
    pub id: &'static str,
    /// The level of a plain breach. The statement says where a lesser one only warns.
    pub level: Level,
    /// What must hold.
    pub statement: &'static str,
    /// What looks like a breach but is not, or nothing.
    pub exceptions: &'static str,
    /// The evidence that the rule rests on.
    pub source: &'static str,
    /// What to do about a breach, in one sentence.
    pub fix: &'static str,
    /// The first suite that has it.
    pub(crate) suite: u8,
    pub(crate) culprit: Culprit,
    pub(crate) needs: Needs,
    /// Kinds of frame, by prefix, without one of which the rule has nothing to judge. One in
    /// parentheses is no frame, and is told to the ledger where it happens.
    pub(crate) triggers: &'static [&'static str],
    /// Rules, by prefix of their id, that silence this one by reporting the same subject first.
    pub(crate) yields_to: &'static [&'static str],
    /// Whether it reports each subject only once.
    pub(crate) once: bool,
    /// A log can only warn of it. A host under test that breaks it is at fault for certain.
    pub(crate) is_certain_in_a_test: bool,
}

/// Whom a rule blames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Culprit {
    Agent,
    Host,
    Capture,
    /// The side that sent the frame.
    Sender,
    /// The side that owed the answer.
    Receiver,
}

impl Culprit {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Host => "host",
            Self::Capture => "capture",
            Self::Sender => "sender",
            Self::Receiver => "receiver",
        }
    }
}

impl Rule {
    pub(crate) const fn error(id: &'static str, culprit: Culprit, needs: Needs) -> Self {
        Self {
            id,
            level: Level::Error,
            statement: "",
            exceptions: "",
            source: "",
            fix: "",
            suite: 1,
            culprit,
            needs,
            triggers: &[],
            yields_to: &[],
            once: false,
            is_certain_in_a_test: false,
        }
    }

    pub(crate) const fn warning(id: &'static str, culprit: Culprit, needs: Needs) -> Self {
        Self { level: Level::Warning, ..Self::error(id, culprit, needs) }
    }

    pub(crate) const fn states(self, statement: &'static str) -> Self {
        Self { statement, ..self }
    }

    pub(crate) const fn except(self, exceptions: &'static str) -> Self {
        Self { exceptions, ..self }
    }

    pub(crate) const fn source(self, source: &'static str) -> Self {
        Self { source, ..self }
    }

    pub(crate) const fn fix(self, fix: &'static str) -> Self {
        Self { fix, ..self }
    }

    pub(crate) const fn on(self, triggers: &'static [&'static str]) -> Self {
        Self { triggers, ..self }
    }

    pub(crate) const fn yields_to(self, yields_to: &'static [&'static str]) -> Self {
        Self { yields_to, ..self }
    }

    pub(crate) const fn since(self, suite: u8) -> Self {
        Self { suite, ..self }
    }

    pub(crate) const fn once(self) -> Self {
        Self { once: true, ..self }
    }

    pub(crate) const fn certain_in_a_test(self) -> Self {
        Self { is_certain_in_a_test: true, ..self }
    }

    pub(super) fn is_silenced_by(&self, earlier: &Self) -> bool {
        if earlier.id == self.id {
            self.once
        } else {
            self.yields_to.iter().any(|prefix| earlier.id.starts_with(prefix))
        }
    }
}
