//! The handle by which a connection is written to, from any thread. A write never blocks, so a host that
//! stops reading cannot stop a script.

use std::{
    io::Write,
    net::SocketAddr,
    os::unix::net::UnixStream,
    sync::{Arc, mpsc},
    time::Duration,
};

pub(super) enum Order {
    Write(Vec<u8>),
    Pause(Duration),
    Close,
    /// Nobody will write to it again.
    Release,
}

/// Passes orders to the thread of a [`Listener`](super::listener::Listener).
pub(super) struct Mailbox {
    pub orders: mpsc::Sender<(usize, Order)>,
    /// A byte on this ends the thread's `poll`.
    pub bell: UnixStream,
}

impl Mailbox {
    pub(super) fn ring(&self) {
        // If the socket is full, the thread has been rung already.
        let _ = (&self.bell).write(&[0]);
    }
}

#[derive(Clone)]
pub(crate) struct Connection {
    pub id: usize,
    pub peer: SocketAddr,
    line: Option<Arc<Line>>,
}

struct Line {
    id: usize,
    mailbox: Arc<Mailbox>,
}

impl Line {
    fn send(&self, order: Order) {
        let _ = self.mailbox.orders.send((self.id, order));
        self.mailbox.ring();
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.send(Order::Release);
    }
}

/// None of these can fail: that a peer has gone shows on the reading end.
impl Connection {
    pub(super) fn new(id: usize, peer: SocketAddr, mailbox: Arc<Mailbox>) -> Self {
        Self { id, peer, line: Some(Arc::new(Line { id, mailbox })) }
    }

    #[cfg(any(test, fuzzing))]
    pub(crate) fn detached(id: usize) -> Self {
        Self { id, peer: ([127, 0, 0, 1], 0).into(), line: None }
    }

    pub(crate) fn write(&self, bytes: impl Into<Vec<u8>>) {
        self.send(Order::Write(bytes.into()));
    }

    pub(crate) fn pause(&self, milliseconds: u16) {
        self.send(Order::Pause(Duration::from_millis(milliseconds.into())));
    }

    pub(crate) fn close(&self) {
        self.send(Order::Close);
    }

    fn send(&self, order: Order) {
        if let Some(line) = &self.line {
            line.send(order);
        }
    }
}
