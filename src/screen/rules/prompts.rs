//! Each message reaches the agent once, in its order, and in its conversation.

use super::{Happening, Screen, Send, rule};
use crate::{
    Outcome,
    capture::Feature,
    findings::{At, Breach, Role, Rule, Subject},
    screen::{Place, Prompt},
    wire::{json::Digest, text::clip},
};

pub(super) static RESENT: Rule = rule("host/prompt-resent")
    .yields_to(&["preempt/no-resend", "command/uuid-fresh"])
    .states("A message that the user sent once reaches the agent once, up to the host's exit. If a notice had stopped its turn, `preempt/no-resend-content` is reported instead.")
    .except("A new message may quote earlier ones that were answered.")
    .fix("Do not retry a message that the agent has taken: it is still in the conversation.");

pub(super) static ORDER: Rule = rule("host/prompt-order")
    .since(2)
    .once()
    .states("The user's messages all reach the agent, in the order in which they were sent.")
    .fix("Keep the messages that come during a turn in a queue, and drop none.");

pub(super) static SESSION: Rule = rule("host/session")
    .since(2)
    .states("With the feature `resume`, or after a `restart`, a new process continues the conversation of the one before. If that has been deleted, a fresh start without a word only warns.")
    .fix("Keep the `session_id` of the latest `init`, also after a crash or a `/clear`, and pass it to `--resume`.");

pub(super) static PICKED_UP_EARLY: Rule = rule("host/picked-up-early")
    .states("A message sent during a turn is shown as picked up only once it has started, or a notice names it as the follow-up.")
    .fix("At a notice, show only the message in `preempted_by_uuid` as picked up. Show each of the others when its own `started` comes.");

pub(super) fn happening(
    screen: &Screen,
    at: At,
    process: Option<usize>,
    happening: &Happening,
) -> Option<Breach> {
    let fault = match happening {
        Happening::Prompted(prompt) => {
            return prompted(screen, at, prompt).or_else(|| after_a_restart(screen, at, prompt));
        }
        _ if !screen.has(Feature::Resume) && screen.host.restarted.is_none() => None,
        Happening::Opened { resumed, .. } => {
            screen.continuity_of(screen.conversation_in(process)?).fault_in(resumed.as_deref())
        }
        Happening::NoSuchSession(reason) => screen
            .continuity
            .get(&screen.sends.last()?.conversation)?
            .fault_in_missing(&clip(reason, 240)),
        _ => None,
    };
    Some(SESSION.at(at, fault?))
}

/// On Managed Agents, to continue a conversation is to use the same session.
fn after_a_restart(screen: &Screen, at: At, prompt: &Prompt) -> Option<Breach> {
    let send = &screen.sends[*screen.contents(prompt).new.first()?];
    let earlier = screen
        .sends
        .iter()
        .rev()
        .filter(|other| other.conversation == send.conversation)
        .find_map(|other| other.arrival.as_ref())?;
    let has_moved = matches!(prompt.place, Place::Session(_)) && prompt.place != earlier.place;
    (has_moved && screen.host.restarted > Some(earlier.at)).then(|| {
        SESSION.at(at, format!("after the restart, message {} goes to a new session", send.label))
    })
}

fn prompted(screen: &Screen, at: At, prompt: &Prompt) -> Option<Breach> {
    let contents = screen.contents(prompt);
    let was_answered = |send: &Send| {
        send.turn.is_some_and(|turn| screen.turns[turn].outcome == Outcome::Completed)
    };
    let mut again = contents.again.iter().map(|index| &screen.sends[*index]);
    if let Some(send) = again.find(|send| contents.new.is_empty() || !was_answered(send)) {
        let (notice, rule) =
            send.notice.map_or((None, &RESENT), |(notice, rule)| (Some(notice), rule));
        let breach = rule.at(at, format!("the host sends message {} again", send.label));
        let breach =
            breach.related(send.arrival.as_ref().map(|arrival| arrival.at), "first sent here");
        return Some(breach.related(notice, "this notice superseded it").in_role(Role::Harmless));
    }
    let later = &screen.sends[*contents.new.last()?];
    let is_passed = |index: &usize| {
        let send = &screen.sends[*index];
        send.conversation == later.conversation
            && !contents.new.contains(index)
            && !send.has_arrived()
            && send.shown.is_none()
    };
    let passed = &screen.sends[(0..*contents.new.last()?).find(is_passed)?];
    let message = format!(
        "message {} reaches the agent, but {}, sent before it, has not",
        later.label, passed.label
    );
    Some(
        ORDER
            .at(at, message)
            .related(passed.at, "it is sent here")
            .about(Subject::Id(Digest::of(&passed.label))),
    )
}

pub(super) fn picked_up(screen: &Screen, at: At, label: &str) -> Option<Breach> {
    let send = screen
        .send(label)
        .filter(|send| send.is_waiting && send.turn.is_none() && !send.is_shown_picked_up)?;
    let breach = PICKED_UP_EARLY
        .at(at, format!("message {label} is shown as picked up while it still waits"));
    Some(breach.related(send.at, "the message is sent here").reported().in_role(Role::Harmless))
}
