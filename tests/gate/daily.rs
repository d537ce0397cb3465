//! The gate in daily use: its settings, `--skip`, passes in a baseline, `reset`, and its reports.

use std::{env, fs, path::Path};

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::{explore::rerun, gate, scenarios, statuses, support::*, trial};

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    [
        trial("the settings are the run, and flags win", settings_apply),
        trial("bad settings name the line and the nearest key", bad_settings),
        trial("a pass that turns into a skip fails", lost_pass),
        trial("a host that takes reset is started once", resets),
        trial("a finding has its proof, and a command that repeats it", proof_and_rerun),
    ]
    .into_iter()
}

fn host_in(folder: &Path, flags: &[&str]) -> assert_cmd::Command {
    let mut command = turnspec();
    command.current_dir(folder).args(["host", "--format=json"]).args(flags);
    command
}

fn settings_apply() {
    let folder = tempfile::tempdir().unwrap();
    let host = json!([
        env::current_exe().unwrap(),
        "--as-host",
        "--adapter",
        "--fault",
        "shows-aborts-as-failures"
    ]);
    let settings = format!(
        "\u{feff}command = {host}\r\nadapter = true\ntimeout = 60\nskip = ['turn/p*']\n[rules]\n'host/outcome' = 'warn'\n"
    );
    fs::write(folder.path().join("turnspec.toml"), settings).unwrap();
    let below = folder.path().join("below");
    fs::create_dir(&below).unwrap();
    let chosen = "--scenario={turn/plain,preempt/superseded}";
    let (status, configured) = report(&mut host_in(&below, &[chosen]));
    assert_eq!((status, statuses(&configured)), (0, vec!["pass", "skip"]));
    let (status, overridden) =
        report(&mut host_in(&below, &[chosen, "--skip=framing/*", "--deny=host/outcome"]));
    assert_eq!((status, statuses(&overridden)), (1, vec!["fail", "pass"]));
}

fn bad_settings() {
    let folder = tempfile::tempdir().unwrap();
    for (settings, expected) in [
        (
            "adapter = true\ncomand = ['x']",
            "turnspec.toml:2: unknown key `comand`; the nearest is `command`",
        ),
        ("command = 'x'", "turnspec.toml:1: `command`: expected a list"),
        (
            "[rules]\n'host/outcom' = 'warn'",
            "turnspec.toml:2: `rules`: unknown rule `host/outcom`; the nearest is `host/outcome`",
        ),
        ("\n\nsuite = ", "turnspec.toml:3: "),
    ] {
        fs::write(folder.path().join("turnspec.toml"), settings).unwrap();
        let (status, text) = run(&mut host_in(folder.path(), &[]));
        assert!(status == 2 && text.contains(expected), "{text}");
    }
}

fn lost_pass() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("known.json");
    let with = |flag, more: &[&str], mode| {
        let flags = [
            "--format=json",
            "--timeout=60",
            "--scenario={turn/plain,turn/interrupt}",
            flag,
            path.to_str().unwrap(),
        ];
        report(&mut gate(&[&flags, more].concat(), mode))
    };
    assert_eq!(with("--write-baseline", &[], "--adapter").0, 0);
    assert_valid(&validator("baseline.json"), &serde_json::from_str(&read(&path)).unwrap());
    let (status, without_adapter) = with("--baseline", &[], "");
    assert_eq!(
        (status, rules_in(&scenarios(&without_adapter)[0])),
        (1, vec!["host/feature-required"])
    );
    assert_eq!(with("--baseline", &["--skip=turn/interrupt"], "").0, 0);
}

fn resets() {
    let folder = tempfile::tempdir().unwrap();
    let mut command =
        host_in(folder.path(), &["--adapter", "--jobs=1", "--timeout=60", "--scenario=control/*"]);
    let counting = r#"echo >>starts; exec "$0" --as-host --adapter --resets"#;
    let (status, report) =
        report(command.args(["--", "sh", "-c", counting]).arg(env::current_exe().unwrap()));
    assert!(status == 0 && statuses(&report).len() > 5, "{report:#}");
    assert_eq!(read(folder.path().join("starts")).len(), 1);
}

fn proof_and_rerun() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.html");
    let flags = [
        "--format=json",
        "--timeout=60",
        "--scenario=preempt/superseded",
        "--artifacts",
        folder.path().to_str().unwrap(),
        "--html",
        page.to_str().unwrap(),
    ];
    let (_, report) = report(&mut gate(&flags, "--adapter --fault shows-aborts-as-failures"));
    let scenario = &scenarios(&report)[0];
    let finding = &scenario["findings"][0];
    let capture = records(scenario["capture"].as_str().unwrap());
    let record = |place: &Value| &capture[place["line"].as_u64().unwrap() as usize - 1];
    assert_eq!(record(finding)["shown"]["ev"], "turn_end");
    assert_eq!(record(&finding["related"][0])["user"]["id"], "A");
    assert_eq!(record(&finding["related"][1])["frame"]["terminal_reason"], "aborted_streaming");
    assert!(read(page).contains("superseded by B (took A)"));
    assert!(rerun(scenario).contains(finding["message"].as_str().unwrap()));
}
