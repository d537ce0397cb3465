//! The host that the gate is tested on. It speaks both protocols, has every feature, and fails no scenario.
//!
//! ```text
//! reference-host [--adapter] [--schema | --resets | --chat-app | --bot [--json] [--sigint] | --managed-agents [--poll] [--archives]] [--fault NAME]
//! ```
//!
//! Each `fault("NAME")` marks a mistake that real hosts make. The gate's own tests switch them on
//! one at a time. For a host to learn from, read `ci/hosts/example.rs`.

mod bot;
mod chat_app;
mod managed_agents;
mod stream_json;
mod ui;

use std::{env, error::Error, process::ExitCode, sync::LazyLock};

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn flag(name: &str) -> bool {
    static ARGUMENTS: LazyLock<Vec<String>> = LazyLock::new(|| env::args().collect());
    ARGUMENTS.iter().any(|argument| argument == name)
}

fn fault(name: &str) -> bool {
    flag("--fault") && flag(name)
}

pub(crate) fn main() -> ExitCode {
    let ui = ui::Ui::start(flag("--adapter"));
    let outcome = if flag("--managed-agents") {
        managed_agents::run(&ui)
    } else if flag("--bot") {
        bot::run(&ui)
    } else if flag("--resets") {
        loop {
            match stream_json::run(&ui) {
                Ok(()) => {
                    ui.resets.update(|count| count + 1);
                    ui.show(serde_json::json!({ "ev": "reset" }))
                }
                failure => break failure,
            }
        }
    } else {
        stream_json::run(&ui)
    };
    ui.close(outcome)
}
