//! Logs too long to be cases.

use turnspec::{Checker, Options, Report, check};

/// A custom call, then `others` calls, then an answer that names `answered`.
fn late_answer(others: usize, answered: &str) -> Report {
    let record = |from, frame| format!("{{\"from\":\"{from}\",\"frame\":{frame}}}\n");
    let call = |number| {
        record(
            "agent",
            format!(r#"{{"type":"agent.custom_tool_use","id":"c{number}","name":"f"}}"#),
        )
    };
    let answer =
        format!(r#"{{"type":"user.custom_tool_result","custom_tool_use_id":"{answered}"}}"#);
    let mut log = "{\"capture\":1,\"protocol\":\"managed-agents\"}\n".to_owned();
    log.extend((0..=others).map(call).chain([record("host", answer)]));
    check(log)
}

#[test]
fn answering_a_forgotten_call_is_no_error_and_the_report_says_what_was_not_checked() {
    let skips_the_rule = |report: &Report| {
        report.not_checked.iter().any(|unchecked| unchecked.rule == "custom-tool/known-call")
    };
    let short = late_answer(10, "unknown");
    assert!(!short.passed() && !skips_the_rule(&short), "{short}");
    let long = late_answer(100_000, "c0");
    assert!(long.passed() && skips_the_rule(&long), "{long}");
}

#[test]
fn an_array_on_one_line_is_judged_before_it_ends() {
    let results = r#"{"type":"result","result_index":1},"#.repeat(40_000);
    let mut checker = Checker::new(Options::default());
    assert!(!checker.push(format!("[{results}").as_bytes()).is_empty());
}
