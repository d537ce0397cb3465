//! Carries out what the agent of a process does: its output, its files and its exit.

use std::{thread, time::Instant};

use super::{Process, World};
use crate::agent::cli::is_permission;
use crate::{
    Side,
    agent::cli::{Effect, Fact, Input, PromptId, kind_of},
    capture::{Feature, observed::Observed, writer},
    gate::state::{Flow, State, Stop},
    screen::Place,
    transport::relay::Order,
    wire::text::clip,
};

const MOST_LINES: usize = 100_000;

impl Process {
    pub(crate) fn carry_out(
        &mut self,
        effects: Vec<Effect>,
        world: &mut World,
        state: &mut State,
    ) -> Flow {
        let mut flow = Ok(());
        for effect in effects {
            match effect {
                Effect::Record(from, members) => {
                    if from == Side::Agent
                        && writer::kind_of(&members) == "frame"
                        && self.agent().writes_frames()
                    {
                        self.keep_pace(world, state);
                    }
                    self.record(from, &members, state);
                    flow = flow
                        .and_then(|()| if from == Side::Host { state.spend(0) } else { Ok(()) });
                }
                Effect::Stdout { line, frame, options } => {
                    if let (Some(call), Some(id)) =
                        (frame["request"]["tool_use_id"].as_str(), frame["request_id"].as_str())
                        && is_permission(&frame)
                    {
                        self.asks.insert(call.to_owned(), id.to_owned());
                    }
                    let is_answer = !self.agent().writes_frames();
                    let kind = if is_answer { "the answer".to_owned() } else { kind_of(&frame) };
                    self.out.write_line(line.as_bytes(), kind, &options);
                    if is_answer || (frame["type"] == "result" && self.out.awaits_answer) {
                        self.out.mark_answer();
                    }
                    self.out.awaits_answer = self.has_open_send(state);
                }
                Effect::Stderr(text) => self.out.order(Order::Stderr(text.as_bytes())),
                Effect::File(change) => {
                    flow = flow.and(
                        world
                            .sessions
                            .apply(change)
                            .map_err(|error| Stop::Broken(error.to_string())),
                    )
                }
                Effect::Server(order) => {
                    self.server_deadline = Instant::now() + world.server_patience;
                    self.out.order(Order::Server(order))
                }
                Effect::Fact(Fact::PromptToolCalled { call, tool, input }) => {
                    let request =
                        self.agent().open_prompts().into_iter().find(|(open, _)| *open == call);
                    let id = request.and_then(|(_, id)| id.as_str()).unwrap_or_default().to_owned();
                    self.asks.insert(call.clone(), id);
                    self.record(
                        Side::Host,
                        &writer::observed(&Observed::PromptToolCalled { call, tool, input }),
                        state,
                    )
                }
                Effect::Fact(Fact::PromptToolAnswered { call, verdict }) => self.record(
                    Side::Host,
                    &writer::observed(&Observed::PromptToolAnswered { call, verdict }),
                    state,
                ),
                Effect::Fact(Fact::Fatal) => flow = Err(Stop::Stuck),
                Effect::Fact(Fact::NoSuchTool(name)) => state
                    .miss(None, format!("the host's flags leave out the tool {}", clip(&name, 80))),
                Effect::Fact(Fact::Prompted(prompt, _)) => {
                    flow = flow.and(self.prompted(prompt, world, state))
                }
                Effect::Fact(Fact::TurnEnded { .. } | Fact::RemoteTurnEnded) => {
                    self.note_abilities(state)
                }
                Effect::Remote(order) => {
                    if let Some(real) = &mut self.real {
                        real.last_active = Instant::now();
                        flow = flow.and(
                            real.running
                                .obey(order)
                                .map_err(|error| Stop::Broken(error.to_string())),
                        );
                    }
                }
                Effect::Exit(status) => self.out.order(Order::Exit(status)),
            }
        }
        if self.out.line_count() > MOST_LINES {
            Err(Stop::Broken(format!(
                "the scenario has the agent write more than {MOST_LINES} lines"
            )))
        } else {
            flow
        }
    }

    fn keep_pace(&mut self, world: &World, state: &mut State) {
        thread::sleep(world.pace);
        state.paused += world.pace;
        if let Some(real) = &mut self.real {
            real.last_active = Instant::now();
        }
    }

    /// The prompt is on record by now, so the screen knows which of the user's messages it holds.
    fn prompted(&mut self, prompt: PromptId, world: &mut World, state: &mut State) -> Flow {
        let screen = state.screen();
        let place = self.number.map(Place::Process);
        let here = screen
            .sends()
            .filter(|send| send.arrival.as_ref().map(|arrival| &arrival.place) == place.as_ref());
        let new: Vec<_> = here.filter(|send| self.prompt_of(&send.label).is_none()).collect();
        let Some(arrival) = new.first().and_then(|send| send.arrival.as_ref()) else {
            self.driver.push(world.now, Input::Release(prompt));
            return Ok(());
        };
        let has_priority = screen
            .heard()
            .next_back()
            .is_some_and(|(_, frame)| frame["priority"] == "now" || frame["priority"] == "later");
        let jumps_the_queue = has_priority && self.has_open_send(state) && !screen.is_making_way();
        let has_uuid = arrival.id.is_some();
        let is_hosts_own =
            world.first_prompt.take().is_some_and(|words| !arrival.text.contains(&words));
        self.sends.extend(new.iter().map(|send| (send.label.clone(), prompt)));
        self.out.awaits_answer = true;
        if is_hosts_own {
            state.miss(None, "the host sends a prompt of its own, and not $TURNSPEC_PROMPT");
        }
        if world.preempts && !has_uuid {
            state.skip(
                Some(Feature::Preempt),
                "the host's messages have no uuid, so no notice can name one",
            )
        } else if world.is_literal && jumps_the_queue {
            state.skip(
                Some(Feature::FollowUp),
                "the host gives its follow-ups a priority, and the scenario is about plain ones",
            )
        } else if world.is_about_frames && !self.agent().writes_frames() {
            state.skip(None, "it is about frames, and the host asks for `text` or `json` output")
        } else {
            Ok(())
        }
    }
}
