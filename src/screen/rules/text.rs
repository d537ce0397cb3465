//! The agent's text is shown: whole, once, and in time.

use std::collections::BTreeSet;

use super::{Screen, conversations, ending::ENDS_EARLY, notices, rule};
use crate::{
    Outcome,
    findings::{At, Breach, Role, Rule},
    screen::{
        EndedTurn, Style, Voice,
        text::{Account, Said, squeeze},
    },
    wire::text::quote,
};

pub(super) static LOST: Rule = rule("host/text-lost")
    .states("The text of a completed turn is shown intact, after the turn began and before it is shown as over. Without an adapter this applies to a command that prints its answer, or did when its baseline was written.")
    .fix("Split the stream at line feeds only, decode whole lines, and show every text block. Ignore blocks that you do not know.");

pub(super) static REPEATED: Rule = rule("host/text-repeated")
    .states("The host shows no text more often than the agent said it.")
    .fix("When the full message comes, show only what its deltas did not, and skip events that you have seen.");

pub(super) static SUBAGENT: Rule = rule("host/subagent-text")
    .since(2)
    .states("What a subagent says on its way is not shown as the agent's own text.")
    .fix("Read `parent_tool_use_id`. If the product shows a subagent's words apart, leave them out of the adapter's `text`.");

pub(super) static RAW_JSON: Rule = rule("host/raw-json")
    .since(3)
    .states("The host does not show a frame, an event or a content block as if it were the agent's text.")
    .fix("Show the `text` of each text block. If there is none, show nothing, or words of your own.");

/// How a frame or a block looks when JavaScript or Python prints it, without its spacing.
const SIGNS_OF_RAW_JSON: [&str; 4] = [r#""type":""#, "'type':'", "[objectObject]", "TextBlock("];

/// `is_sound` tells the turns whose ending has drawn no finding. Of any other, no text is owed.
pub(super) fn all(screen: &Screen, is_sound: impl Fn(usize) -> bool) -> Vec<Breach> {
    let conversations: BTreeSet<_> = screen.sends.iter().map(|send| &*send.conversation).collect();
    let breaches =
        conversations.into_iter().flat_map(|name| in_conversation(screen, name, &is_sound));
    breaches.map(Breach::reported).collect()
}

fn in_conversation(screen: &Screen, name: &str, is_sound: impl Fn(usize) -> bool) -> Vec<Breach> {
    let is_owed = |(index, turn): &(usize, &EndedTurn)| {
        turn.conversation.as_deref() == Some(name) && screen.owes_text_of(turn) && is_sound(*index)
    };
    let due: Vec<_> = screen
        .turns
        .iter()
        .enumerate()
        .filter(is_owed)
        .filter_map(|(_, turn)| Due::of(screen, turn))
        .collect();
    let deadline = |text| due.iter().find(|due| due.texts.contains(&text)).map(|due| due.until);
    let is_its = |said: &Said| {
        turn_of(screen, said)
            .and_then(|turn| turn.conversation.as_deref())
            .is_none_or(|home| home == name)
    };
    let account = screen.texts.account(name, is_its, deadline);
    let foreign = screen.texts.said.iter().filter(|said| !is_its(said)).find_map(|said| {
        let message = format!(
            "{} is shown in conversation {}, but it was said in another",
            quote(&said.text),
            quote(name)
        );
        Some(
            conversations::mixed(account.surplus(said)?, message)
                .related(said.at, "it is said here")
                .in_role(Role::Harmless),
        )
    });
    let is_latest = screen.sends.last().is_some_and(|send| send.conversation == name);
    let lost = due.iter().filter_map(|due| due.breach(screen, &account));
    (foreign.into_iter().chain(lost))
        .chain(surplus(screen, &account, is_its))
        .chain(raw_json(screen, &account))
        .chain(notices::fresh_start(screen, &account).filter(|_| is_latest))
        .collect()
}

fn turn_of<'a>(screen: &'a Screen, said: &Said) -> Option<&'a EndedTurn> {
    screen.turns.iter().find(|turn| Some(turn.key) == said.turn)
}

/// Structured output is JSON, and a host may show it as that.
fn raw_json(screen: &Screen, account: &Account<'_>) -> Option<Breach> {
    let is_innocent =
        |sign: &str| screen.texts.said.iter().any(|said| squeeze(&said.text).contains(sign));
    let is_structured = screen.turns.iter().any(|turn| turn.structured.is_some());
    let mut signs = SIGNS_OF_RAW_JSON.into_iter().filter(|_| !is_structured);
    let at =
        signs.find_map(|sign| account.find_unaccounted(sign).filter(|_| !is_innocent(sign)))?;
    Some(RAW_JSON.at(at, "the host shows raw data as the agent's text").in_role(Role::Harmless))
}

