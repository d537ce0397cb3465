//! The user's say over levels: `--deny`, `--warn`, `--allow` and `--blame`.

use globset::GlobMatcher;

use super::{Blame, Level};
use crate::Side;

/// Overrides of the rules' own levels. Of several that match a rule, the last one wins.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub(crate) overrides: Vec<(GlobMatcher, Option<Level>)>,
    /// What becomes of warnings that no override names.
    pub(crate) warnings: Option<Option<Level>>,
    only: Option<Side>,
    /// The rules of later suites do not run.
    pub(crate) suite: Option<u8>,
}

/// A pattern that is not a glob, or that matches no rule.
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{0}` matches no rule; `turnspec rules` lists them")]
pub struct PatternError(pub(crate) String);

impl Policy {
    /// Fails only on this side's faults: all others at most warn.
    pub fn blame_only(&mut self, side: Side) {
        self.only = Some(side);
    }

    pub(crate) fn level(&self, rule: &str, natural: Level, blame: Blame) -> Option<Level> {
        let named = self.overrides.iter().rev().find(|(glob, _)| glob.is_match(rule));
        let by_level = self.warnings.filter(|_| natural == Level::Warning);
        let level = named.map(|(_, level)| *level).or(by_level).unwrap_or(Some(natural))?;
        let spared = self.only.is_some_and(|side| Blame::from(side) != blame);
        Some(if spared { Level::Warning } else { level })
    }
}
