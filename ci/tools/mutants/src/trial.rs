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
/// How long the slow tests may go on with one mutant. All of them would take minutes for each survivor.
const BUDGET: Duration = Duration::from_secs(15);

#[derive(PartialEq)]
enum Ending {
    Passed,
    Failed,
    TimedOut,
}

struct Test<'a> {
    /// Its words, with tabs between them.
    command: &'a str,
    takes: Duration,
    reaches: HashSet<String>,
}

pub(crate) fn all(mutants: &str, quick: &str, slow: &str) -> Outcome {
    let quick = survey(quick)?;
    let slow = survey(slow)?;
    mutants.lines().par_bridge().for_each(|mutant| {
        let number = mutant.split(' ').next().unwrap_or_default();
        println!("{} {mutant}", fate(number, &quick, &slow));
    });
    Ok(())
}

fn fate(number: &str, quick: &[Test<'_>], slow: &[Test<'_>]) -> &'static str {
    let mut fate = "unreached";
    for (tests, budget) in [(quick, Duration::MAX), (slow, BUDGET)] {
        let start = Instant::now();
        for test in tests.iter().filter(|test| test.reaches.contains(number)) {
            if start.elapsed() > budget {
                return if fate == "timed-out" { fate } else { "unfinished" };
            }
            match run(test.command, test.takes * 5 + Duration::from_secs(5), ("MUTANT", number)) {
                Ending::Failed => return "caught",
                // A busy machine causes this too, so it is no catch, and the other tests get their turn.
                Ending::TimedOut => fate = "timed-out",
                Ending::Passed if fate == "unreached" => fate = "survived",
                Ending::Passed => {}
            }
        }
    }
    fate
}

/// Runs each test with no mutant, to learn how long it takes and which mutants it reaches.
fn survey(commands: &str) -> Outcome<Vec<Test<'_>>> {
    let folder = env::current_dir()?;
    let survey_one = |(index, command)| {
        let log = folder.join(format!("reached-{index}"));
        let start = Instant::now();
        fs::write(&log, "").map_err(|error| error.to_string())?;
        let ending = run(command, Duration::from_secs(600), ("REACHED", &log.to_string_lossy()));
        if ending != Ending::Passed {
            return Err(format!("`{command}` fails with no mutant"));
        }
        let reached = fs::read_to_string(log).map_err(|error| error.to_string())?;
        let reaches = reached.lines().map(String::from).collect();
        Ok(Test { command, takes: start.elapsed(), reaches })
    };
    let mut tests: Vec<_> =
        commands.lines().enumerate().par_bridge().map(survey_one).collect::<Result<_, _>>()?;
    tests.sort_by_key(|test| test.takes);
    Ok(tests)
}

fn run(command: &str, patience: Duration, (variable, value): (&str, &str)) -> Ending {
    let mut run = Command::new("timeout");
    let start = Instant::now();
    run.args(["--signal=KILL", &patience.as_secs_f64().to_string(), "prlimit", MOST_MEMORY]);
    run.args(command.split('\t')).env(variable, value).env("RUST_BACKTRACE", "0");
    let status = run.stdout(Stdio::null()).stderr(Stdio::null()).status().expect("`timeout` runs");
    match status.success() {
        true => Ending::Passed,
        false if start.elapsed() >= patience => Ending::TimedOut,
        false => Ending::Failed,
    }
}
