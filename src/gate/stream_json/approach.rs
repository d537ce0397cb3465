//! Brings the agent to where a step can be taken. It moves no further than that, and its clock stands
//! still while the host owes an answer, so what the host meets does not depend on how fast it is.

use std::time::{Duration, Instant};

use super::{process::Process, script::words, world::World};
use crate::agent::cli::is_permission;
use crate::{
    capture::observed::Awaited,
    gate::state::{State, Wait},
    screen::rules::has_words,
    script::step::{HostStep, Op, Sight, Step},
};

/// A user presses stop on something seen, so the host gets this long to read what has been written.
const TIME_TO_READ: Duration = Duration::from_secs(1);

/// What a step needs of the agent.
enum Goal<'a> {
    /// It waits for the model, in a turn that the script is about.
    Asking {
        takes_schema: bool,
    },
    Ended(&'a [String]),
    PickedUp(&'a str),
    /// It has asked the host's permission for this call.
    Asked(&'a str),
}

pub(super) fn approach(
    step: &Step,
    process: Option<&mut Process>,
    world: &mut World,
    state: &mut State,
) -> Wait {
    if let Step::Host(HostStep::Argv(wanted)) = step {
        let wanted = words(wanted, process.as_deref(), state);
        let has_started =
            state.has_lost_the_thread() || world.starts.iter().any(|argv| has_words(argv, &wanted));
        return Ok((!has_started).then_some(Awaited::Start(wanted)));
    }
    let Some(process) = process else { return Ok(None) };
    // The user answers whenever the host shows the request.
    if process.is_catching_up(world)
        && !matches!(step, Step::Op(Op::Decide { .. } | Op::ToolResult { .. }))
    {
        return Ok(Some(Awaited::Agent));
    }
    let goal = match step {
        Step::Sees(_) | Step::Host(_) if world.is_literal => return Ok(None),
        Step::Model(step) if step.get("wait").is_none() => {
            Goal::Asking { takes_schema: step.get("structured").is_some() }
        }
        Step::Sees(Sight::TurnEnd { of, .. }) => Goal::Ended(of),
        Step::Sees(Sight::PickedUp { id }) => Goal::PickedUp(id),
        Step::Sees(Sight::Ask { id }) => Goal::Asked(id),
        Step::Host(HostStep::Frame(pattern)) => {
            let request =
                pattern.get("response").and_then(|response| response["request_id"].as_str());
            match request.and_then(|id| id.strip_prefix('$')) {
                Some(call) => Goal::Asked(call),
                None => return Ok(None),
            }
        }
        Step::Op(Op::Decide { .. } | Op::ToolResult { .. })
        | Step::Sees(_)
        | Step::Host(_)
        | Step::Conversation(_) => {
            return Ok(None);
        }
        Step::Op(_) | Step::Agent(_) | Step::Model(_) => {
            return steady(step, process, world, state);
        }
    };
    while !goal.is_reached(process, state) {
        if process.push_on(world, state)? {
            continue;
        } else if process.is_busy() {
            return Ok(Some(Awaited::Agent));
        } else if process.has_unread() {
            process.resume_reading(world, state)?;
        } else if let Some(owed) = process.owed(|_| true) {
            for (call, _) in process.agent().open_prompts() {
                state.allow_by_default(call);
            }
            return Ok(Some(owed));
        } else if let Some(send) = state.awaited_sends() {
            return Ok(Some(send));
        } else {
            goal.give_up(process, world, state);
            break;
        }
    }
    Ok(None)
}

/// Lets hooks, handshakes and the host's own prompts finish, so that the step lands where it is meant to.
fn steady(step: &Step, process: &mut Process, world: &mut World, state: &mut State) -> Wait {
    while (process.driver.is_paused() || process.runs_hosts_own_prompt())
        && process.push_on(world, state)?
    {}
    let routine = process.owed(|frame| !is_permission(frame));
    if process.is_busy() || (may_kill(step, state) && process.may_be_saving()) {
        return Ok(Some(Awaited::Agent));
    } else if routine.is_some() && process.has_unread() {
        // The answer would lie behind what is unread.
        process.resume_reading(world, state)?;
        return steady(step, process, world, state);
    } else if routine.is_some() || !needs_a_reader(step, process, state) {
        world.reading_since = None;
        return Ok(routine);
    }
    process.read_at_interrupt = process.agent().reads_input();
    if process.out.is_all_read()
        || world.reading_since.get_or_insert_with(Instant::now).elapsed() > TIME_TO_READ
    {
        world.reading_since = None;
        return Ok(None);
    }
    Ok(Some(Awaited::Reading))
}

/// Whether the step can end the agent's process without warning.
fn may_kill(step: &Step, state: &State) -> bool {
    match step {
        Step::Agent(step) => step.exit.is_some(),
        Step::Op(Op::Interrupt {}) => state.screen().style.kills,
        step => matches!(step, Step::Op(Op::Restart {})),
    }
}

/// A stop may be shown before its result has been read. The next message must not cross that result.
fn needs_a_reader(step: &Step, process: &Process, state: &State) -> bool {
    match step {
        Step::Op(Op::Send { .. }) => {
            process.out.left_answer_unread() && !state.screen().awaits_answer()
        }
        step => matches!(step, Step::Op(Op::Interrupt {})),
    }
}

impl Goal<'_> {
    fn is_reached(&self, process: &Process, state: &State) -> bool {
        match *self {
            Self::Asking { takes_schema } => {
                let model_request = process
                    .agent()
                    .model_request()
                    .filter(|model_request| takes_schema || model_request.restate.is_none());
                model_request.is_some()
                    && !process.driver.is_paused()
                    && !process.runs_hosts_own_prompt()
            }
            Self::Ended(labels) => !labels.iter().any(|label| state.screen().is_open(label)),
            Self::PickedUp(label) => !state.screen().is_waiting(label),
            Self::Asked(call) => process.asks.contains_key(call),
        }
    }

    /// The agent is at rest, and nothing more is due from the host.
    fn give_up(&self, process: &Process, world: &World, state: &mut State) {
        match *self {
            Self::Asking { .. } if !world.has_fed_model => {
                state.miss(None, "with this host the model is never asked")
            }
            // With some styles a turn is over sooner, and the rest of its steps have no use.
            Self::Asking { .. } | Self::PickedUp(_) | Self::Ended(_) => {}
            Self::Asked(call)
                if process.agent().could_not_stage(call) && process.agent().host_takes_prompts() =>
            {
                state.miss(None, "the real CLI wants a plan file, and the gate writes none in a folder of the host's")
            }
            Self::Asked(_) => process.explain_missing_prompt(state),
        }
    }
}
