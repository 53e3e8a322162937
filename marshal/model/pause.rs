//! The entry by which a run tells others that it is paused.

use serde::{Deserialize, Serialize};

use super::RunKey;

/// A run that `cargo marshal pause` has stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PausedRun {
    pub(crate) run: RunKey,
}
