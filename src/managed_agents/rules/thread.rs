//! Subagents' threads, and how answers are routed to them.

use super::{Received, Sent};
use crate::{
    findings::{
        Breach,
        Culprit::{Agent, Host},
        Ledger, Needs, Rule, Subject,
    },
    wire::{
        managed_agents::{Body, Status},
        text::quote,
    },
};

pub(super) const RULES: &[&Rule] =
    &[&ROUTE_MATCHES, &ROUTE_OMITTED, &INTERRUPT_TARGET, &IDLE_AGGREGATE];

const ON_ANSWER: &[&str] = &["user.tool_", "user.custom_tool_result"];
const FIELD: &str = "/session_thread_id";
const GUIDE: &str = "The service's guide to session threads.";

static ROUTE_MATCHES: Rule = Rule::error("thread/route-matches", Host, Needs::BOTH)
    .on(ON_ANSWER)
    .states("An answer's `session_thread_id` is that of its call, so a call on the primary thread takes none. A call on a subagent's own stream is that subagent's.")
    .except("No thread id at all; on a primary call, the primary thread's own id.")
    .source("The published contract of `OutgoingUserEvent`. The server may ignore the value.")
    .fix("Copy `session_thread_id` from the call, and leave it out if the call has none.");

static ROUTE_OMITTED: Rule = Rule::warning("thread/route-omitted", Host, Needs::BOTH)
    .on(ON_ANSWER)
    .states("The answer to a cross-posted call repeats the call's `session_thread_id`.")
    .source("The published contract of `OutgoingUserEvent`. Current official clients omit the id, and the server routes by call id, so this only warns.")
    .fix("Copy `session_thread_id` from the call, or silence this with `--allow thread/route-omitted`.");

static INTERRUPT_TARGET: Rule = Rule::error("thread/interrupt-target", Host, Needs::BOTH)
    .on(&["user.interrupt"])
    .states("An interrupt does not name a thread that the host knows to be terminated.")
    .except("An idle thread, where it does nothing; an interrupt that crosses the thread's end.")
    .source(GUIDE)
    .fix("Forget a thread at `session.thread_status_terminated`.");

static IDLE_AGGREGATE: Rule = Rule::warning("thread/idle-aggregate", Agent, Needs::OUT.and_start())
    .on(&["session.thread_status_running"])
    .once()
    .states("The session is not idle while one of its threads runs.")
    .except("Sessions with workflows.")
    .source("The service's guide to session threads. The real server has been seen to do this, so it only warns.")
    .fix("Report each thread's idle before the session's.");

pub(super) fn sent(sent: &Sent<'_>, out: &mut Ledger) {
    out.report_all(route_matches(sent));
    out.report_all(interrupt_target(sent));
    out.report_all(route_omitted(sent));
}

#[inline]
pub(super) fn received(received: &Received<'_>, out: &mut Ledger) {
    out.report_all(idle_aggregate(received));
}

fn route_matches(sent: &Sent<'_>) -> Option<Breach> {
    let (_, call) = sent.answer()?;
    let given = sent.event.thread.as_deref()?;
    let message = match call.thread.as_deref() {
        Some(thread_of_call) if thread_of_call != given => {
            format!(
                "the answer goes to {}, but the call came from {}",
                quote(given),
                quote(thread_of_call)
            )
        }
        None if !sent.session.threads.may_be_primary(given) => {
            format!("the answer goes to {}, but the call is the primary thread's", quote(given))
        }
        _ => return None,
    };
    Some(ROUTE_MATCHES.at(sent.at, message).field(FIELD).related(call.issued?.at, "the call"))
}

fn route_omitted(sent: &Sent<'_>) -> Option<Breach> {
    let cross_post = sent.answer()?.1.cross_posted.filter(|_| sent.event.thread.is_none())?;
    let message =
        "the answer to a subagent has no `session_thread_id`; current official clients omit it too";
    Some(ROUTE_OMITTED.at(sent.at, message).related(cross_post, "the call names its thread"))
}

fn interrupt_target(sent: &Sent<'_>) -> Option<Breach> {
    let id = sent.event.thread.as_ref().filter(|_| matches!(sent.event.body, Body::Interrupt))?;
    let end = sent.session.threads.get(id)?.terminated.filter(|end| sent.host_knew(*end))?;
    let breach = INTERRUPT_TARGET
        .at(sent.at, format!("the host interrupts {}, which has terminated", quote(id)));
    Some(breach.field(FIELD).related(end, "it terminated here"))
}

#[inline]
fn idle_aggregate(received: &Received<'_>) -> Option<Breach> {
    let Body::Status(Status::Idle(_)) = received.event.body else { return None };
    let running =
        received.session.threads.running().filter(|_| !received.session.workflows.exist())?;
    let breach = IDLE_AGGREGATE.at(received.at, "the session is idle while a thread runs");
    Some(breach.related(running, "this thread is still running").about(Subject::Frame(running)))
}
