//! `--explore`: no finding on a correct host, and a short scenario for each fault that leaks state.

use libtest_mimic::Trial;
use serde_json::Value;

use crate::{gate, scenarios, support::*, trial};

/// The mode and the fault. `ci/checks/explore` tries these and the rarer ones with five seeds.
const LEAKS: [(&str, &str); 3] = [
    ("--adapter", "keeps-a-failure"),
    ("--adapter", "keeps-the-notice"),
    ("--managed-agents --adapter", "keeps-an-error"),
];

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    let modes = ["--adapter", "--adapter --bot", "", "--managed-agents --adapter"];
    let clean =
        modes.map(|mode| trial(format!("exploring finds nothing: {mode}"), move || is_clean(mode)));
    let leaks = LEAKS
        .map(|(mode, fault)| trial(format!("exploring finds {fault}"), move || finds(mode, fault)));
    clean.into_iter().chain(leaks).chain([
        trial("shards explore each session once", shards_add_up),
        trial("a session that fails after a reset has not passed", leak_counts_as_failed),
    ])
}

fn explore(flags: &[&str], mode: &str) -> (i32, Value) {
    report(&mut gate(&[&["--format=json", "--timeout=60"], flags].concat(), mode))
}

fn is_clean(mode: &str) {
    let (status, report) = explore(&["--explore=10"], mode);
    let totals = &report["exploration"];
    assert!(status == 0 && totals["passed"].as_u64() >= Some(7), "{report:#}");
    assert!(totals["inputs"]["reached"].as_u64() > Some(5), "{totals}");
}

fn finds(mode: &str, fault: &str) {
    let folder = tempfile::tempdir().unwrap();
    let mode = format!("{mode} --fault {fault}");
    let (status, found) = explore(
        &["--explore=30", "--seed=2", "--artifacts", folder.path().to_str().unwrap()],
        &mode,
    );
    assert_eq!(status, 1, "{found:#}");
    let cause = &scenarios(&found)[0];
    for file in files(folder.path().join("found"), "jsonl") {
        assert!(read(&file).lines().count() <= 25, "{}", read(file));
    }
    assert!(rerun(cause).contains(rules_in(cause)[0]));
}

/// Runs the printed command in a shell. It must fail.
pub(crate) fn rerun(scenario: &Value) -> String {
    let command =
        format!(r#"turnspec() {{ "$0" "$@"; }}; {}"#, scenario["rerun"].as_str().unwrap());
    let mut shell = assert_cmd::Command::new("sh");
    let (status, text) = run(shell.args(["-c", &command, env!("CARGO_BIN_EXE_turnspec")]));
    assert_eq!(status, 1, "{command}: {text}");
    text
}

fn leak_counts_as_failed() {
    let host = "--adapter --resets --fault stays-muted-after-a-reset";
    let (status, report) = explore(&["--explore=4", "--jobs=1"], host);
    let count = |key: &str| report["exploration"][key].as_u64().unwrap();
    assert_eq!((status, rules_in(&scenarios(&report)[0])), (1, vec!["host/reset-leaks"]));
    assert!(count("failed") > 0 && count("passed") + count("failed") <= 4, "{report:#}");
}

fn shards_add_up() {
    let mode = "--adapter --fault shows-aborts-as-failures";
    let failed = |shard| {
        let (_, report) = explore(&["--explore=9", "--shard", shard], mode);
        ["sessions", "failed"].map(|key| report["exploration"][key].as_u64().unwrap())
    };
    let [whole, first, second] = ["1/1", "1/2", "2/2"].map(failed);
    assert_eq!(whole, [first[0] + second[0], first[1] + second[1]]);
    assert!(whole[0] == 9 && whole[1] > 0);
}
