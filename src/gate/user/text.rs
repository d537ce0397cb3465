//! Whether the agent's text was shown: whole, and once.

use super::{Turn, User};
use crate::{
    Evidence::Reported,
    check::gate_rules::{TEXT_LOST, TEXT_REPEATED},
    gate::stage::{Flow, fail},
    wire::text::quote,
};

impl User {
    fn good_turns(&self) -> impl Iterator<Item = &Turn> {
        self.turns.iter().filter(|turn| turn.is_good && turn.last_send.is_some())
    }

    /// Whether the user's last message got a good answer.
    pub(crate) fn ended_well(&self) -> bool {
        self.sends.last().and_then(|send| send.turn).is_some_and(|turn| self.turns[turn].is_good)
    }

    /// A host may show half a surrogate pair in any way, so only what lies around one counts.
    pub(super) fn missing_text<'a>(&self, turn: &'a Turn) -> Option<&'a str> {
        turn.texts
            .iter()
            .flat_map(|text| text.split('\u{fffd}'))
            .find(|piece| !self.all_shown.contains(&squeeze(piece)))
    }

    pub(super) fn lost(&self, text: &str) -> Flow {
        fail(
            &TEXT_LOST,
            Reported,
            format!("the agent said {}, which is not shown intact", quote(text)),
        )
    }

    pub(crate) fn check_shown_text(&self) -> Flow {
        if let Some(text) = self.good_turns().find_map(|turn| self.missing_text(turn)) {
            return self.lost(text);
        }
        // Deltas may stop early, so a repeat may be of the head alone.
        let head = |text: &str| {
            squeeze(text).chars().take_while(|c| *c != '\u{fffd}').take(12).collect::<String>()
        };
        let is_repeated = |head: String| {
            head.len() >= 12
                && self.all_shown.matches(&head).count() > self.all_said.matches(&head).count()
        };
        match self.good_turns().flat_map(|turn| &turn.texts).find(|text| is_repeated(head(text))) {
            Some(text) => {
                fail(&TEXT_REPEATED, Reported, format!("{} is shown more than once", quote(text)))
            }
            None => Ok(()),
        }
    }

    /// Checks a plain command's output. It may escape what is not ASCII, so only the rest counts.
    pub(crate) fn check_printed_text(&self, stdout: &str) -> Flow {
        let Some(answer) = self.good_turns().filter_map(|turn| turn.texts.last()).last() else {
            return Ok(());
        };
        let plain = answer
            .split(|c: char| !c.is_ascii_alphanumeric() && c != ' ')
            .max_by_key(|run| run.len())
            .unwrap_or_default();
        let is_garbled = stdout.contains('\u{fffd}') && !self.all_said.contains('\u{fffd}');
        if is_garbled || !squeeze(stdout).contains(&squeeze(plain)) {
            self.lost(answer)
        } else {
            Ok(())
        }
    }
}

/// Hosts trim and wrap text, which loses nothing.
pub(super) fn squeeze(text: &str) -> String {
    text.split_ascii_whitespace().collect()
}
