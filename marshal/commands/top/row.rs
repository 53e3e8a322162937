//! One run, as `top` shows it.

use std::time::Duration;

use jiff::Timestamp;

use crate::commands::status::{RunState, RunStatus};
use crate::history::Forecast;
use crate::model::{Workload, between};
use crate::ui::{Tone, identity};

#[derive(Clone)]
pub(super) struct RunRow {
    /// The id of its ticket, which tells it from the other steps of its job.
    pub(super) key: String,
    /// The id that a command is given in order to act on it.
    pub(super) id: String,
    pub(super) label: String,
    pub(super) worktree: String,
    /// The coding agent that started it, or the user of another machine.
    pub(super) agent: String,
    pub(super) state: (Tone, String),
    /// How long it has waited, or how long ago it started.
    pub(super) age: Duration,
    pub(super) progress: Option<Progress>,
    pub(super) cpus: Option<f64>,
    pub(super) memory_bytes: Option<u64>,
}

/// An estimate of how far a run has come.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    /// The share that is done, from 0 to 1.
    pub(super) done: f64,
    /// How long the rest will take, if the run does not have to wait.
    pub(super) left: Duration,
}

impl RunRow {
    pub(super) fn new(run: &RunStatus, forecast: &Forecast) -> Self {
        let party = &run.ticket.party;
        let age = between(party.since, Timestamp::now());
        let whose = identity::login(&party.provenance).or_else(|| identity::agent(&party.provenance));
        Self {
            key: party.id.clone(),
            id: run.id().to_owned(),
            label: party.label.clone(),
            worktree: identity::folder_name(party.cwd.as_deref().unwrap_or_default(), &party.provenance),
            agent: whose.unwrap_or_default(),
            state: run.state_cell(),
            age,
            progress: progress(run, age, forecast),
            cpus: run.cpus,
            memory_bytes: run.memory_bytes(),
        }
    }
}

/// A build is judged by the crates that it has left, and any other run by the length of its past runs.
fn progress(run: &RunStatus, age: Duration, forecast: &Forecast) -> Option<Progress> {
    let (usage, party) = (run.usage.as_ref()?, &run.ticket.party);
    let is_stopped = matches!(run.state, RunState::Paused | RunState::Suspended);
    let worked = age.saturating_sub(usage.stalled);
    if usage.work == Workload::Compiling {
        let size = usage.size;
        let cpus_so_far = size.spent.div_duration_f64(worked.max(Duration::from_secs(1))).max(1.0);
        let left = Duration::try_from_secs_f64(size.estimate?.as_secs_f64() / cpus_so_far).ok()?;
        return Some(Progress { done: share(size.spent, size.total()), left });
    }
    if is_stopped {
        return None;
    }
    let length = forecast.length_after(&party.label, party.cwd.as_deref()?, worked)?;
    Some(Progress { done: share(worked, length), left: length.saturating_sub(worked) })
}

fn share(part: Duration, whole: Duration) -> f64 {
    if whole.is_zero() { 0.0 } else { part.div_duration_f64(whole).min(1.0) }
}
