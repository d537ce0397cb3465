//! What the stand-in's `claude` reads, writes and starts, and what a replies file can make it do.

use std::{fs, path::PathBuf};

use assert_cmd::Command;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const ID: &str = "11111111-1111-4111-8111-111111111111";
const FRAMES: [&str; 2] = ["--output-format=stream-json", "--verbose"];

/// A stand-in in `agent`, which runs in `project`.
struct Place(TempDir);

impl Place {
    fn with(entries: &[Value]) -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        place.write("project/README", "");
        place.write("replies", &format!("# A comment\n{}", json_lines(entries)));
        let mut command = turnspec();
        command.current_dir(place.path("")).env("HOME", place.path("home"));
        assert_eq!(run(command.args(["stand-in", "agent", "--replies=replies"])).0, 0);
        place
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.path("agent/claude"));
        command
            .env_clear()
            .env("CLAUDE_CONFIG_DIR", self.path("config"))
            .current_dir(self.path("project"));
        command
    }

    fn claude(&self, arguments: &[&str]) -> (i32, String) {
        run(self.command().args(arguments))
    }

    fn frames(&self, arguments: &[&str]) -> Vec<Value> {
        let (_, text) = self.claude(&[&FRAMES, arguments].concat());
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    fn transcript(&self, name: &str) -> Vec<Value> {
        let project = self
            .path("project")
            .to_str()
            .unwrap()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        records(self.path(&format!("config/projects/{project}/{name}")))
    }

    fn keeps_the_rules(&self) {
        let (status, text) = run(turnspec().arg("check").arg(self.path("agent/captures")));
        assert_eq!(status, 0, "{text}");
    }
}

fn field<'a>(frames: &'a [Value], pointer: &str) -> &'a Value {
    frames
        .iter()
        .find_map(|frame| frame.pointer(pointer))
        .unwrap_or_else(|| panic!("no {pointer} in {frames:#?}"))
}

#[test]
fn a_session_and_its_subagent_leave_transcripts_that_can_be_cut() {
    let subagent = json!({ "tool": "Agent", "id": "t1", "reply": [{ "text": "Found." }] });
    let place = Place::with(&[json!({ "when": "One", "reply": [subagent, { "text": "Rain." }] })]);
    let frames = place.frames(&["-p", "One", "--session-id", ID, "--session-mirror"]);
    let agent = field(&frames, "/agent_id").as_str().unwrap();
    assert_eq!(
        place.transcript(&format!("{ID}/subagents/agent-{agent}.jsonl"))[1]["message"]["content"]
            [0]["text"],
        "Found."
    );
    assert_eq!(
        place.transcript(&format!("{ID}/subagents/agent-{agent}.meta.json"))[0]["toolUseId"],
        "t1"
    );
    assert_eq!(field(&frames, "/entries/0"), &place.transcript(&format!("{ID}.jsonl"))[0]);

    place.claude(&["-p", "Two", "--continue"]);
    let entries = place.transcript(&format!("{ID}.jsonl"));
    assert!(
        entries.len() == 6
            && entries.windows(2).all(|pair| pair[1]["parentUuid"] == pair[0]["uuid"])
    );
    let [kept, dropped] = [3, 4].map(|index| entries[index]["uuid"].as_str().unwrap());
    let cut = |at, turn| {
        [
            "-p",
            "Three",
            "--resume",
            ID,
            "--fork-session",
            "--resume-session-at",
            at,
            "--resume-drops-turn",
            turn,
        ]
    };
    for (at, turn, refusal) in [(ID, dropped, "No message found"), (kept, ID, "Resume rejected")] {
        let (status, text) = place.claude(&cut(at, turn));
        assert!(status == 1 && text.contains(refusal), "{text}");
    }
    let frames = place.frames(&cut(kept, dropped));
    let fork =
        place.transcript(&format!("{}.jsonl", field(&frames, "/session_id").as_str().unwrap()));
    assert_eq!((fork.len(), &fork[4]["message"]["content"]), (6, &json!("Three")));
}

