//! Lists each run once, with its state in plain words. The JSON names a run under each resource that it needs.

use std::collections::BTreeMap;

use super::resources::{ResourceStatus, WaiterStatus};
use super::usage::{HolderState, HolderStatus, TicketStatus};
use crate::jobs::StoredJob;
use crate::model::{BUILD, Party, RunUsage, WaitReason, Workload};
use crate::ui::{Tone, reason, text};

/// A step that waits or runs, or a job that has no such step at this moment.
#[derive(Clone)]
pub(crate) struct RunStatus {
    pub(crate) ticket: TicketStatus,
    pub(crate) state: RunState,
    /// Each resource that it holds or waits for, with the amount if that is more than one.
    pub(crate) needs: Vec<String>,
    pub(crate) usage: Option<RunUsage>,
    pub(crate) cpus: Option<f64>,
    /// The packages that its compilers are working on.
    pub(crate) compiling: Vec<String>,
}

#[derive(Clone)]
pub(crate) enum RunState {
    Compiling,
    Running,
    /// The command has used no CPU for a while, as a server that waits for requests does.
    Idle,
    CleaningUp,
    /// The command has started, and none of its compilers may run.
    HeldBack(Box<WaitReason>),
    Queued(Box<QueuedState>),
    Starting,
    /// `cargo marshal pause` has stopped it.
    Paused,
    /// Its marshal is stopped, as after Ctrl-Z.
    Suspended,
}

#[derive(Clone)]
pub(crate) struct QueuedState {
    blocked: WaitReason,
    /// Its place among the waiters for the resource that blocks it, counted from 1.
    place: usize,
    /// Whether that resource is `build` on `auto`, which stands for the CPUs.
    is_for_cpu: bool,
    /// Whether it is another machine's run, and waits for something on that machine.
    is_elsewhere: bool,
}

/// Returns the holders, oldest first, and then the waiters and the jobs that have no ticket.
pub(super) fn list(
    resources: &[ResourceStatus],
    others: &[HolderStatus],
    jobs: &[StoredJob],
) -> Vec<RunStatus> {
    let mut runs: Vec<RunStatus> = others.iter().map(RunStatus::of_holder).collect();
    let mut positions: BTreeMap<String, usize> = BTreeMap::new();
    let mut add = |run: RunStatus, resource: &ResourceStatus| {
        let need = match run.ticket.party.units {
            0 | 1 => resource.resource.name.clone(),
            units => format!("{} ({})", resource.resource.name, text::units(units, resource.measure)),
        };
        let position = *positions.entry(run.ticket.party.id.clone()).or_insert(runs.len());
        if position == runs.len() {
            runs.push(run);
        } else if run.state.blocked().is_some_and(|blocked| blocked.resource() == resource.resource.name) {
            runs[position].state = run.state;
        }
        runs[position].needs.push(need);
    };
    for resource in resources {
        for holder in &resource.holders {
            add(RunStatus::of_holder(holder), resource);
        }
        for (index, waiter) in resource.waiters.iter().enumerate() {
            add(RunStatus::of_waiter(waiter, index + 1, resource), resource);
        }
    }
    runs.sort_by_key(|run| (run.place(), run.ticket.party.since));
    for job in jobs {
        if runs.iter().all(|run| run.ticket.party.job != Some(job.id())) {
            runs.push(RunStatus::of_job(job));
        }
    }
    runs
}

/// Counts the runs by their state, as in "6 runs: 1 compiling, 5 waiting for a CPU".
pub(crate) fn summary<'a>(runs: impl IntoIterator<Item = &'a RunStatus>) -> String {
    let mut counts: Vec<(String, usize)> = Vec::new();
    for run in runs {
        let words = match run.state.blocked() {
            Some(WaitReason::AwaitingCrates { .. }) => "waiting to reuse crates".to_owned(),
            _ => run.state.words(),
        };
        match counts.iter_mut().find(|(known, _)| *known == words) {
            Some((_, count)) => *count += 1,
            None => counts.push((words, 1)),
        }
    }
    counts.sort_by_key(|(words, _)| words.starts_with("waiting"));
    let all = text::counted(counts.iter().map(|(_, count)| count).sum(), "run");
    let parts: Vec<String> = counts.iter().map(|(words, count)| format!("{count} {words}")).collect();
    if parts.is_empty() { "no runs".to_owned() } else { format!("{all}: {}", parts.join(", ")) }
}

impl RunStatus {
    fn new(ticket: TicketStatus, state: RunState) -> Self {
        let state = if ticket.paused { RunState::Paused } else { state };
        Self { ticket, state, needs: Vec::new(), usage: None, cpus: None, compiling: Vec::new() }
    }

