//! The agent of one protocol, as far as a script needs it.

use std::{io, net::SocketAddr, path::Path, sync::mpsc::SyncSender, time::Duration};

use serde_json::Value;

use super::{
    host_process::Event,
    options::Gate,
    state::{Flow, State, Wait},
};
use crate::{
    agent::situation::Situation,
    capture::observed::Observed,
    script::{scenario::Scenario, step::Step},
    transport::{
        connection::Connection, environment::Environment, listener::Decoder, program::Program,
    },
};

/// Where one scenario's stand-in is set up.
pub(super) struct Site<'a> {
    pub gate: &'a Gate,
    pub scenario: &'a Scenario,
    pub folder: &'a Path,
    pub address: SocketAddr,
    /// The program in the agent's seat, if that is not the stand-in.
    pub cli: Option<&'a Program>,
}

pub(super) trait StandIn: Sized {
    /// What a connection's thread makes of the bytes that it reads.
    type Message: Send + 'static;

    fn decoder(timeout: Duration) -> impl Decoder<Message = Self::Message> + Clone + use<Self>;

    /// Sets things up so that a host that is about to start finds it.
    fn offer(site: &Site<'_>, environment: &mut Environment) -> io::Result<()>;

    /// Makes the one for a scenario. Also returns the adapter's `start` line.
    fn install(
        site: &Site<'_>,
        events: &SyncSender<Event<Self::Message>>,
    ) -> io::Result<(Self, Value)>;

    fn handle(
        &mut self,
        connection: &Connection,
        message: Self::Message,
        state: &mut State,
    ) -> Flow;

    /// The steps that follow are for the agent of this conversation.
    fn switch_to(&mut self, conversation: &str);

    /// Moves on to where `step` can be taken, or as far as it can without the host.
    fn approach(&mut self, step: &Step, state: &mut State) -> Wait;

    /// Takes a step of the agent's or the model's.
    fn perform(&mut self, step: &Step, state: &mut State) -> Flow;

    /// Does what the agent would do unscripted. It is called before every wait.
    fn settle(&mut self, is_script_over: bool, state: &mut State) -> Flow;

    /// A pattern, with live values for its placeholders.
    fn bind(&self, pattern: &Value, _: &State) -> Value {
        pattern.clone()
    }

    fn situation(&self) -> Situation;

    /// The calls whose answer the agent waits for, and would read.
    fn open_calls(&self) -> Vec<String>;

    /// Whether the host would get what is written now.
    fn is_heard(&self) -> bool;

    /// Whether the host is still waiting for the reply to its send, and so cannot begin to listen.
    fn holds_reply(&self) -> bool {
        false
    }

    /// Whether a frame that is still to come could match `pattern`. `Ok(false)` means that none is
    /// owed any more.
    fn is_owed(&self, pattern: &Value, state: &mut State) -> Flow<bool>;

    /// Whether the scripted turn goes on, though the host has closed the agent's input.
    fn runs_on_without_input(&self) -> bool {
        false
    }

    /// What is still alive.
    fn leftovers(&self) -> Vec<Observed>;

    /// Whether all that the host wrote before it exited has come in.
    fn is_drained(&self) -> bool;

    /// How the host interrupts.
    fn interrupt() -> Value;

    /// How far the host has read, and what it owes, in a clause each.
    fn standing(&self) -> Vec<String>;

    /// How far the host has read, if it is known not to have reached the end of its answer.
    fn unread_answer(&self) -> Option<String> {
        None
    }
}
