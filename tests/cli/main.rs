//! The commands, as users run them.

mod add;
#[cfg(unix)]
mod api;
mod check;
mod forms;
#[cfg(unix)]
mod init;
#[cfg(target_os = "linux")]
mod limits;
mod nested;
mod page;
#[cfg(unix)]
mod proxy;
#[cfg(unix)]
mod record;
mod reports;
#[cfg(unix)]
mod safety;
#[cfg(unix)]
mod secrets;
#[cfg(unix)]
mod service;
#[cfg(unix)]
mod stand_in;
#[path = "../support/mod.rs"]
mod support;
#[cfg(unix)]
mod surroundings;
mod test;

const LATE_NOTICE: &str = "cases/stream-json/preempt/late-notice.jsonl";
const CLEAN: &str = "cases/stream-json/preempt/members-complete/ok-two-members.jsonl";
const WARNS: &str = "cases/stream-json/command/uuid-fresh-retry.jsonl";

/// `TRYCMD=overwrite cargo test --test cli` rewrites the output in the docs.
#[test]
fn examples_in_the_docs_are_true() {
    trycmd::TestCases::new().case("README.md").case("docs/*.md");
}
