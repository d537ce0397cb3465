//! What only a running agent can show, when it is a program of its own.

use std::time::Duration;

use super::{PLAYED, Screen};
use crate::{
    capture::observed::{Awaited, Difference, Observed},
    findings::{At, Breach, Culprit::Agent, Needs, Rule},
};

const fn rule(id: &'static str) -> Rule {
    Rule::error(id, Agent, Needs::GATE).on(&[PLAYED])
}

pub(super) static HANG: Rule = rule("agent/hang")
    .states("An agent that has a prompt, a reply of the model's or an interrupt acts on it within the timeout.")
    .fix("End every turn with a result, also one that is interrupted or that fails.");

pub(super) static FLOOD: Rule = rule("agent/flood")
    .states("In one scenario an agent writes at most 100,000 lines and 128 MiB.")
    .fix("Look for a loop that writes or calls the API without waiting.");

pub(super) static QUITS: Rule = rule("agent/quits")
    .states("An agent does not exit by itself while a message has no result and its input is open.")
    .fix("Read its standard error, which is in the capture.");

pub(super) static REFUSES: Rule = rule("agent/refuses")
    .states("A Managed Agents server under test accepts what a correct host sends, and keeps its stream open during a turn.")
    .fix("Serve the request as the service's guide describes it.");

pub(super) static ORDER_DIFFERS: Rule = rule("agent/order-differs")
    .states("With `--against`, both agents write what a host acts on in the same order. An order that one of them does not repeat is a race, and no difference.")
    .fix("Read the diff, and make sure that your host copes with both orders.");

pub(super) static FRAMES_DIFFER: Rule = Rule::warning("agent/frames-differ", Agent, Needs::GATE)
    .on(&[PLAYED])
    .states("With `--against`, both agents write the same kinds of frame, with the same fields.")
    .fix("Make sure that your host needs no field or frame that one of them lacks.");

pub(super) fn observed(screen: &Screen, at: At, observed: &Observed) -> Option<Breach> {
    Some(match observed {
        Observed::TimedOut { awaited: Awaited::Agent, after_ms, .. } => HANG.at(
            at,
            format!("the agent does not go on within {:?}", Duration::from_millis(*after_ms)),
        ),
        Observed::Refused { why, .. } if screen.terms.tests_agent => REFUSES.at(at, why),
        Observed::AgentFlooded => FLOOD.at(at, "the agent does not stop writing"),
        Observed::AgentQuit(status) => {
            QUITS.at(at, format!("the agent exits with status {status}, and owes a result"))
        }
        Observed::Differs(Difference::Order { what, .. }) => ORDER_DIFFERS.at(at, what),
        Observed::Differs(Difference::Frames(what)) => FRAMES_DIFFER.at(at, what),
        _ => return None,
    })
}
