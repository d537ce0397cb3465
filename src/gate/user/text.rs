//! Whether the agent's text was shown: whole, and once.

use serde_json::Value;

use super::{Style, Turn, User};
use crate::{
    Evidence::Reported,
    Rule,
    check::gate_rules::{SESSION, SUBAGENT_TEXT, TEXT_LOST, TEXT_REPEATED},
    gate::stop::{Fault, Flow, Proof, Stop},
    wire::text::quote,
};

/// Added to an answer when the model repeats it in the host's schema, to tell the two apart.
pub(crate) const RESTATED: &str = "(restated)";

fn misshown(rule: &'static Rule, text: &str, message: String) -> Flow {
    let proof = (Proof::Holding(text.to_owned()), "it is said here");
    Fault::new(rule, Reported, message).proved_by(vec![proof])
}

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
        let is_shown = |text: &str| self.all_shown.contains(&squeeze(text));
        let earlier = if turn.is_final_only || self.style.shows_final_only {
            turn.texts.len().saturating_sub(1)
        } else {
            0
        };
        match turn.structured {
            _ if turn.epilogue.as_deref().is_some_and(is_shown) => None,
            Some(_) => turn.essence().filter(|text| !is_shown(text)),
            None => turn.texts[earlier..]
                .iter()
                .flat_map(|text| text.split('\u{fffd}'))
                .find(|piece| !is_shown(piece)),
        }
    }

    pub(super) fn lost(&self, turn: &Turn, text: &str) -> Flow {
        let shows_last =
            turn.texts.last().is_some_and(|last| self.all_shown.contains(&squeeze(last)));
        let hint = format!("; {}", Style::hint("shows only the final answer", Style::FINAL));
        let hint = if shows_last { &hint } else { "" };
        misshown(
            &TEXT_LOST,
            text,
            format!("the agent said {}, which is not shown intact{hint}", quote(text)),
        )
    }

    pub(crate) fn check_shown_text(&self) -> Flow {
        if let Some((turn, text)) =
            self.good_turns().find_map(|turn| Some((turn, self.missing_text(turn)?)))
        {
            return self.lost(turn, text);
        }
        // Deltas may stop early, so a repeat may be of the head alone.
        let is_repeated = |text: &&String| {
            let head: String =
                squeeze(text).chars().take_while(|c| *c != '\u{fffd}').take(12).collect();
            head.len() >= 12
                && self.all_shown.matches(&head).count() > self.all_said.matches(&head).count()
        };
        let turns = self
            .turns
            .iter()
            .filter(|turn| turn.last_send.is_some() && (turn.is_good || self.suite > 1));
        if let Some(text) = turns.flat_map(|turn| &turn.texts).find(is_repeated) {
            return misshown(
                &TEXT_REPEATED,
                text,
                format!("{} is shown more than once", quote(text)),
            );
        }
        if let Some(aside) =
            self.asides.iter().find(|aside| self.all_shown.contains(&squeeze(aside)))
            && SUBAGENT_TEXT.suite <= self.suite
        {
            misshown(
                &SUBAGENT_TEXT,
                aside,
                format!("a subagent said {}, which is shown as the agent's text", quote(aside)),
            )?;
        }
        self.check_fresh_start()
    }

    /// Going on without the conversation that was deleted is fair, but the user should be told. An
    /// adapter may have no way to report that, so this only warns.
    fn check_fresh_start(&self) -> Flow {
        let Some(at) = self.session_gone_at.filter(|_| self.ended_well()) else { return Ok(()) };
        if !self.all_said.ends_with(&self.all_shown[at..]) {
            return Ok(());
        }
        let fault = Fault::new(
            &SESSION,
            Reported,
            "the session is gone, and the host starts afresh without a word",
        );
        Err(Stop::Fault(Fault { only_warns: true, ..fault }))
    }

    pub(crate) fn shows_structured(&self, stdout: &str) -> bool {
        self.all_shown.contains(RESTATED) || stdout.contains(RESTATED)
    }

    pub(crate) fn prints_answer(&self, stdout: &str) -> bool {
        self.good_turns().any(|turn| turn.essence().is_some())
            && self.check_printed_text(stdout).is_ok()
    }

    /// Checks a plain command's output.
    pub(crate) fn check_printed_text(&self, stdout: &str) -> Flow {
        let Some((turn, essence)) =
            self.good_turns().filter_map(|turn| Some((turn, turn.essence()?))).last()
        else {
            return Ok(());
        };
        let is_garbled = stdout.contains('\u{fffd}') && !self.all_said.contains('\u{fffd}');
        let (stdout, mut answers) =
            (squeeze(stdout), turn.epilogue.as_deref().map(plainest).into_iter().chain([essence]));
        match !is_garbled && answers.any(|answer| stdout.contains(&squeeze(answer))) {
            true => Ok(()),
            false => self.lost(turn, turn.texts.last().map_or(essence, |answer| answer)),
        }
    }
}

impl Turn {
    /// A part of its answer that survives any way of printing, escaping or picking from a schema.
    fn essence(&self) -> Option<&str> {
        let Some(structured) = &self.structured else {
            return self.texts.last().map(|text| plainest(text));
        };
        let is_from_answer =
            |run: &&str| self.texts.last().is_none_or(|answer| answer.contains(run));
        strings(structured)
            .into_iter()
            .map(plainest)
            .filter(is_from_answer)
            .max_by_key(|run| run.len())
            .filter(|run| run.len() >= 12)
    }
}

fn plainest(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != ' ')
        .max_by_key(|run| run.len())
        .unwrap_or_default()
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => value.as_str().into_iter().collect(),
    }
}

/// Hosts trim and wrap text, which loses nothing.
pub(super) fn squeeze(text: &str) -> String {
    text.split_ascii_whitespace().collect()
}
