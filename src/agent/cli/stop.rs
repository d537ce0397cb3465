//! The ways in which a turn is stopped. They differ in what becomes of the work in hand.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    /// The user wants it over: work is killed, and a marker says why.
    Interrupt,
    /// A `now` message wants the next turn. A command still runs to its end, unless a person is
    /// waiting: then it moves to the background as soon as it is a task.
    Urgent { is_human: bool },
    /// Like [`Self::Urgent`], but a command moves to the background at once.
    Preempt,
}
