//! What a log holds, whichever way it was saved.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::json::{Json, Parsed};

/// A protocol between a host and an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Protocol {
    /// The JSON Lines pipes of the `claude` CLI.
    StreamJson,
    /// The session events of the Managed Agents HTTP API.
    ManagedAgents,
}

impl Protocol {
    pub(crate) const ALL: [Self; 2] = [Self::StreamJson, Self::ManagedAgents];

    /// The name used in captures, reports and flags.
    pub fn name(self) -> &'static str {
        match self {
            Self::StreamJson => "stream-json",
            Self::ManagedAgents => "managed-agents",
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Protocol {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|protocol| protocol.name() == name);
        found.ok_or_else(|| "expected `stream-json` or `managed-agents`".to_owned())
    }
}

/// One end of the conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    /// The editor, bot or SDK that drives the agent.
    Host,
    /// The CLI or the service.
    Agent,
}

impl Side {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Host => Self::Agent,
            Self::Agent => Self::Host,
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Host { "host" } else { "agent" })
    }
}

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
