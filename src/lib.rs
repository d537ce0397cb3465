//! Conformance tests for the traffic between a **host** (an editor, bot or SDK) and a Claude
//! **agent**, over the CLI's `stream-json` pipes or the Managed Agents event API.
//!
//! [`check`] judges a transcript, and names the rule, the line and the side at fault:
//!
//! ```
//! let log = r#"
//! {"type":"result","terminal_reason":"aborted_streaming","user_message_uuid":"a"}
//! {"type":"system","subtype":"turn_preempted","reason":"rapid_followup","uuid":"n","session_id":"s","preempted_by_uuid":"b","preempted_message_uuids":["a"]}
//! "#;
//! let report = turnspec::check(log);
//! assert_eq!(report.verdict, turnspec::Verdict::Fail);
//! assert_eq!((report.findings[0].rule, report.findings[0].line), ("preempt/before-result", 3));
//! ```
//!
//! In a host's own tests, `assert!(report.passed(), "{report}")` prints the diagnostics. A
//! [`Checker`] does the same while the traffic flows, [`fixture`] gives a test an agent of its own, and [`cases`] runs a folder of transcripts
//! as tests. Turn off the default feature `cli` to leave out the command line's dependencies.

#![cfg_attr(
    not(all(feature = "cli", unix)),
    allow(dead_code, unused_imports, reason = "only the commands use some of it")
)]

#[cfg(all(feature = "cli", unix))]
mod agent;
mod capture;
pub mod cases;
mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod files;
mod findings;
pub mod fixture;
#[cfg(all(feature = "cli", unix))]
mod gate;
pub mod managed_agents;
#[cfg(all(feature = "cli", unix))]
mod record;
#[cfg(feature = "cli")]
mod report;
mod screen;
#[cfg(all(feature = "cli", unix))]
mod script;
#[cfg(all(feature = "cli", unix))]
mod stand_in;
pub mod stream_json;
#[cfg(all(feature = "cli", unix))]
mod transport;
mod wire;

pub use check::{Checker, Options, Report, Verdict, check, check_reader, rules};
pub use findings::{
    Blame, Evidence, Finding, Level, NotChecked, PatternError, Policy, Related, Rule, Turn,
};
/// Entry points for `ci/tools/fuzz`.
#[cfg(fuzzing)]
pub mod fuzz {
    pub use crate::{gate::fuzz::*, stand_in::fuzz::*};
}
pub use wire::{Outcome, Protocol, Side};
