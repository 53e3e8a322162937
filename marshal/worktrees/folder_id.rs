//! What identifies a folder after it has been renamed, at another mount, and after a reboot.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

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

    /// Ignores the birth time, which an overlay file system changes when a container first writes to a folder of
    /// its image.
    pub(super) fn has_inode_of(self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|found| found.ino() == self.inode)
    }
}
