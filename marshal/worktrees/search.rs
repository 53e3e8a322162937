//! Looks for a folder that has been moved with a plain `mv`, which leaves no trace of where it went.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::folder_id::FolderId;

/// How many folders are listed below each folder above the old place.
const MAX_LISTED: usize = 2000;
/// These are large, and nobody moves a worktree into them.
const SKIPPED: [&str; 3] = [".git", "node_modules", "target"];

/// Searches below each of the folders `above` the old place, nearest first.
pub(super) fn find<'a>(wanted: FolderId, mut above: impl Iterator<Item = &'a Path>) -> Option<PathBuf> {
    let mut listed = HashSet::new();
    above.find_map(|start| find_below(wanted, start, &mut listed))
}

/// Searches breadth first. A rename cannot leave its file system, so neither does the search.
fn find_below(wanted: FolderId, start: &Path, listed: &mut HashSet<PathBuf>) -> Option<PathBuf> {
    let device = fs::metadata(start).ok()?.dev();
    let mut to_list = VecDeque::from([start.to_owned()]);
    for _ in 0..MAX_LISTED {
        let folder = to_list.pop_front()?;
        if !fs::metadata(&folder).is_ok_and(|found| found.dev() == device) || !listed.insert(folder.clone()) {
            continue;
        }
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                continue;
            }
            if entry.ino() == wanted.inode && wanted.is_at(&entry.path()) {
                return Some(entry.path());
            }
            if !SKIPPED.iter().any(|name| entry.file_name() == *name) {
                to_list.push_back(entry.path());
            }
        }
    }
    None
}
