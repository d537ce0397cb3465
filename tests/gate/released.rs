//! What users stored with an earlier release still opens, and gives the same verdicts. The files in
//! `tests/data/release-*` are as that release wrote or shipped them, but for the name of the working
//! directory, and are never edited.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::{gate, scenarios, support::*, trial};

const STORED: &str = "tests/data/release-1";
/// The first release with replies files and settings.
const SECOND: &str = "tests/data/release-2";

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    [
        trial("version 1 captures give the same findings", captures),
        trial("version 1 cases pass", cases),
        trial("version 1 scenarios of stream-json give the same verdicts", || {
            stored_scenarios("stream-json", "--adapter", 38, ("trusts-the-subtype", 4))
        }),
        trial("version 1 scenarios of Managed Agents give the same verdicts", || {
            let fault = ("takes-any-idle-for-success", 3);
            stored_scenarios("managed-agents", "--adapter --managed-agents", 26, fault)
        }),
        trial("version 1 baselines accept the same failures", baselines),
        trial("stored artifacts and stand-in captures give the same findings", artifacts),
        trial("a stored replies file gives the same answers", replies),
        trial("stored settings, with their baseline and scenarios, give the same run", settings),
    ]
    .into_iter()
}

fn captures() {
    let findings = |protocol: &str| -> Value {
        let report = turnspec::check(read(format!("{STORED}/captures/{protocol}.jsonl")));
        report.findings.iter().map(|found| json!([found.rule, found.line, found.blame])).collect()
    };
    assert_eq!(findings("stream-json"), json!([["control/single-response", 28, "host"]]));
    assert_eq!(
        findings("managed-agents"),
        json!([["capture/ends-mid-turn", 9, "capture"], ["action/answer-kind", 27, "host"]])
    );
}

fn cases() {
    let (status, text) = run(turnspec().args(["test", "--cases", &format!("{STORED}/cases")]));
    assert!(status == 0 && text.contains("2 passed"), "{text}");
}

/// All of them pass with the reference host, and a seeded fault fails as many as it did.
fn stored_scenarios(protocol: &str, mode: &str, count: usize, (fault, failures): (&str, usize)) {
    let folder = format!("{STORED}/scenarios/{protocol}");
    let name = |path: &std::path::PathBuf| {
        let name = path.strip_prefix(root().join(&folder)).unwrap().with_extension("");
        format!("--scenario={}", name.display())
    };
    let chosen: Vec<_> = files(&folder, "jsonl").iter().map(name).collect();
    let mut flags = vec!["--format=json", "--timeout=60", "--cases", &folder];
    flags.extend(chosen.iter().map(String::as_str));
    let with_status = |mode: &str, status: &str| {
        let (_, report) = report(&mut gate(&flags, mode));
        scenarios(&report).iter().filter(|scenario| scenario["status"] == status).count()
    };
    assert_eq!(with_status(mode, "pass"), count);
    assert_eq!(with_status(&format!("{mode} --fault {fault}"), "fail"), failures);
}

fn baselines() {
    let mut check = turnspec();
    check.current_dir(root().join(STORED));
    let (status, text) = run(check.args(["check", "captures", "--baseline=check-baseline.json"]));
    assert!(status == 0 && text.contains("known error"), "{text}");

    let baseline = format!("--baseline={STORED}/gate-baseline.json");
    let flags = ["--format=json", "--timeout=60", &baseline];
    let (status, report) = report(&mut gate(&flags, "--adapter --fault ends-in-silence"));
    let known = scenarios(&report).iter().filter(|scenario| scenario["status"] == "known-failure");
    assert_eq!((status, scenarios(&report).len(), known.count()), (0, 38, 1), "{report:#}");
}

fn artifacts() {
    for (name, expected) in [
        ("artifacts/managed-agents", json!([])),
        ("artifacts/resend", json!([["preempt/no-resend", 49, "error"]])),
        ("artifacts/two-processes", json!([["turn/result-arrives", 17, "error"]])),
        ("captures/stand-in", json!([["session/stdin-closed-early", 9, "warning"]])),
    ] {
        let report = turnspec::check(read(format!("{SECOND}/{name}.jsonl")));
        let found =
            report.findings.iter().map(|found| json!([found.rule, found.line, found.level]));
        assert_eq!((&report.reason, found.collect::<Value>()), (&None, expected), "{name}");
    }
}

fn replies() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = turnspec();
    command.arg("stand-in").arg(folder.path()).arg(format!("--replies={SECOND}/replies.jsonl"));
    let (status, text) =
        run(command.args(["--", "sh", "-c", "claude -p weather && claude -p fail"]));
    assert!(status == 1 && text.starts_with("Rain.\nAPI Error: 400"), "{text}");
}

/// The baseline knows that this fault fails the found scenario. The replayed one passes.
fn settings() {
    let config = format!("--config={SECOND}/turnspec.toml");
    let flags = ["--format=json", &config, "--scenario={found,replayed,preempt/then-*}"];
    let (status, report) = report(&mut gate(&flags, "--adapter --fault keeps-the-notice"));
    let statuses: Value =
        scenarios(&report).iter().map(|scenario| scenario["status"].clone()).collect();
    let expected = json!(["known-failure", "known-failure", "known-failure", "pass"]);
    assert_eq!((status, statuses), (0, expected), "{report:#}");
}
