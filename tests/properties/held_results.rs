//! With stdin closed, the CLI holds results back, and then writes them in the order of their turns.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};
use serde_json::{Value, json};
use turnspec::{Checker, Options, Outcome};

use crate::{
    Session, for_all,
    support::{json_lines, rules},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Prompted,
    /// The model hears that a task has ended.
    Unprompted,
    /// A task has ended, and the model hears of it in a later turn.
    Empty,
}

#[derive(Clone, Copy, Debug)]
struct Turn {
    kind: Kind,
    fails: bool,
    is_held: bool,
}

fn turns() -> impl Strategy<Value = Vec<Turn>> {
    let kind = select(vec![Kind::Prompted, Kind::Unprompted, Kind::Unprompted, Kind::Empty]);
    let turn =
        (kind, any::<bool>(), prop::bool::weighted(0.7)).prop_map(|(kind, fails, is_held)| Turn {
            kind,
            fails: fails && kind != Kind::Empty,
            is_held,
        });
    vec(turn, 2..9).prop_map(|mut turns| {
        turns[0].kind = Kind::Prompted;
        turns
    })
}

/// The turn at `lost` gets no result.
fn session(turns: &[Turn], has_uuids: bool, lost: Option<usize>) -> Session {
    let uuid = |number: usize| {
        (has_uuids && turns[number].kind == Kind::Prompted).then(|| format!("id-{number}"))
    };
    let agent = |frame: Value| json!({ "from": "agent", "frame": frame });
    let mut records = vec![json!({ "capture": 1, "protocol": "stream-json" })];
    for number in (0..turns.len()).filter(|number| turns[*number].kind == Kind::Prompted) {
        let message = json!({ "role": "user", "content": format!("Question {number}") });
        records.push(json!({ "from": "host", "frame": { "type": "user", "uuid": uuid(number), "message": message } }));
    }
    records.push(json!({ "from": "host", "eof": true }));

    let mut held = Vec::new();
    for (number, turn) in turns.iter().enumerate() {
        let state = |state| {
            uuid(number).map(|id| {
                agent(json!({ "type": "command_lifecycle", "command_uuid": id, "state": state }))
            })
        };
        records.extend(state("queued").into_iter().chain(state("started")));
        records.push(agent(json!({ "type": "system", "subtype": "init" })));
        let has_output = turn.kind != Kind::Empty;
        if has_output {
            let content = json!([{ "type": "text", "text": "Here it is." }]);
            records.push(agent(json!({ "type": "assistant", "message": { "id": format!("m{number}"), "content": content } })));
        }
        let origin = (turn.kind != Kind::Prompted).then(|| json!({ "kind": "task-notification" }));
        if lost != Some(number) {
            held.push(agent(json!({ "type": "result", "subtype": "success", "is_error": turn.fails, "num_turns": u8::from(has_output), "origin": origin, "user_message_uuid": uuid(number) })));
        }
        if !turn.is_held || number + 1 == turns.len() {
            records.append(&mut held);
        }
        records.extend(state("completed"));
    }
    records.push(json!({ "from": "agent", "exit": 0 }));
    Session { records, broken: None }
}

#[test]
fn each_result_goes_to_its_own_turn() {
    for_all(256, (turns(), any::<bool>()), |(turns, has_uuids)| {
        let session = session(&turns, has_uuids, None);
        let outcome = |turn: &Turn| if turn.fails { Outcome::Failed } else { Outcome::Completed };
        let expected: Vec<_> = turns.iter().map(outcome).collect();
        for log in [json_lines(&session.records), json_lines(session.frames(true))] {
            let mut options = Options::default();
            options.timeline = true;
            let mut checker = Checker::new(options);
            checker.push(log.as_bytes());
            let report = checker.finish();
            assert!(report.findings.is_empty(), "{report}");
            assert_eq!(Vec::from_iter(report.turns.iter().map(|turn| turn.outcome)), expected);
        }
    });
}

#[test]
fn a_lost_result_is_found() {
    for_all(256, (turns(), any::<Index>()), |(turns, lost)| {
        let owed = Vec::from_iter((0..turns.len()).filter(|at| turns[*at].kind != Kind::Empty));
        let report = session(&turns, false, Some(*lost.get(&owed))).check();
        assert_eq!(rules(&report), ["turn/result-arrives"], "{report}");
    });
}
