use std::path::PathBuf;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Ending, exit};
use crate::queue::{Blocked, Need, Wait};

const STALE_AFTER: SignedDuration = SignedDuration::from_secs(120);

/// `job.json`: what was asked for. It never changes, and holds no value from the environment.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Description {
    pub(crate) id: Uuid,
    pub(crate) created: Timestamp,
    pub(crate) label: String,
    pub(crate) cwd: String,
    pub(crate) steps: Vec<String>,
    pub(crate) argv: Vec<String>,
    pub(crate) needs: Vec<Need>,
    /// A hash of the folder, commands, needs and environment, by which a retry finds the job.
    pub(crate) fingerprint: Uuid,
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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    InFlight(Progress),
    Completed,
    /// Not completed, and nobody has the supervisor's lock.
    Dead,
}

/// A step that is waiting or running.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Activity {
    pub(crate) step: usize,
    pub(crate) label: String,
    pub(crate) ticket: String,
    /// When this phase began.
    pub(crate) since: Timestamp,
    pub(crate) phase: Phase,
    /// When past runs suggest that this phase will end.
    #[serde(skip)]
    pub(crate) expected_end: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Phase {
    Waiting { wait: Box<Wait>, max_wait: Option<Duration> },
    Running,
}

/// A job as it stood when it was read.
#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub(crate) folder: PathBuf,
    pub(crate) description: Description,
    pub(crate) status: Status,
    pub(crate) state: State,
    pub(crate) command_alive: bool,
}

impl State {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::InFlight(Progress::Launching) => "launching",
            Self::InFlight(Progress::Queued) => "queued",
            Self::InFlight(_) => "running",
            Self::Completed => "completed",
            Self::Dead => "dead",
        }
    }
}

impl Activity {
    pub(crate) fn wait(&self) -> Option<&Wait> {
        match &self.phase {
            Phase::Waiting { wait, .. } => Some(wait),
            Phase::Running => None,
        }
    }
}

impl Job {
    pub(crate) fn id(&self) -> Uuid {
        self.description.id
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.folder.join(super::store::LOG)
    }

    pub(crate) fn is_in_flight(&self) -> bool {
        matches!(self.state, State::InFlight(_))
    }

    /// Whether its supervisor or its command lives.
    pub(crate) fn lives(&self) -> bool {
        self.is_in_flight() || self.command_alive
    }

    pub(crate) fn exit_code(&self) -> u8 {
        match (self.state, &self.status.ending) {
            (State::Completed, Some(ending)) => ending.exit_code,
            (State::InFlight(_), _) => exit::GOES_ON,
            _ => exit::DEAD,
        }
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.is_in_flight() && Timestamp::now().duration_since(self.status.heartbeat) > STALE_AFTER
    }

    /// What it waits for, or what it was refused for.
    pub(crate) fn blocked(&self) -> Option<&Blocked> {
        let waiting = self.status.active.iter().filter(|_| self.is_in_flight()).find_map(Activity::wait);
        waiting.map(|wait| &wait.blocked).or_else(|| self.status.ending.as_ref()?.blocked.as_ref())
    }
}
