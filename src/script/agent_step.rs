//! A step that reaches past the agent, to its bytes, its pipes or its process.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    Protocol,
    agent::{
        service::{Failure, Lag},
        write_options::{Split, WriteOptions},
    },
};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AgentStep {
    pub frame: Option<Value>,
    pub text: Option<String>,
    /// The next frame of the agent's own that has these fields also gets those of `with`.
    pub next: Option<Map<String, Value>>,
    pub with: Map<String, Value>,
    /// While this is off, what the host writes lies unread in the pipe.
    pub reads: Option<bool>,
    /// It stops before its next turn, until the script needs that.
    pub pause: bool,
    /// It writes nothing for this many milliseconds of real time.
    pub silence: Option<u16>,
    /// Deletes every saved session.
    pub forget: bool,
    /// U+2028 and U+2029 go out as they are, as old releases wrote them.
    pub raw_separators: bool,
    /// Calls the host's hooks for this event, with these fields beside the routine ones.
    pub hook: Option<String>,
    pub input: Map<String, Value>,
    pub stderr: Option<String>,
    pub exit: Option<u8>,
    /// Ends every stream cleanly.
    pub eof: bool,
    /// Ends every stream with an `event: error` that has this status's type.
    pub stream_error: Option<u16>,
    /// Breaks every connection: at the split if there is one, so that the rest never comes.
    pub cut: bool,
    pub split: Option<Split>,
    /// Milliseconds to wait at the split, or else before the frame.
    pub stall: Option<u16>,
    /// Goes out in one write with the next frame.
    pub hold: bool,
    /// What the next send gets in place of its reply.
    pub response: Option<Failure>,
    pub set: Settings,
    pub expect: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub page_size: Option<usize>,
    pub crlf: Option<bool>,
    pub async_tools: Option<bool>,
    /// The same as `"lags":"start"`.
    pub lag: Option<bool>,
    pub lags: Option<Lag>,
    /// The reply to the next send comes after the model steps that follow it.
    pub late_reply: Option<bool>,
}

impl AgentStep {
    pub(crate) fn write_options(&self) -> WriteOptions {
        WriteOptions {
            split: self.split.clone(),
            stall: self.stall,
            cut: self.cut,
            hold: self.hold,
        }
    }

    /// Whether it means nothing to a host that reads `text` or `json` output.
    pub(super) fn is_about_frames(&self) -> bool {
        self.frame.is_some() || self.text.is_some() || self.next.is_some() || self.hold
    }

    pub(crate) fn needs_a_process(&self) -> bool {
        self.frame.is_some()
            || self.text.is_some()
            || self.stderr.is_some()
            || self.exit.is_some()
            || self.hook.is_some()
            || self.reads.is_some()
            || self.pause
    }

    pub(super) fn suits(&self, protocol: Protocol) -> bool {
        let Settings { page_size, crlf, async_tools, lag, lags, late_reply } = self.set;
        let sets = page_size.is_some()
            || lags.is_some()
            || crlf.or(async_tools).or(lag).or(late_reply).is_some();
        match protocol {
            Protocol::StreamJson => {
                !(self.eof || self.stream_error.is_some() || self.response.is_some() || sets)
            }
            Protocol::ManagedAgents => {
                self.stderr.is_none()
                    && self.exit.is_none()
                    && self.hook.is_none()
                    && self.next.is_none()
                    && self.reads.is_none()
                    && !self.forget
                    && !self.raw_separators
                    && !self.pause
            }
        }
    }
}
