//! Removes records until no more can go without losing one finding, or gaining another.

use std::collections::HashSet;

use serde_json::Value;

use super::{Draft, Mark};

/// Up to this many records, every stretch of them is tried.
const SMALL: usize = 48;

struct Shrinker {
    lines: Vec<String>,
    /// The indices of the lines that are left. The first header always is.
    kept: Vec<usize>,
    goal: Mark,
    allowed: HashSet<Mark>,
}

impl Draft {
    pub(crate) fn shrink(&mut self, rule: &str) -> Result<(), String> {
        let marks = self.marks().unwrap_or_default();
        let of_rule = marks.iter().filter(|(_, broken, _)| *broken == rule);
        let goal = *of_rule
            .min_by_key(|(.., level)| std::cmp::Reverse(*level))
            .ok_or_else(|| format!("it does not break {rule}"))?;
        let lines = self.0.iter().map(|record| format!("{record}\n")).collect();
        let mut shrinker = Shrinker {
            lines,
            kept: (0..self.0.len()).collect(),
            goal,
            allowed: marks.into_iter().collect(),
        };
        // A piece of a session has neither its start nor its end, unless the finding needs them.
        for (flag, value) in [("complete", None), ("partial", Some(true))] {
            let mut header = self.0[0].as_object().cloned().unwrap_or_default();
            header.shift_remove(flag);
            header.extend(value.map(|value| (flag.to_owned(), value.into())));
            let before = std::mem::replace(
                &mut shrinker.lines[0],
                format!("{}\n", Value::from(header.clone())),
            );
            match shrinker.keep(|_, _| true) {
                true => self.0[0] = header.into(),
                false => shrinker.lines[0] = before,
            }
        }
        shrinker.trim_ends();
        while shrinker.remove_kinds(&self.0) | shrinker.remove_stretches() {}
        self.0 = shrinker.kept.iter().map(|index| self.0[*index].take()).collect();
        Ok(())
    }
}

impl Shrinker {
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
        let report =
            crate::check(kept.iter().map(|index| self.lines[*index].as_str()).collect::<String>());
        let marks = super::marks(&report)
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
        let (goal, all) = (self.goal.0 - 1, self.lines.len());
        let reaches = || {
            (0..SMALL)
                .chain(std::iter::successors(Some(SMALL), |reach| Some(reach * 2)))
                .take_while(|reach| *reach < all)
        };
        reaches().any(|reach| self.keep(|_, index| index + reach >= goal));
        reaches().any(|reach| self.keep(|_, index| index <= goal + reach));
    }

    /// Frames of one kind, or of one side, often go only together.
    fn remove_kinds(&mut self, records: &[Value]) -> bool {
        let before = self.kept.len();
        for pointer in ["/from", "/frame/type", "/frame/command_uuid"] {
            let mut tried = HashSet::new();
            for index in self.kept.clone().into_iter().take(4 * SMALL) {
                if let Some(kind) =
                    records[index].pointer(pointer).filter(|kind| tried.insert(*kind))
                {
                    self.keep(|_, other| records[other].pointer(pointer) != Some(kind));
                }
            }
        }
        self.kept.len() < before
    }

    fn remove_stretches(&mut self) -> bool {
        let (before, mut length) = (self.kept.len(), self.kept.len() - 1);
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
