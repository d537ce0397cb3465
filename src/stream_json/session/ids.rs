//! How turns and commands refer to one another.

use crate::findings::Subject;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TurnId(pub(super) usize);

impl From<TurnId> for Subject {
    fn from(id: TurnId) -> Self {
        Self::Turn(id.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CommandId(pub(super) usize);

impl From<CommandId> for Subject {
    fn from(id: CommandId) -> Self {
        Self::Command(id.0)
    }
}
