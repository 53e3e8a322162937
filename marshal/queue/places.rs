//! Gives a repository or a worktree one path, even if it is mounted at several.
//!
//! A scoped resource is identified by its folder's path. A folder that is also mounted somewhere else, as
//! in a container, must still be one resource. So `places/` records the path at which each folder was first
//! seen, under the folder's device, inode and birth time, and everyone uses that path.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::Queue;
use crate::model::{AnyScope, Resource, Scope};
use crate::sys::StateEntry;
use crate::sys::StateError;
use crate::sys::Survives;
use crate::sys::lock::{LOCK_TIMEOUT, Lock};
use crate::sys::record::{self, Record};

/// Whether to record a folder that has not been seen before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NewPlace {
    /// Record it.
    Record,
    /// Write nothing, as for a command that only inspects the queue.
    Ignore,
}

/// The stored record of one folder.
#[derive(Serialize, Deserialize)]
struct FirstSeen {
    path: String,
    /// The mount namespace in which the path leads to the folder.
    mounts: Option<PathBuf>,
}

impl Record for FirstSeen {
    const VERSION: u64 = 1;
}

impl Queue {
    /// Replaces the resource's path with the one at which its folder was first seen. If anything goes
    /// wrong, the resource keeps its own path.
    pub(crate) fn canonicalize_place(&self, resource: &mut Resource, sighting: NewPlace) {
        if matches!(resource.scope, AnyScope::Known(Scope::Repo | Scope::Checkout))
            && let Some(path) = &mut resource.folder
            // The place of a port is its worktree's name.
            && Path::new(path).is_absolute()
            && let Some(identity) = identity(&*path)
            && let Ok(Some(first)) = self.first_path(path, &identity, sighting)
        {
            *path = first;
        }
    }

    /// Removes the records of folders that have been moved or deleted.
    pub(crate) fn forget_stale_places(&self) -> Result<(), StateError> {
        for name in self.folder().list(StateEntry::Places)? {
            let file = self.folder().join(StateEntry::Places).join(&name);
            let identity = name.to_string_lossy();
            if let Ok(Some(seen)) = record::read::<FirstSeen>(self.folder(), &file)
                && seen.is_stale(identity.trim_end_matches(".json"))
            {
                let _ = file.remove();
            }
        }
        Ok(())
    }

    /// Returns the recorded path of the folder with this `identity`. If there is none, it returns `None`,
    /// and records `own_path` if `sighting` says so.
    fn first_path(
        &self,
        own_path: &str,
        identity: &str,
        sighting: NewPlace,
    ) -> Result<Option<String>, StateError> {
        let file = self.folder().join(StateEntry::Places).join(format!("{identity}.json"));
        let read = || match record::read::<FirstSeen>(self.folder(), &file) {
            Ok(Some(seen)) if seen.path == own_path || !seen.is_stale(identity) => Ok(Some(seen.path)),
            Ok(_) | Err(StateError::Damaged { .. }) => Ok(None),
            Err(error) => Err(error),
        };
        let known = read()?;
        if known.is_some() || sighting == NewPlace::Ignore {
            return Ok(known);
        }
        // Another process may be recording the same folder, so read again under the lock.
        let _lock = Lock::take(self.folder(), &self.folder().join(StateEntry::PlacesLock), LOCK_TIMEOUT)?;
        let known = read()?;
        if known.is_none() {
            let seen = FirstSeen { path: own_path.to_owned(), mounts: own_mount_namespace() };
            record::replace(&file, &seen, Survives::Crash).map_err(|cause| self.folder().error(cause))?;
        }
        Ok(known)
    }
}

impl FirstSeen {
    /// Returns whether the recorded path has stopped leading to the folder. That cannot be checked from
    /// another mount namespace, where the record is trusted.
    fn is_stale(&self, folder_identity: &str) -> bool {
        self.mounts == own_mount_namespace()
            && identity(&self.path).is_none_or(|found| found != folder_identity)
    }
}

/// Returns a name for the folder that is the same at every mount. The birth time tells the folder from a
/// later one with the same inode.
fn identity(folder: impl AsRef<Path>) -> Option<String> {
    let found = fs::metadata(folder).ok()?;
    let born = found.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    Some(format!("{:x}-{:x}-{:x}", found.dev(), found.ino(), born.as_nanos()))
}

fn own_mount_namespace() -> Option<PathBuf> {
    fs::read_link("/proc/self/ns/mnt").ok()
}
