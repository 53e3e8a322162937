//! Reading the CPU time and memory that a process tree uses. This walks down from the roots, since listing
//! every process on the machine costs too much.

use std::os::unix::process::ExitStatusExt;

use nix::libc;
use nix::unistd::Pid;

use super::child::Exit;
use super::children::ChildLookup;
use super::shared_pages::{Resident, SharedPages};
use crate::policy::{Failure, Meter, Reading};
use crate::sys::platform;

/// A fork bomb must not keep marshal from its other work.
const MAX_PROCESSES: usize = 4096;

#[derive(Default)]
pub(crate) struct TreeReading {
    pub(crate) whole: Reading,
    /// The compilers that were found in the tree, and the memory that they use with their children.
    pub(crate) compilers: Vec<Pid>,
    pub(crate) compilers_bytes: u64,
}

/// A process that has yet to be read.
struct ToVisit {
    pid: Pid,
    is_under_compiler: bool,
    parent_bytes: u64,
}

pub(crate) fn read(roots: Vec<Pid>, compilers: &[Pid], shared_pages: &mut SharedPages) -> TreeReading {
    let mut to_visit: Vec<ToVisit> =
        roots.into_iter().map(|pid| ToVisit { pid, is_under_compiler: false, parent_bytes: 0 }).collect();
    let mut total = TreeReading::default();
    let lookup = ChildLookup::new();
    let mut beside_compilers = Vec::new();
    for _ in 0..MAX_PROCESSES {
        let Some(ToVisit { pid, is_under_compiler, parent_bytes }) = to_visit.pop() else { break };
        let Some(usage) = lookup.usage(pid) else { continue };
        let is_compiler = compilers.contains(&pid);
        if is_compiler {
            total.compilers.push(pid);
        }
        let is_under_compiler = is_compiler || is_under_compiler;
        // Between `vfork` and `exec`, a child has its parent's very memory, and the kernel lists it for both.
        let bytes = if usage.is_fork && usage.bytes == parent_bytes { 0 } else { usage.bytes };
        if is_under_compiler {
            total.compilers_bytes += bytes;
        } else {
            beside_compilers.push(Resident { pid, bytes, is_fork: usage.is_fork });
        }
        total.whole.cpu += usage.cpu;
        total.whole.is_runnable |= usage.is_runnable;
        let child = |pid| ToVisit { pid, is_under_compiler, parent_bytes: usage.bytes };
        to_visit.extend(usage.children.iter().copied().map(child));
    }
    total.whole.bytes = total.compilers_bytes + shared_pages.total(&beside_compilers);
    total.whole.is_compiling = !total.compilers.is_empty();
    total.whole.memory_kills = platform::memory_kills();
    total
}

/// Gives the meter the exit of its tree's command, and says whether the command failed for lack of memory.
pub(crate) fn note_exit(meter: &mut Meter, exit: Exit, capacity: Option<u64>) -> bool {
    meter.peak_bytes = meter.peak_bytes.max(exit.largest_bytes);
    !exit.status.success()
        && meter.ran_out_of_memory(Failure {
            by_sigkill: exit.status.signal() == Some(libc::SIGKILL),
            memory_kills: platform::memory_kills(),
            available_bytes: capacity.into_iter().chain(platform::free_memory()).min(),
        })
}
