//! Tells which runs nobody is waiting for any more.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::{Pid, getppid};
use serde::Serialize;

use super::location::Whereabouts;
use super::registry::{Registry, Worktree};
use crate::model::{Ticket, TicketId};
use crate::queue::Queue;
use crate::sys::platform;
use crate::sys::process_info::ProcessState;

const SHELLS: [&str; 6] = ["bash", "dash", "fish", "ksh", "sh", "zsh"];
/// These stay between a command and its caller until the command ends.
const WRAPPERS: [&str; 2] = ["time", "timeout"];
/// Nobody nests shells deeper than this by hand.
const MAX_CALLERS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum OrphanCause {
    WorktreeGone,
    CallerDied,
}

/// Returns this process and then its parents, up to its real caller.
///
/// An agent starts a command through `sh -c`, and that shell lives on when the agent is killed. So it is the
/// shell's parent that counts.
pub(crate) fn callers() -> Vec<u32> {
    let shells_parent =
        |&pid: &Pid| if only_runs_a_command(pid) { Some(platform::process(pid)?.parent) } else { None };
    let parents = std::iter::successors(Some(getppid()), shells_parent).take(MAX_CALLERS);
    std::iter::once(Pid::this()).chain(parents).map(|pid| pid.as_raw().cast_unsigned()).collect()
}

fn only_runs_a_command(pid: Pid) -> bool {
    let words = platform::arguments(pid);
    let Some((program, args)) = words.split_first() else { return false };
    let is_one_of = |names: &[&str]| names.iter().any(|name| Path::new(program).ends_with(name));
    is_one_of(&WRAPPERS) || (is_one_of(&SHELLS) && has_command_flag(args))
}

fn has_command_flag(shell_args: &[OsString]) -> bool {
    let mut args = shell_args.iter();
    while let Some(letters) = args.next().and_then(|arg| arg.to_str()?.strip_prefix(['-', '+'])) {
        if letters.starts_with('-') {
            continue;
        }
        if letters.contains('c') {
            return true;
        }
        // An option such as `-o pipefail` has a value.
        if letters.contains(['o', 'O']) {
            args.next();
        }
    }
    false
}

/// Whether one of the processes that `callers` returned has died. Its child then has another parent.
pub(crate) fn has_lost_caller(callers: &[u32]) -> bool {
    let pids = callers.iter().map(|pid| Pid::from_raw(pid.cast_signed()));
    pids.clone().zip(pids.skip(1)).any(|(child, parent)| match platform::process(child) {
        Some(process) => process.parent != parent || process.state == ProcessState::Ended,
        // The system may hide another user's processes.
        None => kill(child, None) == Err(Errno::ESRCH),
    })
}

/// Whether the worktree in which these `processes` were started is gone.
pub(crate) fn has_lost_worktree(queue: &Queue, worktree: &Worktree, processes: &[Pid]) -> bool {
    if worktree.is_in_place() {
        return false;
    }
    let mut working_folders = processes.iter().filter_map(|&pid| platform::folder_of(pid));
    let found = working_folders.find_map(|folder| worktree.location.find_around(&folder));
    found.unwrap_or_else(|| Registry(queue).locate(worktree)) == Whereabouts::Gone
}

/// Returns those of this machine's `tickets` whose runs are orphans.
pub(crate) fn among(queue: &Queue, tickets: &[&Ticket]) -> BTreeMap<TicketId, OrphanCause> {
    // A clean-up must be left to finish, and so must the step whose slot it runs in.
    let clean_ups = tickets.iter().filter(|ticket| ticket.owner.is_clean_up);
    let cleaning_up: Vec<TicketId> =
        clean_ups.flat_map(|ticket| ticket.shape.ancestors.iter().copied().chain([ticket.id()])).collect();
    let others = tickets.iter().filter(|ticket| !cleaning_up.contains(&ticket.id()));
    others.filter_map(|ticket| Some((ticket.id(), cause(queue, ticket)?))).collect()
}

fn cause(queue: &Queue, ticket: &Ticket) -> Option<OrphanCause> {
    let owner = &ticket.owner;
    let is_visible = owner.pid_namespace == platform::pid_namespace();
    if let Some(worktree) = owner.worktree_key.and_then(|key| Registry(queue).get(key).ok()?) {
        let marshal = is_visible.then_some(owner.pid.cast_signed());
        let command = queue.command_pid(ticket.id()).ok().flatten();
        let processes: Vec<Pid> = marshal.into_iter().chain(command).map(Pid::from_raw).collect();
        if has_lost_worktree(queue, &worktree, &processes) {
            return Some(OrphanCause::WorktreeGone);
        }
    }
    (is_visible && has_lost_caller(&owner.callers)).then_some(OrphanCause::CallerDied)
}
