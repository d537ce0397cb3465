//! Turns a run into a report: the checker's findings on its capture, and the gate's own.

use super::{
    driver::Played,
    options::Gate,
    stop::{Fault, Proof, Skip, Stop},
    transcript::{Mark, Transcript},
};
use crate::{
    Blame, Evidence, Finding, Level, Options, PatternError, Policy, Report,
    check::{
        gate_rules::*,
        run::{Item, Status, Trial},
    },
    findings::{At, Ledger},
    script::scenario::Scenario,
    stream_json::rules::STDIN_CLOSED_EARLY,
};

/// A log can only warn of these, since a user may have meant them. In a scenario we are the user.
const CERTAIN_IN_A_SCENARIO: [&str; 16] = [
    "preempt/no-resend",
    "preempt/no-resend-content",
    "preempt/host-keeps-serving",
    "frame/ignored",
    "frame/direction",
    "frame/user-role",
    "session/stdin-closed-early",
    "command/uuid-fresh",
    "control/response-matches",
    "control/single-response",
    "permission/id-matches",
    "action/unanswered",
    "confirm/once",
    "custom-tool/once",
    "event/empty-text",
    "event/unknown-field",
];

/// The levels of the gate, to which the user's flags are then added.
pub(crate) fn strict_policy() -> Result<Policy, PatternError> {
    let mut policy = Policy::default();
    CERTAIN_IN_A_SCENARIO.iter().try_for_each(|rule| policy.set(rule, Some(Level::Error)))?;
    Ok(policy)
}

impl Gate {
    /// A scenario that was not played to a verdict.
    pub(super) fn unplayed(&self, name: &str, note: &str, stop: Stop) -> Item {
        let (mut report, mut trial) = (Report::empty(self.protocol), Trial::default());
        (trial.status, report.reason) = match stop {
            Stop::Skip(Skip { need, reason }) if self.requires(need) => {
                let fault = Fault::new(
                    &FEATURE_REQUIRED,
                    Evidence::Reported,
                    format!("`{need}` is required, but {reason}"),
                );
                report.findings = self
                    .own_findings(vec![fault], &Transcript::new(self.protocol, ""), false)
                    .findings;
                report.findings.iter_mut().for_each(|finding| finding.excerpt = None);
                (
                    Some(Status::Skip).filter(|_| report.findings.is_empty()),
                    report.findings.is_empty().then_some(reason),
                )
            }
            Stop::Skip(Skip { reason, .. }) => (Some(Status::Skip), Some(reason)),
            Stop::Broken(reason) | Stop::OtherCli(reason) => (Some(Status::Error), Some(reason)),
            Stop::Fault(_) | Stop::Spent | Stop::Excused | Stop::Interrupted => {
                (Some(Status::Error), Some("the gate was interrupted".to_owned()))
            }
        };
        report.sum_up();
        Item::new(name.to_owned(), report, Some(Trial { note: note.to_owned(), ..trial }))
    }

