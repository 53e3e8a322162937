//! Gives a cold cargo build the dependencies that another worktree has compiled.
//!
//! A unit is cargo's word for one compilation of a crate, or one run of its build script.

mod attempt;
mod baked;
mod copy;
mod layout;
mod own_folder;
pub(crate) mod prelude;
mod sibling;
mod siblings;
mod start;
mod taking;
pub(crate) mod trial;
mod unit;
mod variables;
mod vetting;
mod waiting;

pub(crate) use attempt::{WarmNews, WarmTerms};
pub(crate) use start::warm_up;
