//! Sessions that nobody wrote.
//!
//! A [`Plan`] is a row of [`moves`]. Its [`dry_run`] plays them against an agent [`in_memory`],
//! drops those that make no sense where they fall, and writes the rest down as an ordinary scenario.
//! The [`search`] makes plans, and [`shrink`] makes one smaller. No host has a part in any of that,
//! so a seed gives the same sessions everywhere.

mod dry_run;
mod in_memory;
mod moves;
mod search;
mod session;
mod shrink;

pub(crate) use self::{
    moves::{Move, Profile},
    search::{Search, reachable},
    session::{GeneratedSession, Plan, Reach},
    shrink::shrink,
};
