//! Reuses compiled crates between worktrees, which `warm-start` turns on.
//!
//! Cargo builds in *units*: one compile of a crate, or one run of a build script. Marshal stands in for both, in
//! `compiler` and `script`. Each looks in the `store` for a result that was made from the same `inputs`, and
//! otherwise does the work and stores it. Cargo writes its own fingerprints, and never knows the difference.
//!
//! Any doubt means doing the work. Nothing here may log, because cargo stores what a unit prints.

mod capture;
pub(crate) mod compiler;
mod folders;
mod hook;
mod inputs;
mod memo;
mod miss;
mod padded_paths;
pub(crate) mod run_log;
pub(crate) mod script;
pub(crate) mod settings;
pub(crate) mod store;
mod unit;

pub(crate) use memo::OWN_FOLDER;
pub(crate) use miss::Miss;
