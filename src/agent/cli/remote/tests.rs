//! What is learnt of a program from its requests to the model.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Event, Folders, Order, Pace, Remote};
use crate::agent::{
    cli::{Agent, Input, Output, PromptId, Readiness, Setup, Status},
    messages::Request,
    model::{Content, Step, ToolUse},
};

/// A program in its first turn.
fn in_a_turn() -> Remote {
    let argv = ["-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose"];
    let setup = Setup::new(argv.map(String::from).into(), 1);
    let folders = Folders { scratch: "/my site/0".into(), site: "/my site".into() };
    let mut remote = Remote::new(&setup, Pace::Lockstep(folders));
    send(&mut remote, "Will it rain?");
    write(&mut remote, json!({ "type": "system", "subtype": "init", "tools": ["Read"] }));
    remote
}

fn send(remote: &mut Remote, text: &str) {
    let line = format!("{}\n", json!({ "type": "user", "message": { "content": text } }));
    remote.on(0, Input::Stdin(line.as_bytes()));
}

fn write(remote: &mut Remote, frame: Value) {
    remote.on(0, Input::Remote(Event::Stdout(frame.to_string().into())));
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
