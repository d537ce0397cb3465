//! `test`, `export`, `completions`, `explain` and sharding.

use std::fs;

use crate::{LATE_NOTICE, support::*};

#[test]
fn a_case_fails_unless_it_draws_exactly_what_it_expects() {
    let folder = tempfile::tempdir().unwrap();
    let test = |case: String, flags: &[&str]| {
        fs::write(folder.path().join("a.jsonl"), case).unwrap();
        run(turnspec().args(["test", "--cases"]).arg(folder.path()).args(flags))
    };
    let case = read(LATE_NOTICE);
    assert_eq!(test(case.replace("\"expect\"", "\"other\""), &["--bless"]).0, 1);
    let (status, text) =
        test(case.replace("\"origin\"", "\"passes\":[\"hook/answer-shape\"],\"origin\""), &[]);
    assert!(status == 1 && text.contains("no frame that it judges"), "{text}");

    assert_eq!(test(case.clone(), &["--bless"]).0, 0);
    let (status, text) = test(case.replace("Only the tests.", "Only the docs."), &[]);
    assert!(status == 1 && text.contains("+   8  prompt B \"Only the docs.\""), "{text}");
}

#[test]
fn a_filter_that_matches_nothing_is_no_pass() {
    assert_eq!(
        [
            run(turnspec().args(["test", "preempt"])).0,
            run(turnspec().args(["test", "no-such-case"])).0
        ],
        [0, 2]
    );
}

#[test]
fn shards_are_disjoint_and_complete() {
    let names = |command: &[&str], shard: &str| -> Vec<String> {
        let text = run(turnspec().args(command).args(["--shard", shard])).1;
        let lines = text.lines().filter(|line| command[0] != "check" || line.contains("\"path\""));
        lines.map(|line| line.split_whitespace().take(2).collect()).collect()
    };
    let host = cfg!(unix).then_some(&["host", "--list"][..]);
    for command in
        [&["test", "--list"][..], &["check", "--format", "json", "cases/stream-json/turn"]]
            .into_iter()
            .chain(host)
    {
        let mut whole = names(command, "1/1");
        let shards = ["1/3", "2/3", "3/3"].map(|shard| names(command, shard));
        assert!(shards.iter().all(|shard| shard.len() > 1));
        let mut parts = shards.concat();
        whole.sort();
        parts.sort();
        assert_eq!(parts, whole);
    }
    assert_eq!(run(turnspec().args(["test", "--shard", "4/3"])).0, 2);
}

#[test]
fn exported_cases_run_and_an_edited_file_is_not_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let export = || run(turnspec().arg("export").arg(folder.path())).0;
    assert_eq!(
        [
            export(),
            export(),
            run(turnspec().args(["test", "--cases"]).arg(folder.path().join("cases"))).0
        ],
        [0; 3]
    );
    fs::write(folder.path().join("schemas/report.json"), "mine").unwrap();
    assert_eq!((export(), read(folder.path().join("schemas/report.json"))), (2, "mine".to_owned()));
}

#[test]
fn help_is_at_hand() {
    assert!(run(turnspec().args(["completions", "bash"])).1.contains("--write-baseline"));
    assert!(
        run(turnspec().args(["explain", "confirm/only-ask"])).1.contains("error[confirm/only-ask]")
    );
    assert!(
        run(turnspec().args(["explain", "preempt/before-reslut"]))
            .1
            .contains("did you mean `preempt/before-result`")
    );
}
