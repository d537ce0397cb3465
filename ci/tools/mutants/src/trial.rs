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
        let mut near = tests.iter().filter(|test| test.reaches.contains(number)).peekable();
        let patience = |test: &Test<'_>| test.takes * 5 + Duration::from_secs(2);
        let fate = match near.peek().is_some() {
            false => "unreached",
            true if near.all(|test| passes(test.command, patience(test), ("MUTANT", number))) => {
                "survived"
            }
            true => "caught",
        };
        println!("{fate} {mutant}");
    });
    Ok(())
}

fn rehearse(command: &str) -> Outcome<Test<'_>> {
    let (log, start) = (env::current_dir()?.join("reached"), Instant::now());
    fs::write(&log, "")?;
    if !passes(command, Duration::from_secs(600), ("REACHED", &log.to_string_lossy())) {
        return Err(format!("`{command}` fails with no mutant").into());
    }
    let reaches = fs::read_to_string(log)?.lines().map(String::from).collect();
    Ok(Test { command, takes: start.elapsed(), reaches })
}

fn passes(command: &str, patience: Duration, (variable, value): (&str, &str)) -> bool {
    let mut run = Command::new("timeout");
    run.args(["--signal=KILL", &patience.as_secs_f64().to_string(), "prlimit", MOST_MEMORY]);
    run.args(command.split(' ')).env(variable, value).env("RUST_BACKTRACE", "0");
    run.stdout(Stdio::null()).stderr(Stdio::null()).status().expect("`timeout` runs").success()
}
