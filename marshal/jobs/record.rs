use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use uuid::Uuid;

use crate::model::activity::Activity;
use crate::model::{Blocked, Digest, Ending, Need, Outcome, Provenance, between, exit};
use crate::policy::Heartbeat;
use crate::sys::StatePath;
use crate::sys::record::Record;

pub(super) const LOG: &str = "job.log";

/// `job.json`: what was asked for. It never changes, and of the environment holds only an agent's conversation.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Description {
    pub(crate) id: Uuid,
    pub(crate) created: Timestamp,
    pub(crate) label: String,
    pub(crate) cwd: String,
    pub(crate) steps: Vec<String>,
    pub(crate) argv: Vec<String>,
    pub(crate) needs: Vec<Need>,
    /// Apart from the others, since release 81766bf would call a job with their scope damaged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) team_needs: Vec<Need>,
    /// A hash of the folder, commands, needs and environment, by which a retry finds the job.
    pub(crate) fingerprint: Uuid,
    /// The same for `--share`, which leaves other things out.
    #[serde(default)]
    pub(crate) likeness: Option<Digest>,
    /// It ends with its caller, so nobody may join it.
    #[serde(default)]
    pub(crate) is_bound: bool,
    /// The names of all the steps in its plan.
    #[serde(default)]
    pub(crate) planned: Vec<String>,
    #[serde(flatten)]
    pub(crate) provenance: Provenance,
}

impl Description {
    pub(crate) fn all_needs(&self) -> impl Iterator<Item = &Need> {
        self.needs.iter().chain(&self.team_needs)
    }
}

/// `status.json`: how far it has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Status {
    #[serde(rename = "state")]
    pub(crate) progress: Progress,
    pub(crate) pid: Option<u32>,
    pub(crate) heartbeat: Timestamp,
    pub(crate) active: Vec<Activity>,
    pub(crate) ending: Option<Ending>,
}

/// The states that are ever written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Progress {
    Launching,
    Queued,
    /// Some step has started, though the next may be waiting.
    Running,
    Completed,
    /// From a later release.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    InFlight(Progress),
    Completed,
    /// Not completed, and nobody has the supervisor's lock.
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
            Self::InFlight(Progress::Launching) => "launching",
            Self::InFlight(Progress::Queued) => "queued",
            Self::InFlight(Progress::Running | Progress::Completed) => "running",
            Self::InFlight(Progress::Unknown) | Self::Unknown => "unknown",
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

    /// Whether it has read nothing of its checkout yet.
    pub(crate) fn is_in_line(&self) -> bool {
        matches!(self.state, State::InFlight(Progress::Launching | Progress::Queued))
    }

    pub(crate) fn has_verdict(&self) -> bool {
        self.status.ending.as_ref().is_some_and(Ending::has_verdict)
    }

    /// Whether its supervisor or its command lives.
    pub(crate) fn lives(&self) -> bool {
        self.is_in_flight() || self.command_alive
    }

    pub(crate) fn exit_code(&self) -> u8 {
        match (self.state, &self.status.ending) {
            (State::Completed, Some(ending)) => ending.exit_code,
            (State::InFlight(_), _) => exit::GOES_ON,
            (State::Unknown, _) => exit::ERROR,
            _ => exit::DEAD,
        }
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.is_in_flight()
            && Heartbeat::SUPERVISOR.has_stopped(between(self.status.heartbeat, Timestamp::now()))
    }

    /// Whether a later release has written a state, an outcome or a refusal that this one does not know.
    pub(super) fn has_unknown_result(&self) -> bool {
        let is_unknown = |ending: &Ending| {
            ending.outcome == Outcome::Unknown || matches!(ending.blocked, Some(Blocked::Unknown { .. }))
        };
        self.state == State::Unknown || self.status.ending.as_ref().is_some_and(is_unknown)
    }

    /// What it waits for, or what it was refused for.
    pub(crate) fn blocked(&self) -> Option<&Blocked> {
        let waiting = self.status.active.iter().filter(|_| self.is_in_flight()).find_map(Activity::blocked);
        waiting.or_else(|| self.status.ending.as_ref()?.blocked.as_ref())
    }
}
