//! What users stored with an earlier release still opens, and gives the same verdicts. The files in
//! `tests/data/release-1` are as that release wrote or shipped them, and are never edited.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::{gate, scenarios, support::*, trial};

const STORED: &str = "tests/data/release-1";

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
