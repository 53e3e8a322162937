//! What a step is doing at this moment: waiting or running.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Wait, WaitReason};

/// A step that is waiting or running.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Activity {
    /// The step's index in its plan.
    pub(crate) step: usize,
    pub(crate) label: String,
    /// The id of the step's ticket.
    pub(crate) ticket: String,
    /// When this phase began.
    pub(crate) since: Timestamp,
    pub(crate) phase: Phase,
    /// For a running step that is held back, why none of its compilers may start.
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "yields_to")]
    pub(crate) held_back_by: Option<Box<WaitReason>>,
    /// How long the step has been held back in all, with compilers waiting and none running.
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    pub(crate) held_back: Duration,
    /// The CPU time that the step is expected to use from now on, in seconds, if there is an estimate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cpu_seconds_left: Option<u64>,
    /// When this phase is likely to end, judging by past runs.
    #[serde(skip)]
    pub(crate) expected_end: Option<Timestamp>,
}

/// Whether a step is waiting or running.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Phase {
    Waiting {
        wait: Box<Wait>,
        max_wait: Option<Duration>,
    },
    Running,
    /// A phase that a later release has written. It is kept as it is.
    #[serde(untagged)]
    Unknown(serde_json::Value),
}

impl Activity {
    pub(crate) fn wait(&self) -> Option<&Wait> {
        match &self.phase {
            Phase::Waiting { wait, .. } => Some(wait),
            Phase::Running | Phase::Unknown(_) => None,
        }
    }

    /// Returns what the step is waiting for, either in the queue or with its compilers.
    pub(crate) fn blocked(&self) -> Option<&WaitReason> {
        self.wait().map(|wait| &wait.blocked).or(self.held_back_by.as_deref())
    }
}
