//! Runs each mutant against the tests that reach it, quickest first, and prints what became of it.

use std::{
    collections::HashSet,
    env, fs,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use rayon::prelude::*;

use crate::Outcome;

/// A mutant that loops may also grow without end.
const MOST_MEMORY: &str = "--data=4000000000";

#[derive(PartialEq)]
enum Ending {
    Passed,
    Failed,
    TimedOut,
}

struct Test<'a> {
    command: &'a str,
    takes: Duration,
    reaches: HashSet<String>,
}

pub(crate) fn all(mutants: &str, commands: &str) -> Outcome {
    let mut tests = commands.lines().map(rehearse).collect::<Outcome<Vec<_>>>()?;
    tests.sort_by_key(|test| test.takes);
    mutants.lines().par_bridge().for_each(|mutant| {
        let number = mutant.split(' ').next().unwrap_or_default();
        let near = tests.iter().filter(|test| test.reaches.contains(number));
        let patience = |test: &Test<'_>| test.takes * 5 + Duration::from_secs(2);
        let mut fate = "unreached";
        for test in near {
            match run(test.command, patience(test), ("MUTANT", number)) {
                Ending::Failed => {
                    fate = "caught";
                    break;
                }
                // A busy machine causes this too, so it is no catch, and the other tests get their turn.
                Ending::TimedOut => fate = "timed-out",
                Ending::Passed if fate == "unreached" => fate = "survived",
                Ending::Passed => {}
            }
        }
        println!("{fate} {mutant}");
    });
    Ok(())
}

fn rehearse(command: &str) -> Outcome<Test<'_>> {
    let (log, start) = (env::current_dir()?.join("reached"), Instant::now());
    fs::write(&log, "")?;
    if run(command, Duration::from_secs(600), ("REACHED", &log.to_string_lossy())) != Ending::Passed
    {
        return Err(format!("`{command}` fails with no mutant").into());
    }
    let reaches = fs::read_to_string(log)?.lines().map(String::from).collect();
    Ok(Test { command, takes: start.elapsed(), reaches })
}

fn run(command: &str, patience: Duration, (variable, value): (&str, &str)) -> Ending {
    let (mut run, start) = (Command::new("timeout"), Instant::now());
    run.args(["--signal=KILL", &patience.as_secs_f64().to_string(), "prlimit", MOST_MEMORY]);
    run.args(command.split(' ')).env(variable, value).env("RUST_BACKTRACE", "0");
    match run
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .expect("`timeout` runs")
        .success()
    {
        true => Ending::Passed,
        false if start.elapsed() >= patience => Ending::TimedOut,
        false => Ending::Failed,
    }
}
