//! Reuse of the runs of downloaded packages' build scripts.
//!
//! Cargo has no wrapper for these. So each script is linked with a `hook`, which hands it over to marshal before
//! its `main`, if marshal is there. Under a plain cargo, the script runs as it always would.
//!
//! A project's own scripts always run. They may know where their worktree is and what its runs are given, and nobody
//! can see what the programs that they start make of that.

mod run;
mod timestamps;

pub(crate) use run::{HIDDEN_COMMAND, run};
