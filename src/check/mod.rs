//! Joins the pipeline: bytes go in, a [`Report`] comes out.

mod catalogue;
mod checker;
pub(crate) mod diagnostic;
pub(crate) mod gate_rules;
mod recognise;
mod report;
#[cfg(feature = "cli")]
pub(crate) mod run;
pub(crate) mod timeline;

use std::io::{ErrorKind, Read};

pub use catalogue::rules;
pub(crate) use catalogue::{LATEST_SUITE, rules_of};
pub use checker::{Checker, Options};
pub use report::{Report, Verdict};

use crate::{Finding, capture::source};

/// Judges a whole transcript, in any form that `turnspec check` reads.
pub fn check(log: impl AsRef<[u8]>) -> Report {
    check_reader(log.as_ref(), Options::default())
}

/// Judges a transcript as it is read, in bounded memory. It may be gzipped, or in UTF-16.
pub fn check_reader(log: impl Read, options: Options) -> Report {
    check_watching(log, options, |_| {})
}

/// Like [`check_reader`], and hands on each finding as soon as it is certain.
pub(crate) fn check_watching(
    log: impl Read,
    options: Options,
    mut found: impl FnMut(&Finding),
) -> Report {
    let mut checker = Checker::new(options);
    let read_all = || {
        let (mut text, mut chunk) = (source::decode(log)?, vec![0; 1 << 16]);
        while !checker.has_refused() {
            match text.read(&mut chunk) {
                Ok(0) => break,
                Ok(length) => checker.push(&chunk[..length]).iter().for_each(&mut found),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    };
    if let Err(error) = read_all() {
        checker.refuse(error.into());
    }
    checker.finish_watching(found)
}
