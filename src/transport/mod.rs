//! Processes, pipes and sockets. Bytes are moved here, and no protocol decision is made.

pub(crate) mod capture_file;
pub(crate) mod connection;
pub(crate) mod environment;
pub(crate) mod form;
pub(crate) mod host;
pub(crate) mod http;
pub(crate) mod orphans;
pub(crate) mod pipe;
pub(crate) mod relay;
pub(crate) mod server;
pub(crate) mod stdio;
pub(crate) mod wrapped;

/// Unpredictable bits, for seeds and tokens.
pub(crate) fn random() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one(())
}

pub(crate) fn now() -> crate::agent::Millis {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}
