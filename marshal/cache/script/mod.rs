//! Reuse of the runs of build scripts.
//!
//! Cargo has no wrapper for these. So each script is linked with a `hook`, which hands it over to marshal before
//! its `main`, if marshal is there. Under a plain cargo, the script runs as it always would.

pub(super) mod hook;
mod run;

pub(crate) use run::{HIDDEN_COMMAND, run};
