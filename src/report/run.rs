//! Everything that one command judged. Every output format is a view of this.

use std::process::ExitCode;

use crate::{Finding, Level, Report, Verdict};

#[derive(Default)]
pub(crate) struct Run {
    pub items: Vec<Item>,
    /// What the reader should know about the run as a whole.
    pub notes: Vec<String>,
}

/// One log.
pub(crate) struct Item {
    pub name: String,
    pub report: Report,
}

impl Run {
    pub(crate) fn findings(&self) -> impl Iterator<Item = (&Item, &Finding)> {
        self.items
            .iter()
            .flat_map(|item| item.report.findings.iter().map(move |finding| (item, finding)))
    }

    pub(crate) fn count(&self, level: Level) -> usize {
        self.findings().filter(|(_, finding)| finding.level == level).count()
    }

    /// Nothing checked is never a pass.
    pub(crate) fn verdict(&self) -> Verdict {
        self.items.iter().map(|item| item.report.verdict).max().unwrap_or(Verdict::Unreadable)
    }
}

impl From<Verdict> for ExitCode {
    fn from(verdict: Verdict) -> Self {
        Self::from(match verdict {
            Verdict::Pass => 0,
            Verdict::Fail => 1,
            Verdict::Unreadable => 2,
        })
    }
}
