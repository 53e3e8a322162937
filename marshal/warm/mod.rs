//! Gives a cold cargo build the dependencies that another worktree has compiled.
//!
//! A unit is cargo's word for one compilation of a crate, or one run of its build script.

mod baked;
mod copy;
mod layout;
mod own_folder;
pub(crate) mod prelude;
mod sibling;
mod siblings;
mod start;
pub(crate) mod trial;
mod unit;
mod vetting;

pub(crate) use start::{WarmNews, WarmTerms, warm_up};
