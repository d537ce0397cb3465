//! Sessions that nobody wrote.
//!
//! A [`Plan`] is a row of [`moves`]. Its [`rehearsal`] plays them against a pure [`partner`] agent,
//! drops those that make no sense where they fall, and writes the rest down as an ordinary scenario.
//! The [`search`] makes plans, and [`shrink`] makes one smaller. No host has a part in any of that,
//! so a seed gives the same sessions everywhere.

mod moves;
mod partner;
mod rehearsal;
mod search;
mod shrink;

pub(crate) use self::{
    moves::{Move, Profile},
    rehearsal::{Plan, Reach, Session},
    search::{Search, reachable},
    shrink::shrink,
};
