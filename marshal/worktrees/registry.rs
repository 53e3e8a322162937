//! The stored record of each worktree, in the state folder's `worktrees/`.
//!
//! A record is named by a hash of its folder's identity. So a run finds its own with one `stat` and one read,
//! wherever the worktree has been moved. Only a change to a record takes the lock.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::folder_id::FolderId;
use super::location::{Location, Whereabouts};
use super::name::CheckoutName;
use super::stored_path::StoredPath;
use crate::model::{Problem, Result, WorktreeKey};
use crate::queue::Queue;
use crate::sys::lock::{LOCK_TIMEOUT, Lock};
use crate::sys::record::{self, Record};
use crate::sys::{StateEntry, StateError, StatePath, Survives, git, platform};

/// Whether a command may write to the registry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Record,
    /// The command only shows what would happen, as `why` does.
    Preview,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Worktree {
    pub(crate) key: WorktreeKey,
    pub(crate) name: CheckoutName,
    pub(super) location: Location,
    /// The worktree's port for each resource that has given it one. The name of an inner project's resource
    /// begins with that project's folder.
    pub(crate) ports: BTreeMap<String, u16>,
    /// The folders outside the workspace that it has built into.
    pub(super) build_folders: BTreeSet<StoredPath>,
    /// When it was first found to be gone.
    pub(super) gone_since: Option<Timestamp>,
}

impl Record for Worktree {
    const VERSION: u64 = 1;
}

impl Worktree {
    /// Returns the path at which it was last seen.
    pub(crate) fn root(&self) -> &Path {
        &self.location.root
    }

    /// Whether it is still at that path.
    pub(crate) fn is_in_place(&self) -> bool {
        matches!(self.location.check_known_places(), Some(Whereabouts::At(root)) if root == self.root())
    }

    /// Returns where `path` is now, which differs if it lies in the worktree and that has been moved. Returns `None`
    /// if it has gone with the worktree.
    pub(crate) fn follow(&self, path: &Path) -> Option<PathBuf> {
        let Ok(inside) = path.strip_prefix(self.root()) else { return Some(path.to_owned()) };
        match self.whereabouts() {
            Whereabouts::At(root) => Some(root.iter().chain(inside).collect()),
            Whereabouts::Unreachable | Whereabouts::Gone => None,
        }
    }

