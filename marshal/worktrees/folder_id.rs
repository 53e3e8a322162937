//! What identifies a folder after it has been renamed, at another mount, and after a reboot.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::sys::platform;

/// The device is left out, because its number can change at each boot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FolderId {
    pub(super) inode: u64,
    /// The birth time in nanoseconds, which tells the folder from a later one with the same inode. Some file
    /// systems keep none.
    pub(super) born: Option<u64>,
}

impl FolderId {
    pub(super) fn of(folder: &Metadata) -> Self {
        let born = folder.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self { inode: folder.ino(), born: born.and_then(|time| time.as_nanos().try_into().ok()) }
    }

    pub(super) fn is_at(self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|found| Self::of(&found) == self)
    }

    /// Ignores the birth time on an overlay file system, which changes it when a container first writes to a folder
    /// of its image.
    pub(super) fn may_be_at(self, path: &Path) -> bool {
        let Ok(found) = fs::metadata(path).map(|found| Self::of(&found)) else { return false };
        found.inode == self.inode && (found.born == self.born || platform::is_on_overlay(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_folder_with_the_same_inode_is_another_folder() {
        let folder = tempfile::tempdir().unwrap();
        let id = FolderId::of(&fs::metadata(&folder).unwrap());
        assert!(id.may_be_at(folder.path()));
        let earlier = FolderId { born: Some(1), ..id };
        assert_eq!(earlier.may_be_at(folder.path()), platform::is_on_overlay(folder.path()));
    }
}
