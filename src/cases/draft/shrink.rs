//! Removes records until no more can go without losing one finding, or gaining another.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    Mark,
    lines::{self, Lines},
};
use crate::wire::json::Digest;

/// Up to this many records, every run of them is tried.
const SMALL: usize = 48;

/// Records that agree in one of these often go only together.
const KINDS: [&str; 3] = ["/from", "/frame/type", "/frame/command_uuid"];

struct Shrinker {
    lines: Lines,
    /// The indices of the lines that are left. The first header always is.
    kept: Vec<usize>,
    goal: Mark,
    allowed: HashSet<Mark>,
}

impl Lines {
    pub(crate) fn shrink(self, rule: &str) -> Result<Self, String> {
        let marks = self.marks().unwrap_or_default();
        let of_rule = marks.iter().filter(|(_, broken, _)| *broken == rule);
        let goal = *of_rule
            .min_by_key(|(.., level)| std::cmp::Reverse(*level))
            .ok_or_else(|| format!("it does not break {rule}"))?;
        let mut shrinker = Shrinker {
            kept: (0..self.0.len()).collect(),
            lines: self,
            goal,
            allowed: marks.into_iter().collect(),
        };
        // A piece of a session has neither its start nor its end, unless the finding needs them.
        shrinker.try_flag("complete", None)?;
        shrinker.try_flag("partial", Some(true))?;
        shrinker.trim_ends();
        while shrinker.remove_kinds()? | shrinker.remove_runs() {}
        let Shrinker { mut lines, kept, .. } = shrinker;
        Ok(Self(kept.into_iter().map(|index| std::mem::take(&mut lines.0[index])).collect()))
    }
}

impl Shrinker {
    /// Sets or removes a flag of the header, if the findings allow that.
    fn try_flag(&mut self, flag: &str, value: Option<bool>) -> Result<(), String> {
        let mut header = self.lines.record(0)?.as_object().cloned().unwrap_or_default();
        header.shift_remove(flag);
        header.extend(value.map(|value| (flag.to_owned(), value.into())));
        let before = std::mem::replace(&mut self.lines.0[0], lines::line(&Value::from(header)));
        if !self.keep(|_, _| true) {
            self.lines.0[0] = before;
        }
        Ok(())
    }

    /// Keeps only the records that `stays` picks by position and index, if the findings allow that.
    fn keep(&mut self, stays: impl Fn(usize, usize) -> bool) -> bool {
        let kept: Vec<_> = self
            .kept
            .iter()
            .enumerate()
            .filter(|(position, index)| *position == 0 || stays(*position, **index))
            .map(|(_, index)| *index)
            .collect();
        if kept.binary_search(&(self.goal.0 - 1)).is_err() {
            return false;
        }
        let marks = lines::marks(kept.iter().map(|index| &*self.lines.0[*index]))
            .unwrap_or_default()
            .into_iter()
            .map(|(line, rule, level)| (kept[line - 1] + 1, rule, level));
        let holds = marks.clone().any(|mark| mark == self.goal)
            && marks.clone().all(|mark| self.allowed.contains(&mark));
        if holds {
            self.kept = kept;
        }
        holds
    }

    /// Most findings need only what lies close to them, and short tries are cheap.
    fn trim_ends(&mut self) {
        let goal = self.goal.0 - 1;
        let all = self.lines.0.len();
        let reaches = || {
            (0..SMALL)
                .chain(std::iter::successors(Some(SMALL), |reach| Some(reach * 2)))
                .take_while(|reach| *reach < all)
        };
        reaches().any(|reach| self.keep(|_, index| index + reach >= goal));
        reaches().any(|reach| self.keep(|_, index| index <= goal + reach));
    }

    fn remove_kinds(&mut self) -> Result<bool, String> {
        let before = self.kept.clone();
        for pointer in KINDS {
            let kinds = before
                .iter()
                .map(|index| Ok(self.lines.record(*index)?.pointer(pointer).map(Digest::of)));
            let kinds = kinds.collect::<Result<Vec<_>, String>>()?;
            let kind_of = |index| kinds[before.binary_search(&index).ok()?];
            let mut tried = HashSet::new();
            let first: Vec<_> = self.kept.iter().copied().take(4 * SMALL).collect();
            for kind in first.into_iter().filter_map(kind_of).filter(|kind| tried.insert(*kind)) {
                self.keep(|_, other| kind_of(other) != Some(kind));
            }
        }
        Ok(self.kept.len() < before.len())
    }

    fn remove_runs(&mut self) -> bool {
        let before = self.kept.len();
        let mut length = self.kept.len() - 1;
        while length > 0 {
            let mut start = 1;
            while start < self.kept.len() {
                if !self.keep(|position, _| !(start..start + length).contains(&position)) {
                    start += if self.kept.len() <= SMALL { 1 } else { length };
                }
            }
            length = if self.kept.len() <= SMALL {
                (length - 1).min(self.kept.len())
            } else {
                length / 2
            };
        }
        self.kept.len() < before
    }
}
