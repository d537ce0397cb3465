//! The gate: runs a host against a stand-in agent, and records all that happens. It judges nothing itself.
//!
//! After a [`preflight`], [`suite`] has the [`driver`] follow each of the [`scenarios`] against a start of
//! the host. The [`user`] speaks to the adapter, and a [`stand_in`] to the wire. Threads only move bytes:
//! whatever they read goes through one channel to the driver, so the [`recorder`]'s capture has a single
//! order. The checker reads that capture, and its report is the [`verdict`].

mod comparison;
mod driver;
mod explore;
#[cfg(any(test, fuzzing))]
#[cfg_attr(test, allow(unreachable_pub))]
pub(crate) mod fuzz;
mod host_process;
mod managed_agents;
mod options;
pub(crate) mod own_host;
mod preflight;
mod recorder;
mod scenario_run;
pub(crate) mod scenarios;
mod server;
mod stand_in;
mod state;
mod stream_json;
mod suite;
mod user;
mod verdict;

pub(crate) use explore::{Progress, Selection};
pub(crate) use options::{Against, Gate, Server};
pub(crate) use suite::RESET;
