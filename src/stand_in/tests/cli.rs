//! Sessions between the CLI and a correct host.

use fastrand::Rng;
use serde_json::{Value, json};

use super::pick;
use crate::{
    agent::{
        Millis,
        cli::{Input, Setup},
    },
    stand_in::session::ScriptedCli,
};

const PROMPTS: usize = 4;

fn tool(rng: &mut Rng) -> Value {
    json!({
        "tool": pick(rng, &["Bash", "Read", "Write", "mcp__own__lookup", "AskUserQuestion", "ExitPlanMode"]),
        "asks": rng.bool(), "takes": pick(rng, &[0, 30, 4000]), "fails": rng.u8(..6) == 0,
        "stops_in": pick(rng, &[0, 0, 50]),
    })
}

fn step(rng: &mut Rng, may_delegate: bool) -> Value {
    match rng.u8(..14) {
        0 | 1 => {
            json!({ "text": "It rains.", "stall": pick(rng, &[0, 100]), "lingers": pick(rng, &[0, 50]) })
        }
        2 => json!([{ "thinking": "Hm.", "stall": 40 }, { "text": "It snows." }]),
        3 => json!([{ "text": "Looking." }, tool(rng), tool(rng)]),
        4 | 5 => json!({ "wait": pick(rng, &[20, 500]) }),
        6 => json!({ "tool": "Bash", "background": true, "takes": pick(rng, &[5, 200, 3000]) }),
        7 | 8 if may_delegate => {
            json!({ "tool": "Agent", "background": rng.bool(), "reply": steps(rng, false) })
        }
        9 => json!({ "retry": pick(rng, &[429, 529]), "after": 60 }),
        10 => pick(
            rng,
            &[
                json!({ "error": 400 }),
                json!({ "compact": "So far." }),
                json!({ "rate_limit": "allowed_warning" }),
            ],
        ),
        _ => tool(rng),
    }
}

fn steps(rng: &mut Rng, may_delegate: bool) -> Vec<Value> {
    (0..rng.u8(..4)).map(|_| step(rng, may_delegate)).collect()
}

/// It answers each request once, sooner or later, and closes stdin only when the agent is at rest.
struct Host {
    rng: Rng,
    session: ScriptedCli,
    now: Millis,
    owed: Vec<Value>,
    capture: String,
    written: usize,
    has_exited: bool,
}

