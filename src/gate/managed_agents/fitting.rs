//! Fits a scenario's model steps to the agent and the session that the host has chosen.
//!
//! A call that the scenario needs, and that nothing fits, skips it. Any other is left out.

use super::Api;
use crate::{
    agent::{
        model::{Content, Step, Stop, ToolUse},
        service::{Family, ServiceSession, Tool},
    },
    capture::Feature,
    gate::state::{Ability, Flow, State},
};

/// Each stands for some tool of that family.
const PLACEHOLDERS: [(&str, Family); 3] =
    [("$CUSTOM", Family::Custom), ("$BUILTIN", Family::BuiltIn), ("$MCP", Family::Mcp)];

/// What the calls of a step need of the host, and whether any such call could be made.
#[derive(Default)]
struct Calls {
    wanted: Option<Feature>,
    made: bool,
}

impl Api {
    /// What the scripted session can do.
    pub(super) fn abilities(&self) -> Vec<Ability> {
        let Some(session) = self.session() else { return Vec::new() };
        let has_tool = |family, asks| {
            let fits = |tool: Tool| {
                tool.family == family && tool.asks(asks) == asks && tool.sample().is_some()
            };
            session.tools(false).into_iter().any(fits)
        };
        let is_hosted = !session.is_self_hosted();
        let all = [
            (Ability::Has(Feature::SelfHosted), !is_hosted),
            (Ability::Has(Feature::Workflow), session.has_workflows()),
            (Ability::Has(Feature::CustomTool), has_tool(Family::Custom, false)),
            (Ability::BuiltInTool, is_hosted && has_tool(Family::BuiltIn, false)),
            (Ability::Has(Feature::Ask), is_hosted && has_tool(Family::BuiltIn, true)),
            (Ability::Subagents, session.subagent(None).is_some()),
        ];
        all.into_iter().filter_map(|(name, has)| has.then_some(name)).collect()
    }

    pub(super) fn needs(&self, need: Feature) -> bool {
        self.needs.contains(&need)
    }

    pub(super) fn fit(&self, step: &mut Step, state: &mut State) -> Flow {
        let Some(session) = self.session() else { return Ok(()) };
        let needed = [
            (Feature::SelfHosted, session.is_self_hosted()),
            (Feature::Workflow, session.has_workflows()),
            (Feature::AsyncTools, session.has_async_tools()),
        ];
        if let Some((need, _)) = needed.into_iter().find(|(need, has)| self.needs(*need) && !has) {
            return state.skip(Some(need), format!("the host's session lacks `{need}`"));
        }
        if matches!(step, Step::Stop(Stop::Budget)) && !session.has_budget() {
            return state.skip(None, "the host's session has no budget");
        }
        let mut calls = Calls::default();
        self.fit_calls(step, session, false, &mut calls, state)?;
        let Some(need) = calls.wanted.filter(|_| !calls.made) else { return Ok(()) };
        let (reason, families) = match need {
            Feature::Ask => (
                "no tool of the host's agent asks for permission",
                &[Family::BuiltIn, Family::Mcp, Family::Custom][..],
            ),
            _ => ("the host's agent has no custom tool that can be called", &[Family::Custom][..]),
        };
        // Another scenario may fit a tool that this one does not.
        let is_of_use = |tool: &Tool| {
            families.contains(&tool.family) && (need != Feature::Ask || tool.asks(true))
        };
        if !session.tools(false).iter().any(is_of_use) {
            state.lack(need, reason);
        }
        state.skip(Some(need), reason)
    }

    fn fit_calls(
        &self,
        step: &mut Step,
        session: &ServiceSession,
        is_delegated: bool,
        calls: &mut Calls,
        state: &mut State,
    ) -> Flow {
        let Step::Message(blocks) = step else { return Ok(()) };
        for block in blocks {
            let Content::Tool(call) = &mut block.content else { continue };
            if let Some(steps) = &mut call.reply {
                if session.subagent(None).is_none() {
                    return state.skip(None, "the host's agent has no subagents");
                }
                for step in steps.iter_mut() {
                    self.fit_calls(step, session, true, calls, state)?;
                }
            } else if let Some((_, family)) =
                PLACEHOLDERS.into_iter().find(|(name, _)| *name == call.name)
            {
                let tool = self.choose(session.tools(is_delegated), family, call, state);
                let need = if call.asks.is_scripted() { Feature::Ask } else { Feature::CustomTool };
                if self.needs(need) && (need == Feature::Ask || family == Family::Custom) {
                    calls.wanted.get_or_insert(need);
                    calls.made |= tool.is_some();
                }
                call.name = tool.map(|tool| tool.full_name()).unwrap_or_default();
            }
        }
        Ok(())
    }

    /// The first tool that behaves as the call means it to, and whose call the host can answer.
    fn choose(
        &self,
        tools: Vec<Tool>,
        family: Family,
        call: &ToolUse,
        state: &State,
    ) -> Option<Tool> {
        let screen = state.screen();
        let should_ask = call.asks.is_scripted();
        let is_declared =
            |feature: Feature| screen.has(feature) || self.required.contains(&feature);
        let answers = |feature: Feature| {
            is_declared(feature) || (!screen.has_adapter() && self.needs(feature))
        };
        let can_be_run = match family {
            Family::Custom => answers(Feature::CustomTool),
            // A worker may well be another program.
            Family::BuiltIn if self.session()?.is_self_hosted() => {
                is_declared(Feature::SelfHosted) && self.needs(Feature::SelfHosted)
            }
            _ => true,
        };
        let can_be_asked =
            answers(Feature::Ask) || (!screen.has_adapter() && self.needs(Feature::CustomTool));
        let fits = |tool: &Tool| match tool.asks(should_ask) {
            _ if call.denied => true,
            true => can_be_run && can_be_asked,
            false => can_be_run && !should_ask,
        };
        let usable = tools
            .into_iter()
            .filter(|tool| tool.family == family && fits(tool) && tool.sample().is_some());
        usable.min_by_key(|tool| tool.asks(should_ask) != should_ask)
    }
}
