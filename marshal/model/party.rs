//! A holder or a waiter, as a reason to wait names it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Provenance, RunSize, whole_seconds};

/// A holder or a waiter, as a reason describes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Party {
    /// The ticket's id, which `cargo marshal cancel` takes.
    pub id: String,
    /// What it is doing.
    pub label: String,
    /// The id of the process that owns the ticket, in that process's own PID namespace.
    pub pid: u32,
    /// When it was granted or, for a waiter, when it began to wait.
    pub since: Timestamp,
    /// How many units it has or wants.
    pub units: u64,
    /// The folder that it was started in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// The CPU time that it is expected to use from now on, in seconds, if there is an estimate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_seconds_left: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) job: Option<Uuid>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pid_namespace: Option<u64>,
    /// This is set only in a reason to wait.
    #[serde(default, rename = "paused", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_paused: bool,
    #[serde(flatten)]
    pub(crate) provenance: Box<Provenance>,
}

/// Identifies a whole run, whose tickets change from step to step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RunKey {
    Job(Uuid),
    /// A run in the foreground is known by its process.
    Process {
        pid_namespace: Option<u64>,
        pid: u32,
    },
}

impl RunKey {
    pub(crate) fn new(job: Option<Uuid>, pid_namespace: Option<u64>, pid: u32) -> Self {
        job.map_or(Self::Process { pid_namespace, pid }, Self::Job)
    }
}

impl Party {
    /// Describes a run of which nothing is known but an id and a label.
    pub(crate) fn unknown(id: String, label: String, since: Timestamp) -> Self {
        Self {
            id,
            label,
            pid: 0,
            since,
            units: 0,
            cwd: None,
            cpu_seconds_left: None,
            job: None,
            is_paused: false,
            pid_namespace: None,
            provenance: Box::default(),
        }
    }

    /// Adds the latest estimate of a run that has started.
    pub(crate) fn with_size(self, size: Option<RunSize>) -> Self {
        Self { cpu_seconds_left: size.and_then(|size| size.estimate).map(whole_seconds), ..self }
    }

    pub(crate) fn run_key(&self) -> RunKey {
        RunKey::new(self.job, self.pid_namespace, self.pid)
    }

    pub(crate) fn run_id(&self) -> String {
        run_id(self.job, &self.id)
    }
}

/// Returns the id by which every command shows a run: its job's if it has one, and otherwise its ticket's.
pub(crate) fn run_id(job: Option<Uuid>, ticket: &str) -> String {
    job.map_or_else(|| ticket.to_owned(), String::from)
}
