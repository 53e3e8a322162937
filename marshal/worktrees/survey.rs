//! Lists worktrees with what has become of each, and forgets those that have long been gone.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::location::Whereabouts;
use super::registry::{Access, Registry, Worktree};
use super::{marker, trust};
use crate::model::{Result, Ticket};
use crate::sys::git;

/// Which worktrees to list, beside those that git lists for the current one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Selection {
    /// Those that marshal has seen of the same repository.
    Repository,
    All,
}

pub(crate) struct KnownWorktree {
    pub(crate) record: Worktree,
    pub(crate) whereabouts: Whereabouts,
    /// Whether it is the current worktree, or git lists it beside that.
    pub(crate) is_of_current_repository: bool,
}

impl KnownWorktree {
    /// Returns `None` unless it is known where the worktree is now.
    pub(crate) fn root(&self) -> Option<&Path> {
        if let Whereabouts::At(root) = &self.whereabouts { Some(root) } else { None }
    }

    /// Returns where it is now, or else where it was last seen.
    pub(crate) fn path(&self) -> &Path {
        self.root().unwrap_or(self.record.root())
    }

    /// Returns the folders outside its workspaces that its record lists, and that have its marker.
    pub(crate) fn marked_build_folders(&self) -> impl Iterator<Item = &Path> {
        let listed = self.record.build_folders.iter().map(|folder| &**folder);
        listed.filter(|folder| {
            marker::read_all(folder).iter().any(|marker| marker.key() == Some(self.record.key))
        })
    }

    /// A program that uses the library records only the path of its worktree.
    pub(crate) fn has_run(&self, Ticket { owner, .. }: &Ticket) -> bool {
        match owner.worktree_key {
            Some(key) => key == self.record.key,
            None => owner.provenance.worktree.as_ref().is_some_and(|path| self.root() == Some(path.as_ref())),
        }
    }
}

/// Returns the worktrees in the order of their paths. `current` is the root of the one that the caller is in.
pub(crate) fn survey(
    registry: Registry,
    current: Option<&Path>,
    selection: Selection,
) -> Result<Vec<KnownWorktree>> {
    let mut known = Vec::new();
    let siblings = current.into_iter().flat_map(git::other_worktrees);
    for root in current.map(PathBuf::from).into_iter().chain(siblings) {
        let record = registry.identify(&root, Access::Preview)?;
        known.push(KnownWorktree {
            record,
            whereabouts: Whereabouts::At(root),
            is_of_current_repository: true,
        });
    }
    let repository = current.map(git::common_folder);
    for record in registry.all()? {
        let is_selected = selection == Selection::All
            || (repository.is_some() && record.location.repository.as_deref() == repository.as_deref());
        if !is_selected || known.iter().any(|other| other.record.key == record.key) {
            continue;
        }
        let whereabouts = registry.locate(&record);
        let is_listed = known.iter().any(|other| other.root().is_some() && other.whereabouts == whereabouts);
        if !is_listed {
            known.push(KnownWorktree { record, whereabouts, is_of_current_repository: false });
        }
    }
    known.sort_by(|first, second| first.path().cmp(second.path()));
    Ok(known)
}

/// Removes the records of the worktrees that were gone before `cutoff`, or with none of all that are gone. The last
/// worktree to use a build folder keeps its record, since `gc` finds the folder through that.
pub(crate) fn forget_gone(registry: Registry, cutoff: Option<Timestamp>) -> Result<()> {
    for record in registry.all()? {
        let is_last_user = |folder: &Path| {
            let newest = marker::read_all(folder).into_iter().max_by_key(|marker| marker.written);
            newest.is_some_and(|marker| marker.key() == Some(record.key))
        };
        let is_old = cutoff.is_none_or(|cutoff| record.gone_since.is_some_and(|since| since < cutoff));
        if registry.locate(&record) == Whereabouts::Gone
            && is_old
            && !record.build_folders.iter().any(|folder| is_last_user(folder))
        {
            registry.remove(record.key);
            trust::forget(record.key);
        }
    }
    Ok(())
}
