//! Puts into words why a step waits, why it is out of date, and how it ended.

use super::identity;
use super::shell::Tone;
use super::text::{self, shortened};
use crate::model::{Ending, FaultKind, FileChange, FileRole, Outcome, Party, Problem, Staleness, WaitReason};
use crate::sys::files::with_tilde;

pub(crate) const UPGRADE: &str = "a newer cargo marshal wrote this; upgrade to read it";
const MAX_NAMED: usize = 3;
const MAX_LABEL_WIDTH: usize = 60;

/// Says why a waiter is not admitted.
pub(crate) fn sentence(blocked: &WaitReason) -> String {
    match blocked {
        WaitReason::AwaitingCrates { crates, builders } => {
            format!(
                "waiting to reuse {} that {} is compiling",
                text::counted(*crates, "crate"),
                parties(builders)
            )
        }
        WaitReason::NoMemory { wanted_bytes, free_bytes, holders } => {
            let wants = if *wanted_bytes == 0 {
                "there is no memory to spare".to_owned()
            } else {
                format!(
                    "it needs {} of memory, and {} is left",
                    text::size(*wanted_bytes),
                    text::size(*free_bytes)
                )
            };
            if holders.is_empty() { wants } else { format!("{wants} beside {}", parties(holders)) }
        }
        WaitReason::Full { resource, holders } if holders.is_empty() => format!("`{resource}` is full"),
        WaitReason::Full { resource, holders } => format!("`{resource}` is held by {}", parties(holders)),
        WaitReason::Held { resource, by } => format!("`{resource}` is held by {}", party(by)),
        WaitReason::LockStuck { pid: None, .. } => "a stopped process has the queue's lock".to_owned(),
        WaitReason::LockStuck { pid: Some(pid), .. } => {
            format!("pid {pid} has the queue's lock, and is stopped or stuck")
        }
        WaitReason::ServerDown { resource, server, cause } => {
            format!("`{resource}` is on the team's server {server}, which does not answer: {cause}")
        }
        WaitReason::LowFreeSpace { resource, description, .. } => {
            format!("`{resource}` is closed: {description}")
        }
        WaitReason::Closed { resource, until, reason } => {
            let until = until.map(|until| format!(" until {}", text::upcoming(until))).unwrap_or_default();
            let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            format!("`{resource}` is closed{until}{reason}")
        }
        WaitReason::BudgetExhausted { resource, resets } => {
            format!(
                "the budget of `{resource}` has too little left until it resets at {}",
                text::upcoming(*resets)
            )
        }
        WaitReason::Behind { resource, by } => {
            format!("`{resource}` is reserved for an earlier run, {}", party(by))
        }
        WaitReason::Cycle { resource, by, inside } if by.id == inside.id => {
            format!("`{resource}` is held by {}, which is itself waiting for this run", party(by))
        }
        WaitReason::Cycle { resource, by, inside } => format!(
            "`{resource}` is held by {}, which waits in a cycle for {}, the run that this one is inside",
            party(by),
            party(inside)
        ),
        WaitReason::Unknown { resource } => {
            format!("`{resource}` is not available, for a reason unknown to this release")
        }
    }
}

/// Says why none of a running step's compilers can start.
pub(crate) fn held_back(blocked: &WaitReason) -> String {
    match blocked.holders() {
        _ if matches!(blocked, WaitReason::AwaitingCrates { .. }) => sentence(blocked),
        _ if blocked.is_about_free_space() => format!("its next compiler waits: {}", sentence(blocked)),
        [] => "its compilers wait for a CPU".to_owned(),
        others => format!("its compilers wait for a CPU behind {}", parties(others)),
    }
}

/// Says in a few words what a run waits for, as a row of a table needs.
pub(crate) fn waiting_for(blocked: &WaitReason) -> String {
    format!("waiting {}", purpose_of_wait(blocked))
}

/// Returns the words that follow "waiting" or "waited", such as "for db to open".
pub(crate) fn purpose_of_wait(blocked: &WaitReason) -> String {
    let resource = blocked.resource();
    match blocked {
        WaitReason::AwaitingCrates { crates, .. } => format!("to reuse {}", text::counted(*crates, "crate")),
        WaitReason::NoMemory { .. } => "for memory".to_owned(),
        WaitReason::Closed { .. } => format!("for {resource} to open"),
        WaitReason::LowFreeSpace { .. } => "for free space".to_owned(),
        WaitReason::BudgetExhausted { .. } => format!("for {resource} to reset"),
        WaitReason::LockStuck { .. } => "for the queue's lock".to_owned(),
        WaitReason::ServerDown { .. } => "for the team's server".to_owned(),
        WaitReason::Full { .. }
        | WaitReason::Held { .. }
        | WaitReason::Behind { .. }
        | WaitReason::Cycle { .. }
        | WaitReason::Unknown { .. } => format!("for {resource}"),
    }
}