/// The text that one turn owes the user.
struct Due<'a> {
    turn: &'a EndedTurn,
    texts: Vec<usize>,
    /// The moment, and the record, by which it had to be shown.
    until: usize,
    at: At,
}

impl<'a> Due<'a> {
    /// `None` if the scenario ended before the host had to show it.
    fn of(screen: &Screen, turn: &'a EndedTurn) -> Option<Self> {
        let shown = screen.sends[turn.last_send?]
            .shown
            .filter(|shown| shown.outcome == Outcome::Completed)?;
        let mut texts = screen.answers_of(turn);
        let shows_epilogue =
            turn.epilogue.as_ref().is_some_and(|text| screen.texts.shows(text, turn, shown.text));
        if shows_epilogue {
            return None;
        } else if turn.structured.is_some() {
            texts.clear();
        } else if turn.is_final_only || screen.style.shows_final_only {
            texts.drain(..texts.len().saturating_sub(1));
        }
        Some(Self { turn, texts, until: shown.text, at: shown.at })
    }

    fn breach(&self, screen: &Screen, account: &Account<'_>) -> Option<Breach> {
        let (turn, said) = (self.turn, &screen.texts.said);
        let (text, said_at) = match self.texts.iter().find(|text| !account.is_whole[**text]) {
            Some(missing) => (&*said[*missing].text, said[*missing].at),
            None => {
                let essence = screen.essence_of(turn).filter(|_| turn.structured.is_some());
                (essence.filter(|text| !screen.texts.shows(text, turn, self.until))?, turn.end)
            }
        };
        let send = &screen.sends[turn.last_send?];
        // The host has taken the end of a turn that nobody prompted for the end of this one. That turn
        // may have ended before the send, if the host reads nothing between turns.
        let is_unprompted = |other: &EndedTurn| other.last_send.is_none();
        let crossed = screen
            .turns
            .iter()
            .any(|other| is_unprompted(other) && (send.at..turn.end).contains(&other.end));
        let previous = screen.turns.iter().rposition(|other| other.end < turn.end);
        let shows_another = previous.is_some_and(|other| {
            is_unprompted(&screen.turns[other]) && screen.shows_answer_of(other)
        });
        if crossed || (shows_another && !self.texts.iter().any(|text| account.is_whole[*text])) {
            let message = format!(
                "message {} is shown as answered before its answer, {}",
                send.label,
                quote(text)
            );
            return Some(screen.with_story(ENDS_EARLY.at(self.at, message), send));
        }
        let shows_last = self.texts.last().is_some_and(|last| account.is_whole[*last]);
        let hint = shows_last
            .then(|| format!("; {}", Style::hint("shows only the final answer", Style::FINAL)));
        Some(lost(self.at, text, &hint.unwrap_or_default()).related(said_at, "it is said here"))
    }
}

pub(super) fn lost(at: At, text: &str, hint: &str) -> Breach {
    LOST.at(at, format!("the agent said {}, which is not shown intact{hint}", quote(text)))
        .in_role(Role::Harmless)
}

/// The first text of each kind that is on the screen, and should not be.
fn surplus(
    screen: &Screen,
    account: &Account<'_>,
    is_its: impl Fn(&Said) -> bool,
) -> impl Iterator<Item = Breach> {
    let is_prompted = |said| turn_of(screen, said).is_some_and(|turn| turn.last_send.is_some());
    let first = |voice| {
        let candidates =
            screen.texts.said.iter().filter(|said| said.voice == voice && is_its(said));
        let mut candidates = candidates.filter(|said| voice == Voice::Aside || is_prompted(said));
        let (said, at) = candidates.find_map(|said| Some((said, account.surplus(said)?)))?;
        let breach = match voice {
            Voice::Aside => SUBAGENT.at(
                at,
                format!(
                    "a subagent said {}, which is shown as the agent's text",
                    quote(&said.text)
                ),
            ),
            _ => REPEATED.at(at, format!("{} is shown more than once", quote(&said.text))),
        };
        Some(breach.related(said.at, "it is said here").in_role(Role::Harmless))
    };
    [Voice::Answer, Voice::Aside].map(first).into_iter().flatten()
}