#[test]
fn the_users_own_config_folder_is_neither_read_nor_written() {
    let place = Place::with(&[]);
    place.write("home/.claude/settings.json", r#"{"verbose":true}"#);
    let mut command = place.command();
    command.env_remove("CLAUDE_CONFIG_DIR").env("HOME", place.path("home"));
    assert!(run(command.args(["-p", "Hi", "--output-format=json"])).1.starts_with('{'));
    assert!(
        !place.path("home/.claude/projects").exists()
            && place.path("agent/config/projects").exists()
    );
}

#[test]
fn settings_agents_and_commands_come_from_the_chosen_sources() {
    let place = Place::with(&[]);
    place
        .write("config/settings.json", r#"{"outputStyle":"mine","permissions":{"deny":["Bash"]}}"#);
    place.write(
        "project/.claude/settings.local.json",
        "\u{feff}{\"outputStyle\":\"ours\",\"permissions\":{\"defaultMode\":\"plan\"}}",
    );
    place.write("project/.claude/agents/a.md", "---\r\nname: helper\r\n---\r\nHelp.");
    place.write("project/.claude/commands/git/push.md", "Push.");
    let seen = |flags: &[&str]| {
        let init = place.frames(&[&["-p", "Hi"], flags].concat()).swap_remove(0);
        let has = |key: &str, name: &str| init[key].as_array().unwrap().contains(&json!(name));
        json!([
            init["output_style"],
            init["permissionMode"],
            has("tools", "Bash"),
            has("agents", "helper"),
            has("slash_commands", "git:push")
        ])
    };
    assert_eq!(seen(&[]), json!(["ours", "plan", false, true, true]));
    assert_eq!(seen(&["--setting-sources=user"]), json!(["mine", "default", false, false, false]));
    assert_eq!(seen(&["--setting-sources="]), json!(["default", "default", true, false, false]));
}

/// Has the tools `echo` and `approve`, of which the second denies whatever is about a secret.
const SERVER: &str = r#"
say() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
while read -r line; do
  id=${line##*\"id\":}; id=${id%\}}
  case $line in
  *'"initialize"'*) say '{"capabilities":{"tools":{}}}' ;;
  *tools/list*) say '{"tools":[{"name":"echo"},{"name":"approve"}]}' ;;
  *approve*secret*) say '{"content":[{"type":"text","text":"{\"behavior\":\"deny\",\"message\":\"No.\"}"}]}' ;;
  *approve*) say '{"content":[{"type":"text","text":"{\"behavior\":\"allow\"}"}]}' ;;
  *tools/call*) say "{\"content\":[{\"type\":\"text\",\"text\":\"$WORD\"}]}" ;;
  esac
done"#;

#[test]
fn a_server_on_stdio_is_started_called_and_asked_for_permission() {
    let call = |word| json!({ "tool": "mcp__s__echo", "input": { "word": word }, "if_denied": [{ "text": "I may not." }] });
    let place =
        Place::with(&[json!({ "reply": [call("rain"), call("secret"), { "text": "Done." }] })]);
    let server =
        json!({ "command": "/bin/sh", "args": ["-c", SERVER], "env": { "WORD": "Echoed." } });
    let config =
        json!({ "mcpServers": { "s": server, "x": { "command": "/no/such" } } }).to_string();
    let frames = place.frames(&[
        "-p",
        "Hi",
        "--permission-prompt-tool=mcp__s__approve",
        "--mcp-config",
        &config,
    ]);
    assert_eq!(
        field(&frames, "/mcp_servers"),
        &json!([{ "name": "s", "status": "connected" }, { "name": "x", "status": "failed" }])
    );
    assert_eq!(
        [field(&frames, "/tool_use_result/0/text"), field(&frames, "/result")],
        ["Echoed.", "I may not."]
    );
    place.keeps_the_rules();
    let (status, text) = place.claude(&[
        "-p",
        "Hi",
        "--permission-prompt-tool=mcp__x__approve",
        "--mcp-config",
        &config,
    ]);
    assert!(
        status == 1
            && text.contains("mcp__x__approve (passed via --permission-prompt-tool) not found"),
        "{text}"
    );
}

