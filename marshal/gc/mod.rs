//! Frees the disk that build output takes.
//!
//! `build_folders` finds the folders of the known worktrees, `cargo_output` tells what in one can be made again,
//! and `contents` measures that. `plan` chooses what goes, and `removal` carries the plan out.

pub(crate) mod automatic;
pub(crate) mod build_folders;
mod cargo_output;
pub(crate) mod contents;
mod in_use;
mod plan;
mod removal;

pub(crate) use in_use::KeptBecause;
pub(crate) use plan::{FolderReason, GcPlan, Goal, KeptFolder, PlannedFolder};
