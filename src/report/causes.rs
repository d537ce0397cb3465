//! Finds the findings of a gate's run that have one cause, so that it is printed once.

use std::collections::HashMap;

use crate::{
    Finding,
    check::run::{Item, Run},
    wire::text::{clip, count, error_line},
};

const MOST_NAMED: usize = 6;

/// The findings of each cause, with the names of their scenarios.
pub(super) struct Causes<'a>(HashMap<String, Vec<(&'a str, &'a Finding)>>);

/// `None` for a log, where each finding is a line to look at, and for what has been traced to a cause.
fn cause(item: &Item, finding: &Finding) -> Option<String> {
    let stderr = &item.trial.as_ref().filter(|trial| trial.found.is_none())?.stderr;
    // The gate's own rules see symptoms. Two alike have one cause only if the host's error is the same.
    let error =
        error_line(stderr).filter(|_| finding.rule.starts_with("host/")).unwrap_or_default();
    let words = [&*finding.message, error].into_iter().flat_map(str::split_whitespace);
    let without_ids: Vec<_> =
        words.filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect();
    Some(format!("{} {:?} {}", finding.rule, finding.level, without_ids.join(" ")))
}

impl<'a> Causes<'a> {
    pub(super) fn of(run: &'a Run) -> Self {
        let mut causes: HashMap<_, Vec<_>> = HashMap::new();
        for (item, finding) in run.findings().filter(|(_, finding)| !finding.known) {
            if let Some(key) = cause(item, finding) {
                causes.entry(key).or_default().push((&*item.name, finding));
            }
        }
        Self(causes)
    }

    fn alike(&self, item: &Item, finding: &Finding) -> &[(&'a str, &'a Finding)] {
        cause(item, finding).and_then(|key| self.0.get(&key)).map_or(&[], |alike| alike)
    }

    pub(super) fn is_first(&self, item: &Item, finding: &Finding) -> bool {
        self.alike(item, finding).first().is_none_or(|(_, first)| std::ptr::eq(*first, finding))
    }

    /// How often, and where, the same came up.
    pub(super) fn repeats(&self, item: &Item, finding: &Finding) -> Option<String> {
        let alike = Some(self.alike(item, finding)).filter(|alike| alike.len() > 1)?;
        let mut names: Vec<_> = alike.iter().map(|(name, _)| clip(name, 80)).collect();
        names.dedup();
        let scenarios = count(names.len(), "scenario");
        let more = if names.len() > MOST_NAMED { ", …" } else { "" };
        names.truncate(MOST_NAMED);
        Some(format!("{} times in {scenarios}: {}{more}", alike.len(), names.join(", ")))
    }
}
