//! The flags that change a rule's level.

use clap::ArgMatches;

use crate::{Level, PatternError, Policy};

#[derive(Clone, clap::Args)]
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
    /// The flags, in the order in which `flags` says they were given.
    pub(super) fn given(&self, flags: &ArgMatches) -> Vec<(Setting, &str)> {
        let mut given = Vec::new();
        let all = [
            (Setting::Deny, &self.deny),
            (Setting::Warn, &self.warn),
            (Setting::Allow, &self.allow),
        ];
        for (setting, patterns) in all {
            let positions = flags.indices_of(setting.name()).into_iter().flatten();
            given.extend(
                positions.zip(patterns).map(|(position, pattern)| (position, setting, pattern)),
            );
        }
        given.sort_by_key(|(position, ..)| *position);
        given.into_iter().map(|(_, setting, pattern)| (setting, pattern.as_str())).collect()
    }

    pub(super) fn apply(
        &self,
        mut policy: Policy,
        flags: &ArgMatches,
    ) -> Result<Policy, PatternError> {
        for (setting, pattern) in self.given(flags) {
            policy.set(pattern, setting.level())?;
        }
        Ok(policy)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Setting {
    Deny,
    Warn,
    Allow,
}

impl Setting {
    pub(super) const ALL: [Self; 3] = [Self::Deny, Self::Warn, Self::Allow];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Warn => "warn",
            Self::Allow => "allow",
        }
    }

    pub(super) fn level(self) -> Option<Level> {
        match self {
            Self::Deny => Some(Level::Error),
            Self::Warn => Some(Level::Warning),
            Self::Allow => None,
        }
    }
}
