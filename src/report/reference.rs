//! The rule reference, from the rules' own declarations: for `rules`, `explain` and the docs.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::{Protocol, Rule, cases::Case, check::rules_of, screen};

/// The first sentence of a rule's statement.
pub(crate) fn headline(rule: &Rule) -> &'static str {
    rule.statement.split_inclusive(". ").next().unwrap_or_default().trim_end()
}

pub(crate) fn table(rules: &[&Rule]) -> String {
    let width = rules.iter().map(|rule| rule.id.len()).max().unwrap_or(0);
    let row = |rule: &&Rule| {
        format!(
            "{:width$}  {:7}  {:8}  {}\n",
            rule.id,
            rule.level,
            rule.culprit.name(),
            headline(rule)
        )
    };
    rules.iter().map(row).collect()
}

pub(crate) fn json(rules: &[&Rule]) -> Value {
    let entry = |rule: &&Rule| {
        json!({
            "id": rule.id, "level": rule.level, "blame": rule.culprit.name(), "needs": rule.needs.to_string(),
            "statement": rule.statement, "exceptions": rule.exceptions, "source": rule.source, "fix": rule.fix,
        })
    };
    json!({ "version": 1, "rules": rules.iter().map(entry).collect::<Vec<_>>() })
}

fn facts(rule: &Rule) -> impl Iterator<Item = (&'static str, &'static str)> {
    [("Exceptions", rule.exceptions), ("Source", rule.source), ("Fix", rule.fix)]
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
}

fn standing(rule: &Rule) -> String {
    format!("{}, blames the {}, needs {}", rule.level, rule.culprit.name(), rule.needs)
}

pub(crate) fn describe(rule: &Rule) -> String {
    let facts: String = facts(rule).map(|(name, text)| format!("\n{name}: {text}")).collect();
    format!("{}\n{facts}", rule.statement)
}

pub(crate) fn explain(rule: &Rule) -> String {
    let mut text = format!("{} ({})\n\n{}\n", rule.id, standing(rule), describe(rule));
    if let Some(case) = smallest(&Case::built_in(), |case| case.breaks(rule.id)) {
        let _ = write!(text, "\nExample, from the case {}:\n\n{}", case.name(), case.snapshot());
    }
    text
}

fn smallest(cases: &[Case], fits: impl Fn(&Case) -> bool) -> Option<&Case> {
    cases.iter().filter(|case| fits(case)).min_by_key(|case| case.size())
}

/// The whole of `docs/rules.md`.
pub(crate) fn markdown() -> String {
    let mut text = include_str!("reference_intro.md").to_owned();
    let cases = Case::built_in();
    let mut listed = std::collections::HashSet::new();
    let of_logs = Protocol::ALL.map(|protocol| (protocol.name(), rules_of(protocol).collect()));
    for (heading, rules) in of_logs.into_iter().chain([("The gate", screen::rules::RULES.to_vec())])
    {
        let _ = writeln!(text, "\n## {heading}");
        for rule in rules.into_iter().filter(|rule| listed.insert(rule.id)) {
            let _ =
                write!(text, "\n### {}\n\n*{}*\n\n{}\n\n", rule.id, standing(rule), rule.statement);
            text.extend(facts(rule).map(|(name, fact)| format!("- {name}: {fact}\n")));
            let breach = smallest(&cases, |case| case.breaks(rule.id));
            let near_miss = smallest(&cases, |case| case.nearly_breaks(rule.id));
            if let (Some(breach), Some(near_miss)) = (breach, near_miss) {
                let breach = breach.name();
                let near_miss = near_miss.name();
                let _ = writeln!(
                    text,
                    "- Cases: [a breach](../cases/{breach}.jsonl), [a near miss](../cases/{near_miss}.jsonl)"
                );
            }
        }
    }
    text
}
