//! Black-box tests of the real binary, with real processes, cargo, make and npm.

#![allow(clippy::unwrap_used)]

mod support;

mod cache;
mod debug_log;
mod docs;
mod jobs;
mod layout;
mod limits;
mod pace;
mod process;
mod queue;
mod setup;
mod state;
mod status;
mod steps;
#[cfg(feature = "team")]
mod team;
mod top;
mod worktrees;
