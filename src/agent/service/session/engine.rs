//! What runs a session's turns: the model of the service, or the playback of a script's events.

use serde_json::Value;

use super::{
    Call, CallState, PRIMARY, ServiceSession, Status,
    tools::Family,
    values::{PublicStatus, StopReason},
};
use crate::{agent::service::context::Context, wire::managed_agents::Permission};

pub(super) trait Engine: Sync {
    /// Takes the echo of a message or an outcome.
    fn take_prompt(&self, session: &mut ServiceSession, echo: Value, cx: &mut Context);

    /// `thread` is the one that the interrupt names.
    fn interrupt(&self, session: &mut ServiceSession, thread: usize, cx: &mut Context);

    /// Moves on as far as it can without the host, the language model or a timer.
    fn advance(&self, session: &mut ServiceSession, cx: &mut Context);

    fn outcome_id(&self, session: &ServiceSession, cx: &mut Context) -> String;

    /// Whether the call can take this kind of answer.
    fn takes(&self, session: &ServiceSession, call: &Call, kind: &str) -> bool;

    /// Whether an answer that changes nothing is logged all the same.
    fn logs_every_answer(&self) -> bool {
        false
    }

    fn budget_changed(&self, _: &mut ServiceSession) {}

    fn primary_status(&self, session: &ServiceSession) -> PublicStatus {
        session.threads[PRIMARY].status
    }
}

pub(super) struct Model;

impl Engine for Model {
    fn take_prompt(&self, session: &mut ServiceSession, echo: Value, _: &mut Context) {
        session.queue.push(echo);
    }

    fn interrupt(&self, session: &mut ServiceSession, thread: usize, cx: &mut Context) {
        session.stop_soon(thread, cx);
    }

    fn advance(&self, session: &mut ServiceSession, cx: &mut Context) {
        session.move_on(cx);
    }

    fn outcome_id(&self, _: &ServiceSession, cx: &mut Context) -> String {
        cx.id("outc")
    }

    fn takes(&self, session: &ServiceSession, call: &Call, kind: &str) -> bool {
        match kind {
            "user.tool_confirmation" => call.permission == Some(Permission::Ask),
            "user.custom_tool_result" => call.family == Family::Custom,
            _ => {
                call.family == Family::BuiltIn
                    && (session.is_self_hosted || call.state == CallState::AwaitsResult)
            }
        }
    }
}

/// The script writes every event, so this only stores and echoes what the host sends.
pub(super) struct Playback;

impl Engine for Playback {
    fn take_prompt(&self, session: &mut ServiceSession, echo: Value, cx: &mut Context) {
        session.emit(echo, cx);
        if session.status == Status::Idle {
            session.status = Status::Running;
        }
    }

    fn interrupt(&self, _: &mut ServiceSession, _: usize, _: &mut Context) {}

    /// After some of the awaited calls have been answered, the idle is repeated with the rest.
    fn advance(&self, session: &mut ServiceSession, cx: &mut Context) {
        let Status::Blocked(listed) = &session.status else { return };
        let is_open = |id: &&str| session.call(id).is_none_or(Call::awaits_host);
        let rest: Vec<_> = listed.iter().map(String::as_str).filter(is_open).collect();
        if session.owes_idle && !rest.is_empty() {
            session.idle(&StopReason::requires_action(rest), cx);
        }
    }

    /// A script must be able to name it.
    fn outcome_id(&self, session: &ServiceSession, _: &mut Context) -> String {
        format!("outc_{}", session.outcomes.len() + 1)
    }

    /// A script may leave out a call's permission, and does not say who runs a built-in tool.
    fn takes(&self, session: &ServiceSession, call: &Call, kind: &str) -> bool {
        Model.takes(session, call, kind)
            || (kind == "user.tool_confirmation" && call.permission.is_none())
            || (kind == "user.tool_result" && call.family == Family::BuiltIn)
    }

    fn logs_every_answer(&self) -> bool {
        true
    }

    fn budget_changed(&self, session: &mut ServiceSession) {
        if session.status == Status::AtBudget {
            session.status = Status::Idle;
        }
    }

    fn primary_status(&self, session: &ServiceSession) -> PublicStatus {
        session.public_status()
    }
}
