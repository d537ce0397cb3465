//! Properties of the checker over generated sessions. The seed is fixed.
//!
//! The generators are written from the protocols, and know nothing of the checker.

mod held_results;
mod managed_agents;
mod stream_json;
#[path = "../support/mod.rs"]
mod support;

use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};
use serde_json::{Value, json};
use support::{json_lines, rules};
use turnspec::{Checker, Level, Options, Report, check};

/// A capture, and the rule that it breaks if it was made with a fault.
#[derive(Clone, Debug)]
struct Session {
    records: Vec<Value>,
    broken: Option<&'static str>,
}

impl Session {
    fn check(&self) -> Report {
        check(json_lines(&self.records))
    }

    fn frames(&self, only_agent: bool) -> Vec<&Value> {
        self.records
            .iter()
            .filter(|record| !only_agent || record["from"] == "agent")
            .filter_map(|record| record.get("frame"))
            .collect()
    }
}

fn sessions(faulty: bool) -> impl Strategy<Value = Session> {
    prop_oneof![stream_json::sessions(faulty), managed_agents::sessions(faulty)]
}

fn any_session() -> impl Strategy<Value = Session> {
    prop_oneof![sessions(false), sessions(true)]
}

fn for_all<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value)) {
    let config = Config {
        // `PROPTEST_CASES` scales every property alike.
        cases: (Config::default().cases.saturating_mul(cases) / 256).max(1),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new_with_rng(
        config,
        TestRng::deterministic_rng(RngAlgorithm::ChaCha),
    )
    .run(&strategy, |value| {
        property(value);
        Ok(())
    });
    assert!(
        outcome.is_ok(),
        "{}",
        outcome.unwrap_err().to_string().chars().take(2000).collect::<String>()
    );
}

#[track_caller]
fn assert_no_error(log: String) {
    let report = check(&log);
    assert!(
        report.findings.iter().all(|finding| finding.level == Level::Warning),
        "{report}\n{log}"
    );
}

#[test]
fn a_legal_session_draws_no_finding() {
    for_all(256, sessions(false), |session| {
        let report = session.check();
        assert!(report.passed() && report.findings.is_empty(), "{report}");
        assert_no_error(json_lines(session.frames(false)));
        assert_no_error(json_lines(session.frames(true)));
    });
}

#[test]
fn each_injected_fault_draws_its_rule_and_no_other() {
    for_all(384, sessions(true), |session| {
        assert_eq!(rules(&session.check()), Vec::from_iter(session.broken), "{}", session.check())
    });
}

#[test]
fn cutting_a_legal_log_anywhere_draws_no_error() {
    for_all(384, (sessions(false), any::<[Index; 3]>()), |(session, [start, end, byte])| {
        let mut records = session.records.clone();
        records[0]["complete"] = false.into();
        let text = json_lines(&records);
        assert_no_error(text[..byte.index(text.len())].to_owned());

        records.truncate(2 + end.index(records.len() - 1));
        records.drain(1..=start.index(records.len() - 1));
        records[0]["partial"] = true.into();
        let piece = Session { records, broken: None };
        assert_no_error(json_lines(&piece.records));
        assert_no_error(json_lines(piece.frames(false)));
        assert_no_error(json_lines(piece.frames(true)));
    });
}

#[test]
fn unknown_frames_and_fields_change_nothing() {
    for_all(128, (any_session(), any::<[Index; 4]>()), |(session, places)| {
        let mut changed = session.clone();
        for place in places {
            changed.records.insert(
                1 + place.index(changed.records.len() - 2),
                json!({ "from": "agent", "frame": { "type": "weather.report" } }),
            );
        }
        let agents = changed
            .records
            .iter_mut()
            .filter(|record| record["from"] == "agent")
            .filter_map(|record| record.get_mut("frame"));
        for frame in agents {
            frame["novelty"] = json!({ "type": "result", "id": [1] });
        }
        assert_eq!(rules(&changed.check()), rules(&session.check()));
    });
}

#[test]
fn renaming_ids_changes_nothing() {
    for_all(128, (any_session(), "[a-zé/ -]{0,40}"), |(session, prefix)| {
        let renamed = json_lines(&session.records).replace("\"id-", &format!("\"{prefix}"));
        assert_eq!(rules(&check(renamed)), rules(&session.check()));
    });
}

#[test]
fn the_container_and_the_size_of_reads_change_nothing() {
    for_all(64, (any_session(), 1..200_usize), |(session, size)| {
        let frames = session.frames(false);
        let plain = check(json_lines(frames.clone()));
        let each = |write: fn(&&Value) -> String| frames.iter().map(write).collect();
        let forms: [String; 5] = [
            json!(frames).to_string(),
            format!("{:#}", json!({ "events": frames })),
            each(|frame| format!("data: {frame}\r\n\r\n")),
            each(|frame| format!("12:00:01 -> {frame}\n")),
            each(|frame| format!("{}\n", json!({ "line": frame.to_string() }))),
        ];
        for form in forms {
            let mut checker = Checker::new(Options::default());
            for chunk in form.as_bytes().chunks(size) {
                checker.push(chunk);
            }
            let report = checker.finish();
            assert_eq!((report.frames, rules(&report)), (plain.frames, rules(&plain)));
        }
    });
}
