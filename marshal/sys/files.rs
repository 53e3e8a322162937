//! Small helpers for disks, paths and descriptors.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use nix::libc;

/// Shells take the low descriptors for themselves, and Node closes them.
const HIGH_DESCRIPTOR: libc::c_int = 100;

/// The bytes that a user may still write to the disk that `folder` is on, or will be on once it is made.
pub(crate) fn free_disk(folder: &Path) -> Option<u64> {
    let disk = folder.ancestors().find_map(|folder| nix::sys::statvfs::statvfs(folder).ok())?;
    u64::try_from(u128::from(disk.blocks_available()) * disk.fragment_size() as u128).ok()
}

/// Marshal's folder in the user's cache, which a sandbox cannot write.
pub(crate) fn cache_folder() -> Option<PathBuf> {
    Some(etcetera::base_strategy::Xdg::new().ok()?.cache_dir().join("marshal"))
}

/// A path as people write it, with `~` for their home.
pub(crate) fn with_tilde(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    match home.and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) => Path::new("~").join(rest).components().as_path().display().to_string(),
        None => path.display().to_string(),
    }
}

/// Moves a descriptor that a command will inherit to a high number. It stays where it is if the limit on
/// descriptors is too low.
pub(crate) fn move_high(file: File) -> File {
    // SAFETY: the descriptor is open, and `F_DUPFD_CLOEXEC` takes an integer.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR) } {
        ..0 => file,
        // SAFETY: the call has just made this descriptor, and nothing else owns it.
        high => unsafe { OwnedFd::from_raw_fd(high) }.into(),
    }
}
