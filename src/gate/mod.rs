//! The gate: runs a host against a stand-in agent, and feeds the exchange to the checker.
//!
//! After a [`preflight`], [`suite`] has the [`driver`] follow each of the [`scenarios`] against a
//! fresh start of the host. The [`user`] speaks to the adapter, and a [`stand_in`] to the wire.
//! Threads only move bytes: whatever they read goes through one channel to the driver, so the
//! [`transcript`] has a single order. [`verdict`] turns it into a report.

mod berth;
mod driver;
mod explore;
#[cfg(any(test, fuzzing))]
#[cfg_attr(test, allow(unreachable_pub))]
pub mod fuzz;
mod managed_agents;
mod options;
mod preflight;
pub(crate) mod scenarios;
mod session;
mod stand_in;
mod state;
mod stop;
mod stream_json;
mod suite;
mod transcript;
mod user;
mod verdict;

pub(crate) use explore::{Progress, Selection};
pub(crate) use options::Gate;
pub(crate) use verdict::strict_policy;
