//! Tells a queue lock that is only busy from one that a stopped process is holding.
//!
//! A busy lock keeps changing hands. A lock is reported as stuck only once the same process has been found
//! holding it for several seconds.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::model::{Moment, WaitReason};
use crate::queue::Error;
use crate::sys::lock;

/// The lock counts as stuck once one process has held it for this long.
const STUCK_AFTER: Duration = Duration::from_secs(3);

/// An unbroken series of failed attempts to take the queue's lock.
#[derive(Clone, Copy)]
pub(super) struct LockContention {
    pub(super) first_miss: Moment,
    /// The pid that held the lock at the latest attempt, if the system can tell.
    pub(super) holder: Option<u32>,
    /// When that holder was first seen.
    pub(super) held_since: Moment,
}

impl LockContention {
    /// Adds a failed attempt, begun at `began`, to the series so far. `path` is the lock's file.
    pub(super) fn after_miss(so_far: Option<Self>, path: &Path, began: Moment) -> Self {
        let holder = lock::holder_of(path);
        match so_far {
            Some(so_far) if so_far.holder == holder => so_far,
            Some(so_far) => Self { holder, held_since: began, ..so_far },
            None => Self { first_miss: began, holder, held_since: began },
        }
    }

    pub(super) fn is_stuck(self) -> bool {
        self.held_since.elapsed() >= STUCK_AFTER
    }

    /// Describes the lock as the obstacle of a waiter for `resource`.
    pub(super) fn reason(self, resource: String, path: PathBuf) -> WaitReason {
        WaitReason::LockStuck { resource, description: Error::LockStuck(path).to_string(), pid: self.holder }
    }
}