/// Says why a step is not up to date.
pub(crate) fn staleness(cause: &Staleness) -> String {
    let key = |role: &FileRole| if *role == FileRole::Source { "sources" } else { "outputs" };
    match cause {
        Staleness::Forced => "`--force` is given".to_owned(),
        Staleness::NeverRan => "it has not yet run in this worktree".to_owned(),
        Staleness::LastRunUnproven => {
            "its last run has not passed, or its files changed while it ran".to_owned()
        }
        Staleness::Definition => "its definition changed".to_owned(),
        Staleness::Arguments => "its arguments changed".to_owned(),
        Staleness::Variable(name) => format!("the variable `{name}` changed"),
        Staleness::Tool(name) => format!("a tool that it uses changed: {name}"),
        Staleness::EarlierStep(name) => format!("`{name}` runs before it, and has no `outputs` to compare"),
        Staleness::SlotUnknown(name) => {
            format!("that depends on `{name}`, which is known only when its turn comes")
        }
        Staleness::Overlapped => "another run of it was going too".to_owned(),
        Staleness::Files(role, changes) if changes.is_empty() => format!("its {} changed", key(role)),
        Staleness::Files(role, changes) => {
            format!("its {} changed: {}", key(role), first_few(changes, file_change))
        }
        Staleness::NoMatch(glob) => format!("`{glob}` in its `sources` matches no file"),
        Staleness::Unreadable(cause) => format!("its files cannot be compared: {cause}"),
    }
}

fn file_change(change: &FileChange) -> String {
    let verb = match change {
        FileChange::Added(_) => "added",
        FileChange::Edited(_) => "edited",
        FileChange::Removed(_) => "removed",
    };
    format!("`{}` was {verb}", change.path())
}

/// Returns the error for a run that was not admitted, with what the user can do about it.
pub(crate) fn refusal(label: &str, blocked: &WaitReason) -> Problem {
    let help = match blocked {
        WaitReason::Full { .. }
        | WaitReason::NoMemory { .. }
        | WaitReason::AwaitingCrates { .. }
        | WaitReason::Held { .. }
        | WaitReason::Behind { .. } => {
            "wait longer with `--timeout`, or see who is ahead with `cargo marshal status`".to_owned()
        }
        WaitReason::LockStuck { pid, .. } => Problem::stopped_holder_help(pid.unwrap_or(0)),
        WaitReason::ServerDown { .. } => {
            "wait longer with `--timeout`, or check the server with `cargo marshal doctor`".to_owned()
        }
        WaitReason::LowFreeSpace { .. } => "free some space, or wait longer with `--timeout`".to_owned(),
        WaitReason::Closed { resource, .. } => {
            format!("wait longer with `--timeout`, or run `cargo marshal open {resource}`")
        }
        WaitReason::BudgetExhausted { .. } => {
            "to wait for the reset, give a `--timeout` that reaches it".to_owned()
        }
        WaitReason::Cycle { resource, .. } => {
            format!("let only one of the two need `{resource}`, or raise its capacity")
        }
        WaitReason::Unknown { .. } => UPGRADE.to_owned(),
    };
    Problem::new(format!(
        "`{}` did not get its turn: {}",
        shortened(label, MAX_LABEL_WIDTH),
        sentence(blocked)
    ))
    .help(help)
}

/// Returns a key that changes only when the reason is worth printing again. Ages are not part of it.
pub(super) fn waiting_key(blocked: &WaitReason) -> String {
    let parties = match blocked {
        WaitReason::Full { .. }
        | WaitReason::NoMemory { .. }
        | WaitReason::AwaitingCrates { .. }
        | WaitReason::Held { .. } => blocked.holders(),
        WaitReason::Behind { by, .. } => std::slice::from_ref(by),
        WaitReason::LowFreeSpace { resource, min_bytes, .. } => return format!("{resource} {min_bytes}"),
        WaitReason::ServerDown { server, .. } => return server.clone(),
        other => return format!("{other:?}"),
    };
    let ids: Vec<(&str, bool)> = parties.iter().map(|party| (party.id.as_str(), party.is_paused)).collect();
    format!("{} {} {ids:?}", blocked.kind(), blocked.resource())
}

/// Returns the same kind of key for compilers that are held back. The runs that have a compiler going change all the
/// time, so only the first in the order counts.
pub(super) fn held_back_key(blocked: &WaitReason) -> String {
    format!("{} {:?}", blocked.resource(), blocked.holders().first().map(|party| &party.id))
}