impl Host {
    fn start(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let entry = |n| {
            format!(
                "{}\n",
                json!({ "when": format!("prompt {n}"), "reply": steps(&mut rng, true) })
            )
        };
        let replies = super::replies(
            &(0..PROMPTS).map(entry).collect::<String>(),
            crate::Protocol::StreamJson,
        );
        let optional = [
            "--include-partial-messages",
            "--replay-user-messages",
            "--permission-prompt-tool=stdio",
            "--include-hook-events",
        ];
        let rare =
            ["--max-turns=2", "--permission-mode=plan", r#"--json-schema={"type":"object"}"#];
        let mut argv =
            vec!["-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json"];
        argv.extend(optional.into_iter().filter(|_| rng.bool()));
        argv.extend(rare.into_iter().filter(|_| rng.u8(..8) == 0));
        let mut setup = Setup::new(argv.into_iter().map(Into::into).collect(), seed);
        setup.preempts = true;
        if rng.bool() {
            setup.env.insert("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS".into(), "1".into());
        }
        let session =
            ScriptedCli::start(setup, replies, &crate::agent::cli::SessionsInMemory::new(), 0);
        Self {
            rng,
            session,
            now: 0,
            owed: Vec::new(),
            capture: String::new(),
            written: 0,
            has_exited: false,
        }
    }

    fn feed(&mut self, input: Input<'_>) {
        self.session.on(self.now, input);
        let effects = self.session.take_effects();
        self.capture += &effects.capture;
        self.has_exited |= effects.exit.is_some();
        for line in effects.stdout.lines().filter(|line| line.contains(r#""type":"control_"#)) {
            let frame: Value = serde_json::from_str(line).unwrap();
            self.owed.retain(|request| request["request_id"] != frame["request_id"]);
            if frame["type"] == "control_request" {
                self.owed.push(frame);
            }
        }
    }

    fn write(&mut self, frame: Value) {
        self.written += 1;
        self.feed(Input::Stdin(format!("{frame}\n").as_bytes()));
    }

    fn request(&mut self, request: Value) {
        self.write(json!({ "type": "control_request", "request_id": format!("r{}", self.written), "request": request }));
    }

    fn prompt(&mut self, number: usize) {
        let message = json!({ "role": "user", "content": format!("prompt {number}") });
        let mut frame =
            json!({ "type": "user", "message": message, "origin": { "kind": "human" } });
        if self.rng.u8(..6) > 0 {
            frame["uuid"] = format!("00000000-0000-4000-8000-{number:012}").into();
        }
        if self.rng.u8(..5) == 0 {
            frame["priority"] = pick(&mut self.rng, &["now", "next", "later"]).into();
        }
        self.write(frame);
    }

    fn answer(&mut self) {
        let frame = self.owed.remove(self.rng.usize(..self.owed.len()));
        let request = &frame["request"];
        let answer = match request["subtype"].as_str() {
            Some("can_use_tool") if self.rng.bool() => {
                let mut input = request["input"].clone();
                if request["tool_name"] == "AskUserQuestion" {
                    input["answers"] = json!({ "Which city?": "Oslo" });
                }
                json!({ "behavior": "allow", "updatedInput": input })
            }
            Some("can_use_tool") => {
                json!({ "behavior": "deny", "message": "No.", "interrupt": self.rng.u8(..3) == 0 })
            }
            Some("mcp_message") => {
                let result = json!({ "tools": [{ "name": "lookup" }], "content": [], "capabilities": { "tools": {} } });
                json!({ "mcp_response": { "jsonrpc": "2.0", "id": request["message"]["id"], "result": result } })
            }
            _ => json!({}),
        };
        let response =
            json!({ "subtype": "success", "request_id": frame["request_id"], "response": answer });
        self.write(json!({ "type": "control_response", "response": response }));
    }

    /// Answers or waits, and returns whether there was anything to do.
    fn go_on(&mut self) -> bool {
        match self.session.next_timer() {
            _ if !self.owed.is_empty() => self.answer(),
            Some(due) => {
                self.now = self.now.max(due);
                self.feed(Input::Time);
            }
            None => return false,
        }
        true
    }

    fn run(mut self) -> String {
        let hook = json!([{ "hookCallbackIds": ["h"] }]);
        let hooks = ["UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"];
        let hooks: serde_json::Map<_, _> = hooks
            .into_iter()
            .filter(|_| self.rng.u8(..4) == 0)
            .map(|name| (name.into(), hook.clone()))
            .collect();
        let preempts = self.rng.bool();
        let servers = &["own"][..self.rng.usize(..2)];
        self.request(json!({ "subtype": "initialize", "rapidFollowupPreempt": preempts, "hooks": hooks, "sdkMcpServers": servers }));
        for number in 0..self.rng.usize(1..=PROMPTS) {
            self.prompt(number);
            for _ in 0..self.rng.u8(..8) {
                match self.rng.u8(..16) {
                    0 => self.request(json!({ "subtype": "interrupt" })),
                    1 if self.rng.bool() => {
                        self.request(json!({ "subtype": "interrupt", "cancel_queued": true }))
                    }
                    1 => self.request(
                        json!({ "subtype": "set_permission_mode", "mode": "acceptEdits" }),
                    ),
                    _ => {
                        self.go_on();
                    }
                }
            }
        }
        assert!((0..10_000).any(|_| !self.go_on()), "it never comes to rest:\n{}", self.capture);
        self.feed(Input::StdinClosed);
        assert!(self.has_exited, "it does not exit:\n{}", self.capture);
        self.capture
    }
}

#[test]
fn seeded_sessions_pass_the_checker() {
    let rules = ["preempt/before-result", "preempt/once-per-burst", "permission/answer-shape"];
    super::check_sessions(|seed| Host::start(seed).run(), &rules);
}
