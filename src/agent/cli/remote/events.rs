//! What passes between a program in the agent's seat and its model here.

use std::path::PathBuf;

use crate::agent::messages;

/// What the program has done.
pub(crate) enum Event {
    Stdout(Vec<u8>),
    Stderr(String),
    /// `agent` names the subagent that asks, if the program says.
    Request {
        id: usize,
        agent: Option<String>,
        body: messages::Request,
    },
    /// It has given up on this request.
    Hangup(usize),
    /// The staged command with this number has begun to sleep.
    Sleeping(usize),
    Exited(u8),
}

pub(crate) enum Order {
    Stdin(Vec<u8>),
    CloseStdin,
    Signal(u8),
    Reply(usize, messages::Reply),
    /// Ends the sleep of a staged command.
    Wake(usize),
    WriteFile(PathBuf, Vec<u8>),
}
