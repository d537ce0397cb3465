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

use crate::{gate, scenarios, statuses, support::*, trial};

/// What a host does, as a shell script, and the rule that it draws.
type Script = (&'static str, &'static str, &'static str);

const MISBEHAVIOURS: [Script; 5] = [
    ("hangs and never reads", "exec sleep 600", "host/hang"),
    ("crashes", "kill -SEGV $$", "host/quits-early"),
    ("floods its output", r#"exec yes '{"ev":"noise"}'"#, "host/flood"),
    ("floods standard error", "exec yes >&2", "host/hang"),
    ("prints its logs", "echo starting; exec cat", "host/adapter-protocol"),
];

const PLAIN_COMMANDS: [Script; 3] = [
    ("throws the answer away", "claude -p Hi >/dev/null", "host/unread"),
    (
        "never reads the answer",
        r#"{ claude -p Hi; echo >"$1/done"; } | cat "$1/done""#,
        "host/unread",
    ),
    ("passes a flag without its value", "claude -p Hi --model", "session/command-line"),
];

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    let hello = r#"echo '{"ev":"hello","contract":1,"features":[]}'"#;
    let costly = MISBEHAVIOURS.map(|(name, script, rule)| {
        trial(format!("a host that {name} costs one scenario"), move || {
            costs_one_scenario(&format!("{hello}; {script}"), rule)
        })
    });
    let plain = PLAIN_COMMANDS.map(|(name, host, rule)| {
        trial(format!("a command that {name} fails"), move || plain_command_fails(host, rule))
    });
    costly.into_iter().chain(plain).chain([
        trial("a child that the gate inherited is left alone", inherited_child),
        trial("a probe leaves the host's own input alone", probe),
        trial("a host may start the CLI many times", many_starts),
        trial("an undeclared style is named in the failure", style_hints),
        trial("no message is sent before the adapter's hello", hello_comes_first),
        trial("a hang says what the host had read and what it owed", hang_names_its_cause),
        trial("one cause is printed once, with a count", one_cause),
        trial("the tail of standard error keeps the error", error_line),
        trial("a required feature must be seen at work", required_feature),
        trial("a baseline keeps a run to its suite", suites),
        trial("nothing outlives the gate", || leaves_nothing(false)),
        trial("nothing outlives the gate after Ctrl-C", || leaves_nothing(true)),
        trial("a host that misses the stand-in gets advice", advice),
        trial("a shell one-liner can be gated, and sees no credential", one_liner),
        trial("a baseline accepts a failure until it is fixed", baseline),
        trial("skips are no pass", skips),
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

fn costs_one_scenario(misbehaviour: &str, rule: &str) {
    let folder = tempfile::tempdir().unwrap();
    let second_run_only = format!(
        r#"echo >> "$1/runs"; if [ $(wc -l < "$1/runs") -eq 2 ]; then {misbehaviour}; fi; exec "$0" --as-host --adapter"#
    );
    let timeout = if ["host/hang", "host/adapter-protocol"].contains(&rule) {
        "--timeout=2"
    } else {
        "--timeout=60"
    };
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

/// Otherwise a quick request could overtake `hello`, and the gate would skip what it lists.
fn hello_comes_first() {
    let folder = tempfile::tempdir().unwrap();
    let artifacts = format!("--artifacts={}", folder.path().display());
    let flags = ["--format=json", "--timeout=60", "--scenario=action/no-idle", &artifacts];
    let (_, report) = report(&mut gate(&flags, "--adapter --managed-agents"));
    assert_eq!(statuses(&report), ["pass"]);
    let capture = read(scenarios(&report)[0]["capture"].as_str().unwrap());
    let [hello, send] = [r#""ev":"hello""#, r#""op":"send""#].map(|text| capture.find(text));
    assert!(hello.unwrap() < send.unwrap(), "{capture}");
}

fn advice() {
    for (flags, host, advice) in [
        (&[][..], "true", "$TURNSPEC_CLAUDE"),
        (
            &[],
            "claude -p --verbose --input-format=stream-json --output-format=stream-json </dev/null",
            "$TURNSPEC_PROMPT",
        ),
        (&["--adapter"], "true", "`hello`"),
        (&["--adapter", "--timeout=1"], "cat >/dev/null", "3s for the adapter's `hello`"),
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

fn plain_command_fails(host: &str, rule: &str) {
    let folder = tempfile::tempdir().unwrap();
    assert!(Command::new("mkfifo").arg(folder.path().join("done")).status().unwrap().success());
    let flags = ["--format=json", "--scenario=turn/plain"];
    let (status, report) = report(&mut script(&flags, host, folder.path()).into());
    assert_eq!((status, rules_in(&scenarios(&report)[0])), (1, vec![rule]), "{report:#}");
}

fn inherited_child() {
    let mut command = assert_cmd::Command::new("bash");
    command.args(["-c", r#"exec "$0" host --scenario=turn/plain -- claude -p Hi > >(tac)"#]);
    let (status, text) = run(command.arg(env!("CARGO_BIN_EXE_turnspec")));
    assert!(status == 0 && text.contains("1 passed"), "{text}");
}

fn many_starts() {
    let host = "for _ in $(seq 150); do claude --version >/dev/null || exit 1; done; claude -p Hi";
    let (status, text) = run(&mut script(&["--scenario=turn/plain"], host, root()).into());
    assert_eq!(status, 0, "{text}");
}

fn style_hints() {
    for (scenario, line) in [
        ("turn/batch", r#""style":{"follow_up":"queue"}"#),
        ("message/text-beside-a-call", r#""style":{"text":"final"}"#),
        ("turn/interrupt", r#""style":{"interrupt":"kill"}"#),
    ] {
        let flags = ["--timeout=2", "--scenario", scenario];
        let (status, text) = run(&mut gate(&flags, "--adapter --bot --fault declares-no-style"));
        assert!(status == 1 && text.contains(line), "{text}");
    }
}

fn hang_names_its_cause() {
    let flags = ["--timeout=2", "--scenario=mcp/call"];
    let (_, text) = run(&mut gate(&flags, "--adapter --fault ignores-mcp-calls"));
    let places = ["had last read `control_request/mcp_message`", "it owed an answer"]
        .map(|words| text.find(words));
    assert!(places[0].is_some() && places.is_sorted() && !text.contains("raise"), "{text}");
}

fn one_cause() {
    let (_, text) =
        run(&mut gate(&["--scenario=control/*", "--suite=2"], "--adapter --fault omits-verbose"));
    assert!(
        text.matches("error[session/command-line]").count() == 1 && text.contains("8 failed"),
        "{text}"
    );
}

fn error_line() {
    let host =
        "claude -p Hi; { echo 'TypeError: no such field'; seq -f '  at frame %g' 60; } >&2; exit 1";
    let (_, text) = run(&mut script(&["--scenario=turn/plain"], host, root()).into());
    assert!(
        text.contains("stderr | TypeError: no such field") && !text.contains("frame 20\n"),
        "{text}"
    );
}

/// This adapter claims the feature, and then declines every use of it.
fn required_feature() {
    let host = r#"sed -u 's/"op":"interrupt"/"op":"halt"/' | "$0" --as-host --adapter | sed -u s/halt/interrupt/"#;
    let gated = |flag| {
        let flags = ["--adapter", "--scenario=turn/{plain,interrupt}", flag];
        run(&mut script(&flags, host, root()).into())
    };
    assert_eq!(gated("--require=ask").0, 0);
    let (status, text) = gated("--require=interrupt");
    assert!(status == 1 && text.contains("host/feature-required"), "{text}");
}

fn suites() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("known.json");
    let gated = |flags: &[&str]| {
        let flags = [flags, &[path.to_str().unwrap(), "--scenario={turn/plain,failure/retries}"]];
        run(&mut gate(&flags.concat(), "--adapter --fault fails-at-a-retry"))
    };
    gated(&["--suite=1", "--write-baseline"]);
    let (status, text) = gated(&["--baseline"]);
    assert!(status == 0 && text.contains("1 passed") && text.contains("--suite 3"), "{text}");
    assert_eq!(gated(&["--suite=2", "--baseline"]).0, 1);
    gated(&["--suite=2", "--write-baseline"]);
    let (status, text) = gated(&["--baseline"]);
    assert!(status == 0 && text.contains("1 known"), "{text}");
    assert_valid(&validator("baseline.json"), &serde_json::from_str(&read(&path)).unwrap());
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
        let junit = read(&junit);
        let html = read(&html);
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

fn probe() {
    let host = "echo Hi | { claude --version; claude -p; }";
    let (status, text) =
        run(turnspec().args(["host", "--scenario=turn/plain", "--", "sh", "-c", host]));
    assert!(status == 0 && text.contains("1 passed"), "{text}");
}
