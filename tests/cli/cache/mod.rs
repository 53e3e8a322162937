//! Reusing compiled crates between worktrees.

mod shared_target;
mod warm_faults;
mod warm_start;
mod warm_waits;
