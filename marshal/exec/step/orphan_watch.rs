//! Notices that a running step has lost its worktree or its caller.

use std::time::Duration;

use nix::unistd::Pid;

use crate::exec::context::RunContext;
use crate::model::Moment;
use crate::worktrees::orphans::{self, OrphanCause};

/// The event loop wakes for each heartbeat anyway, so this only keeps a busy one from checking more often.
const MIN_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct OrphanWatch {
    last_checked: Moment,
    cause: Option<OrphanCause>,
}

impl OrphanWatch {
    pub(super) fn new() -> Self {
        Self { last_checked: Moment::now(), cause: None }
    }

    /// Returns each cause once, when it is first found. The loss of the worktree may follow that of the caller.
    pub(super) fn check(&mut self, command: Pid, run: &RunContext) -> Option<OrphanCause> {
        if self.cause == Some(OrphanCause::WorktreeGone) || self.last_checked.elapsed() < MIN_INTERVAL {
            return None;
        }
        self.last_checked = Moment::now();
        let has_lost = |worktree| orphans::has_lost_worktree(run.queue, worktree, &[Pid::this(), command]);
        if run.plan.worktree.as_ref().is_some_and(has_lost) {
            self.cause = Some(OrphanCause::WorktreeGone);
        } else if self.cause.is_none() && orphans::has_lost_caller(run.callers()) {
            self.cause = Some(OrphanCause::CallerDied);
        } else {
            return None;
        }
        tracing::debug!(cause = ?self.cause, "the run has become an orphan");
        self.cause
    }
}
