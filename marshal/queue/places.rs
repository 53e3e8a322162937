//! `places/`: the path that each repository and worktree was first seen at.
//!
//! A resource is known by its path. A folder that is mounted at a second one, as in a container, must
//! still be one resource.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::Queue;
use crate::model::{AnyScope, Resource, Scope};
use crate::sys::StateError;
use crate::sys::Survives;
use crate::sys::lock::{LOCK_TIMEOUT, Lock};
use crate::sys::record::{self, Record};

pub(super) const FOLDER: &str = "places";
pub(super) const LOCK: &str = "places.lock";

/// Whether a path that is new is written down.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sighting {
    Recorded,
    Forgotten,
}

#[derive(Serialize, Deserialize)]
struct FirstSeen {
    path: String,
    /// The mount namespace in which the path leads there.
    mounts: Option<PathBuf>,
}

impl Record for FirstSeen {
    const VERSION: u64 = 1;
}

impl Queue {
    /// Gives the resource the path by which this queue knows its folder. On an error it keeps its own.
    pub(crate) fn identify(&self, resource: &mut Resource, sighting: Sighting) {
        let is_of_git = matches!(resource.scope, AnyScope::Known(Scope::Repo | Scope::Checkout));
        if let Some(path) = resource.place.as_mut().filter(|_| is_of_git)
            && let Some(identity) = identity(&*path)
            && let Ok(Some(first)) = self.first_path(path, &identity, sighting)
        {
            *path = first;
        }
    }

    /// Removes the records of folders that have been moved or deleted.
    pub(crate) fn forget_stale_places(&self) -> Result<(), StateError> {
        for name in self.folder().list(FOLDER)? {
            let file = self.folder().join(FOLDER).join(&name);
            let identity = name.to_string_lossy();
            if let Ok(Some(seen)) = record::read::<FirstSeen>(self.folder(), &file)
                && seen.is_stale(identity.trim_end_matches(".json"))
            {
                let _ = file.remove();
            }
        }
        Ok(())
    }

    fn first_path(
        &self,
        own: &str,
        identity: &str,
        sighting: Sighting,
    ) -> Result<Option<String>, StateError> {
        let file = self.folder().join(format!("{FOLDER}/{identity}.json"));
        let read = || match record::read::<FirstSeen>(self.folder(), &file) {
            Err(StateError::Damaged { .. }) => Ok(None),
            read => {
                Ok(read?.filter(|seen| seen.path == own || !seen.is_stale(identity)).map(|seen| seen.path))
            }
        };
        let known = read()?;
        if known.is_some() || sighting == Sighting::Forgotten {
            return Ok(known);
        }
        let _lock = Lock::take(self.folder(), LOCK, LOCK_TIMEOUT)?;
        let known = read()?;
        if known.is_none() {
            let seen = FirstSeen { path: own.to_owned(), mounts: own_mounts() };
            record::replace(&file, &seen, Survives::Crash).map_err(|cause| self.folder().error(cause))?;
        }
        Ok(known)
    }
}

impl FirstSeen {
    /// From another namespace that cannot be told, and the path stands.
    fn is_stale(&self, of_the_folder: &str) -> bool {
        self.mounts == own_mounts() && identity(&self.path).is_none_or(|there| there != of_the_folder)
    }
}

/// The birth time tells a folder from a later one with the same inode.
fn identity(folder: impl AsRef<Path>) -> Option<String> {
    let found = fs::metadata(folder).ok()?;
    let born = found.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    Some(format!("{:x}-{:x}-{:x}", found.dev(), found.ino(), born.as_nanos()))
}

fn own_mounts() -> Option<PathBuf> {
    fs::read_link("/proc/self/ns/mnt").ok()
}
