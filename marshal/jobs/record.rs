//! What is stored about a job, and the state that follows from it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use uuid::Uuid;

use crate::model::activity::Activity;
use crate::model::{Digest, Ending, Need, Outcome, Provenance, WaitReason, between, exit};
use crate::policy::Heartbeat;
use crate::sys::StatePath;
use crate::sys::record::Record;

pub(super) const LOG: &str = "job.log";

/// `job.json`: what was asked for. It never changes. The only thing that it holds from the environment is
/// the id of an agent's conversation.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Description {
    pub(crate) id: Uuid,
    pub(crate) created: Timestamp,
    pub(crate) label: String,
    pub(crate) cwd: String,
    pub(crate) steps: Vec<String>,
    pub(crate) argv: Vec<String>,
    /// The needs on this machine.
    pub(crate) needs: Vec<Need>,
    /// The needs of the team's, which this format stores apart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) team_needs: Vec<Need>,
    /// The key by which `--durable` finds the job.
    #[serde(rename = "fingerprint")]
    pub(crate) durable_key: Uuid,
    /// The key by which `--share` finds the job.
    #[serde(default, rename = "likeness")]
    pub(crate) share_key: Option<Digest>,
    /// The job ends with its caller, so nobody may join it.
    #[serde(default)]
    pub(crate) is_bound: bool,
    /// The names of all the steps in its plan.
    #[serde(default)]
    pub(crate) planned: Vec<String>,
    /// Whether the job may be removed early to make room. The releases without that limit promised to keep
    /// their jobs for 30 days, and do not write this field.
    #[serde(default)]
    pub(crate) has_size_limit: bool,
    #[serde(flatten)]
    pub(crate) provenance: Provenance,
}

impl Description {
    pub(crate) fn all_needs(&self) -> impl Iterator<Item = &Need> {
        self.needs.iter().chain(&self.team_needs)
    }
}

/// `status.json`: how far the job has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Status {
    #[serde(rename = "state")]
    pub(crate) progress: StoredState,
    pub(crate) pid: Option<u32>,
    pub(crate) heartbeat: Timestamp,
    pub(crate) active: Vec<Activity>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_paused: bool,
    pub(crate) ending: Option<Ending>,
}

/// The states that a supervisor writes. A dead job is known by its lock, and never written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum StoredState {
    Launching,
    Queued,
    /// The baseline is recorded, and steps may read the checkout. The next step may still be waiting.
    Running,
    Completed,
    /// A later release wrote a state that this one does not know.
    #[serde(other)]
    Unknown,
}

/// A job's state, from its status and its lock together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    InFlight(StoredState),
    Completed,
    /// The job has not completed, and its supervisor is gone.
    Dead,
    /// A later release left it in a state that this one does not know.
    Unknown,
}

/// A job as it stood when it was read.
#[derive(Debug, Clone)]
pub(crate) struct StoredJob {
    pub(crate) folder: StatePath,
    pub(crate) description: Description,
    pub(crate) status: Status,
    pub(crate) state: State,
    pub(crate) command_alive: bool,
}

impl Record for Description {
    const VERSION: u64 = 1;
}

impl Record for Status {
    const VERSION: u64 = 1;
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl State {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::InFlight(StoredState::Launching) => "launching",
            Self::InFlight(StoredState::Queued) => "queued",
            Self::InFlight(StoredState::Running | StoredState::Completed) => "running",
            Self::InFlight(StoredState::Unknown) | Self::Unknown => "unknown",
            Self::Completed => "completed",
            Self::Dead => "dead",
        }
    }
}

impl StoredJob {
    pub(crate) fn id(&self) -> Uuid {
        self.description.id
    }

    pub(crate) fn log(&self) -> StatePath {
        self.folder.join(LOG)
    }

    pub(crate) fn is_in_flight(&self) -> bool {
        matches!(self.state, State::InFlight(_))
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.is_in_flight() && self.status.is_paused
    }

    /// Whether the job has yet to read anything of its checkout.
    pub(crate) fn is_queued(&self) -> bool {
        matches!(self.state, State::InFlight(StoredState::Launching | StoredState::Queued))
    }

    pub(crate) fn reflects_the_work(&self) -> bool {
        self.status.ending.as_ref().is_some_and(Ending::reflects_the_work)
    }

    /// Whether the job's supervisor or its command is alive.
    pub(crate) fn lives(&self) -> bool {
        self.is_in_flight() || self.command_alive
    }

    pub(crate) fn exit_code(&self) -> u8 {
        match (self.state, &self.status.ending) {
            (State::Completed, Some(ending)) => ending.exit_code,
            (State::InFlight(_), _) => exit::STILL_RUNNING,
            (State::Unknown, _) => exit::ERROR,
            _ => exit::DEAD,
        }
    }

    /// Whether the supervisor is alive but has stopped writing its heartbeat.
    pub(crate) fn is_stale(&self) -> bool {
        self.is_in_flight()
            && Heartbeat::SUPERVISOR.has_stopped(between(self.status.heartbeat, Timestamp::now()))
    }

    /// Whether a later release has written a state, an outcome or a refusal that this one does not know.
    pub(super) fn has_unknown_result(&self) -> bool {
        let is_unknown = |ending: &Ending| {
            matches!(ending.outcome, Outcome::Unknown { .. })
                || matches!(ending.refusal(), Some(WaitReason::Unknown { .. }))
        };
        self.state == State::Unknown || self.status.ending.as_ref().is_some_and(is_unknown)
    }

    /// What the job waits for, or what it was refused for.
    pub(crate) fn blocked(&self) -> Option<&WaitReason> {
        let waiting =
            if self.is_in_flight() { self.status.active.iter().find_map(Activity::blocked) } else { None };
        waiting.or_else(|| self.status.ending.as_ref()?.refusal())
    }
}
