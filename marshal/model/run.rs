//! One step's wait and run, as history keeps it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Blocked, Ending, Settled, WindowUse};
use crate::pick::Amount;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Run {
    /// The ticket's. A later line with the same id replaces an earlier one.
    pub(crate) id: String,
    pub(crate) label: String,
    pub(crate) step: Option<String>,
    pub(crate) cwd: String,
    pub(crate) job: Option<Uuid>,
    pub(crate) resources: Vec<String>,
    pub(crate) queued: Timestamp,
    pub(crate) granted: bool,
    pub(crate) rank: Points,
    /// What it last waited for.
    pub(crate) blocked: Option<Blocked>,
    pub(crate) waited_ms: u64,
    /// The wait, by the resource that caused it.
    pub(crate) waited_for_ms: BTreeMap<String, u64>,
    pub(crate) ran_ms: Option<u64>,
    pub(crate) cpu_ms: Option<u64>,
    pub(crate) budgets: Vec<Cost>,
    /// None while it runs, and always if its marshal was killed.
    pub(crate) ending: Option<Ending>,
}

/// The two parts of its rank when its wait ended.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Points {
    pub(crate) priority: i64,
    pub(crate) aged: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Cost {
    pub(crate) resource: String,
    pub(crate) estimate: Amount,
    pub(crate) actual: Amount,
    pub(crate) windows: Vec<Level>,
}

/// A window just after a run was settled.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Level {
    pub(crate) every_ms: u64,
    pub(crate) limit: Amount,
    pub(crate) spent: Amount,
    pub(crate) resets: Option<Timestamp>,
}

impl Run {
    pub(crate) fn succeeded(&self) -> bool {
        self.ending.as_ref().is_some_and(Ending::is_success)
    }

    /// When its wait ended.
    pub(crate) fn decided(&self) -> Timestamp {
        let waited = SignedDuration::from_millis(i64::try_from(self.waited_ms).unwrap_or(0));
        self.queued.checked_add(waited).unwrap_or(self.queued)
    }
}

impl From<Settled> for Cost {
    fn from(Settled { resource, estimate, actual, windows, .. }: Settled) -> Self {
        let level = |WindowUse { window, spent, resets }| Level {
            every_ms: window.period.every_ms.unsigned_abs(),
            limit: window.limit,
            spent,
            resets,
        };
        Self { resource, estimate, actual, windows: windows.into_iter().map(level).collect() }
    }
}
