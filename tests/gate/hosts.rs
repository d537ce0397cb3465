//! Hosts that misbehave, hosts of other shapes, and what the gate promises around them.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    os::unix::process::ExitStatusExt,
    path::Path,
    process::Command,
};

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::Value;

use crate::{gate, scenarios, support::*, trial};

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    let misbehaviours = [
        ("hangs and never reads", "exec sleep 600", "host/hang"),
        ("crashes", "kill -SEGV $$", "host/quits-early"),
        ("floods its output", r#"exec yes '{"ev":"noise"}'"#, "host/flood"),
        ("floods standard error", "exec yes >&2", "host/hang"),
        ("prints its logs", "echo starting; exec cat", "host/adapter-protocol"),
    ];
    let hello = r#"echo '{"ev":"hello","contract":1,"features":[]}'"#;
    let costly = misbehaviours.map(|(name, script, rule)| {
        trial(format!("a host that {name} costs one scenario"), move || {
            costs_one_scenario(&format!("{hello}; {script}"), rule)
        })
    });
    costly.into_iter().chain([
        trial("nothing outlives the gate", || leaves_nothing(false)),
        trial("nothing outlives the gate after Ctrl-C", || leaves_nothing(true)),
        trial("a host that misses the stand-in gets advice", advice),
        trial("a shell one-liner can be gated, and sees no credential", one_liner),
        trial("a baseline accepts a failure until it is fixed", baseline),
        trial("skips are no pass", skips),
        trial("users can add scenarios", own_scenarios),
        trial("a host's standard error stays text", hostile_stderr),
    ])
}

/// A shell script as the host. `$0` is the reference host, and `$1` a folder for the test's own use.
fn script(flags: &[&str], script: &str, folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_turnspec"));
    command
        .arg("host")
        .args(flags)
        .args(["--", "sh", "-c", script])
        .arg(env::current_exe().unwrap())
        .arg(folder);
    command
}

fn statuses(report: &Value) -> Vec<&str> {
    scenarios(report).iter().map(|scenario| scenario["status"].as_str().unwrap()).collect()
}

fn costs_one_scenario(misbehaviour: &str, rule: &str) {
    let folder = tempfile::tempdir().unwrap();
    let second_run_only = format!(
        r#"echo >> "$1/runs"; if [ $(wc -l < "$1/runs") -eq 2 ]; then {misbehaviour}; fi; exec "$0" --as-host --adapter"#
    );
    let timeout = if rule == "host/hang" { "--timeout=2" } else { "--timeout=60" };
    let flags =
        ["--adapter", "--format=json", "--jobs=1", timeout, "--scenario=turn/{plain,tool-round}"];
    let (status, report) = report(&mut script(&flags, &second_run_only, folder.path()).into());
    assert_eq!(
        (status, statuses(&report), rules_in(&scenarios(&report)[0])),
        (1, vec!["fail", "pass"], vec![rule])
    );
}

