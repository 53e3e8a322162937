//! Making, opening and naming files.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, lchown};
use std::path::Path;

use nix::libc;

/// Shells take the low descriptors for themselves, and Node closes them.
const HIGH_DESCRIPTOR: libc::c_int = 100;

/// Options for reading and writing a file that only its owner may see.
pub(crate) fn private() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).mode(0o600);
    options
}

pub(crate) fn make_private_folder(path: &Path) -> io::Result<()> {
    making_parent(path, |path| match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
        made => made,
    })
}

/// Makes something at `path`, and its folder only if that proves missing: the usual case costs one call.
pub(crate) fn making_parent<T>(path: &Path, make: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    let made = match (make(path), path.parent().filter(|parent| !parent.as_os_str().is_empty())) {
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
            make_private_folder(parent)?;
            make(path)
        }
        (made, _) => made,
    };
    made.inspect(|_| give_to_folders_owner(path))
}

/// Opens a private file, and makes it if it is missing.
pub(crate) fn open_or_create(path: &Path) -> io::Result<File> {
    making_parent(path, |path| private().create(true).open(path))
}

/// What root makes in a user's folder, through sudo or from a container, must stay usable by that user.
pub(super) fn give_to_folders_owner(path: &Path) {
    if nix::unistd::geteuid().is_root()
        && let Some(folder) = path.parent().and_then(|parent| fs::metadata(parent).ok())
        && folder.uid() != 0
        // With a second link it may be some other file of root's.
        && path.symlink_metadata().is_ok_and(|made| made.uid() == 0 && (made.is_dir() || made.nlink() == 1))
    {
        let _ = lchown(path, Some(folder.uid()), Some(folder.gid()));
    }
}

/// Opens it for reading, and does not block if it is a FIFO.
pub(crate) fn open_if_present(path: &Path) -> io::Result<Option<File>> {
    match File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

/// What a user may still write to the disk that `folder` is on, or will be on once it is made.
pub(crate) fn free_disk(folder: &Path) -> Option<u64> {
    let disk = folder.ancestors().find_map(|folder| nix::sys::statvfs::statvfs(folder).ok())?;
    u64::try_from(u128::from(disk.blocks_available()) * disk.fragment_size() as u128).ok()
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

/// For a descriptor that a command inherits. It stays as it is if the limit on descriptors is too low.
pub(crate) fn move_high(file: File) -> File {
    // SAFETY: the descriptor is open, and `F_DUPFD_CLOEXEC` takes an integer.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR) } {
        ..0 => file,
        // SAFETY: the call has just made this descriptor, and nothing else owns it.
        high => unsafe { OwnedFd::from_raw_fd(high) }.into(),
    }
}
