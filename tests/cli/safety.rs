//! A default run touches nothing of the user's, reaches no real agent, and passes nothing that it did not see.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use assert_cmd::Command;

use crate::support::*;

/// The ways to start a host, each followed by `--` and the command.
const STARTERS: [&[&str]; 3] = [
    &["host", "--scenario=turn/plain"],
    &["stand-in", "agent"],
    &["stand-in", "agent", "--protocol=managed-agents"],
];

fn in_folder(folder: &Path, starter: &[&str], script: &str) -> Command {
    let mut command = turnspec();
    command
        .current_dir(folder)
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("HOME", folder.join("home"));
    command.args(starter).args(["--", "sh", "-c", script]);
    command
}

fn program(path: &Path, script: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, script).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_host_gets_a_new_home_in_which_its_tools_still_find_their_files() {
    let script = r#"env >env; cp ~/.npmrc npmrc; echo x >~/.claude/settings.json; echo x >"$XDG_CONFIG_HOME/bot"; echo x >~/.npmrc; claude -p Hi"#;
    for starter in STARTERS {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().join("home");
        for name in [".claude", ".cargo", "config"] {
            fs::create_dir_all(home.join(name)).unwrap();
        }
        fs::write(home.join(".npmrc"), "mine").unwrap();
        run(in_folder(folder.path(), starter, script).env("XDG_CONFIG_HOME", home.join("config")));
        assert!(!home.join(".claude/settings.json").exists() && !home.join("config/bot").exists());
        assert_eq!([read(home.join(".npmrc")), read(folder.path().join("npmrc"))], ["mine"; 2]);
        let seen = read(folder.path().join("env"));
        assert!(seen.contains(&format!("CARGO_HOME={}/.cargo", home.display())), "{seen}");
        for cloud in ["AWS", "BEDROCK", "BEDROCK_MANTLE", "FOUNDRY", "GOOGLE_CLOUD", "VERTEX"] {
            assert!(
                seen.contains(&format!("ANTHROPIC_{cloud}_BASE_URL=http://127.0.0.1:")),
                "{seen}"
            );
        }

        run(&mut in_folder(folder.path(), &[starter, &["--keep-home"]].concat(), script));
        assert!(home.join(".claude/settings.json").exists());
    }
}

#[test]
fn another_cli_that_calls_the_api_stops_the_run_and_is_named() {
    let decoy = r#"#!/bin/bash
exec 3<>"/dev/tcp/127.0.0.1/${ANTHROPIC_BASE_URL##*:}"
printf 'POST /v1/messages HTTP/1.1\r\nuser-agent: claude-cli/9.9.9\r\n\r\n' >&3
cat <&3 >/dev/null"#;
    for starter in &STARTERS[..2] {
        let folder = tempfile::tempdir().unwrap();
        program(&folder.path().join("bundled/claude"), decoy);
        let (status, text) =
            run(&mut in_folder(folder.path(), starter, "claude -p Hi; bundled/claude"));
        assert!(
            status == 2 && text.contains("another CLI") && text.contains("claude-cli/9.9.9"),
            "{text}"
        );
        assert!(text.contains("bundled/claude") || !cfg!(target_os = "linux"), "{text}");
        if starter[0] == "stand-in" {
            let (status, text) =
                run(turnspec().arg("check").arg(folder.path().join("agent/captures")));
            assert!(status == 2 && text.contains("another CLI"), "{text}");
        }
    }
}

#[test]
fn a_stand_in_that_cannot_be_on_the_path_is_refused_before_the_host_starts() {
    let folder = tempfile::tempdir().unwrap();
    let odd = folder.path().join("10:00");
    fs::create_dir(&odd).unwrap();
    for starter in [STARTERS[0], &["stand-in", "10:00/agent"]] {
        let (status, text) =
            run(in_folder(folder.path(), starter, "touch started").env("TMPDIR", &odd));
        assert!(status == 2 && text.contains("has a colon"), "{text}");
        assert!(!folder.path().join("started").exists());
    }
}

#[test]
fn an_earlier_runs_captures_are_moved_aside() {
    let folder = tempfile::tempdir().unwrap();
    for script in ["claude -p Hi", "claude -p Hi", "true"] {
        assert_eq!(run(&mut in_folder(folder.path(), STARTERS[1], script)).0, 0);
    }
    let check =
        |name: &str| run(turnspec().arg("check").arg(folder.path().join("agent").join(name)));
    assert_eq!(check("captures").0, 2);
    assert!(matches!(check("earlier-captures"), (0, text) if text.contains("in 2 logs")));
}

#[test]
fn a_run_that_is_refused_changes_nothing_for_the_one_that_holds_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("first"), r#"{"reply":[{"text":"First."}]}"#).unwrap();
    let script = format!("{} stand-in agent --hold; claude -p Hi", env!("CARGO_BIN_EXE_turnspec"));
    let (_, text) =
        run(&mut in_folder(folder.path(), &["stand-in", "agent", "--replies=first"], &script));
    assert!(text.contains("First.") && text.contains("another `turnspec stand-in`"), "{text}");
}

#[test]
fn a_capture_that_could_not_be_written_whole_is_no_pass() {
    let frames = r#"{"type":"keep_alive"}\n"#.repeat(100);
    let call = r#"exec 3<>/dev/tcp/127.0.0.1/${ANTHROPIC_BASE_URL##*:}; printf "GET /v1/sessions/sesn_turnspec/events HTTP/1.1\r\n\r\n" >&3; cat <&3"#;
    for command in [
        format!("printf '{frames}' | $0 record --out agent/captures/ -- cat"),
        format!(
            "$0 stand-in agent --protocol=managed-agents -- bash -c 'for n in {{1..20}}; do {call}; done'"
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let script = format!("trap '' XFSZ; ulimit -f 1; {command} >/dev/null");
        let mut shell = Command::new("bash");
        shell.current_dir(&folder).args(["-c", &script, env!("CARGO_BIN_EXE_turnspec")]);
        let (status, text) = run(&mut shell);
        assert!(status == 2 && text.contains("the capture is not whole"), "{text}");
        let (status, text) = run(turnspec().arg("check").arg(folder.path().join("agent/captures")));
        assert!(status != 0 && text.contains("could not write all of it"), "{text}");
    }
}

#[test]
fn the_summary_names_the_settings_that_were_read() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("inner")).unwrap();
    fs::write(folder.path().join("turnspec.toml"), "keep-home = false\n").unwrap();
    let (status, text) =
        run(&mut in_folder(&folder.path().join("inner"), STARTERS[0], "claude -p Hi"));
    assert!(status == 0 && text.contains("the settings are from ../turnspec.toml"), "{text}");
}
