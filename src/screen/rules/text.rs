//! The agent's text is shown: whole, once, and in time.

use super::{Screen, ending::ENDS_EARLY, prompts::SESSION, rule};
use crate::{
    Outcome,
    findings::{At, Breach, Role, Rule},
    screen::{Style, Turn, Voice, text::Account},
    wire::text::quote,
};

pub(super) static LOST: Rule = rule("host/text-lost")
    .states("The text of a completed turn is shown intact, after the turn began and before it is shown as over. Without an adapter this applies to a command that prints its answer, or did when its baseline was written.")
    .fix("Split the stream at line feeds only, decode whole lines, and pass over what you do not know.");

pub(super) static REPEATED: Rule = rule("host/text-repeated")
    .states("The host shows no text more often than the agent said it.")
    .fix("When the full message comes, show only what its deltas did not, and skip events that you have seen.");

pub(super) static SUBAGENT: Rule = rule("host/subagent-text")
    .since(2)
    .states("What a subagent says on its way is not shown as the agent's own text.")
    .fix("Read `parent_tool_use_id`. If the product shows a subagent's words apart, leave them out of the adapter's `text`.");

/// `is_sound` tells the turns whose ending has drawn no finding. Of any other, no text is owed.
pub(super) fn all(screen: &Screen, is_sound: impl Fn(usize) -> bool) -> Vec<Breach> {
    let owed = |turn: &(usize, &Turn)| screen.owes_text_of(turn.1) && is_sound(turn.0);
    let due: Vec<_> = screen
        .turns
        .iter()
        .enumerate()
        .filter(owed)
        .filter_map(|(_, turn)| Due::of(screen, turn))
        .collect();
    let deadline = |text| due.iter().find(|due| due.texts.contains(&text)).map(|due| due.until);
    let account = screen.texts.account(deadline);
    let lost = due.iter().filter_map(|due| due.breach(screen, &account));
    let breaches = lost.chain(surplus(screen, &account)).chain(fresh_start(screen, &account));
    breaches.map(Breach::reported).collect()
}

/// The text that one turn owes the user.
struct Due<'a> {
    turn: &'a Turn,
    texts: Vec<usize>,
    /// The length of the screen, and the record, by which it had to be shown.
    until: usize,
    at: At,
}

impl<'a> Due<'a> {
    /// `None` if the scenario ended before the host had to show it.
    fn of(screen: &Screen, turn: &'a Turn) -> Option<Self> {
        let shown = screen.sends[turn.last_send?]
            .shown
            .filter(|shown| shown.outcome == Outcome::Completed)?;
        let mut texts = screen.answers_of(turn);
        let shows_epilogue = turn
            .epilogue
            .as_ref()
            .is_some_and(|text| screen.texts.shows(text, turn.key, shown.text));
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
                (essence.filter(|text| !screen.texts.shows(text, turn.key, self.until))?, turn.end)
            }
        };
        let send = &screen.sends[turn.last_send?];
        // The host has taken the end of a turn that nobody prompted for the end of this one.
        if screen
            .turns
            .iter()
            .any(|other| other.last_send.is_none() && (send.at..turn.end).contains(&other.end))
        {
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
fn surplus(screen: &Screen, account: &Account<'_>) -> impl Iterator<Item = Breach> {
    let is_prompted =
        |key| screen.turns.iter().any(|turn| Some(turn.key) == key && turn.last_send.is_some());
    let first = |voice| {
        let candidates = screen.texts.said.iter().filter(|said| said.voice == voice);
        let mut candidates =
            candidates.filter(|said| voice == Voice::Aside || is_prompted(said.turn));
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

/// Going on without the conversation that was deleted is fair, but the user should be told. An adapter may
/// have no way to report that, so this only warns.
fn fresh_start(screen: &Screen, account: &Account<'_>) -> Option<Breach> {
    let since = screen.script.forgot_at?;
    let last = screen.sends.last()?.shown.filter(|shown| shown.outcome == Outcome::Completed)?;
    let was_told =
        account.has_more_since(since) || screen.sends.iter().any(|send| send.ended_with_host());
    (!was_told).then(|| {
        SESSION
            .at(last.at, "the session is gone, and the host starts afresh without a word")
            .warn_if(true)
    })
}
