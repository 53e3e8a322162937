//! The commands about worktrees: `worktrees`, `gc` and `env`.

pub(super) mod current;
mod env;
mod gc;
mod list;

pub(super) use env::EnvArgs;
pub(super) use gc::GcArgs;
pub(super) use list::{WorktreeListing, WorktreesArgs};
