//! Transcripts as tests. A case is a capture in which `expect` marks the findings that must occur.
//!
//! To run a folder of them under `cargo test`, give a test target `harness = false` and this body:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     turnspec::cases::main("tests/transcripts")
//! }
//! ```

mod case;
#[cfg(feature = "cli")]
mod draft;

use std::{env, io, path::Path, process::ExitCode};

pub(crate) use case::Case;
pub use libtest_mimic::{Arguments, Trial};
#[cfg(feature = "cli")]
pub(crate) use {
    case::{CASES, files_in, read_text},
    draft::{Draft, Lines, scrub_steps},
};

/// One libtest-mimic trial for each case in `folder` and below. With `bless`, a trial whose
/// findings are as expected writes its snapshot instead of comparing it.
///
/// It is an error if the folder holds no case.
pub fn trials(folder: impl AsRef<Path>, bless: bool) -> io::Result<Vec<Trial>> {
    Ok(Case::in_folder(folder.as_ref())?.into_iter().map(|case| case.into_trial(bless)).collect())
}

/// Runs the cases of `folder` with the test runner's own arguments, and also takes `--bless`.
pub fn main(folder: impl AsRef<Path>) -> ExitCode {
    let (bless, arguments): (Vec<_>, Vec<_>) =
        env::args_os().partition(|argument| argument == "--bless");
    match trials(folder, !bless.is_empty()) {
        Ok(trials) => libtest_mimic::run(&Arguments::from_iter(arguments), trials).exit_code(),
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
