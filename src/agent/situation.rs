//! Where a session stands, in the few terms that decide what an input does to it.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Situation {
    pub activity: Activity,
    /// No message of the user's is in the running turn.
    pub is_unprompted: bool,
    /// A message waits for a turn.
    pub has_queue: bool,
    pub has_background: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Activity {
    #[default]
    Idle,
    /// It waits for the model.
    Asking,
    BackingOff,
    /// It is half-way through a block.
    Writing,
    RunningTool,
    Delegating,
    AwaitingVerdict,
    /// The host runs a tool.
    AwaitingResult,
    Stopping,
    /// It has its answer, and has yet to end the turn.
    Finishing,
}
