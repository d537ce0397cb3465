//! Entry points for `ci/tools/fuzz`. Each runs the stand-in's CLI in memory, and returns the capture.

use super::session::ScriptedCli;
use crate::{
    Protocol,
    agent::cli::{Input, SessionsInMemory, Setup},
    script::replies::{Replies, RepliesFile, TallyInMemory},
};

const FLAGS: &str = "-p Hi --output-format stream-json --verbose";
/// A reply may wait for ever.
const MOST_TIMERS: usize = 200;

/// The text of a replies file.
pub fn replies(text: &str) -> String {
    run(FLAGS.split(' '), text)
}

/// The CLI's arguments, one to a line.
pub fn command_line(text: &str) -> String {
    run(text.lines(), "")
}

fn run<'a>(argv: impl Iterator<Item = &'a str>, replies: &str) -> String {
    let Ok(file) = RepliesFile::parse(replies, Protocol::StreamJson) else { return String::new() };
    let replies = Replies::new(file, TallyInMemory::default());
    let setup = Setup::new(argv.map(str::to_owned).collect(), 1);
    let mut session = ScriptedCli::start(setup, replies, &SessionsInMemory::new(), 0);
    session.on(0, Input::StdinClosed);
    for _ in 0..MOST_TIMERS {
        let Some(due) = session.next_timer() else { break };
        session.on(due, Input::Time);
    }
    format!("{}\n{}", super::capture_header(Protocol::StreamJson), session.take_effects().capture)
}

#[test]
fn the_entry_points_reach_the_agent() {
    assert!(replies(r#"{"reply":[{"wait":50},{"text":"Rain."}]}"#).contains("Rain."));
    assert!(command_line(&FLAGS.replace(' ', "\n")).contains("OK."));
}
