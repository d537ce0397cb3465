//! The rule that both protocols have.

use super::{Culprit, Needs, Rule};

pub(crate) static ENDS_MID_TURN: Rule = Rule::warning("capture/ends-mid-turn", Culprit::Capture, Needs::EITHER)
    .on(&["system/init", "assistant", "session.status_running", "agent."])
    .states("The log does not stop while a turn is open. It is reported once, on the turn's first line.")
    .except("In a `stream-json` log that has its end, `turn/result-arrives` applies instead, with the same exceptions.")
    .source("Recordings of a killed CLI.")
    .fix("Record until the turn has ended. turnspec could not check the rest of this one.");