    /// Searches for a missing worktree only if that has not been done in vain before.
    pub(super) fn whereabouts(&self) -> Whereabouts {
        match self.gone_since {
            Some(_) => self.location.check_known_places().unwrap_or(Whereabouts::Gone),
            None => self.location.whereabouts(),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Registry<'a>(pub(crate) &'a Queue);

impl Registry<'_> {
    /// Returns the worktree at `root`, which must have no symlinks. The result has that path, even if the record
    /// has another mount's.
    pub(crate) fn identify(self, root: &Path, access: Access) -> Result<Worktree> {
        let cannot_read = |cause| Problem::cannot("read", root, cause);
        let (key, stored) = self.look_up(root, key_of(root).map_err(cannot_read)?)?;
        let stored = match stored {
            Some(stored) if stored.root() == root && stored.gone_since.is_none() => return Ok(stored),
            other => other,
        };
        let location = Location::of(root).map_err(cannot_read)?;
        let Some(stored) = stored else { return self.register(key, location, access) };
        let worktree = Worktree { location, gone_since: None, ..stored.clone() };
        // The machine's own path is of more use to other commands than a container's.
        let is_second_mount = match stored.location.check_known_places() {
            Some(Whereabouts::At(first)) => first == stored.root() && first != root,
            Some(Whereabouts::Unreachable) => platform::pid_namespace().is_some(),
            Some(Whereabouts::Gone) | None => false,
        };
        if access == Access::Record && !is_second_mount {
            self.update(&worktree, &self.lock()?, Survives::PowerCut, |record| {
                record.location = worktree.location.clone();
                record.gone_since = None;
            })?;
        }
        Ok(worktree)
    }

    /// Returns what has become of the worktree. What took a search to find out is stored, if that can be done.
    pub(crate) fn locate(self, worktree: &Worktree) -> Whereabouts {
        let whereabouts = worktree.whereabouts();
        let store =
            |change: &dyn Fn(&mut Worktree)| self.update(worktree, &self.lock()?, Survives::PowerCut, change);
        match &whereabouts {
            Whereabouts::At(root) if root != worktree.root() => _ = self.identify(root, Access::Record),
            Whereabouts::Gone if worktree.gone_since.is_none() => {
                tracing::debug!(worktree = %worktree.root().display(), "the worktree is gone");
                let _ = store(&|record| record.gone_since = Some(Timestamp::now()));
            }
            _ => {}
        }
        whereabouts
    }

    /// Records that the worktree builds into `folder`, so that `gc` can still find that once the worktree is gone.
    pub(crate) fn add_build_folder(self, worktree: &Worktree, folder: &Path) -> Result<()> {
        let folder = StoredPath(folder.to_owned());
        if worktree.build_folders.contains(&folder) {
            return Ok(());
        }
        self.update(worktree, &self.lock()?, Survives::PowerCut, |record| {
            _ = record.build_folders.insert(folder)
        })
    }

    /// A damaged record counts as missing. Its worktree gets the same name again, and new ports.
    pub(crate) fn get(self, key: WorktreeKey) -> Result<Option<Worktree>> {
        match record::read::<Worktree>(self.0.folder(), &self.path(key)) {
            Err(StateError::Damaged { .. }) => Ok(None),
            read => Ok(read?.filter(|worktree| worktree.key == key)),
        }
    }

    pub(super) fn all(self) -> Result<Vec<Worktree>> {
        let mut all = Vec::new();
        for name in self.0.folder().list(StateEntry::Worktrees)? {
            if let Some(key) = name.to_str().and_then(|name| name.strip_suffix(".json")?.parse().ok()) {
                all.extend(self.get(WorktreeKey(key))?);
            }
        }
        Ok(all)
    }

    pub(super) fn lock(self) -> Result<Lock> {
        Ok(Lock::take(self.0.folder(), &self.0.folder().join(StateEntry::WorktreesLock), LOCK_TIMEOUT)?)
    }

    /// Changes the stored record, or stores `worktree` with the change if there is none.
    pub(super) fn update(
        self,
        worktree: &Worktree,
        _: &Lock,
        survives: Survives,
        change: impl FnOnce(&mut Worktree),
    ) -> Result<()> {
        let (folder, path) = (self.0.folder(), self.path(worktree.key));
        let stored = match record::read_for_rewrite::<Worktree>(folder, &path) {
            Err(StateError::Damaged { .. }) => None,
            read => read?.filter(|stored| stored.known.key == worktree.key),
        };
        let mut record = stored.unwrap_or_else(|| worktree.clone().into());
        change(&mut record.known);
        Ok(record::replace(&path, &record, survives).map_err(|cause| folder.error(cause))?)
    }

    pub(super) fn remove(self, key: WorktreeKey) {
        let _ = self.path(key).remove();
    }

    /// A snapshot of a folder has the identity of the original, on another device. It gets a key of its own.
    fn look_up(self, root: &Path, key: WorktreeKey) -> Result<(WorktreeKey, Option<Worktree>)> {
        let stored = self.get(key)?;
        let device = |path: &Path| fs::metadata(path).map(|found| found.dev()).ok();
        let is_snapshot = stored.as_ref().is_some_and(|first| {
            first.root() != root
                && first.location.id.is_at(first.root())
                && device(first.root()) != device(root)
        });
        if !is_snapshot {
            return Ok((key, stored));
        }
        let key = WorktreeKey(Uuid::new_v5(&key.0, root.as_os_str().as_encoded_bytes()));
        Ok((key, self.get(key)?))
    }

    fn register(self, key: WorktreeKey, location: Location, access: Access) -> Result<Worktree> {
        let lock = if access == Access::Record { Some(self.lock()?) } else { None };
        let all = self.all()?;
        // Another run may have just registered it.
        let earlier = all.iter().find(|other| other.key == key || other.location.has_become(&location));
        let worktree = match earlier {
            Some(earlier) => Worktree { key, location, gone_since: None, ..earlier.clone() },
            None => Worktree {
                key,
                name: CheckoutName::new(&location.root, key, |name| {
                    all.iter().any(|other| other.name == *name)
                }),
                location,
                ports: BTreeMap::new(),
                build_folders: BTreeSet::new(),
                gone_since: None,
            },
        };
        if let Some(lock) = &lock {
            // A record with no ports is made again if a power cut loses it, so no run need wait for the disk.
            let survives = if worktree.ports.is_empty() { Survives::Crash } else { Survives::PowerCut };
            self.update(&worktree, lock, survives, |_| {})?;
            if let Some(replaced) = earlier.filter(|earlier| earlier.key != key) {
                self.remove(replaced.key);
            }
        }
        Ok(worktree)
    }

    fn path(self, key: WorktreeKey) -> StatePath {
        self.0.folder().join(StateEntry::Worktrees).join(format!("{key}.json"))
    }
}

/// With no birth time, an inode is not unique on the machine. The path of the worktree's git folder then completes
/// the key, since `git worktree move` leaves that as it is.
pub(super) fn key_of(root: &Path) -> io::Result<WorktreeKey> {
    let FolderId { inode, born } = FolderId::of(&fs::metadata(root)?);
    let rest = match born {
        Some(born) => born.to_le_bytes().into(),
        None => git::own_folder(root).into_os_string().into_encoded_bytes(),
    };
    Ok(WorktreeKey(Uuid::new_v5(&Uuid::NAMESPACE_OID, &[&inode.to_le_bytes(), rest.as_slice()].concat())))
}
