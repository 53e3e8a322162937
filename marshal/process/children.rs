//! Finds the children of processes, also on a kernel that does not list them.

use std::collections::HashMap;

use nix::unistd::Pid;

use crate::sys::platform;
use crate::sys::process_info::ProcessUsage;

/// Where the children of a process are looked up. Make a new one for each walk of a tree.
pub(crate) enum ChildLookup {
    /// The kernel lists the children of each process.
    Kernel,
    /// The children of each parent, from one scan of every process on the machine.
    Scanned(HashMap<Pid, Vec<Pid>>),
}

impl ChildLookup {
    pub(crate) fn new() -> Self {
        if platform::lists_children() {
            return Self::Kernel;
        }
        let mut by_parent: HashMap<Pid, Vec<Pid>> = HashMap::new();
        for process in platform::pids().filter_map(platform::process) {
            by_parent.entry(process.parent).or_default().push(process.pid);
        }
        Self::Scanned(by_parent)
    }

    pub(crate) fn children_of(&self, parent: Pid) -> Vec<Pid> {
        match self {
            Self::Kernel => platform::children(parent),
            Self::Scanned(by_parent) => by_parent.get(&parent).cloned().unwrap_or_default(),
        }
    }

    /// Works like `platform::usage`, but gives the children on every kernel.
    pub(super) fn usage(&self, pid: Pid) -> Option<ProcessUsage> {
        let usage = platform::usage(pid)?;
        Some(match self {
            Self::Kernel => usage,
            Self::Scanned(_) => ProcessUsage { children: self.children_of(pid), ..usage },
        })
    }
}