    fn of_holder(holder: &HolderStatus) -> Self {
        let is_compiling = holder.usage.as_ref().is_some_and(|usage| usage.work == Workload::Compiling);
        let state = match (holder.state, &holder.blocked) {
            (Some(HolderState::Suspended), _) => RunState::Suspended,
            // One compiler may wait for another worktree's while the rest work.
            (_, Some(blocked)) if holder.compiling.is_empty() => {
                RunState::HeldBack(Box::new(blocked.clone()))
            }
            _ if holder.ticket.is_clean_up => RunState::CleaningUp,
            _ if is_compiling => RunState::Compiling,
            (Some(HolderState::Idle), _) => RunState::Idle,
            _ => RunState::Running,
        };
        Self {
            usage: holder.usage.clone(),
            cpus: holder.cpus,
            compiling: holder.compiling.clone(),
            ..Self::new(holder.ticket.clone(), state)
        }
    }

    fn of_waiter(waiter: &WaiterStatus, place: usize, resource: &ResourceStatus) -> Self {
        let state = match &waiter.blocked {
            Some(blocked) => RunState::Queued(Box::new(QueuedState {
                is_for_cpu: resource.auto && blocked.resource() == BUILD,
                blocked: blocked.clone(),
                place,
                is_elsewhere: waiter.is_blocked_locally,
            })),
            None if waiter.suspended => RunState::Suspended,
            None => RunState::Starting,
        };
        Self::new(waiter.ticket.clone(), state)
    }

    fn of_job(job: &StoredJob) -> Self {
        let description = &job.description;
        let party = Party {
            pid: job.status.pid.unwrap_or(0),
            cwd: Some(description.cwd.clone()),
            job: Some(job.id()),
            provenance: Box::new(description.provenance.clone()),
            ..Party::unknown(job.id().to_string(), description.label.clone(), description.created)
        };
        let state = if job.is_stale() {
            RunState::Suspended
        } else if job.is_queued() {
            RunState::Starting
        } else {
            RunState::Running
        };
        Self::new(TicketStatus { paused: job.is_paused(), ..party.into() }, state)
    }

    /// Returns the id by which a command acts on this row. Only its own id ends a clean-up step.
    pub(crate) fn id(&self) -> &str {
        if self.ticket.is_clean_up { &self.ticket.party.id } else { &self.ticket.run }
    }

    /// Returns its place in line, or `None` if it is not queued.
    fn place(&self) -> Option<usize> {
        if let RunState::Queued(queued) = &self.state { Some(queued.place) } else { None }
    }

    pub(crate) fn memory_bytes(&self) -> Option<u64> {
        self.usage.as_ref().map(|usage| usage.tree.bytes)
    }

    /// Returns the state as a cell of a table.
    pub(crate) fn state_cell(&self) -> (Tone, String) {
        let words = self.state.words();
        if self.ticket.orphan.cause().is_some() {
            return (Tone::Bad, format!("orphaned, {words}"));
        }
        let tone = match self.state {
            RunState::Compiling | RunState::Running | RunState::CleaningUp => Tone::Good,
            RunState::Idle | RunState::Starting => Tone::Plain,
            RunState::HeldBack(_) | RunState::Queued(_) => Tone::Caution,
            RunState::Paused | RunState::Suspended => Tone::Busy,
        };
        (tone, words)
    }
}

impl RunState {
    fn blocked(&self) -> Option<&WaitReason> {
        match self {
            Self::HeldBack(blocked) => Some(blocked),
            Self::Queued(queued) => Some(&queued.blocked),
            _ => None,
        }
    }

    fn words(&self) -> String {
        let words = match self {
            Self::Compiling => "compiling",
            Self::Running => "running",
            Self::Idle => "idle",
            Self::CleaningUp => "cleaning up",
            Self::Starting => "starting",
            Self::Paused => "paused",
            Self::Suspended => "suspended",
            Self::HeldBack(blocked) if matches!(**blocked, WaitReason::Full { .. }) => "waiting for a CPU",
            Self::HeldBack(blocked) => return reason::waiting_for(blocked),
            Self::Queued(queued) => match queued.blocked {
                _ if queued.is_elsewhere => {
                    return format!("{} on its machine", reason::waiting_for(&queued.blocked));
                }
                WaitReason::Full { .. } | WaitReason::Behind { .. } if queued.is_for_cpu => {
                    "waiting for a CPU"
                }
                _ => return reason::waiting_for(&queued.blocked),
            },
        };
        words.to_owned()
    }

    /// Says in full why the run waits, and for whom.
    pub(crate) fn explanation(&self) -> Option<String> {
        match self {
            Self::HeldBack(blocked) => Some(reason::held_back(blocked)),
            Self::Queued(queued) => Some(format!(
                "{} in line: {}",
                text::ordinal(queued.place),
                reason::sentence(&queued.blocked)
            )),
            _ => None,
        }
    }
}
