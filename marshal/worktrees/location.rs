//! Where a worktree was last seen, and what has become of it since.
//!
//! A path that leads nowhere does not prove that a worktree has been removed. It may have been moved, its disk may
//! be unmounted, or the path may be a container's. So the folders above it are recorded too, and it counts as gone
//! only if those are still there and it is nowhere near.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::folder_id::FolderId;
use super::search;
use super::stored_path::StoredPath;
use crate::sys::git;

/// What has become of a worktree.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Whereabouts {
    At(PathBuf),
    /// This process cannot see the place where it was, so it may still exist.
    Unreachable,
    Gone,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Location {
    pub(super) root: StoredPath,
    pub(super) id: FolderId,
    /// The folders above the root that are on the same file system, nearest first.
    above: Vec<FolderId>,
    /// The git folder that all the worktrees of its repository share.
    pub(super) repository: Option<StoredPath>,
    /// The folder in which git keeps track of a linked worktree. `git worktree remove` deletes it.
    git_entry: Option<GitEntry>,
}

/// A new clone or worktree may take the same paths, so the identities of the folders are kept too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct GitEntry {
    path: StoredPath,
    id: FolderId,
    repository_id: FolderId,
}

impl Location {
    pub(super) fn of(root: &Path) -> io::Result<Self> {
        let own = fs::metadata(root)?;
        let above = root.ancestors().skip(1).map_while(|folder| fs::metadata(folder).ok());
        let is_worktree = git::worktree_root(root) == Some(root);
        let repository = is_worktree.then(|| git::common_folder(root));
        let id_of = |folder: &Path| fs::metadata(folder).ok().map(|found| FolderId::of(&found));
        let git_entry = git::linked_entry(root).and_then(|path| {
            Some(GitEntry {
                id: id_of(&path)?,
                repository_id: id_of(repository.as_ref()?)?,
                path: StoredPath(path),
            })
        });
        Ok(Self {
            root: StoredPath(root.to_owned()),
            id: FolderId::of(&own),
            above: above
                .take_while(|folder| folder.dev() == own.dev())
                .map(|folder| FolderId::of(&folder))
                .collect(),
            repository: repository.map(StoredPath),
            git_entry,
        })
    }

    pub(super) fn whereabouts(&self) -> Whereabouts {
        self.check_known_places().unwrap_or_else(|| {
            let above = self.folders_above().map(|(path, _)| path);
            search::find(self.id, above).map_or(Whereabouts::Gone, Whereabouts::At)
        })
    }

    /// Returns `None` if the worktree has been either removed or moved, and only a search can tell which.
    pub(super) fn check_known_places(&self) -> Option<Whereabouts> {
        if self.id.may_be_at(&self.root) {
            return Some(self.found_at(&self.root));
        }
        if let Some(root) = self.root_named_by_git() {
            return Some(Whereabouts::At(root));
        }
        let is_forgotten = self.is_forgotten_by_git();
        if is_forgotten && self.folders_above().any(|(path, id)| id.is_at(path)) {
            return Some(Whereabouts::Gone);
        }
        // Git has users lock a worktree whose disk comes and goes.
        let is_locked = self.git_entry.as_ref().is_some_and(|entry| entry.path.join("locked").exists());
        if is_locked || !self.can_see_its_place() { Some(Whereabouts::Unreachable) } else { None }
    }

    /// Finds the worktree from a process's working folder, which follows it wherever it is moved.
    pub(super) fn find_around(&self, working_folder: &Path) -> Option<Whereabouts> {
        let root = working_folder.ancestors().find(|folder| self.id.may_be_at(folder))?;
        Some(self.found_at(root))
    }

    /// Whether `newer` is the same worktree, though its folder has another identity. An overlay changes that, and so
    /// does a move to another file system.
    pub(super) fn has_become(&self, newer: &Self) -> bool {
        let has_same_entry = self.git_entry.is_some() && self.git_entry == newer.git_entry;
        (self.root == newer.root && self.id.may_be_at(&newer.root))
            || (has_same_entry && self.root_named_by_git().is_none_or(|root| root == *newer.root))
    }

    fn root_named_by_git(&self) -> Option<PathBuf> {
        let entry = self.git_entry.as_ref().filter(|entry| entry.id.is_at(&entry.path))?;
        git::linked_root(&entry.path).filter(|root| git::linked_entry(root).as_deref() == Some(&*entry.path))
    }

    /// The folder itself can outlast `git worktree remove`, if a server writes into it meanwhile.
    fn found_at(&self, root: &Path) -> Whereabouts {
        if self.git_entry.is_some() && is_missing(&root.join(".git")) && self.is_forgotten_by_git() {
            return Whereabouts::Gone;
        }
        Whereabouts::At(root.to_owned())
    }

    fn is_forgotten_by_git(&self) -> bool {
        let (Some(entry), Some(repository)) = (&self.git_entry, &self.repository) else { return false };
        is_missing(&entry.path) && entry.repository_id.may_be_at(repository)
    }

    /// Whether the worktree would be visible from here, if it were still in its place.
    fn can_see_its_place(&self) -> bool {
        let Some((parent, id)) = self.folders_above().find(|(path, _)| !is_missing(path)) else {
            return false;
        };
        id.is_at(parent) && (is_missing(&self.root) || !may_be_mount_point(&self.root, parent))
    }

    fn folders_above(&self) -> impl Iterator<Item = (&Path, FolderId)> {
        self.root.ancestors().skip(1).zip(self.above.iter().copied())
    }
}

/// A path that cannot be read, as for lack of permission, is not missing.
fn is_missing(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
}

/// A mount point is on another device than its `parent` while it is in use, and is empty otherwise.
fn may_be_mount_point(folder: &Path, parent: &Path) -> bool {
    let device = |path: &Path| fs::metadata(path).map(|found| found.dev()).ok();
    device(folder) != device(parent)
        || !fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns what has become of `a/b/tree` after `change`, with a found path relative to the temporary folder.
    fn after(change: impl Fn(&Path) -> io::Result<()>) -> Whereabouts {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        fs::create_dir_all(top.join("a/b/tree")).unwrap();
        fs::create_dir_all(top.join("far/away")).unwrap();
        let location = Location::of(&top.join("a/b/tree")).unwrap();
        change(&top).unwrap();
        match location.whereabouts() {
            Whereabouts::At(path) => Whereabouts::At(path.strip_prefix(&top).unwrap().into()),
            other => other,
        }
    }

    #[test]
    fn a_removed_folder_is_gone_and_a_moved_one_is_found() {
        assert_eq!(after(|_| Ok(())), Whereabouts::At("a/b/tree".into()));
        assert_eq!(after(|top| fs::remove_dir_all(top.join("a/b/tree"))), Whereabouts::Gone);
        assert_eq!(after(|top| fs::remove_dir_all(top.join("a"))), Whereabouts::Gone);
        let moved = after(|top| fs::rename(top.join("a/b/tree"), top.join("far/away/it")));
        assert_eq!(moved, Whereabouts::At("far/away/it".into()));
        assert_eq!(after(|top| fs::rename(top.join("a"), top.join("c"))), Whereabouts::At("c/b/tree".into()));
    }

    #[test]
    fn another_folder_above_it_or_an_empty_one_in_its_place_leaves_doubt() {
        for swapped in ["a/b", "a/b/tree"] {
            let swap = |top: &Path| {
                fs::rename(top.join(swapped), top.join("old")).and(fs::create_dir(top.join(swapped)))
            };
            assert_eq!(after(swap), Whereabouts::Unreachable);
        }
    }
}
