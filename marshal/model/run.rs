//! One step's wait and run, as history keeps it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Blocked, Ending, Provenance, Settled, WindowUse};
use crate::pick::Amount;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Run {
    /// The ticket's. A later line with the same id replaces an earlier one.
    pub(crate) id: String,
    pub(crate) label: String,
    pub(crate) step: Option<String>,
    /// The other steps that its run was asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) part_of: Vec<String>,
    pub(crate) cwd: String,
    #[serde(flatten)]
    pub(crate) provenance: Provenance,
    pub(crate) job: Option<Uuid>,
    pub(crate) resources: Vec<String>,
    pub(crate) queued: Timestamp,
    pub(crate) granted: bool,
    pub(crate) rank: Points,
    /// What it last waited for.
    pub(crate) blocked: Option<Blocked>,
    /// In line, and then with its compilers held back.
    pub(crate) waited_ms: u64,
    /// The second of those, which is no part of `ran_ms`.
    #[serde(default)]
    pub(crate) paced_ms: u64,
    /// The wait, by the resource that caused it.
    pub(crate) waited_for_ms: BTreeMap<String, u64>,
    pub(crate) ran_ms: Option<u64>,
    pub(crate) cpu_ms: Option<u64>,
    /// Of its whole tree.
    pub(crate) peak_bytes: Option<u64>,
    /// None if it had no paced compiler.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) compiled: Option<Compiled>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) subject: Option<HistoryKey>,
    pub(crate) budgets: Vec<Cost>,
    /// None while it runs, and always if its marshal was killed.
    pub(crate) ending: Option<Ending>,
}

/// What a run used apart from its compilers.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Compiled {
    pub(crate) own_peak_bytes: u64,
    /// After the last of them.
    pub(crate) late_cpu_ms: u64,
}

/// What a run is compared by, beside its label. It is stored, since a worktree may be removed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct HistoryKey {
    pub(crate) project: String,
    pub(crate) checkout: String,
    /// A hash of its arguments, and of its folder within the checkout.
    pub(crate) command: Option<Uuid>,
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

    /// When its wait in line ended.
    pub(crate) fn decided(&self) -> Timestamp {
        let waited = SignedDuration::from_millis(
            i64::try_from(self.waited_ms.saturating_sub(self.paced_ms)).unwrap_or(0),
        );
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
