//! A scenario's verdict is the checker's report on its capture.

use std::io;

use super::{driver::Played, options::Gate, recorder};
use crate::{
    Level, Report, Side,
    capture::Feature,
    capture::{observed::Observed, writer},
    check::run::{Item, Status, Trial},
    files,
    screen::rules::HANG,
    script::scenario::Scenario,
};

/// A verdict, and the capture that it is of.
pub(super) struct Judged {
    pub item: Item,
    pub capture: String,
}

impl Gate {
    pub(super) fn judge(&self, scenario: &Scenario, played: Played) -> Judged {
        let (capture, report) = played.state.recorder.finish();
        // A host that has gone wrong may not have come right again.
        if let Some(host) = played.idle_host.filter(|_| report.passed()) {
            self.idle_hosts.put(host);
        }
        Judged { item: item(&scenario.name, &scenario.note, report, played.stderr), capture }
    }

    /// For a scenario that the host cannot be put through. It fails if the lack is not allowed.
    pub(super) fn judge_skip(
        &self,
        scenario: &Scenario,
        need: Feature,
        reason: String,
        is_missing: bool,
    ) -> Judged {
        let mut recorder = self.recorder(scenario);
        if let Some(hello) = &self.hello {
            recorder.add(Side::Host, format_args!(r#""shown":{hello}"#));
        }
        recorder.observe(&Observed::Skipped { need: Some(need), reason, is_missing });
        let (capture, report) = recorder.finish();
        Judged { item: item(&scenario.name, &scenario.note, report, String::new()), capture }
    }

    /// For a scenario that has failed after a reset, and then passed on a fresh start.
    pub(super) fn judge_leak(&self, name: &str, mut failed: Judged) -> Judged {
        let scenario = std::mem::replace(&mut failed.item.name, name.to_owned());
        failed.item.trial.get_or_insert_default().note =
            format!("The scenario {scenario} is played after a `reset`.");
        self.judge_with(failed, [Observed::PassedAfresh])
    }

    /// Judges a capture again, with what other runs have shown added to its end.
    pub(super) fn judge_with(
        &self,
        Judged { item, mut capture }: Judged,
        more: impl IntoIterator<Item = Observed>,
    ) -> Judged {
        capture.extend(more.into_iter().map(|observed| {
            writer::record(item.took, Side::Host, writer::observed(&observed)) + "\n"
        }));
        let trial = item.trial.unwrap_or_default();
        let mut judged = self.judge_capture(&item.name, &trial.note, capture, trial.stderr);
        judged.item.took = item.took;
        judged
    }

    pub(super) fn judge_capture(
        &self,
        name: &str,
        note: &str,
        capture: String,
        stderr: String,
    ) -> Judged {
        let report = crate::check_reader(capture.as_bytes(), recorder::options(&self.policy));
        Judged { item: item(name, note, report, stderr), capture }
    }

    /// For one that was not played, and has no capture.
    pub(super) fn unplayed(&self, name: &str, note: &str, status: Status, reason: String) -> Item {
        let mut report = Report { reason: Some(reason), ..Report::empty(self.protocol) };
        report.sum_up();
        let trial = Trial { note: note.to_owned(), status: Some(status), ..Trial::default() };
        Item::new(name.to_owned(), report, Some(trial))
    }

    /// Puts the capture among the artifacts, if any are kept.
    pub(super) fn keep(&self, Judged { mut item, capture }: Judged) -> Item {
        let (Some(path), Some(trial)) = (self.capture_path(&item.name), &mut item.trial) else {
            return item;
        };
        let write = || -> io::Result<()> {
            files::replace_in_folder(&path, capture.as_bytes())?;
            files::replace(&path.with_extension("stderr"), trial.stderr.as_bytes())
        };
        if let Err(error) = write() {
            return self.unplayed(&item.name, &trial.note, Status::Error, error.to_string());
        }
        trial.capture = Some(path.display().to_string());
        item
    }
}

fn item(name: &str, note: &str, mut report: Report, stderr: String) -> Item {
    let has_error = report.findings.iter().any(|finding| finding.level == Level::Error);
    let skipped = report.skipped.clone().filter(|_| !has_error && report.reason.is_none());
    let trial = Trial {
        note: note.to_owned(),
        status: skipped.as_ref().map(|_| Status::Skip),
        consequence: report.conclusion.consequence.take(),
        diff: std::mem::take(&mut report.conclusion.diff),
        names: std::mem::take(&mut report.conclusion.names),
        timed_out: report.findings.iter().any(|finding| finding.rule == HANG.id),
        stderr,
        ..Trial::default()
    };
    report.reason = report.reason.or(skipped);
    // These tell of the stand-in's side, which is of no use to a host's author.
    report.not_checked.clear();
    report.unknown_kinds.clear();
    report.sum_up();
    Item::new(name.to_owned(), report, Some(trial))
}
