//! What the kernel says about a process, in a form that is the same on every system.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::Pid;

/// The tickets of the runs that a command is inside, nearest first.
pub(crate) const ANCESTORS_VARIABLE: &str = "MARSHAL_TICKETS";

/// Cargo sets it for each compiler, and not for a build script or a program.
pub(crate) const CRATE_VARIABLE: &str = "CARGO_CRATE_NAME";
/// Cargo sets it for each build script, and not for a compiler or a program.
pub(crate) const SCRIPT_VARIABLE: &str = "CARGO_CFG_TARGET_ARCH";

/// A process, as the kernel lists it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ProcessInfo {
    pub(crate) pid: Pid,
    pub(crate) parent: Pid,
    pub(crate) group: Pid,
    pub(crate) session: Pid,
    pub(crate) state: ProcessState,
    pub(crate) ignores_interrupt: bool,
    /// The process catches SIGWINCH, as a pager or an editor does.
    pub(crate) follows_window_size: bool,
    /// The start time, which tells a process from a later one that has the same pid.
    pub(crate) started: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProcessState {
    Running,
    Stopped,
    /// The process is a zombie, which waits to be reaped.
    Ended,
}

/// What one process uses.
pub(crate) struct ProcessUsage {
    /// This includes the CPU time of the children that it has waited for.
    pub(crate) cpu: Duration,
    pub(crate) bytes: u64,
    /// Whether the process has run no program of its own since it was forked.
    pub(crate) is_fork: bool,
    pub(crate) is_runnable: bool,
    /// This is empty unless `platform::lists_children` is true.
    pub(crate) children: Vec<Pid>,
}

/// What a view of the whole machine needs to know about one process.
#[derive(Clone)]
pub(crate) struct ProcessLoad {
    pub(crate) parent: Pid,
    /// The start time, which tells a process from a later one that has the same pid.
    pub(crate) started: u64,
    pub(crate) name: String,
    pub(crate) own_cpu: Duration,
    /// The CPU time of the children that it has waited for.
    pub(crate) children_cpu: Duration,
}

/// How the time of all the machine's CPUs has been spent since boot, in ticks of any length.
#[derive(Clone, Copy)]
pub(crate) struct CpuTicks {
    pub(crate) busy: u64,
    pub(crate) idle: u64,
    pub(crate) cpus: u32,
}

/// A program or a library that a process has loaded.
pub(crate) struct LoadedFile {
    pub(crate) path: PathBuf,
    pub(crate) inode: u64,
}

/// What a process was given at its last exec: `NAME=value` entries, each ending in a NUL.
#[derive(Default)]
pub(crate) struct Environment(pub(super) Vec<u8>);

impl ProcessInfo {
    /// Whether this process started later. The clock is coarse, so within one tick the higher pid counts as
    /// later.
    pub(crate) fn is_younger_than(&self, other: &Self) -> bool {
        (self.started, self.pid) > (other.started, other.pid)
    }
}

impl Environment {
    /// Whether no variable can be seen. The kernel may hide them, or the process may have been given none.
    pub(crate) fn is_blank(&self) -> bool {
        !self.0.contains(&b'=')
    }

    pub(crate) fn get(&self, name: &str) -> Option<&OsStr> {
        let mut entries = self.0.split(|&byte| byte == 0);
        entries
            .find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
            .map(OsStr::from_bytes)
    }
}

/// Splits a list of words that each end in a NUL.
pub(super) fn words(bytes: &[u8]) -> Vec<OsString> {
    let words = bytes.strip_suffix(&[0]).into_iter().flat_map(|all| all.split(|&byte| byte == 0));
    words.map(|word| OsStr::from_bytes(word).to_owned()).collect()
}
