//! The agents and the checker test each other: whole sessions, in memory and in virtual time.

mod cli;
mod service;

fn pick<T: Clone>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}
