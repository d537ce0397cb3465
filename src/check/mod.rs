//! Joins the pipeline: bytes go in, a [`Report`] comes out.

mod checker;
mod recognise;
mod report;

use std::io::{ErrorKind, Read};

pub use checker::{Checker, Options};
pub use report::{Report, Verdict};

use crate::{
    Finding, Protocol, Rule, capture::source, findings::gate_rules, managed_agents, stream_json,
};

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

/// Every rule, in the order of the reference.
pub fn rules() -> impl Iterator<Item = &'static Rule> {
    let mut seen = std::collections::HashSet::new();
    Protocol::ALL
        .into_iter()
        .flat_map(rules_of)
        .chain(gate_rules::RULES.iter().copied())
        .filter(move |rule| seen.insert(rule.id))
}

/// The rules that judge a log of one protocol.
pub(crate) fn rules_of(protocol: Protocol) -> impl Iterator<Item = &'static Rule> {
    let families = match protocol {
        Protocol::StreamJson => stream_json::rules::FAMILIES,
        Protocol::ManagedAgents => managed_agents::rules::FAMILIES,
    };
    families.iter().flat_map(|family| family.iter().copied())
}
