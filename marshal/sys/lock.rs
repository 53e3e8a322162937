//! The kernel's two kinds of file lock: `flock`, and record locks.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use super::{Backoff, StateEntry, StateError, StateFolder, StatePath, fail_point};

/// How long a caller that cannot come back later waits for a lock.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// The bytes that a record lock covers.
#[derive(Clone, Copy)]
pub(crate) enum FilePart {
    Whole,
    FirstByte,
    AfterFirstByte,
}

/// An exclusive `flock` on a file of the state folder. Ctrl-Z is held back until it is dropped, since a
/// stopped holder would block everyone.
pub(crate) struct Lock {
    file: File,
    signals_before: SigSet,
}

impl Lock {
    pub(crate) fn take(
        folder: &StateFolder,
        path: &StatePath,
        timeout: Duration,
    ) -> Result<Self, StateError> {
        let file = path.open_or_create().map_err(|cause| folder.error(cause))?;
        let stops = SigSet::from_iter([Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU]);
        let signals_before =
            stops.thread_swap_mask(SigmaskHow::SIG_BLOCK).map_err(|cause| folder.error(cause))?;
        let lock = Self { file, signals_before };

        // A blocking flock cannot time out without a signal handler, which a library must not install.
        let mut retry = Backoff::gentle(Duration::from_micros(30), Duration::from_millis(20)).within(timeout);
        while !fail_point::is_set("no-lock") {
            match lock.file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(cause)) => return Err(folder.error(cause)),
                Err(TryLockError::WouldBlock) if retry.sleep() => {}
                Err(TryLockError::WouldBlock) => return Err(StateError::LockStuck(path.shown().into())),
            }
        }
        // Only a record lock says whose it is. Reading `/proc/locks` would stall every lock on the machine.
        let _ = record_lock(&lock.file, libc::F_SETLK, libc::F_RDLCK as _);
        Ok(lock)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.file.unlock();
        let _ = self.signals_before.thread_set_mask();
    }
}

/// Whether each `Lock` that other runs depend on can be had within `timeout`.
pub(crate) fn all_can_be_taken(folder: &StateFolder, timeout: Duration) -> bool {
    use StateEntry::{CpuLoans, Pacing, PlacesLock, QueueLock, SharingLock, TargetsLock, WorktreesLock};

    let at_top =
        [QueueLock, SharingLock, TargetsLock, PlacesLock, WorktreesLock].map(|entry| folder.join(entry));
    let in_folders = [CpuLoans, Pacing].map(|entry| folder.join(entry).join("lock"));
    let is_stuck = |path: &StatePath| {
        path.exists() && matches!(Lock::take(folder, path, timeout), Err(StateError::LockStuck(_)))
    };
    !at_top.iter().chain(&in_folders).any(is_stuck)
}

/// The process that holds the `Lock` at `path`. This is not known where the two kinds of lock exclude each
/// other, as on macOS.
pub(crate) fn holder_of(path: &Path) -> Option<u32> {
    let path = StatePath::trusted(path.parent()?).join(path.file_name()?);
    record_lock_owner(&path.open().ok()?).ok()??.try_into().ok()
}

/// Whether another process has a `flock` on the file. The test takes a shared lock, so that two tests at
/// once do not mistake each other for the owner.
pub(crate) fn is_locked(file: &File) -> io::Result<bool> {
    match file.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Whether some process has a `flock` on the file or folder at `path`.
pub(crate) fn has_owner(path: &StatePath) -> io::Result<bool> {
    path.open_if_present()?.map_or(Ok(false), |file| is_locked(&file))
}

/// Asks who has a record lock on the file, without taking one. A pid below 1 is unknown.
pub(crate) fn record_lock_owner(file: &File) -> io::Result<Option<libc::pid_t>> {
    part_lock_owner(file, FilePart::Whole)
}

/// Asks the same about a part of the file.
pub(crate) fn part_lock_owner(file: &File, part: FilePart) -> io::Result<Option<libc::pid_t>> {
    let found = part_lock(file, part, libc::F_OFD_GETLK, libc::F_WRLCK as _)?;
    Ok((found.l_type != libc::F_UNLCK as libc::c_short).then_some(found.l_pid))
}

/// One `fcntl` lock call on the whole file. It allocates nothing, so it may follow a fork.
pub(crate) fn record_lock(file: &File, call: libc::c_int, kind: libc::c_short) -> nix::Result<libc::flock> {
    part_lock(file, FilePart::Whole, call, kind)
}

/// The same call on a part of the file.
pub(crate) fn part_lock(
    file: &File,
    part: FilePart,
    call: libc::c_int,
    kind: libc::c_short,
) -> nix::Result<libc::flock> {
    // A length of 0 reaches to the end of the file.
    let (l_start, l_len) = match part {
        FilePart::Whole => (0, 0),
        FilePart::FirstByte => (0, 1),
        FilePart::AfterFirstByte => (1, 0),
    };
    let mut lock = libc::flock { l_type: kind, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
    // SAFETY: the descriptor is open, and every lock call takes a pointer to one `flock`.
    Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), call, &raw mut lock) })?;
    Ok(lock)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_lock_names_its_holder() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = StateFolder::at(temporary.path()).unwrap();
        let lock = Lock::take(&folder, &folder.root().join("lock"), LOCK_TIMEOUT).unwrap();
        assert_eq!(holder_of(&temporary.path().join("lock")), Some(std::process::id()));
        drop(lock);
        assert_eq!(holder_of(&temporary.path().join("lock")), None);
    }
}