fn leaves_nothing(is_interrupted: bool) {
    let [folder, temporary] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let escapee = if cfg!(target_os = "linux") { "setsid" } else { "" };
    let children = format!(
        r#"touch "$TMPDIR/litter"; for how in "" {escapee}; do $how sleep 600 >/dev/null 2>&1 & echo $! >> "$1/pids"; done"#
    );
    let then =
        if is_interrupted { r#"echo > "$1/started"; wait"# } else { r#"exec "$0" --as-host"# };
    let mut command =
        script(&["--scenario=turn/plain"], &format!("{children}; {then}"), folder.path());
    assert!(Command::new("mkfifo").arg(folder.path().join("started")).status().unwrap().success());
    let gate = command
        .env("TMPDIR", temporary.path())
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    if is_interrupted {
        BufReader::new(fs::File::open(folder.path().join("started")).unwrap())
            .read_line(&mut String::new())
            .unwrap();
        kill_process(Pid::from_child(&gate), Signal::INT).unwrap();
    }
    let status = gate.wait_with_output().unwrap().status;
    assert!(if is_interrupted {
        status.signal() == Some(Signal::INT.as_raw())
    } else {
        status.success()
    });
    for pid in read(folder.path().join("pids")).lines() {
        assert!(
            test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_err(),
            "{pid} is still there"
        );
    }
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
}

fn advice() {
    for (flags, host, advice) in [
        (&[][..], "true", "$TURNSPEC_CLAUDE"),
        (&[], "claude -p Hi", "--output-format stream-json"),
        (&["--adapter"], "true", "`hello`"),
        (&["--protocol=managed-agents"], "echo no such module >&2", "stderr | no such module"),
    ] {
        let (status, text) = run(&mut script(flags, host, root()).into());
        assert!(status == 2 && text.contains(advice), "{text}");
    }
    let (status, text) = run(turnspec().args(["host", "--", "./no-such-host"]));
    assert!(status == 2 && text.contains("cannot start"), "{text}");
}

fn one_liner() {
    let host = r#"[ -z "$ANTHROPIC_AUTH_TOKEN$CLAUDE_CODE_OAUTH_TOKEN" ] && [ "$ANTHROPIC_API_KEY" != real ] &&
        claude --version | grep -q '^2\.1' && claude auth status --json | grep -q loggedIn &&
        env -i "$TURNSPEC_CLAUDE" -p "$TURNSPEC_PROMPT" --verbose --output-format=stream-json"#;
    let mut command = script(
        &["--format=json", "--scenario=turn/plain", "--scenario=control/unknown-request"],
        host,
        root(),
    );
    command.envs(
        ["ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY"]
            .map(|name| (name, "real")),
    );
    let (status, report) = report(&mut command.into());
    assert_eq!((status, statuses(&report)), (0, vec!["skip", "pass"]));
}

fn baseline() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("known.json");
    let gated = |flag, scenario, mode| {
        report(&mut gate(
            &["--format=json", "--scenario", scenario, flag, path.to_str().unwrap()],
            mode,
        ))
    };
    let faulty = "--adapter --fault ends-in-silence";
    gated("--write-baseline", "turn/exit-mid-turn", faulty);
    let (status, report) = gated("--baseline", "turn/exit-mid-turn", faulty);
    assert_eq!((status, statuses(&report)), (0, vec!["known-failure"]));
    assert_eq!(gated("--baseline", "turn/plain", faulty).0, 0);
    let (status, report) = gated("--baseline", "turn/exit-mid-turn", "--adapter");
    assert_eq!((status, report["stale"][0]["rule"].as_str()), (1, Some("host/outcome")));
}

fn skips() {
    let folder = tempfile::tempdir().unwrap();
    let junit = folder.path().join("junit.xml");
    let (status, text) = run(&mut gate(
        &["--scenario=preempt/*", "--junit", junit.to_str().unwrap()],
        "--adapter --fault does-not-declare",
    ));
    assert!(
        status == 2
            && text.contains("preemption was not tested")
            && read(junit).contains("<skipped"),
        "{text}"
    );
    assert_eq!(run(&mut gate(&["--scenario=nothing/*"], "")).0, 2);
}

fn own_scenarios() {
    let folder = tempfile::tempdir().unwrap();
    let gated = |text: String, mode| {
        fs::write(folder.path().join("mine.jsonl"), text).unwrap();
        run(&mut gate(&["--scenario=mine", "--cases", folder.path().to_str().unwrap()], mode))
    };
    let plain = read("cases/hosts/stream-json/turn/plain.jsonl");
    assert_eq!(gated(plain.clone(), "--adapter").0, 0);
    let (status, text) = gated(plain.replace("\"op\":\"send\"", "\"op\":\"shout\""), "--adapter");
    assert!(status == 2 && text.contains("mine.jsonl:2: unknown variant `shout`"), "{text}");
    // A script that breaks the protocol without saying so is the gate's fault, not the host's.
    let (status, text) = gated(
        plain.replace(r#"{"type":"result"}"#, r#"{"type":"result","result_index":"x"}"#),
        "--adapter",
    );
    assert!(status == 2 && text.contains("the stand-in broke frame/shape"), "{text}");

    let retry = read("cases/hosts/managed-agents/action/send-retry.jsonl")
        .replace(r#"{"status":503}"#, r#"{"stored":true}"#);
    let (status, text) = gated(retry, "--managed-agents --adapter");
    assert!(status == 0 && !text.contains("warning"), "{text}");
}

fn hostile_stderr() {
    let folder = tempfile::tempdir().unwrap();
    let [junit, html] = ["junit.xml", "page.html"]
        .map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let host = r#"printf '<script>]]>\n::error::x\r\033[2J\n' >&2; "$0" --as-host; exit 3"#;
    for format in ["text", "github", "sarif"] {
        let (status, text) = run(&mut script(
            &["--scenario=turn/plain", "--format", format, "--junit", &junit, "--html", &html],
            host,
            root(),
        )
        .into());
        let (junit, html) = (read(&junit), read(&html));
        assert!(
            status == 1
                && roxmltree::Document::parse(&junit).is_ok()
                && html.contains("stderr | ")
                && !html.contains("<script")
        );
        for text in [text, junit, html] {
            assert!(
                !text.contains(['\u{1b}', '\r'])
                    && !text.lines().any(|line| line.trim_start().starts_with("::error::x")),
                "{text}"
            );
        }
    }
}
