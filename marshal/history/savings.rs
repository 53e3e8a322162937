//! `savings/<day>.jsonl`: one line for each time that work was not done at all, and the sum of all that was saved.
//!
//! Such work starts no command, so it has no line in the history of runs.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::day_files::DayFiles;
use crate::model::{Need, Problem, Result, RunRecord};
use crate::queue::Queue;
use crate::sys::StateEntry;
use crate::sys::record::Record;

#[derive(Serialize, Deserialize)]
pub(crate) struct Saving {
    at: Timestamp,
    kind: SavingKind,
    /// The resources that the work would have needed.
    pub(crate) resources: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SavingKind {
    /// A step was up to date.
    SkippedStep,
    /// A run got the result of a job that another caller had had too.
    SharedRun,
    /// A later release has written a kind that this one does not know.
    #[serde(other)]
    Unknown,
}

/// What marshal has saved.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub(crate) struct SavingTotals {
    pub(crate) reused_crates: u64,
    /// The CPU time that the reused crates and build scripts took when they were built. Skipped steps and shared
    /// runs add nothing, since what they would have taken was never measured.
    pub(crate) saved_cpu_ms: u64,
    pub(crate) skipped_steps: u64,
    pub(crate) shared_runs: u64,
}

impl Record for Saving {
    const VERSION: u64 = 1;
}

/// Appends a line. An error is ignored, since history must never fail a run.
pub(crate) fn add<'a>(queue: &Queue, kind: SavingKind, needs: impl IntoIterator<Item = &'a Need>) {
    let mut resources: Vec<String> = needs.into_iter().map(|need| need.name().to_owned()).collect();
    resources.sort_unstable();
    resources.dedup();
    let _ = files(queue).append(&Saving { at: Timestamp::now(), kind, resources });
}

/// Gives `visit` each saving since `since`. Returns a warning if a newer release wrote some of the lines.
pub(crate) fn each(
    queue: &Queue,
    since: Timestamp,
    mut visit: impl FnMut(Saving),
) -> Result<Option<Problem>> {
    files(queue).each(since, |saving: Saving| {
        if saving.at >= since {
            visit(saving);
        }
    })
}

pub(super) fn files(queue: &Queue) -> DayFiles<'_> {
    DayFiles { queue, folder: StateEntry::Savings }
}

impl SavingTotals {
    pub(crate) fn add_run(&mut self, run: &RunRecord) {
        self.reused_crates = self.reused_crates.saturating_add(run.reuse.reused_crates);
        self.saved_cpu_ms = self.saved_cpu_ms.saturating_add(run.reuse.saved_cpu_ms);
    }

    pub(crate) fn add(&mut self, saving: &Saving) {
        match saving.kind {
            SavingKind::SkippedStep => self.skipped_steps += 1,
            SavingKind::SharedRun => self.shared_runs += 1,
            SavingKind::Unknown => {}
        }
    }
}
