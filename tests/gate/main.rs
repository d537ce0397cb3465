//! The gate's own test. With `--as-host` this program is the reference host, so that no other
//! build is needed.
#![cfg_attr(not(unix), allow(unused))]

#[cfg(unix)]
mod agents;
#[cfg(unix)]
mod applications;
mod daily;
#[path = "../../ci/hosts/example.rs"]
mod example_host;
mod explore;
mod faults;
#[cfg(unix)]
mod hosts;
mod notation;
#[path = "reference_host/main.rs"]
mod reference_host;
mod released;
mod replay;
mod service;
#[path = "../support/mod.rs"]
mod support;
#[cfg(unix)]
mod verdicts;

use std::{env, process::ExitCode};

use libtest_mimic::{Arguments, Trial};
use serde_json::Value;
use support::*;

fn main() -> ExitCode {
    if env::args().any(|argument| argument == "--as-host") {
        return reference_host::main();
    } else if env::args().any(|argument| argument == "--as-example") {
        return example_host::main().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let mut trials = Vec::new();
    #[cfg(unix)]
    {
        if let Some(reads) =
            env::args().find_map(|argument| argument.strip_prefix("--over-a-socket=")?.parse().ok())
        {
            return verdicts::host_over_a_socket(reads);
        }
        if env::args().any(|argument| argument == "--as-cli") {
            return agents::small_cli();
        }
        // With each, the least that must pass. The rest need something that the mode lacks.
        let modes = [
            ("--adapter", 80),
            ("--adapter --schema", 81),
            ("--adapter --chat-app", 80),
            ("--adapter --bot", 50),
            ("--adapter --bot --json", 40),
            ("--adapter --bot --sigint", 50),
            ("", 44),
            ("--managed-agents --adapter", 37),
            ("--managed-agents --adapter --poll --archives", 37),
            ("--managed-agents", 29),
            ("--managed-agents --poll", 29),
        ];
        trials.extend(modes.map(|(mode, least)| {
            trial(format!("the reference host passes: {mode}"), move || passes(mode, least))
        }));
        trials.push(trial("the example host passes", the_example_passes));
        trials.extend(faults::trials().chain(hosts::trials()).chain(released::trials()));
        trials.extend(explore::trials().chain(replay::trials()).chain(daily::trials()));
        trials.extend(agents::trials().chain(applications::trials()));
        trials.extend(notation::trials().chain(service::trials()).chain(verdicts::trials()));
    }
    // Most trials wait for a host, and leave the cores idle.
    let mut arguments = Arguments::from_args();
    arguments
        .test_threads
        .get_or_insert(2 * std::thread::available_parallelism().map_or(1, usize::from));
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn trial(name: impl Into<String>, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

/// `turnspec host` on the reference host. The gate's protocol and tier follow the host's `mode`.
fn gate(flags: &[&str], mode: &str) -> assert_cmd::Command {
    let mut command = turnspec();
    command.arg("host").args(flags).args(mode.contains("--adapter").then_some("--adapter"));
    command.args(mode.contains("--managed-agents").then_some("--protocol=managed-agents"));
    command
        .arg("--")
        .arg(env::current_exe().unwrap())
        .arg("--as-host")
        .args(mode.split_whitespace());
    command
}

fn scenarios(report: &Value) -> &[Value] {
    report["scenarios"].as_array().unwrap()
}

fn statuses(report: &Value) -> Vec<&str> {
    scenarios(report).iter().map(|scenario| scenario["status"].as_str().unwrap()).collect()
}

fn the_example_passes() {
    let mut command = turnspec();
    command.args(["host", "--adapter", "--format=json", "--timeout=60", "--deny=warnings"]);
    command.args([
        "--require=follow_up,interrupt,ask,resume,preempt",
        "--skip={slow/*,*/huge-line}",
        "--",
    ]);
    let (status, report) = report(command.arg(env::current_exe().unwrap()).arg("--as-example"));
    assert_eq!(status, 0, "{report:#}");
}

fn passes(mode: &str, least: usize) {
    let artifacts = tempfile::tempdir().unwrap();
    // These take seconds, and the plainer modes play them.
    let skip = (mode.matches("--").count() > 2 || mode.contains("schema"))
        .then_some("--skip={slow/*,*/huge-line}");
    let flags =
        ["--format=json", "--timeout=60", "--artifacts", artifacts.path().to_str().unwrap()];
    let (status, report) = report(&mut gate(&[&flags, skip.as_slice()].concat(), mode));
    let [capture_schema, adapter_schema] = ["capture.json", "adapter.json"].map(validator);
    for scenario in scenarios(&report).iter().filter(|scenario| scenario["status"] != "skip") {
        assert!(scenario["status"] == "pass" && rules_in(scenario).is_empty(), "{scenario:#}");
        let name = scenario["name"].as_str().unwrap();
        let capture = read(scenario["capture"].as_str().unwrap());
        assert!(!capture.contains("secret-"), "{name} recorded a key or a cookie");
        assert!(turnspec::check(&capture).passed(), "{name}");
        for record in capture
            .lines()
            .filter(|line| line.len() < 10_000)
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        {
            assert_valid(&capture_schema, &record);
            if let Some(line) = record.get("user").or(record.get("shown")) {
                assert_valid(&adapter_schema, line);
            }
        }
    }
    let passed = scenarios(&report).iter().filter(|scenario| scenario["status"] == "pass").count();
    assert!(status == 0 && passed >= least, "only {passed} passed");
}
