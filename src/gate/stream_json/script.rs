//! Takes a step of the model's or the agent's, once it has been [approached](super::approach).

use serde_json::Value;

use super::{
    process::Process,
    world::{World, in_schema},
};
use crate::{
    agent::{
        Millis,
        cli::{Driver, Input, PromptRoute},
        model, sample,
    },
    capture::Feature,
    capture::observed::Observed,
    gate::state::{Flow, State, Stop},
    screen::rules::has_words,
    script::{
        agent_step::AgentStep,
        model_step,
        placeholder::{bind, filler},
        step::{HostStep, Step},
    },
};

pub(super) fn perform(
    step: &Step,
    process: Option<&mut Process>,
    world: &mut World,
    state: &mut State,
) -> Flow {
    match (step, process) {
        (Step::Host(HostStep::Argv(wanted)), process) => {
            let wanted = words(wanted, process.as_deref(), state);
            let claimed = world.starts.iter().position(|argv| has_words(argv, &wanted));
            world.starts.drain(..claimed.map_or(0, |index| index + 1));
        }
        (Step::Host(HostStep::NeverArgv(unwanted)), process) => {
            state.observe(Observed::RulesOutArgv(words(unwanted, process.as_deref(), state)))
        }
        (Step::Agent(step), process) => {
            arrange(step, world);
            match process {
                Some(process) => act(step, process, world, state)?,
                None if step.needs_a_process() => return Err(too_early()),
                None => {}
            }
            if step.forget {
                world.sessions.forget();
                if world.seat.as_ref().is_some_and(|seat| !seat.forget_sessions()) {
                    return state.skip(None, "the host keeps its sessions in a folder of its own");
                }
                state.observe(Observed::Forgot);
            }
        }
        (Step::Model(step), Some(process)) => answer(step, process, world, state)?,
        (Step::Model(_), None) => return Err(too_early()),
        _ => {}
    }
    Ok(())
}

fn too_early() -> Stop {
    Stop::Broken("the scenario has the agent write before the user has sent anything".to_owned())
}

/// Arguments, with live values for their placeholders.
pub(super) fn words(words: &[String], process: Option<&Process>, state: &State) -> Vec<String> {
    let live = |word: &String| process?.live(word.strip_prefix('$')?, state)?;
    words.iter().map(|word| live(word).unwrap_or_else(|| word.clone())).collect()
}

fn answer(step: &Value, process: &mut Process, world: &mut World, state: &mut State) -> Flow {
    let mut step = bind(step, &|name| process.live(name, state)).unwrap_or_default();
    if step["tool"] == "$MCP" {
        let harmless_first =
            |(_, tool): &(String, &Value)| tool["annotations"]["readOnlyHint"] != true;
        let Some((name, tool)) =
            process.agent().host_tools().into_iter().min_by_key(harmless_first)
        else {
            return state
                .skip(Some(Feature::Mcp), "the host has no MCP server of its own with a tool");
        };
        let input = sample::of(&tool["inputSchema"], "Oslo");
        step["tool"] = name.into();
        step["input"] = input.as_object().cloned().unwrap_or_default().into();
        // The call is meant to reach the server, whatever the host allows.
        crate::wire::json::fill(&mut step, serde_json::json!({ "asks": false }));
    }
    if let Some(text) = step["structured"].as_str().and_then(|text| text.strip_prefix("$SCHEMA:")) {
        step["structured"] = in_schema(process.agent().host_schema().unwrap_or(&Value::Null), text);
    }
    match model_step::parse(&step).map_err(Stop::Broken)? {
        model::Step::Wait(time) => pass(time, process, world, state),
        step => {
            process.missed_a_step = process.agent().model_request().is_none();
            world.has_fed_model |= !process.missed_a_step;
            process.feed(Input::Model(step), world, state)
        }
    }
}

