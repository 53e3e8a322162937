//! What `status` says about a run that nobody waits for any more.

use serde::Serialize;

use crate::worktrees::orphans::OrphanCause;

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct OrphanFields {
    orphaned: bool,
    orphan_cause: Option<OrphanCause>,
}

impl From<Option<OrphanCause>> for OrphanFields {
    fn from(orphan_cause: Option<OrphanCause>) -> Self {
        Self { orphaned: orphan_cause.is_some(), orphan_cause }
    }
}

impl OrphanFields {
    /// Says why the run is an orphan, if it is one.
    pub(crate) fn cause(self) -> Option<&'static str> {
        Some(match self.orphan_cause? {
            OrphanCause::WorktreeGone => "its worktree is gone",
            OrphanCause::CallerDied => "its caller has died",
        })
    }
}
