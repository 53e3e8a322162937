//! Ending a command together with everything it started.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::platform;

const GRACE: Duration = Duration::from_secs(10);
pub(crate) const RESCAN: Duration = Duration::from_millis(25);

#[derive(Debug, Clone, Copy)]
pub(super) struct Listed {
    pub(super) pid: Pid,
    pub(super) parent: Pid,
    pub(super) session: Pid,
    /// With the pid, this tells a process from a stranger who has inherited the number.
    pub(super) started: u64,
}

/// A tree that has been told to end.
pub(crate) struct EndingTree {
    members: HashMap<Pid, Listed>,
    kill_at: Instant,
}

impl EndingTree {
    /// Finds the descendants first: once a parent has died, its children cannot be traced.
    pub(crate) fn begin(root: Pid, signal: Signal) -> Self {
        let processes = platform::processes();
        let members =
            processes.iter().filter(|process| process.pid == root).map(|&process| (root, process)).collect();
        let mut tree = Self { members, kill_at: Instant::now() + GRACE };
        tree.adopt(&processes);
        tree.send(signal);
        tree
    }

    pub(crate) fn send(&self, signal: Signal) {
        // Parents first, so that none sees its child die and carries on with the next command.
        let mut members: Vec<&Listed> = self.members.values().collect();
        members.sort_by_cached_key(|&member| {
            std::iter::successors(Some(member), |member| self.members.get(&member.parent))
                .take(self.members.len())
                .count()
        });
        // A stopped process acts on a signal only once it runs.
        for signal in [signal, Signal::SIGCONT] {
            for member in &members {
                let _ = kill(member.pid, signal);
            }
        }
    }

    /// Looks again, and kills what has outstayed the grace. What starts during it is clean-up.
    pub(crate) fn is_gone(&mut self) -> bool {
        let processes = platform::processes();
        let current: HashMap<Pid, &Listed> = processes.iter().map(|process| (process.pid, process)).collect();
        self.members.retain(|pid, member| current.get(pid).is_some_and(|now| now.started == member.started));
        self.adopt(&processes);
        if Instant::now() >= self.kill_at {
            self.send(Signal::SIGKILL);
        }
        self.members.is_empty()
    }

    /// A child in a session of its own is a daemon, and is left alone with all that it starts.
    fn adopt(&mut self, processes: &[Listed]) {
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

/// Lets the parent of `pid` run again, if it was stopped.
pub(crate) fn resume_parent(pid: Pid) {
    if let Some(process) =
        platform::processes().into_iter().find(|process| process.pid == pid && process.parent.as_raw() > 1)
    {
        let _ = kill(process.parent, Signal::SIGCONT);
    }
}
