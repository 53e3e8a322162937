//! Reading what a tree of processes uses. It follows children, since listing every process costs too much.

use nix::unistd::Pid;

use crate::policy::Reading;
use crate::sys::platform;

/// A fork bomb must not keep marshal from its other work.
const MOST_PROCESSES: usize = 4096;

#[derive(Default)]
pub(crate) struct TreeReading {
    pub(crate) whole: Reading,
    /// Of the branches that were to be told apart, if any was found.
    pub(crate) branch_bytes: Option<u64>,
}

/// The first of `roots` is the command. A process in another session than that is a daemon, and is left out.
pub(crate) fn read(roots: Vec<Pid>, branches: &[Pid]) -> TreeReading {
    let mut left: Vec<(Pid, bool)> = roots.into_iter().rev().map(|pid| (pid, false)).collect();
    let (mut total, mut session) = (TreeReading::default(), None);
    for _ in 0..MOST_PROCESSES {
        let Some((pid, is_under_branch)) = left.pop() else { break };
        let in_session =
            platform::usage(pid).filter(|one| *session.get_or_insert(one.session) == one.session);
        let Some(one) = in_session else { continue };
        let is_in_branch = is_under_branch || branches.contains(&pid);
        total.whole.cpu += one.cpu;
        total.whole.bytes += one.bytes;
        total.whole.is_runnable |= one.is_runnable;
        if is_in_branch {
            *total.branch_bytes.get_or_insert(0) += one.bytes;
        }
        left.extend(one.children.into_iter().map(|child| (child, is_in_branch)));
    }
    total
}
