//! The fixture for Rust tests. The first test is its worked example.
#![cfg(unix)]

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use turnspec::{
    Protocol,
    fixture::{Builder, StandIn},
};

const SLOW: &str = r#"{"when":"first","reply":[{"wait":600000}]}
{"when":"better","reply":[{"text":"Done."}]}"#;

#[test]
fn a_follow_up_preempts_a_silent_turn() {
    let agent = builder().replies(SLOW).preempt(true).start().unwrap();
    let mut host = Host::start(&agent);
    let initialize = json!({ "subtype": "initialize", "rapidFollowupPreempt": true });
    host.send(json!({ "type": "control_request", "request_id": "1", "request": initialize }));
    host.say("a", "The first thought");
    host.read_to("init");
    host.say("b", "A better one");
    assert_eq!(host.read_to("turn_preempted")["preempted_message_uuids"], json!(["a"]));
    assert_eq!(host.read_to("success")["result"], "Done.");
    assert_eq!(agent.sent().unwrap().iter().filter(|frame| frame["type"] == "user").count(), 2);
    agent.finish().unwrap();
}

#[test]
fn a_script_that_was_not_played_is_no_pass() {
    let complaint = |builder: Builder| {
        let agent = builder.start().unwrap();
        agent.offer_to(Command::new("claude").args(["-p", "Hi"])).output().unwrap();
        assert!(
            agent.findings().unwrap().is_empty() && agent.records().unwrap()[0]["argv"][1] == "Hi"
        );
        agent.finish().err().map(|error| error.to_string())
    };
    let unused = complaint(builder().replies("\n{\"when\":\"Bye\",\"reply\":[]}")).unwrap();
    assert!(unused.contains("line 2, for `Bye`, was never used"), "{unused}");
    assert!(complaint(builder().preempt(true)).unwrap().contains("no turn was preempted"));
    assert_eq!(
        complaint(
            builder().preempt_optional().replies(r#"{"when":"Bye","optional":true,"reply":[]}"#)
        ),
        None
    );
}

#[test]
fn a_broken_rule_fails_with_the_diagnostic_and_no_process_is_left() {
    let agent = builder().replies(SLOW).check_flag("--deny=warnings").start().unwrap();
    let mut host = Host::start(&agent);
    host.send(json!({ "type": "control_request", "request": { "subtype": "interrupt" } }));
    host.say("a", "The first thought");
    host.read_to("init");
    let error = agent.finish().unwrap_err().to_string();
    assert!(error.contains("error[frame/") && error.contains("the host is at fault"), "{error}");
    assert_eq!(host.cli.wait().unwrap().code(), Some(143));
}

#[test]
fn a_resend_after_the_follow_ups_result_fails_unless_it_is_allowed() {
    let resends = |builder: Builder| {
        let agent = builder.replies(SLOW).preempt(true).start().unwrap();
        let mut host = Host::start(&agent);
        let initialize = json!({ "subtype": "initialize", "rapidFollowupPreempt": true });
        host.send(json!({ "type": "control_request", "request_id": "1", "request": initialize }));
        host.say("a", "The first thought");
        host.read_to("init");
        host.say("b", "A better one");
        host.read_to("success");
        host.say("c", "The first thought");
        host.read_to("init");
        agent.finish().map_err(|error| error.to_string())
    };
    assert!(resends(builder()).unwrap_err().contains("error[preempt/no-resend-content]"));
    resends(builder().check_flag("--allow=preempt/no-resend-content")).unwrap();
}

#[test]
fn a_request_needs_exactly_one_answer() {
    let answered = |times, closes_stdin| {
        let replies = r#"{"reply":[{"tool":"Bash","asks":"always"},{"text":"Done."}]}"#;
        let agent = builder().replies(replies).start().unwrap();
        let mut host = Host::start(&agent);
        host.say("a", "Run it");
        let id = host.read_to("can_use_tool")["request_id"].take();
        let allow = json!({ "behavior": "allow", "updatedInput": {} });
        let response = json!({ "subtype": "success", "request_id": id, "response": allow });
        for _ in 0..times {
            host.send(json!({ "type": "control_response", "response": response }));
        }
        if closes_stdin {
            host.cli.wait().unwrap();
        }
        agent.finish().err().map(|error| error.to_string()).unwrap_or_default()
    };
    assert_eq!(answered(1, true), "");
    assert!(answered(2, true).contains("error[control/single-response]"));
    assert!(answered(0, true).contains("error[session/stdin-closed-early]"));
    assert!(answered(0, false).contains("error[control/answered]"));
}

#[test]
#[should_panic(expected = "never reached the stand-in: point it at")]
fn one_that_was_never_reached_fails_even_if_it_is_only_dropped() {
    builder().start().unwrap();
}

#[test]
fn bad_replies_are_named() {
    let error = builder().replies("{\"reply\":[{\"txet\":1}]}").start().unwrap_err();
    assert!(error.to_string().contains("replies.jsonl:1"), "{error}");
}

#[test]
fn the_service_keeps_what_was_sent_and_ends_with_the_test() {
    let agent = builder().protocol(Protocol::ManagedAgents).start().unwrap();
    let address = agent.url().unwrap().trim_start_matches("http://").to_owned();
    let event = json!({ "type": "user.message", "content": [{ "type": "text", "text": "Hi" }] });
    let session = agent.session().unwrap();
    let body = json!({ "events": [event] }).to_string();
    let mut stream = TcpStream::connect(&address).unwrap();
    let headers = "x-api-key: k\r\nanthropic-version: 2023-06-01\r\nanthropic-beta: managed-agents-2026-04-01\r\ncontent-type: application/json";
    let head = format!("POST /v1/sessions/{session}/events HTTP/1.1\r\n{headers}");
    write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    stream.read_exact(&mut [0]).unwrap();
    assert_eq!(agent.sent().unwrap(), [event]);
    agent.finish().unwrap();
    assert!(TcpStream::connect(address).is_err());
}

fn builder() -> Builder {
    StandIn::builder().program(env!("CARGO_BIN_EXE_turnspec"))
}

struct Host {
    cli: Child,
    lines: Box<dyn BufRead>,
}

impl Host {
    fn start(agent: &StandIn) -> Self {
        let mut command = Command::new(agent.path().unwrap());
        command.args([
            "-p",
            "--verbose",
            "--permission-prompt-tool=stdio",
            "--input-format=stream-json",
            "--output-format=stream-json",
        ]);
        let mut cli = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: Box::new(BufReader::new(cli.stdout.take().unwrap())), cli }
    }

    fn send(&mut self, frame: Value) {
        writeln!(self.cli.stdin.as_mut().unwrap(), "{frame}").unwrap();
    }

    fn say(&mut self, uuid: &str, text: &str) {
        self.send(
            json!({ "type": "user", "uuid": uuid, "message": { "role": "user", "content": text } }),
        );
    }

    fn read_to(&mut self, subtype: &str) -> Value {
        let mut frames =
            self.lines.by_ref().lines().map(|line| line.unwrap().parse::<Value>().unwrap());
        frames
            .find(|frame| frame["subtype"] == subtype || frame["request"]["subtype"] == subtype)
            .unwrap()
    }
}
