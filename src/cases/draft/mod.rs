//! Makes a case of a log: converts it to a capture, shrinks it, scrubs it, and marks what it draws.

mod convert;
mod lines;
mod scripted;
mod scrub;
mod scrubber;
mod shrink;
mod vocabulary;

use serde_json::Value;

pub(crate) use self::{lines::Lines, scrub::scrub_steps};
use super::Case;
use crate::{Level, Report};

/// A case in the making: headers and records, one to a line.
#[derive(Clone)]
pub(crate) struct Draft(Vec<Value>);

/// A finding, as far as it must survive every step: the line, the rule and the level.
type Mark = (usize, &'static str, Level);

impl Draft {
    pub(crate) fn text(&self) -> String {
        self.0.iter().map(|record| format!("{record}\n")).collect()
    }

    fn check(&self) -> Report {
        crate::check(self.text())
    }

    /// `None` if it cannot be judged.
    fn marks(&self) -> Option<Vec<Mark>> {
        marks(&self.check())
    }

    pub(crate) fn records(&self) -> &[Value] {
        &self.0
    }

    pub(crate) fn header(&mut self) -> Option<&mut Value> {
        self.0.first_mut()
    }

    /// The case that expects exactly what it draws. It has been run.
    pub(crate) fn case(&mut self, name: &str) -> Result<Case, String> {
        self.expect_findings();
        let case = Case::new(name.to_owned(), self.text(), None);
        case.run(false).map(|()| case)
    }

    /// Writes each finding into its record.
    fn expect_findings(&mut self) {
        let mut marks = self.marks().unwrap_or_default();
        marks.sort_unstable();
        for on_line in marks.chunk_by(|a, b| a.0 == b.0) {
            let mut rules: Vec<_> = on_line.iter().map(|(_, rule, _)| *rule).collect();
            rules.dedup();
            self.0[on_line[0].0 - 1]["expect"] = rules.into();
        }
    }
}

fn marks(report: &Report) -> Option<Vec<Mark>> {
    report.reason.is_none().then(|| {
        report.findings.iter().map(|finding| (finding.line, finding.rule, finding.level)).collect()
    })
}

/// A case is verified as it is made, so this shows that scrubbing keeps all that the rules read.
#[test]
fn every_shipped_case_can_be_added_again_as_a_capture_and_as_a_bare_log() {
    let is_case = |path: &str| path.ends_with(".jsonl") && !path.starts_with("hosts/");
    for (path, capture) in super::CASES.iter().filter(|(path, _)| is_case(path)) {
        let records = capture.lines().map(|line| line.parse::<Value>().unwrap());
        let frames = records.filter(|record| record["frame"]["type"].is_string());
        let bare: String = frames.map(|record| format!("{}\n", record["frame"])).collect();
        for log in [*capture, &bare].into_iter().filter(|log| crate::check(log).reason.is_none()) {
            let made = Lines::of(log.as_bytes(), &Default::default())
                .and_then(|(lines, _)| lines.parse())
                .and_then(|mut draft| draft.scrub().and_then(|()| draft.case("new")));
            assert_eq!(made.err(), None, "{path}");
        }
    }
}
