//! Passes what the agent knows to be true on to the user.

use serde_json::Value;

use super::{Process, Send, with_half};
use crate::{
    Evidence::Wire,
    Outcome, Side,
    agent::cli::{Answered, Fact, Input},
    capture::writer,
    check::gate_rules::{QUITS_EARLY, SESSION},
    gate::{
        state::State,
        stop::{Flow, fail, skip},
        stream_json::world::World,
        user::Turn,
    },
    wire::text::clip,
};

impl Process {
    pub(super) fn learn(&mut self, fact: Fact, world: &mut World, state: &mut State) -> Flow {
        let user = &mut state.user;
        match fact {
            Fact::Refused(reason) => {
                self.record(Side::Host, writer::refused(&reason, &self.argv), state);
                let secrets = &mut state.transcript.secrets;
                let argv = clip(&secrets.mask_words(&self.argv).join(" "), 600);
                let cause = clip(&secrets.mask_text(&reason), 400);
                state.refusal = Some(reason);
                return fail(
                    &QUITS_EARLY,
                    Wire,
                    format!("the CLI exits on `claude {argv}`: {cause}"),
                );
            }
            Fact::NoSuchSession(reason) => {
                if let Some(fault) = world
                    .continuity
                    .fault_in_missing(&clip(&reason, 240))
                    .filter(|_| user.has("resume"))
                {
                    user.breach(&SESSION, Wire, fault)?;
                }
            }
            Fact::FatalLine => return fail(&QUITS_EARLY, Wire, "the CLI exits on this line"),
            Fact::Prompted { prompt, uuid, text, queries, is_frame } => {
                if !is_frame {
                    self.record(
                        Side::Host,
                        format_args!(r#""prompt":{}"#, Value::from(&*text)),
                        state,
                    );
                }
                let labels = if queries || state.user.has_adapter {
                    state.user.recognise(&text)?
                } else {
                    Vec::new()
                };
                if labels.is_empty() {
                    self.kept_back.extend(self.agent.on(world.now, Input::Release(prompt)));
                    return Ok(());
                }
                let (is_first, is_clear) = (self.sends.is_empty(), text.trim() == "/clear");
                let is_follow_up = self.has_open_send(state);
                self.sends.extend(labels.into_iter().map(|label| Send {
                    prompt,
                    label,
                    uuid: uuid.clone(),
                    is_clear,
                }));
                if world.first_prompt.take().is_some_and(|words| !text.contains(&words)) {
                    state.miss("", "the host sends a prompt of its own, and not $TURNSPEC_PROMPT");
                }
                if world.preempts && uuid.is_none() {
                    return skip(
                        "preempt",
                        "the host's messages have no uuid, so no notice can name one",
                    );
                } else if world.is_dictated && is_follow_up && !state.user.is_making_way() {
                    self.dictation.check_follow_up()?;
                }
                if is_first {
                    self.introduce(world, state)?;
                }
            }
            Fact::PickedUp(prompt) => {
                self.labels_of(&[prompt]).iter().for_each(|label| user.picked_up(label))
            }
            Fact::Preempted(prompts) => user.preempted(&self.labels_of(&prompts)),
            Fact::Said(text) => user.said(&with_half(&text, "\u{fffd}")),
            Fact::Aside(text) => user.said_aside(&text),
            Fact::NoSuchTool(name) => {
                state.miss("", format!("the host's flags leave out the tool {}", clip(&name, 80)))
            }
            Fact::Decided { call, allows, message } => {
                self.dictation.note_decision(&call, allows);
                user.decided(&call, allows, &message)?;
            }
            Fact::TurnEnded(answered) => self.turn_ended(answered, world, state),
        }
        Ok(())
    }

    /// It has got its first message of the user's, so it is the one that the scenario is about.
    fn introduce(&self, world: &mut World, state: &mut State) -> Flow {
        if world.is_about_frames && !self.agent.writes_frames() {
            return skip("", "it is about frames, and the host asks for `text` or `json` output");
        }
        if state.user.cleared_with_host() {
            world.continuity.start_afresh();
        }
        match world.continuity.fault_in(self.agent.resumed()).filter(|_| state.user.has("resume")) {
            Some(fault) => state.user.breach(&SESSION, Wire, fault),
            None => Ok(()),
        }
    }

    fn turn_ended(&mut self, answered: Answered, world: &mut World, state: &mut State) {
        let Answered { prompts, outcome, texts, structured, has_result } = answered;
        let texts: Vec<_> = texts.iter().map(|text| with_half(text, "\u{fffd}")).collect();
        let (labels, agent) = (self.labels_of(&prompts), &self.agent);
        self.epilogue = texts.last().filter(|_| prompts.is_empty()).cloned();
        if !labels.is_empty() {
            // A host that kills may not read on, and without frames only a result names the session.
            match has_result || (outcome == Outcome::Failed && agent.writes_frames()) {
                true => world.continuity.settle_on(agent.session_id()),
                false => world.continuity.also_allow(Some(agent.session_id())),
            }
            if self.sends.iter().any(|send| send.is_clear && prompts.contains(&send.prompt)) {
                world.continuity.also_allow(None);
            }
            let abilities = [
                ("ask", agent.host_takes_prompts()),
                ("preempt", agent.host_declared_preempt()),
                ("hooks", agent.host_has_hooks()),
                ("mcp", agent.host_tools().next().is_some()),
                ("structured", agent.host_schema().is_some()),
                ("uuids", self.sends.iter().all(|send| send.uuid.is_some())),
                ("frames", agent.writes_frames()),
                ("built_in_tool", agent.has_tool("Bash")),
                ("fetch", agent.has_tool("WebFetch")),
                ("subagents", agent.has_tool("Agent")),
            ];
            state
                .declared
                .extend(abilities.into_iter().filter_map(|(name, has)| has.then_some(name)));
            self.out.mark_answer();
        }
        let (is_good, is_final_only) = (outcome == Outcome::Completed, !self.agent.writes_frames());
        let outcome = (!world.is_dictated).then_some(outcome);
        // A turn that the host does not get to see cannot be one that it shows.
        if !labels.is_empty() || !is_final_only {
            state.user.answered(
                &labels,
                Turn {
                    texts,
                    structured,
                    outcome,
                    is_good,
                    is_final_only,
                    end: Some(state.transcript.latest()),
                    ..Turn::default()
                },
            );
        }
    }
}
