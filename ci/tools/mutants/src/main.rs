//! Mutation testing with one build. Each mutant is compiled in behind `mutant(N)`, and the environment
//! turns one on. A build for each, as cargo-mutants makes, would take a day for the agents.

mod plant;
mod trial;

use std::{env, error::Error, fs};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn main() -> Outcome {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [verb, files @ ..] if verb == "plant" => plant::all(files),
        [verb, mutants, quick, slow] if verb == "try" => {
            let [mutants, quick, slow] = [mutants, quick, slow].map(fs::read_to_string);
            trial::all(&mutants?, &quick?, &slow?)
        }
        _ => Err("usage: plant FILE... | try MUTANTS QUICK-TESTS SLOW-TESTS".into()),
    }
}