/// Returns the error that marshal prints for an ending. Returns `None` for an interrupt, and for a command's
/// own exit, to which marshal has nothing to add.
pub(crate) fn ending_problem(label: &str, ending: &Ending) -> Option<Problem> {
    let short = shortened(label, MAX_LABEL_WIDTH);
    if let Some(peak) = ending.killed_at_bytes {
        let what = if matches!(ending.outcome, Outcome::Signalled(_)) {
            "was"
        } else {
            "failed, since a process of it was"
        };
        let problem = Problem::new(format!(
            "`{short}` {what} killed for lack of memory, at a peak of {}",
            text::size(peak)
        ));
        return Some(
            problem.help(
                "with `build` on \"auto\" or a need of `memory = \"auto\"`, its next run gets more room",
            ),
        );
    }
    Some(match &ending.outcome {
        Outcome::Exited => Problem::new(format!("`{short}` failed: {}", ending.error_message()?)),
        Outcome::Signalled(_) if ending.is_interrupt() => return None,
        Outcome::NotAdmitted(reason) => refusal(label, reason),
        Outcome::NotStarted(message) => Problem::new(message),
        Outcome::Signalled(signal) => {
            Problem::new(format!("`{short}` was ended by {}", text::signal(*signal)))
        }
        Outcome::Cancelled => Problem::new(format!("`{short}` was cancelled")),
        Outcome::Overran => Problem::new(format!("`{short}` ran past its `max-run`, and was ended")),
        Outcome::Unknown { .. } => {
            Problem::new(format!("`{short}` ended in a way unknown to this release")).help(UPGRADE)
        }
    })
}

/// Describes an ending in a word or two.
pub(crate) fn short_result(ending: &Ending) -> (Tone, String) {
    match ending.outcome {
        Outcome::Exited if ending.is_success() => (Tone::Good, "ok".to_owned()),
        _ if ending.killed_at_bytes.is_some() => (Tone::Bad, "out of memory".to_owned()),
        Outcome::Exited | Outcome::Signalled(_) if ending.is_interrupt() => {
            (Tone::Caution, "interrupted".to_owned())
        }
        Outcome::Exited => match ending.faults.first().map(|fault| fault.kind) {
            Some(FaultKind::OutputLost) => (Tone::Bad, "output lost".to_owned()),
            Some(FaultKind::LeaseLost) => (Tone::Bad, "lease lost".to_owned()),
            Some(FaultKind::ServiceDown) => (Tone::Bad, "service down".to_owned()),
            Some(FaultKind::Unknown) | None => (Tone::Bad, format!("exit {}", ending.exit_code)),
        },
        Outcome::Signalled(signal) => (Tone::Bad, text::signal(signal)),
        Outcome::NotAdmitted(_) => (Tone::Caution, "refused".to_owned()),
        Outcome::NotStarted(_) => (Tone::Bad, "not started".to_owned()),
        Outcome::Cancelled => (Tone::Caution, "cancelled".to_owned()),
        Outcome::Overran => (Tone::Bad, "overran".to_owned()),
        Outcome::Unknown { .. } => (Tone::Caution, "unknown".to_owned()),
    }
}

fn parties(all: &[Party]) -> String {
    first_few(all, party)
}

/// Lists the first few items, and says how many more there are.
pub(crate) fn first_few<T>(all: &[T], name: fn(&T) -> String) -> String {
    let mut named: Vec<String> = all.iter().take(MAX_NAMED).map(name).collect();
    if all.len() > MAX_NAMED {
        named.push(format!("{} more", all.len() - MAX_NAMED));
    }
    named.join(" and ")
}

/// Names a holder or a waiter, with its folder, its process, its age and the work that it has left.
fn party(party: &Party) -> String {
    if party.pid == 0 {
        return party.label.clone();
    }
    let place = party.cwd.as_ref().map(|cwd| format!(" in {}", with_tilde(cwd))).unwrap_or_default();
    let process = match identity::pid(party) {
        Some(pid) => format!("pid {pid}"),
        None => format!("run {}", identity::short_id(party.run_id())),
    };
    let whose = identity::login(&party.provenance).into_iter().chain(identity::agent(&party.provenance));
    let whose: String = whose.map(|part| part + ", ").collect();
    let left =
        party.cpu_seconds_left.map(|seconds| format!(", {}", text::cpu_left(seconds))).unwrap_or_default();
    let label = shortened(&party.label, MAX_LABEL_WIDTH);
    if party.is_paused {
        let run = identity::short_id(party.run_id());
        return format!("`{label}`{place} ({whose}paused until `cargo marshal resume {run}`)");
    }
    format!("`{label}`{place} ({whose}{process}, {}{left})", text::age(party.since))
}
