//! Makes heavy work take turns on one machine, with no daemon.
//!
//! This is the library behind `cargo marshal`. Depend on it with `default-features = false` to
//! leave out the command line.
//!
//! - [`queue`] waits in the same queue as `cargo marshal run`.
//! - [`permit`] takes one of a number of lanes, and never waits.
//! - [`pick`] is the decision alone, with no clock, files or processes.

// The library's folders have parts that only the command line calls.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod model;
pub mod permit;
pub mod pick;
mod policy;
pub mod queue;
mod sys;

#[cfg(feature = "cli")]
mod cache;
/// The binary's entry point. It is not part of the library's stable interface.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod commands;
#[cfg(feature = "cli")]
mod config;
#[cfg(feature = "cli")]
mod exec;
#[cfg(feature = "cli")]
mod files;
#[cfg(feature = "cli")]
mod gc;
#[cfg(feature = "cli")]
mod history;
#[cfg(feature = "cli")]
mod jobs;
#[cfg(feature = "cli")]
mod pace;
#[cfg(feature = "cli")]
mod plan;
#[cfg(feature = "cli")]
mod process;
#[cfg(feature = "cli")]
mod setup;
#[cfg(feature = "cli")]
mod shim;
#[cfg(feature = "cli")]
mod team;
#[cfg(feature = "cli")]
mod tools;
#[cfg(feature = "cli")]
mod ui;
#[cfg(feature = "cli")]
mod watch;
#[cfg(feature = "cli")]
mod worktrees;

#[cfg(doctest)]
#[doc = include_str!("../docs/reference/library.md")]
struct LibraryPage;