/// Lets time pass, whoever is waiting for whom.
fn pass(time: Millis, process: &mut Process, world: &mut World, state: &mut State) -> Flow {
    let end = world.now.saturating_add(time);
    if world.seat.is_some() {
        // A real program catches up before the next step.
        world.now = end;
        return Ok(());
    }
    while let Some(due) =
        process.agent().next_timer().filter(|due| (world.now + 1..end).contains(due))
    {
        world.now = due;
        process.feed(Input::Time, world, state)?;
    }
    world.now = end;
    process.feed(Input::Time, world, state)
}

/// The part of a step that is about what is still to come.
fn arrange(step: &AgentStep, world: &mut World) {
    let tampering = &mut world.tampering;
    tampering.patches.extend(step.next.clone().map(|pattern| (pattern.into(), step.with.clone())));
    tampering.raw_separators |= step.raw_separators;
    if step.frame.is_none() && step.text.is_none() {
        tampering.split = step.split.clone().or(tampering.split.take());
        tampering.holds |= step.hold;
    }
}

fn act(step: &AgentStep, process: &mut Process, world: &mut World, state: &mut State) -> Flow {
    process.driver.pauses |= step.pause;
    match step.reads {
        Some(true) => process.resume_reading(world, state)?,
        Some(false) => {
            process.unread.get_or_insert_default();
        }
        None => {}
    }
    if let Some(frame) = &step.frame {
        write_frame(frame, step, process, world, state)?;
    }
    if let Some(text) = &step.text {
        process.carry_out(process.driver.write_text(text, step.write_options()), world, state)?;
    }
    if let Some(text) = &step.stderr {
        process.carry_out(
            Driver::write_stderr(&filler(text).unwrap_or_else(|| text.clone())),
            world,
            state,
        )?;
    }
    if let Some(event) = &step.hook {
        process.feed(Input::Hook(event, step.input.clone().into()), world, state)?;
    }
    step.exit.map_or(Ok(()), |status| process.feed(Input::Crash(status), world, state))
}

fn write_frame(
    script: &Value,
    step: &AgentStep,
    process: &mut Process,
    world: &mut World,
    state: &mut State,
) -> Flow {
    let label = script["command_uuid"].as_str().and_then(|name| name.strip_prefix('$'));
    if let Some(prompt) =
        label.and_then(|label| process.prompt_of(label)).filter(|_| script["state"] == "started")
    {
        return process.feed(Input::TakeUp(prompt), world, state);
    }
    let frame = bind(script, &|name| process.live(name, state)).unwrap_or_default();
    let agent = process.agent();
    match (
        frame["type"].as_str(),
        frame["subtype"].as_str().or(frame["request"]["subtype"].as_str()),
    ) {
        // A message without a uuid has no lifecycle.
        (Some("command_lifecycle"), _) if frame["command_uuid"].is_null() => return Ok(()),
        (_, Some("turn_preempted")) if !agent.host_declared_preempt() => {
            return state
                .skip(Some(Feature::Preempt), "the host did not declare `rapidFollowupPreempt`");
        }
        (_, Some("turn_preempted")) if frame["preempted_by_uuid"].is_null() => {
            return state.skip(
                Some(Feature::Preempt),
                "the host's messages have no uuid, so no notice can name one",
            );
        }
        (_, Some("can_use_tool")) if agent.prompt_route() == PromptRoute::Tool => {
            return state
                .skip(None, "it spells out a request on stdio, and the host uses a prompt tool");
        }
        (_, Some("can_use_tool")) if !agent.host_takes_prompts() => {
            process.explain_missing_prompt(state);
            return Err(Stop::Stuck);
        }
        (Some("control_request"), _) if !agent.reads_input() && !agent.host_takes_prompts() => {
            process.cannot_be_asked(state);
            return Ok(());
        }
        _ => {}
    }
    let effects =
        process.driver.write_frame(world.now, frame, &step.write_options(), &mut world.tampering);
    process.carry_out(effects, world, state)
}
