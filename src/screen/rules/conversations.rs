//! Several chats at once do not mix.

use super::{Happening, Screen, Shown, rule};
use crate::{
    findings::{At, Breach, Role, Rule, Subject},
    screen::Prompt,
    wire::text::quote,
};

pub(super) static MIXED: Rule = rule("host/conversations-mixed")
    .since(3)
    .once()
    .states("With the feature `conversations`, each conversation has a session of its own. Its text, its permission prompts and the ends of its turns are shown in that conversation only.")
    .fix("Keep the session id, the process and the open prompts for each conversation apart.");

pub(super) fn mixed(at: At, message: String) -> Breach {
    MIXED.at(at, message).about(Subject::Log)
}

pub(super) fn happening(
    screen: &Screen,
    at: At,
    process: Option<usize>,
    happening: &Happening,
) -> Option<Breach> {
    match happening {
        Happening::Prompted(prompt) => prompted(screen, at, prompt),
        Happening::Opened { resumed: Some(session), .. } => {
            let conversation = screen.conversation_in(process)?;
            let owners =
                screen.processes.values().filter(|process| process.sessions.contains(session));
            let other = owners
                .filter_map(|process| process.conversation.as_ref())
                .find(|other| *other != conversation)?;
            Some(mixed(
                at,
                format!(
                    "conversation {} resumes the session of conversation {}",
                    quote(conversation),
                    quote(other)
                ),
            ))
        }
        _ => None,
    }
}

fn prompted(screen: &Screen, at: At, prompt: &Prompt) -> Option<Breach> {
    let send = &screen.sends[*screen.contents(prompt).new.first()?];
    let other = screen.sends.iter().find(|other| {
        other.conversation != send.conversation
            && other.arrival.as_ref().is_some_and(|arrival| arrival.place == prompt.place)
    })?;
    let message = format!(
        "message {} goes to the agent of conversation {}",
        send.label,
        quote(&other.conversation)
    );
    Some(mixed(at, message).related(send.at, "the message is sent here"))
}

pub(super) fn shown(screen: &Screen, at: At, conversation: &str, line: &Shown) -> Option<Breach> {
    let (what, home) = match line {
        Shown::TurnEnd { of: Some(labels), .. } => {
            let send = labels
                .iter()
                .filter_map(|label| screen.send(label))
                .find(|send| send.conversation != conversation)?;
            (format!("the end of message {}", send.label), &send.conversation)
        }
        Shown::Ask { id, .. } => (
            format!("the prompt for {}", quote(id)),
            screen.prompts.get(id)?.conversation.as_ref()?,
        ),
        _ => return None,
    };
    let message = format!(
        "{what} is shown in conversation {}, but it belongs to {}",
        quote(conversation),
        quote(home)
    );
    (home != conversation).then(|| mixed(at, message).reported().in_role(Role::Harmless))
}
