//! Joins the pipeline: bytes go in, a [`Report`] comes out.

mod catalogue;
mod checker;
#[cfg(all(unix, feature = "cli"))]
pub(crate) mod compare;
pub(crate) mod diagnostic;
pub(crate) mod feed;
mod recognise;
mod report;
#[cfg(feature = "cli")]
pub(crate) mod run;
mod scenario;
pub(crate) mod timeline;

use std::io::Read;

#[cfg(feature = "cli")]
pub(crate) use catalogue::LATEST_SUITE;
pub use catalogue::rules;
pub(crate) use catalogue::rules_of;
pub use checker::{Checker, Options};
pub use report::{Report, Verdict};

use crate::capture::source;

/// Judges a whole transcript, in any form that `turnspec check` reads.
pub fn check(log: impl AsRef<[u8]>) -> Report {
    check_reader(log.as_ref(), Options::default())
}

/// Judges a transcript as it is read, in bounded memory. It may be gzipped, or in UTF-16.
pub fn check_reader(log: impl Read, options: Options) -> Report {
    let mut checker = Checker::new(options);
    match source::decode(log) {
        Ok(mut text) => {
            feed::alone(&mut text, &mut checker, usize::MAX, &mut |_| {});
        }
        Err(error) => checker.refuse(error.into()),
    }
    checker.finish()
}
