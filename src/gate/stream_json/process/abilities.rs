//! What the way in which a host started its agent shows of the host, and so which scenarios suit it.

use super::Process;
use crate::{
    agent::cli::PromptRoute,
    capture::{Feature, observed::Awaited},
    gate::state::{Ability, State},
};

impl Process {
    pub(super) fn note_abilities(&self, state: &mut State) {
        let agent = self.agent();
        let abilities = [
            (
                Ability::Has(Feature::Ask),
                matches!(agent.prompt_route(), PromptRoute::Stdio | PromptRoute::Tool),
            ),
            (Ability::AsksQuestions, agent.has_tool("AskUserQuestion")),
            (Ability::Has(Feature::Preempt), agent.host_declared_preempt()),
            (Ability::Has(Feature::Hooks), agent.host_has_hooks()),
            (Ability::Has(Feature::Mcp), !agent.host_tools().is_empty()),
            (Ability::Has(Feature::Dialog), agent.host_dialog().is_some()),
            (Ability::Has(Feature::Structured), agent.host_schema().is_some()),
            (
                Ability::SendsUuids,
                self.sends.iter().all(|(label, _)| self.live(label, state).flatten().is_some()),
            ),
            (Ability::ReadsFrames, agent.writes_frames()),
            (Ability::ReadsPartials, agent.writes_partials()),
            (Ability::BuiltInTool, agent.has_tool("Bash")),
            (Ability::FetchTool, agent.has_tool("WebFetch")),
            (Ability::Subagents, agent.has_tool("Agent")),
            (Ability::HidesReads, self.out.hides_reads),
        ];
        let shown = abilities.into_iter().filter(|(_, has)| *has && !self.sends.is_empty());
        state.abilities.extend(shown.map(|(name, _)| name));
    }

    /// For a scenario that needs a permission prompt, where the agent is at rest and has sent none.
    pub(crate) fn explain_missing_prompt(&self, state: &mut State) {
        let agent = self.agent();
        let no_flag = "the CLI is started without `--permission-prompt-tool`, so it never asks";
        match agent.prompt_route() {
            // It may ask its user from a hook.
            PromptRoute::Nowhere if agent.host_has_hooks() => {
                state.miss(Some(Feature::Ask), no_flag)
            }
            PromptRoute::Nowhere => state.lack(Feature::Ask, no_flag),
            PromptRoute::Suppressed => {
                state.lack(Feature::Ask, "the CLI runs in the mode `dontAsk`, so it never asks")
            }
            PromptRoute::OutOfSight => state.miss(
                Some(Feature::Ask),
                "the gate cannot see the calls of the host's prompt tool",
            ),
            PromptRoute::Stdio if !agent.reads_input() => self.cannot_be_asked(state),
            PromptRoute::Stdio | PromptRoute::Tool if self.missed_a_step => {
                state.miss(None, "with this host the turn is over before the call that was to ask")
            }
            PromptRoute::Stdio | PromptRoute::Tool => state.miss(
                Some(Feature::Ask),
                "the host's mode, rules or hooks decide without a prompt",
            ),
        }
    }

    /// For a scenario that needs an answer when stdin has been closed.
    pub(crate) fn cannot_be_asked(&self, state: &mut State) {
        // A host with a process for each message leaves background work with an earlier one. The turns
        // then take the script's steps in another order, and the call that was to ask is never made.
        if self.missed_a_step && self.number > Some(0) {
            return;
        }
        if self.agent().host_takes_prompts() && !state.screen().is_skipped() {
            state.give_up_on(Awaited::Answer("a request of the agent's".to_owned()))
        } else {
            state.miss(
                Some(Feature::Ask),
                "the host closes stdin after its prompt, so it cannot be asked",
            )
        }
    }
}