#[test]
fn a_write_that_acts_needs_permission_and_stays_inside_the_working_directory() {
    let write = |path| json!({ "tool": "Write", "input": { "file_path": path, "content": "Rain." }, "acts": true });
    let edit = json!({ "tool": "Edit", "input": { "file_path": "new/a.txt", "old_string": "Rain", "new_string": "Snow" }, "acts": true });
    let place = Place::with(&[
        json!({ "reply": [write("new/a.txt"), edit, write("../out"), write("up/out"), write("dangling")] }),
    ]);
    std::os::unix::fs::symlink("..", place.path("project/up")).unwrap();
    std::os::unix::fs::symlink("../out", place.path("project/dangling")).unwrap();
    assert_eq!(
        field(&place.frames(&["-p", "Hi"]), "/permission_denials").as_array().unwrap().len(),
        5
    );
    assert!(!place.path("project/new").exists());
    let frames = place.frames(&["-p", "Hi", "--dangerously-skip-permissions"]);
    assert_eq!(
        field(&frames, "/tool_use_result/structuredPatch/0/lines"),
        &json!(["-Rain.", "+Snow."])
    );
    assert!(read(place.path("project/new/a.txt")) == "Snow." && !place.path("out").exists());
}

#[test]
fn an_entry_can_be_used_up_across_processes() {
    let failure = json!({ "when": "go", "times": 2, "reply": [{ "error": 400, "text": "Prompt is too long" }] });
    let place = Place::with(&[failure, json!({ "reply": [{ "text": "At last." }] })]);
    let failed = (1, "API Error: 400 Prompt is too long\n".to_owned());
    assert_eq!(
        [(); 3].map(|()| place.claude(&["-p", "go"])),
        [failed.clone(), failed, (0, "At last.\n".into())]
    );
}

#[test]
fn a_reply_can_write_a_frame_and_crash_before_its_result() {
    let tip = json!({ "frame": { "type": "prompt_suggestion", "suggestion": "More?" } });
    let place = Place::with(&[
        json!({ "reply": [tip, { "text": "Rain." }, { "stderr": "boom" }, { "exit": 7 }] }),
    ]);
    let (status, text) = place.claude(&["-p", "Hi", FRAMES[0], FRAMES[1]]);
    assert!(
        status == 7
            && ["More?", "Rain.", "boom"].iter().all(|part| text.contains(part))
            && !text.contains(r#""result""#),
        "{text}"
    );
}

#[test]
fn a_reply_can_set_the_usage_and_end_in_each_kind_of_failure() {
    let ending = |step: Value| {
        let place = Place::with(&[json!({ "reply": [step] })]);
        let frames = place.frames(&["-p", "Hi"]);
        place.keeps_the_rules();
        frames
    };
    let frames = ending(
        json!({ "text": "Rain.", "usage": { "input_tokens": 1_000_000, "cache_read_input_tokens": 7 } }),
    );
    assert!(
        frames.last().unwrap()["usage"]["cache_read_input_tokens"] == 7
            && field(&frames, "/total_cost_usd").as_f64() > Some(4.0)
    );
    for (step, error) in [
        (json!({ "stop": "refusal" }), "invalid_request"),
        (json!({ "stop": "max_tokens" }), "max_output_tokens"),
        (json!({ "rate_limit": "rejected" }), "rate_limit"),
    ] {
        let frames = ending(step);
        assert_eq!(
            (field(&frames, "/error"), field(&frames, "/is_error")),
            (&json!(error), &json!(true))
        );
    }
}

#[test]
fn the_cli_can_be_another_version_and_logged_out() {
    let place = Place::with(&[json!({ "version": "2.0.1", "logged_in": false })]);
    assert_eq!(place.claude(&["--version"]), (0, "2.0.1 (Claude Code)\n".into()));
    assert_eq!(place.claude(&["auth", "status"]).0, 1);
    assert_eq!(place.claude(&["-p", "Hi"]), (1, "Not logged in · Please run /login\n".into()));
}

#[test]
fn a_step_that_the_protocol_lacks_is_refused() {
    let place = Place::with(&[]);
    for (protocol, step) in [
        ("stream-json", json!({ "stop": "deleted" })),
        ("stream-json", json!({ "cut": true })),
        ("stream-json", json!({ "tool": "Agent", "reply": [{ "error": "billing_error" }] })),
        ("managed-agents", json!({ "exit": 7 })),
        ("managed-agents", json!({ "rate_limit": "rejected" })),
    ] {
        place.write("replies", &format!("// First\n{}", json!({ "reply": [step] })));
        let (status, text) = run(turnspec().current_dir(place.path("")).args([
            "stand-in",
            "agent",
            "--replies=replies",
            "--protocol",
            protocol,
            "--",
            "true",
        ]));
        assert!(
            status == 2 && text.contains(&format!("replies:2: step 1: {protocol} does not have")),
            "{text}"
        );
    }
}