    pub(super) fn judge(&self, scenario: &Scenario, played: Played) -> Item {
        let Played { state, ending, stderr, .. } = played;
        let mut faults = state.faults;
        let was_cut_short = ending.is_err();
        match ending {
            Ok(()) => {}
            Err(Stop::Fault(fault)) => faults.push(fault),
            Err(stop) => return self.unplayed(&scenario.name, &scenario.note, stop),
        }
        // The first suite skipped at once, whatever came of the rest.
        let has_failed = self.suite > 1 && faults.iter().any(|fault| !fault.only_warns);
        if let Some(skip) = state.missed.filter(|_| !has_failed) {
            return self.unplayed(&scenario.name, &scenario.note, Stop::Skip(skip));
        }
        let options = Options { policy: self.policy.clone(), timeline: true, ..Options::default() };
        let capture = state.transcript.capture();
        let mut report = crate::check_reader(capture.as_bytes(), options.clone());
        let timed_out = faults.iter().any(|fault| fault.rule.id == HANG.id);
        let mut trial =
            Trial { note: scenario.note.clone(), stderr, timed_out, ..Trial::default() };
        trial.capture = (self.capture_path(&scenario.name).filter(|_| report.frames > 0))
            .map(|path| path.display().to_string());

        let is_own_fault = |finding: &&Finding| {
            let is_meant =
                scenario.terms.replay || scenario.breaks.iter().any(|rule| rule == finding.rule);
            finding.blame == Blame::Agent
                && finding.level == Level::Error
                && !is_meant
                && crate::rules().any(|rule| rule.id == finding.rule && rule.level == Level::Error)
        };
        let own_fault = report.findings.iter().find(is_own_fault).map(|finding| {
            format!(
                "the stand-in broke {} on line {}: {}",
                finding.rule, finding.line, finding.message
            )
        });
        // Closing stdin is one way to stop a turn, for a host that has declared that style.
        let is_its_style = |rule| rule == STDIN_CLOSED_EARLY.id && state.user.has_killed();
        report
            .findings
            .retain(|finding| finding.blame == Blame::Host && !is_its_style(finding.rule));
        report
            .omitted
            .retain(|rule, _| report.findings.iter().any(|finding| finding.rule == *rule));
        report.findings.iter_mut().for_each(|finding| finding.evidence = Some(Evidence::Wire));

        // A host may have its reasons to leave pages unread, but not if it then misses what they hold.
        let has_missed =
            |fault: &Fault| [HANG.id, TEXT_LOST.id, QUITS_EARLY.id].contains(&fault.rule.id);
        if self.suite > 1 && faults.iter().any(has_missed) {
            let is_unread = |finding: &Finding| finding.rule == "http/follow-cursor";
            let whole =
                crate::check_reader(capture.as_bytes(), Options { complete: true, ..options });
            report.findings.retain(|finding| !is_unread(finding));
            let unread = whole.findings.into_iter().filter(is_unread).take(1);
            report.findings.extend(unread.map(|own| Finding {
                level: Level::Error,
                evidence: Some(Evidence::Wire),
                ..own
            }));
        }

        // A fault on the wire explains why the script could not go on.
        let explained = [
            HANG.id,
            QUITS_EARLY.id,
            EXIT_STATUS.id,
            PROMPT_RESENT.id,
            OUTCOME.id,
            ENDS_EARLY.id,
            UNWANTED_FRAME.id,
            STDIN_CLOSED_EARLY.id,
        ];
        let is_explained = report.findings.iter().any(|finding| finding.level == Level::Error);
        let refusal = state
            .refusal
            .zip(state.refused_at)
            .filter(|_| !is_explained && self.suite >= REFUSED.suite);
        if is_explained || refusal.is_some() {
            trial.consequence = faults
                .pop_if(|fault| {
                    was_cut_short && !fault.only_warns && explained.contains(&fault.rule.id)
                })
                .map(|fault| fault.message);
        }
        if let Some((why, mark)) = refusal.filter(|_| trial.consequence.is_some()) {
            faults.push(Fault { mark: Some(mark), ..Fault::new(&REFUSED, Evidence::Wire, why) });
        }
        let is_stuck = |fault: &&mut Fault| has_missed(fault) && fault.proofs.is_empty();
        faults
            .iter_mut()
            .filter(is_stuck)
            .for_each(|own| own.proofs = state.user.unfinished_story());
        let id = |(label, text)| Some((state.transcript.id_of_message(text)?, String::from(label)));
        trial.names = state.user.messages().filter_map(id).collect();
        let own = self.own_findings(faults, &state.transcript, scenario.terms.robustness);
        report.allowed.extend(own.allowed);
        for mut finding in own.findings {
            let place = |line| {
                let frame = report.entries.iter().rev().find(|entry| entry.at.line <= line);
                At { index: frame.map_or(0, |entry| entry.at.index), line }
            };
            finding.at = place(finding.line);
            finding.related.iter_mut().for_each(|other| other.at = place(other.line));
            report.findings.push(finding);
        }
        if scenario.terms.robustness {
            report.findings.iter_mut().for_each(|finding| finding.level = Level::Warning);
        }
        report.findings.sort_by_key(|finding| finding.line);
        report.not_checked.clear();
        report.unknown_kinds.clear();
        report.reason = None;
        report.sum_up();
        // What a host did wrong can push the stand-in out of line. The host's fault then stands.
        if own_fault.is_some() && (report.passed() || scenario.terms.robustness) {
            (trial.status, report.reason) = (Some(Status::Error), own_fault);
            report.sum_up();
        }
        Item::new(scenario.name.clone(), report, Some(trial))
    }

    fn own_findings(&self, faults: Vec<Fault>, transcript: &Transcript, only_warn: bool) -> Ledger {
        let mut ledger = Ledger::new(self.policy.clone(), false);
        for fault in faults {
            let at = quote(transcript, fault.mark.unwrap_or(transcript.latest()), &mut ledger);
            let mut breach =
                fault.rule.at(at, fault.message).warn_if(fault.only_warns || only_warn);
            for (proof, part) in fault.proofs {
                let mark = match proof {
                    Proof::At(mark) => Some(mark),
                    Proof::Holding(text) => transcript.holding(&text).next(),
                };
                let other = mark.map(|mark| quote(transcript, mark, &mut ledger));
                breach = breach.related(other.filter(|other| other.line != at.line), part);
            }
            ledger.report(breach);
            if let Some(finding) = ledger.findings.last_mut().filter(|finding| finding.at == at) {
                finding.evidence = Some(fault.evidence);
            }
        }
        ledger
    }
}

/// Gives the ledger a record to quote.
fn quote(transcript: &Transcript, mark: Mark, ledger: &mut Ledger) -> At {
    let record = transcript.text_at(mark);
    let third = record.split(',').nth(2).unwrap_or_default();
    let member = ["frame", "shown", "user", "request", "response"]
        .into_iter()
        .find(|key| third.starts_with(&format!("\"{key}\":")));
    ledger.mark(transcript.line_of(mark), record.as_bytes(), member)
}
