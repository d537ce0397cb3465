//! What a log holds, whichever way it was saved.

use crate::{
    Protocol, Side,
    wire::json::{Json, Parsed},
};

/// The first line of a capture.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub protocol: Protocol,
    pub lockstep: bool,
    pub partial: bool,
    pub complete: bool,
    /// It was made from a bare log, and is judged like one: its directions are a guess.
    pub is_bare: bool,
    pub is_synthetic: bool,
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
    pub body: Body<'a>,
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
    /// What passed between the gate and an adapter: for the timeline, and for no rule.
    Aside(Parsed<'a>),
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
