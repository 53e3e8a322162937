//! What a step is doing at this moment: waiting or running.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::refusal::{Blocked, Wait};

/// A step that is waiting or running.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Activity {
    pub(crate) step: usize,
    pub(crate) label: String,
    pub(crate) ticket: String,
    /// When this phase began.
    pub(crate) since: Timestamp,
    pub(crate) phase: Phase,
    /// Of a running step: why none of its compilers can go, and for how long that has been so in all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) yields_to: Option<Box<Blocked>>,
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    pub(crate) held_back: Duration,
    /// When past runs suggest that this phase will end.
    #[serde(skip)]
    pub(crate) expected_end: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Phase {
    Waiting {
        wait: Box<Wait>,
        max_wait: Option<Duration>,
    },
    Running,
    /// From a later release.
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

    /// What it waits for, in line or with its compilers.
    pub(crate) fn blocked(&self) -> Option<&Blocked> {
        self.wait().map(|wait| &wait.blocked).or(self.yields_to.as_deref())
    }
}
