//! Ending a command together with everything it started.

use std::collections::HashMap;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::sys::process_info::ProcessInfo;
use crate::sys::{Moment, platform};

pub(crate) const GRACE: Duration = Duration::from_secs(10);
pub(crate) const RESCAN: Duration = Duration::from_millis(25);

/// A tree that has been told to end.
pub(crate) struct EndingTree {
    members: HashMap<Pid, ProcessInfo>,
    kill_at: Moment,
}

impl EndingTree {
    /// Finds the descendants first: once a parent has died, its children cannot be traced.
    pub(crate) fn begin(root: Pid, signal: Signal) -> Self {
        let processes = platform::processes();
        let members =
            processes.iter().filter(|process| process.pid == root).map(|&process| (root, process)).collect();
        let mut tree = Self { members, kill_at: Moment::now() + GRACE };
        tree.adopt(&processes);
        tree.send(signal);
        tree
    }

    pub(crate) fn send(&self, signal: Signal) {
        let mut members: Vec<(Pid, Vec<Pid>)> =
            self.members.values().map(|member| (member.pid, self.ancestors_of(member))).collect();
        // Parents first, so that none sees its child die and carries on with the next command.
        members.sort_by_key(|(_, ancestors)| ancestors.len());
        // A nested marshal passes the signal on, and a second one would cut a clean-up short.
        if signal != Signal::SIGKILL {
            let marshals: Vec<Pid> = self.members.keys().copied().filter(|&pid| is_marshal(pid)).collect();
            members.retain(|(_, ancestors)| !ancestors.iter().any(|pid| marshals.contains(pid)));
        }
        // A stopped process acts on a signal only once it runs.
        for signal in [signal, Signal::SIGCONT] {
            for (pid, _) in &members {
                let _ = kill(*pid, signal);
            }
        }
    }

    /// Looks again, and kills what is left after the grace period. What starts during it is clean-up.
    pub(crate) fn is_gone(&mut self) -> bool {
        let processes = platform::processes();
        let current: HashMap<Pid, &ProcessInfo> =
            processes.iter().map(|process| (process.pid, process)).collect();
        self.members.retain(|pid, member| current.get(pid).is_some_and(|now| now.started == member.started));
        self.adopt(&processes);
        if Moment::now() >= self.kill_at {
            self.send(Signal::SIGKILL);
        }
        self.members.is_empty()
    }

    fn ancestors_of(&self, member: &ProcessInfo) -> Vec<Pid> {
        let parent = |child: &&ProcessInfo| self.members.get(&child.parent);
        // A reused pid could make the chain a loop.
        let chain = std::iter::successors(parent(&member), parent).take(self.members.len());
        chain.map(|ancestor| ancestor.pid).collect()
    }

    /// A child in a session of its own is a daemon, and is left alone with all that it starts.
    fn adopt(&mut self, processes: &[ProcessInfo]) {
        loop {
            let known = self.members.len();
            for process in processes {
                if self.members.get(&process.parent).is_some_and(|parent| parent.session == process.session) {
                    self.members.insert(process.pid, *process);
                }
            }
            if self.members.len() == known {
                return;
            }
        }
    }
}

fn is_marshal(pid: Pid) -> bool {
    platform::executable(pid).is_some_and(|file| file.ends_with("cargo-marshal"))
}

/// Whether something that Ctrl-C reached has outlived its parent, as a test outlives cargo.
///
/// Its ancestry is lost, but it is still in this process group, under a parent from another session.
pub(crate) fn has_interrupted_orphans() -> bool {
    let processes = platform::processes();
    let find = |pid: Pid| processes.iter().find(|process| process.pid == pid);
    let Some(own) = find(Pid::this()) else { return false };
    let is_orphan = |process: &ProcessInfo| {
        process.pid != process.session
            && find(process.parent).is_none_or(|parent| parent.session != process.session)
    };
    let mut younger =
        processes.iter().filter(|process| process.started >= own.started && process.pid != own.pid);
    younger.any(|process| process.group == own.group && !process.ignores_interrupt && is_orphan(process))
}

/// Lets the parent of `pid` run again, if it was stopped.
pub(crate) fn resume_parent(pid: Pid) {
    if let Some(process) =
        platform::processes().into_iter().find(|process| process.pid == pid && process.parent.as_raw() > 1)
    {
        let _ = kill(process.parent, Signal::SIGCONT);
    }
}
