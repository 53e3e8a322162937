//! Finding a process in Linux's `/proc`.
//!
//! A sandbox may give its commands a PID namespace of their own and leave them the `/proc` of an outer
//! one, where each process has another number.

use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nix::libc;
use nix::unistd::Pid;

/// The kernel gives the first PID namespace this number on every machine.
const FIRST_NAMESPACE: u64 = 0xEFFF_FFFC;

/// The id of this process's PID namespace, or `None` in the machine's own.
pub(super) fn own_namespace() -> Option<u64> {
    static NAMESPACE: OnceLock<Option<u64>> = OnceLock::new();
    let read = || {
        fs::read_link("/proc/self/ns/pid")
            .ok()?
            .to_str()?
            .trim_matches(|character: char| !character.is_ascii_digit())
            .parse()
            .ok()
    };
    NAMESPACE.get_or_init(read).filter(|&number| number != FIRST_NAMESPACE)
}

/// Whether `/proc` belongs to an outer namespace, and so has other pids than this process's system calls.
pub(super) fn is_foreign() -> bool {
    namespace_depth() > 0
}

/// The folder of a process in `/proc`.
pub(super) fn of(pid: Pid) -> Option<PathBuf> {
    Some(format!("/proc/{}", listed_as(pid)?).into())
}

/// The number under which `/proc` lists a process.
fn listed_as(pid: Pid) -> Option<i32> {
    if !is_foreign() {
        return Some(pid.as_raw());
    }
    // SAFETY: the call takes two integers.
    let opened = unsafe { libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0) };
    // SAFETY: the call has just made this descriptor, and nothing else owns it.
    let handle = unsafe { OwnedFd::from_raw_fd(i32::try_from(opened).ok().filter(|&opened| opened >= 0)?) };
    pids_by_namespace(format!("/proc/self/fdinfo/{}", handle.as_raw_fd()).as_ref()).first().copied()
}

/// Converts a number from `/proc` to a pid. Returns `None` for a process outside this one's namespace.
pub(super) fn pid_of(listed: i32) -> Option<Pid> {
    if !is_foreign() {
        return Some(Pid::from_raw(listed));
    }
    let pid =
        Pid::from_raw(*pids_by_namespace(format!("/proc/{listed}/status").as_ref()).get(namespace_depth())?);
    // A sibling namespace uses the same numbers, so the pid is checked by converting it back.
    (listed_as(pid) == Some(listed)).then_some(pid)
}

fn namespace_depth() -> usize {
    static LEVELS: OnceLock<usize> = OnceLock::new();
    let count = || pids_by_namespace("/proc/self/status".as_ref()).len().saturating_sub(1);
    *LEVELS.get_or_init(|| own_namespace().map_or(0, |_| count()))
}

/// A process's number in the namespace of `/proc`, and then in each one below.
fn pids_by_namespace(file: &Path) -> Vec<i32> {
    let bytes = fs::read(file).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let listed = text.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
    listed.split_whitespace().filter_map(|number| number.parse().ok()).collect()
}
