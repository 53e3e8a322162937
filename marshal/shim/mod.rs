//! The shims: links to this binary under other programs' names, which queue heavy commands.
//!
//! `decision` says what happens to a command, `command` classifies it, `tool` knows other programs than cargo
//! and the package managers, and `link` manages the links and finds the real programs behind them.

mod command;
mod decision;
pub(crate) mod link;
mod program;
mod tool;

pub(crate) use decision::{ShimDecision, decide, decide_without_config, discard_shared_builds};
pub(crate) use program::ShimProgram;
