//! Reusing compiled crates between worktrees.

mod build_scripts;
mod differential;
mod inputs;
mod macros;
mod paths;
mod reuse;
mod settings;
mod shared_target;
mod store;
mod waits;
