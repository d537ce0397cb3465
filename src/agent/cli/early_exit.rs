//! Why a process ends before it has a session.

pub(super) enum EarlyExit {
    /// A probe, and its answer.
    Answer(String),
    /// The answer to a probe of the login, which then fails.
    LoggedOut(String),
    Refused(String),
    UnknownFlag(String),
    NoSuchSession(String),
}

impl<T: Into<String>> From<T> for EarlyExit {
    fn from(reason: T) -> Self {
        Self::Refused(reason.into())
    }
}
