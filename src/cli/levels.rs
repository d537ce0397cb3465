//! The flags that change a rule's level.

use clap::ArgMatches;

use crate::{Level, PatternError, Policy};

#[derive(clap::Args)]
#[command(
    next_help_heading = "Levels (a rule id, a glob such as 'preempt/*', or 'warnings'; the last match wins)"
)]
pub(super) struct Levels {
    /// Make these findings errors
    #[arg(long, value_name = "RULE")]
    deny: Vec<String>,
    /// Make these findings warnings
    #[arg(long, value_name = "RULE")]
    warn: Vec<String>,
    /// Drop these findings
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
}

impl Levels {
    /// Applies the flags to `policy`, in the order in which `flags` says they were given.
    pub(super) fn apply(
        &self,
        mut policy: Policy,
        flags: &ArgMatches,
    ) -> Result<Policy, PatternError> {
        let mut given = Vec::new();
        for (flag, patterns, level) in [
            ("deny", &self.deny, Some(Level::Error)),
            ("warn", &self.warn, Some(Level::Warning)),
            ("allow", &self.allow, None),
        ] {
            given.extend(
                flags
                    .indices_of(flag)
                    .into_iter()
                    .flatten()
                    .zip(patterns)
                    .map(|(position, pattern)| (position, pattern, level)),
            );
        }
        given.sort();
        given.into_iter().try_for_each(|(_, pattern, level)| policy.set(pattern, level))?;
        Ok(policy)
    }
}
