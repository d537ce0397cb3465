//! What is learnt of a program from its pipes, and from its requests to the model.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Event, Folders, Order, Pace, Remote};
use crate::agent::{
    cli::{Agent, Input, Output, PromptId, Readiness, Setup, Status},
    messages::Request,
    model::{Content, Step, ToolUse},
};

fn idle() -> Remote {
    let argv = ["-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose"];
    let setup = Setup::new(argv.map(String::from).into(), 1);
    let folders = Folders { scratch: "/my site/0".into(), site: "/my site".into() };
    Remote::new(&setup, Pace::Lockstep(folders))
}

/// A program in its first turn.
fn in_a_turn() -> Remote {
    let mut remote = idle();
    send(&mut remote, "Will it rain?");
    write(&mut remote, json!({ "type": "system", "subtype": "init", "tools": ["Read"] }));
    remote
}

/// Returns what the program gets on its stdin.
fn feed(remote: &mut Remote, input: Input<'_>) -> String {
    let passed = remote.on(0, input).into_iter().filter_map(|output| match output {
        Output::Remote(Order::Stdin(bytes)) => String::from_utf8(bytes).ok(),
        _ => None,
    });
    passed.collect()
}

fn send(remote: &mut Remote, text: &str) -> String {
    let line = format!("{}\n", json!({ "type": "user", "message": { "content": text } }));
    feed(remote, Input::Stdin(line.as_bytes()))
}

fn write(remote: &mut Remote, frame: Value) -> String {
    feed(remote, Input::Remote(Event::Stdout(frame.to_string().into())))
}

/// Asks the model, with messages given by role and text.
fn ask(remote: &mut Remote, messages: &[(&str, &str)]) {
    let messages: Vec<_> =
        messages.iter().map(|(role, text)| json!({ "role": role, "content": text })).collect();
    let body = Request(json!({ "messages": messages, "tools": [{ "name": "Read" }] }));
    remote.on(0, Input::Remote(Event::Request { id: 0, agent: None, body }));
}

const FOLD: (&str, &str) = ("user", "The user sent a new message: And in Bergen?");

#[test]
fn a_prompt_without_a_uuid_is_seen_to_be_folded() {
    let mut remote = in_a_turn();
    send(&mut remote, "And in Bergen?");
    ask(&mut remote, &[("assistant", "Let me look."), FOLD]);
    assert!(remote.running() == Some(vec![PromptId(0), PromptId(1)]));
    write(&mut remote, json!({ "type": "result" }));
    assert!(remote.readiness() == Readiness::AtRest);
}

#[test]
fn an_earlier_fold_of_the_same_text_leaves_a_prompt_in_the_queue() {
    let mut remote = in_a_turn();
    send(&mut remote, "And in Bergen?");
    ask(&mut remote, &[FOLD, ("assistant", "Rain."), ("user", "Will it rain?")]);
    write(&mut remote, json!({ "type": "result" }));
    assert!(remote.readiness() == Readiness::Busy);
}

#[test]
fn a_second_prompt_without_a_uuid_waits_for_the_first_ones_turn() {
    let mut remote = idle();
    assert!(send(&mut remote, "Will it rain?").contains("rain"));
    assert_eq!(send(&mut remote, "And in Bergen?"), "");
    let answer = "{\"type\":\"control_response\"}\n";
    assert_eq!(feed(&mut remote, Input::Stdin(answer.as_bytes())), answer);
    assert!(write(&mut remote, json!({ "type": "system", "subtype": "init" })).contains("Bergen"));
    assert!(remote.running() == Some(vec![PromptId(0)]));
}

#[test]
fn neither_a_request_nor_the_end_of_input_overtakes_a_prompt() {
    for input in [Input::Stdin(b"{\"type\":\"control_request\"}\n"), Input::StdinClosed] {
        let mut remote = idle();
        send(&mut remote, "Will it rain?");
        send(&mut remote, "And in Bergen?");
        let passed = feed(&mut remote, input);
        assert!(passed.lines().next().is_some_and(|first| first.contains("Bergen")), "{passed}");
    }
}

#[test]
fn with_stdin_closed_no_result_is_awaited_while_a_subagent_works() {
    for last_step in [Step::text("Rain."), Step::Error { status: 500, text: None }] {
        let mut remote = in_a_turn();
        ask(&mut remote, &[("user", "Will it rain?")]);
        let call = ToolUse {
            name: "Agent".into(),
            input: json!({ "prompt": "Check." }),
            background: true,
            reply: Some(Vec::new()),
            ..ToolUse::default()
        };
        remote.on(0, Input::Model(Step::Message(vec![Content::Tool(call.into()).into()])));
        ask(&mut remote, &[("user", "Check.")]);
        ask(&mut remote, &[("user", "Will it rain?")]);
        remote.on(0, Input::Model(last_step));
        assert!(remote.readiness() == Readiness::Busy);
        remote.on(0, Input::StdinClosed);
        assert!(remote.readiness() == Readiness::AtRest);
    }
}

/// The file that is written for `ExitPlanMode`, where the CLI has named this one.
fn staged_plan(named: &str) -> Option<PathBuf> {
    let mut remote = in_a_turn();
    ask(
        &mut remote,
        &[("system", &format!("Work in /my site/0/open, and plan in {named} first."))],
    );
    let call = ToolUse { id: "t1".into(), name: "ExitPlanMode".into(), ..ToolUse::default() };
    let outputs =
        remote.on(0, Input::Model(Step::Message(vec![Content::Tool(call.into()).into()])));
    let written = outputs.into_iter().find_map(|output| match output {
        Output::Remote(Order::WriteFile(path, _)) => Some(path),
        _ => None,
    });
    assert_eq!(remote.could_not_stage("t1"), written.is_none());
    written
}

#[test]
fn a_plan_file_is_written_only_inside_the_gates_folder() {
    let inside = "/my site/config/plans/a.md";
    assert_eq!(staged_plan(inside).as_deref(), Some(Path::new(inside)));
    for outside in ["/home/plans/a.md", "/my site/../plans/a.md", "/my site//home/plans/a.md"] {
        assert_eq!(staged_plan(outside), None, "{outside}");
    }
}
