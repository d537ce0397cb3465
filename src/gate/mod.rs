//! The gate: runs a host against a stand-in agent, and feeds the exchange to the checker.
//!
//! For each [`scenario`], [`suite`] prepares a [`sandbox`], starts the host's [`process`] and has
//! [`play`] follow the script. The [`user`] speaks to the adapter, and a stand-in to the wire.
//! Threads only move bytes: whatever they read goes through one channel to the one thread that
//! plays, so the [`transcript`] has a single order. [`verdict`] turns it into a report.

#[cfg(fuzzing)]
pub mod fuzz;
mod link;
mod managed_agents;
mod play;
mod process;
mod sandbox;
mod scenario;
mod stage;
mod stream_json;
mod suite;
mod tap;
mod transcript;
mod user;
mod verdict;

pub(crate) use scenario::{NEEDS, Scenario};
pub(crate) use stream_json::relay::run_if_stand_in;
pub(crate) use suite::Gate;
pub(crate) use tap::record;
pub(crate) use verdict::strict_policy;

/// Unpredictable bits, for ids and tokens.
fn random() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one(())
}

fn now() -> String {
    humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string()
}
