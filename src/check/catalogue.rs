//! All the rules in one list.

use globset::Glob;

use crate::{Level, PatternError, Policy, Protocol, Rule, managed_agents, screen, stream_json};

/// Scenarios and rules come in numbered suites, so that an upgrade need break no build.
pub(crate) const LATEST_SUITE: u8 = 3;

/// Every rule, in the order of the reference.
pub fn rules() -> impl Iterator<Item = &'static Rule> {
    let mut seen = std::collections::HashSet::new();
    Protocol::ALL
        .into_iter()
        .flat_map(rules_of)
        .chain(screen::rules::RULES.iter().copied())
        .filter(move |rule| seen.insert(rule.id))
}

/// The rules that judge a log of one protocol.
pub(crate) fn rules_of(protocol: Protocol) -> impl Iterator<Item = &'static Rule> {
    let families = match protocol {
        Protocol::StreamJson => stream_json::rules::FAMILIES,
        Protocol::ManagedAgents => managed_agents::rules::FAMILIES,
    };
    families.iter().flat_map(|family| family.iter().copied())
}

impl Policy {
    /// Sets the level of the rules that `pattern` names; `None` silences them. A pattern is a rule
    /// id, a glob such as `preempt/*`, or `warnings`.
    pub fn set(&mut self, pattern: &str, level: Option<Level>) -> Result<(), PatternError> {
        if pattern == "warnings" {
            self.warnings = Some(level);
            return Ok(());
        }
        let glob = Glob::new(pattern).ok().map(|glob| glob.compile_matcher());
        let glob = glob.filter(|glob| rules().any(|rule| glob.is_match(rule.id)));
        self.overrides.push((glob.ok_or_else(|| PatternError(pattern.to_owned()))?, level));
        Ok(())
    }
}

#[test]
fn every_rule_of_a_log_has_a_trigger() {
    for rule in Protocol::ALL.into_iter().flat_map(rules_of) {
        assert!(!rule.triggers.is_empty(), "any case would count as a near miss of {}", rule.id);
    }
}
