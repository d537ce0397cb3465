//! What a log holds, whichever way it was saved.

use super::observed::Terms;
use crate::{
    Protocol, Side,
    wire::json::{Json, Parsed},
};

/// The first line of a capture.
#[derive(Clone)]
pub(crate) struct Header {
    pub protocol: Protocol,
    pub lockstep: bool,
    pub partial: bool,
    pub complete: bool,
    /// It was made from a bare log, and is judged like one: its directions are a guess.
    pub is_bare: bool,
    pub is_synthetic: bool,
    /// The stand-in wrote it, so its host was under test.
    pub is_of_stand_in: bool,
    /// Set if the gate wrote it.
    pub gate: Option<Terms>,
}

/// What the reader hands on.
pub(crate) enum Recorded<'a> {
    Header(Header),
    Record(Record<'a>),
}

pub(crate) struct Record<'a> {
    /// The file's own line on which the record starts, from 1.
    pub line: usize,
    /// Unknown in a bare log, where the protocol works it out.
    pub from: Option<Side>,
    /// The HTTP request whose stream delivered this.
    pub via: Option<Json<'a>>,
    /// Which of the agent's processes it is about, in a capture of several.
    pub process: usize,
    /// False for a frame that the host's choice of output kept off the wire.
    pub is_written: bool,
    pub body: Body<'a>,
}

impl<'a> Record<'a> {
    /// One that says nothing of where it came from.
    pub(crate) fn bare(line: usize, body: Body<'a>) -> Self {
        Self { line, from: None, via: None, process: 0, is_written: true, body }
    }
}

/// What is in a capture, and was not on the wire.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aside {
    /// What the user does, as a line to the adapter.
    User,
    /// A line from the adapter.
    Shown,
    Observed,
}

pub(crate) enum Body<'a> {
    /// Any JSON value in a capture; an object with a string `type` in a bare log.
    Frame(Parsed<'a>),
    Bad(BadLine<'a>),
    Request(Parsed<'a>),
    Response(Parsed<'a>),
    Eof,
    Signal(i64),
    Exit(i64),
    /// The agent would not start with the host's command line: a `reason`, and the `argv`.
    Refused(Parsed<'a>),
    /// A prompt that came as an argument, or as plain text.
    Prompt(Parsed<'a>),
    /// The CLI's warning on standard error, that it has waited for stdin in vain.
    StdinWarning(Parsed<'a>),
    Aside(Aside, Parsed<'a>),
}

/// A line that is not JSON.
#[derive(Clone, Copy)]
pub(crate) struct BadLine<'a> {
    pub text: &'a [u8],
    pub cause: &'a str,
    /// It was meant as a frame, so the log has lost one. Otherwise it is stray prose.
    pub lost_frame: bool,
    /// The capture's own record is broken, so neither side is at fault.
    pub in_capture: bool,
}
