//! Confirms that a worktree has really been used, in a place that sandboxed code cannot write.
//!
//! Sandboxed code can add a record for any folder to the registry, and `gc` must not remove anything on its word.
//! So a run outside a sandbox also leaves an empty file in the user's cache folder, named by the worktree's key.

use std::path::Path;

use super::registry::key_of;
use crate::model::WorktreeKey;
use crate::sys::files::cache_folder;
use crate::sys::{StatePath, agent};

/// A failure only means that `gc` leaves the worktree alone, unless it is run there.
pub(crate) fn confirm(key: WorktreeKey) {
    if let Some(file) = confirmation(key)
        && !file.exists()
        && !agent::is_sandboxed()
    {
        let _ = file.open_or_create();
    }
}

/// The key is worked out from the folder, and not taken from its record.
pub(crate) fn is_confirmed(root: &Path) -> bool {
    key_of(root).ok().and_then(confirmation).is_some_and(|file| file.exists())
}

pub(super) fn forget(key: WorktreeKey) {
    if let Some(file) = confirmation(key) {
        let _ = file.remove();
    }
}

fn confirmation(key: WorktreeKey) -> Option<StatePath> {
    Some(StatePath::trusted(cache_folder()?.join("worktrees")).join(key.to_string()))
}
