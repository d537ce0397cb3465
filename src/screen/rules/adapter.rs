//! The host speaks in a way that can be read at all.

use super::{Screen, Shown, rule};
use crate::{
    capture::observed::Observed,
    findings::{At, Breach, Rule, Subject},
    wire::text::clip,
};

pub(super) static PROTOCOL: Rule = rule("host/adapter-protocol")
    .once()
    .states("An adapter writes `hello` first, and then only JSON Lines that match `schemas/adapter.json`. It names messages and custom calls by the ids that it was given.")
    .fix("Send logs to standard error, flush after every line, and copy each id from its `send` or its tool call.");

pub(super) static FLOOD: Rule = rule("host/flood")
    .states("In one scenario the host writes at most 100,000 frames and 128 MiB.")
    .fix("Look for a loop that sends, polls or reports without waiting.");

pub(super) static BAD_REQUEST: Rule = rule("host/bad-request")
    .states("Every HTTP request is well-formed, at most 32 MiB unless it uploads a file, and finished in time. One that the host abandons only warns.")
    .fix("Send each request whole, with a correct `Content-Length`.");

pub(super) fn breach(at: At, message: String) -> Breach {
    PROTOCOL.at(at, message).about(Subject::Log).reported()
}

pub(super) fn line(
    screen: &Screen,
    at: At,
    line: Result<&Shown, &serde_json::Error>,
) -> Option<Breach> {
    let message = match line {
        Ok(Shown::Hello { contract: 1, .. }) => return None,
        Ok(Shown::Hello { contract, .. }) => {
            format!("the adapter speaks contract {contract}, not 1")
        }
        Ok(_) if screen.has_said_hello() => return None,
        Ok(_) => "the adapter's first line is not `hello`".to_owned(),
        Err(error) => {
            format!("the adapter wrote a line that is no event: {}", clip(&error.to_string(), 160))
        }
    };
    Some(breach(at, message))
}

pub(super) fn observed(at: At, observed: &Observed) -> Option<Breach> {
    match observed {
        Observed::Garbled(line) => Some(breach(
            at,
            format!("the adapter wrote a line that is not JSON: {}", clip(line, 160)),
        )),
        Observed::Flooded => Some(FLOOD.at(at, "the host does not stop writing")),
        Observed::BadRequest { why, abandoned } => {
            Some(BAD_REQUEST.at(at, format!("a request {why}")).warn_if(*abandoned))
        }
        _ => None,
    }
}
