//! One start of the host, with its folder and its port. A host that takes `reset` keeps them from one
//! scenario to the next.

use std::{
    any::Any,
    sync::{Mutex, mpsc},
    time::{Duration, Instant},
};

use tempfile::TempDir;

use crate::transport::{
    connection::Connection,
    host::{Host, HostEvent},
    listener::Listener,
};

/// After the host has exited, how long its children may keep its pipes open.
pub(super) const LAST_WORDS: Duration = Duration::from_millis(1000);
/// How often a wait looks at what sends no event, such as a signal to the gate.
pub(super) const TICK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Fresh,
    /// A host that has been reset will do.
    Any,
    /// A fresh one, which meets the agent that `--against` names.
    WithTheOtherAgent,
}

/// `M` is what a connection's thread makes of its bytes.
pub(super) enum Event<M> {
    Host(HostEvent),
    Wire(Connection, M),
    /// The host has started a CLI that is not the stand-in.
    OtherCli(String),
}

pub(super) struct HostProcess<M> {
    pub child: Host,
    pub events: mpsc::Receiver<Event<M>>,
    pub sender: mpsc::SyncSender<Event<M>>,
    pub open_pipes: u8,
    /// The adapter's first line.
    pub hello: Option<Vec<u8>>,
    pub is_used: bool,
    pub listener: Listener,
    pub folder: TempDir,
    /// The address of the API for a `stream-json` host, and the folder of its home.
    pub _surroundings: (Option<Listener>, TempDir),
}

impl<M> HostProcess<M> {
    /// Kills the host, and lets the rest of its standard error come in.
    pub(super) fn stop_host(&mut self) {
        self.child.stop();
        let stopped = Instant::now();
        while self.open_pipes > 0 && stopped.elapsed() < LAST_WORDS {
            if let Ok(Event::Host(HostEvent::OutputClosed)) = self.events.recv_timeout(TICK) {
                self.open_pipes -= 1;
            }
        }
    }
}

/// The hosts that have been reset.
#[derive(Default)]
pub(super) struct IdleHosts(Mutex<Vec<Box<dyn Any + Send>>>);

impl IdleHosts {
    pub(super) fn put(&self, host: Box<dyn Any + Send>) {
        if let Ok(mut all) = self.0.lock() {
            all.push(host);
        }
    }

    pub(super) fn take<M: 'static>(&self) -> Option<HostProcess<M>> {
        self.0.lock().ok()?.pop()?.downcast().ok().map(|host| *host)
    }

    pub(super) fn clear(&mut self) {
        *self = Self::default();
    }
}
