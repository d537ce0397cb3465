//! What a script may ask of an agent, to know when its next step can be taken.

use serde_json::Value;

use super::PromptId;
use crate::agent::{Millis, model::ModelRequest, situation::Situation};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readiness {
    /// It does nothing more until it gets an input.
    AtRest,
    /// It may or may not have more to do.
    Unsure,
    Busy,
}

/// Where a request for permission goes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum PromptRoute {
    #[default]
    Nowhere,
    /// The mode `dontAsk` denies the call instead.
    Suppressed,
    Stdio,
    /// To a tool of an MCP server that the agent has started.
    Tool,
    /// To a tool whose calls we do not get to see.
    OutOfSight,
}

pub(crate) trait Status {
    fn model_request(&self) -> Option<ModelRequest<'_>>;

    /// When it next needs [`Input::Time`](super::Input::Time).
    fn next_timer(&self) -> Option<Millis>;

    /// A model has done all its work when an input returns.
    fn readiness(&self) -> Readiness {
        Readiness::AtRest
    }

    /// The requests that the host has yet to answer, as frames.
    fn open_requests(&self) -> Vec<&Value>;

    /// The calls for which the host's permission is awaited, each with the id of its request.
    fn open_prompts(&self) -> Vec<(&str, &Value)> {
        let prompts = self.open_requests().into_iter().filter(|frame| super::is_permission(frame));
        prompts
            .filter_map(|frame| {
                Some((frame["request"]["tool_use_id"].as_str()?, &frame["request_id"]))
            })
            .collect()
    }

    fn situation(&self) -> Situation;

    fn has_tool(&self, name: &str) -> bool;

    fn has_ended(&self) -> bool;

    fn reads_input(&self) -> bool;

    /// Whether its prompt is, or may go on, on a stdin that carries plain text.
    fn awaits_plain_text(&self) -> bool;

    /// The prompts of the running turn. A turn that background work started has none.
    fn running(&self) -> Option<Vec<PromptId>>;

    /// Whether it has been told to leave, and is only stopping its work.
    fn is_leaving(&self) -> bool;

    fn session_id(&self) -> &str;

    fn writes_frames(&self) -> bool;

    /// Whether it streams its messages. That only matters to preemption, which a real CLI is not made to do.
    fn writes_partials(&self) -> bool {
        false
    }

    fn prompt_route(&self) -> PromptRoute;

    fn host_takes_prompts(&self) -> bool {
        self.prompt_route() == PromptRoute::Stdio
    }

    /// Whether a real program could not be given what this call of a scenario's needs.
    fn could_not_stage(&self, _call: &str) -> bool {
        false
    }

    /// Whether it waits for an MCP server on stdio, and not for the user behind one.
    fn awaits_server(&self) -> bool {
        false
    }

    fn host_declared_preempt(&self) -> bool;

    fn host_has_hooks(&self) -> bool;

    /// A kind of dialog that the host has said it can show.
    fn host_dialog(&self) -> Option<&str>;

    fn host_schema(&self) -> Option<&Value>;

    /// The tools of the MCP servers that live in the host, by full name, as each server lists them.
    fn host_tools(&self) -> Vec<(String, &Value)>;
}
