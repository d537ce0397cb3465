//! The bytes on their way from one agent to the host, and how far the host has read them.

use crate::{
    agent::write_options::{Pieces, WriteOptions},
    transport::{
        connection::Connection,
        pipe::{Stdout, Window},
        relay::{Order, Report},
    },
};

pub(super) struct Output {
    /// `None` once the relay has gone.
    connection: Option<Connection>,
    stdout: Stdout,
    /// Kept open only where it is the sole evidence, since it spares a writer the broken pipe.
    window: Option<Window>,
    /// To go out in one write with what follows.
    held: Vec<u8>,
    /// Where each line ends, and what it is.
    lines: Vec<(u64, String)>,
    /// The pipe cannot be looked into.
    pub hides_reads: bool,
    /// The next result is an answer to the user.
    pub awaits_answer: bool,
    /// Where the answer to the user ends.
    answer_end: u64,
    /// How much the relay has written, counting a write that it is in.
    written: u64,
    is_in_stderr: bool,
}

impl Output {
    pub(super) fn new(connection: Connection, stdout: Stdout, is_watched: bool) -> Self {
        let window = is_watched.then(|| stdout.open()).flatten();
        Self {
            connection: Some(connection),
            hides_reads: window.is_none() && !stdout.is_discarded,
            awaits_answer: false,
            stdout,
            window,
            held: Vec::new(),
            lines: Vec::new(),
            answer_end: 0,
            written: 0,
            is_in_stderr: false,
        }
    }

    pub(super) fn order(&mut self, order: Order<'_>) {
        self.flush();
        if let Some(connection) = &self.connection {
            connection.write(order.pack());
        }
    }

    pub(super) fn flush(&mut self) {
        let held = std::mem::take(&mut self.held);
        if let Some(connection) = self.connection.as_ref().filter(|_| !held.is_empty()) {
            connection.write(Order::Stdout(&held).pack());
        }
    }

    pub(super) fn write_line(&mut self, line: &[u8], kind: String, options: &WriteOptions) {
        let Pieces { head, pause, rest } = options.divide(line);
        self.held.extend(head);
        if let Some(time) = pause {
            self.order(Order::Pause(time));
        }
        self.held.extend(rest);
        if !options.hold {
            self.flush();
        }
        self.lines.push((self.sent() + (head.len() + rest.len()) as u64, kind));
    }

    pub(super) fn ends_with_a_result(&self) -> bool {
        self.lines.last().is_some_and(|(_, kind)| kind.starts_with("`result"))
    }

    pub(super) fn line_count(&self) -> usize {
        self.lines.len()
    }

    fn sent(&self) -> u64 {
        self.lines.last().map_or(0, |(end, _)| *end)
    }

    pub(super) fn mark_answer(&mut self) {
        self.answer_end = self.sent();
    }

    pub(super) fn note(&mut self, report: &Report) {
        match *report {
            Report::Writing(bytes) | Report::Lost(bytes) => self.written = bytes,
            Report::InStderr(is_in) => self.is_in_stderr = is_in,
            Report::Gone => self.connection = None,
            Report::Hello(_) | Report::Arrival(_) | Report::Server(..) | Report::Program(_) => {}
        }
    }

    pub(super) fn is_gone(&self) -> bool {
        self.connection.is_none()
    }

    /// `None` if the pipe cannot be looked into.
    fn unread(&self) -> Option<u64> {
        self.window.as_ref().map(Window::unread).or_else(|| Some(self.stdout.open()?.unread()))
    }

    /// The most that the host can have read.
    fn read(&self) -> u64 {
        if self.stdout.is_discarded {
            0
        } else {
            self.written.saturating_sub(self.unread().unwrap_or(0))
        }
    }

    pub(super) fn is_all_read(&self) -> bool {
        self.is_gone() || self.read() >= self.sent()
    }

    pub(super) fn left_answer_unread(&self) -> bool {
        self.read() < self.answer_end
    }

    pub(super) fn progress(&self) -> String {
        let read = self.read();
        let last = self.lines.iter().rfind(|(end, _)| *end <= read).map(|(_, kind)| kind);
        let progress = match (last, self.unread()) {
            (None, _) if self.lines.is_empty() => "the agent had written nothing".to_owned(),
            (None, _) => "the host had read no line of the agent's output".to_owned(),
            (Some(last), Some(_)) => format!("the host had last read {last}"),
            (Some(last), None) => format!("the host had last been sent {last}"),
        };
        progress
            + if self.is_in_stderr {
                ", and the agent was stuck on standard error, which nobody reads"
            } else {
                ""
            }
    }
}
