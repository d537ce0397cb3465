//! The agents and the checker test each other: whole sessions, in memory and in virtual time.

mod cli;
mod dialogues;
mod service;

use std::{collections::BTreeSet, env};

use rayon::prelude::*;

use crate::Options;

fn pick<T: Clone>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// Each session must be flawless and repeatable, and together they must come near the `rules`.
/// `SESSIONS` says how many there are.
fn check_sessions(session: impl Fn(u64) -> String + Sync, rules: &[&str]) {
    let exercised = |seed| {
        let capture = session(seed);
        let options = Options { strict: true, ..Options::default() };
        let report = crate::check_reader(capture.as_bytes(), options);
        assert!(report.passed() && report.findings.is_empty(), "seed {seed}:\n{capture}\n{report}");
        report.exercised
    };
    let sessions = env::var("SESSIONS").map_or(500, |count| count.parse().unwrap());
    let exercised: BTreeSet<_> = (0..sessions).into_par_iter().flat_map_iter(exercised).collect();
    for rule in rules {
        assert!(exercised.contains(rule), "no session came near {rule}: {exercised:?}");
    }
    assert_eq!(session(7), session(7));
    assert_ne!(session(7), session(8));
}

fn replies(text: &str, protocol: crate::Protocol) -> crate::script::replies::Replies {
    use crate::script::replies::{Replies, RepliesFile, TallyInMemory};
    Replies::new(RepliesFile::parse(text, protocol).unwrap(), TallyInMemory::default())
}
