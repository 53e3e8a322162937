//! The files by which a build folder outside a workspace names the worktrees that build into it.
//!
//! A worktree's record lists such folders, but sandboxed code can write any path there. It can write a marker only
//! into a folder that it could also empty itself. So `gc` believes the markers, and uses the record to find them.

use std::fs;
use std::io;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::folder_id::FolderId;
use super::location::{Location, Whereabouts};
use super::registry::Worktree;
use crate::model::WorktreeKey;
use crate::sys::record::{self, Record};
use crate::sys::{StateFolder, StatePath, Survives};

pub(crate) const FOLDER: &str = ".marshal-worktrees";

#[derive(Serialize, Deserialize)]
struct StoredMarker {
    key: WorktreeKey,
    location: Location,
}

impl Record for StoredMarker {
    const VERSION: u64 = 1;
}

/// One worktree's use of a build folder.
pub(crate) struct Marker {
    /// This is `None` if the file cannot be read.
    stored: Option<StoredMarker>,
    /// When the worktree's last build there had ended.
    pub(crate) written: Timestamp,
}

impl Marker {
    pub(crate) fn key(&self) -> Option<WorktreeKey> {
        Some(self.stored.as_ref()?.key)
    }

    /// Returns `false` if the folder was there before the worktree was.
    pub(crate) fn may_have_made(&self, build_folder: &Path) -> bool {
        let Some(stored) = &self.stored else { return false };
        fs::metadata(build_folder).is_ok_and(|found| FolderId::of(&found).born >= stored.location.id.born)
    }

    pub(crate) fn is_of_gone_worktree(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.location.whereabouts() == Whereabouts::Gone)
    }
}

/// Marks the folder as one that `worktree` has just built into. It does not make the folder, because cargo excludes
/// one from backups only if it has made that itself.
pub(crate) fn write(build_folder: &Path, worktree: &Worktree) -> io::Result<()> {
    fs::metadata(build_folder)?;
    let marker = StoredMarker { key: worktree.key, location: worktree.location.clone() };
    let path = StatePath::trusted(build_folder).join(FOLDER).join(format!("{}.json", worktree.key));
    record::replace(&path, &marker, Survives::Crash)
}

pub(crate) fn read_all(build_folder: &Path) -> Vec<Marker> {
    let Ok(folder) = StateFolder::at(build_folder) else { return Vec::new() };
    let markers = folder.root().join(FOLDER);
    let read = |path: StatePath| {
        Some(Marker { stored: record::read(&folder, &path).ok().flatten(), written: path.modified()? })
    };
    let names = markers.names().unwrap_or_default();
    let files = names.iter().filter(|name| name.as_encoded_bytes().ends_with(b".json"));
    files.filter_map(|name| read(markers.join(name))).collect()
}
