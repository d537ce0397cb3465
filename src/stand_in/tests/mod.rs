//! The agents and the checker test each other: whole sessions, in memory and in virtual time.

mod cli;
mod service;

fn pick<T: Clone>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn check_strictly(capture: &str) -> crate::Report {
    crate::check_reader(capture.as_bytes(), crate::Options { strict: true, ..Default::default() })
}
