//! JUnit XML: one test for each log or scenario.

use annotate_snippets::Renderer;
use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};

use super::text;
use crate::{
    Level,
    check::{
        diagnostic,
        run::{Item, Run, Status},
    },
    wire::text::clip,
};

pub(crate) fn render(run: &Run) -> Result<String, SerializeError> {
    let name = if run.is_of_scenarios() { "turnspec host" } else { "turnspec check" };
    let stale = run.stale.iter().map(|known| {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_type("stale-baseline").set_message(known.to_string());
        TestCase::new(clip(&format!("baseline: {} {}", known.name, known.rule), 300), status)
    });
    let mut report = Report::new("turnspec");
    let mut suite = TestSuite::new(name);
    suite.add_test_cases(run.items.iter().map(case).chain(stale).map(|mut case| {
        case.set_classname(name).time.get_or_insert_default();
        case
    }));
    suite.set_system_out(text::notes(run).join("\n"));
    let took = run.items.iter().map(|item| item.took).sum();
    suite.set_time(took);
    report.set_time(took).add_test_suite(suite);
    // Jenkins's schema allows this attribute on a suite only, and the root comes first.
    let skipped = format!(r#" skipped="{}""#, report.skipped);
    Ok(report.to_string()?.replacen(&skipped, "", 1))
}

fn case(item: &Item) -> TestCase {
    let report = &item.report;
    let findings = report.findings.iter().map(|finding| {
        diagnostic::render(finding, item.file().unwrap_or(&item.name), &Renderer::plain())
    });
    let details = findings
        .chain(diagnostic::omitted(report))
        .chain(text::trial_help(item))
        .collect::<Vec<_>>()
        .join("\n\n");
    let errors = report.findings.iter().filter(|finding| finding.level == Level::Error);
    let error = errors
        .min_by_key(|finding| finding.known)
        .map(|finding| (finding.rule, finding.message.as_str()));
    let (rule, message) = error.unwrap_or(("", report.reason.as_deref().unwrap_or_default()));
    let (mut status, message) = match item.status() {
        Status::Pass | Status::Flaky => (TestCaseStatus::success(), String::new()),
        Status::Fail => {
            (TestCaseStatus::non_success(NonSuccessKind::Failure), format!("{rule}: {message}"))
        }
        Status::Error => (TestCaseStatus::non_success(NonSuccessKind::Error), message.to_owned()),
        Status::Skip => (TestCaseStatus::skipped(), message.to_owned()),
        Status::KnownFailure => {
            (TestCaseStatus::skipped(), format!("known failure: {rule}: {message}"))
        }
    };
    status.set_message(clip(&message, usize::MAX));
    if !rule.is_empty() {
        status.set_type(rule).set_description(&*details);
    }
    let mut case = TestCase::new(clip(&item.name, usize::MAX), status);
    case.set_time(item.took);
    if (rule.is_empty() || item.status() == Status::Flaky) && !details.is_empty() {
        case.set_system_out(details);
    }
    case
}
