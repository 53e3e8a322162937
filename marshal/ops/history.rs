//! `history` and `report`.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use uuid::Uuid;

use super::Caller;
use super::fields::EndingFields;
use crate::history::store;
use crate::history::totals::{StepTotals, StepTotalsBuilder};
use crate::model::{Cost, Problem, Provenance, RankPoints, Result, Run, WaitReason, run_id};

/// The runs that were asked for.
pub(crate) struct PastRuns {
    /// Oldest first.
    pub(crate) runs: Vec<Run>,
    /// With the older ones that are left out.
    pub(crate) count: usize,
    /// The ids of the runs that are going on.
    pub(crate) live: HashSet<String>,
    /// That a newer release wrote some, which are left out.
    pub(crate) warning: Option<Problem>,
}

#[derive(Serialize)]
pub(crate) struct HistoryReply {
    #[serde(rename = "runs", serialize_with = "newest_first")]
    pub(crate) past: PastRuns,
    pub(crate) steps: Vec<StepTotals>,
}

/// Apart from the stored `Run`, so that either can change alone.
#[derive(Serialize)]
struct RunReply<'a> {
    id: &'a str,
    run: String,
    label: &'a str,
    step: Option<&'a str>,
    cwd: &'a str,
    #[serde(flatten)]
    provenance: &'a Provenance,
    job: Option<Uuid>,
    resources: &'a [String],
    queued: Timestamp,
    granted: bool,
    rank: RankPoints,
    blocked: Option<&'a WaitReason>,
    waited_ms: u64,
    paced_ms: u64,
    waited_for_ms: &'a BTreeMap<String, u64>,
    ran_ms: Option<u64>,
    cpu_ms: Option<u64>,
    peak_bytes: Option<u64>,
    budgets: &'a [Cost],
    #[serde(flatten)]
    ending: EndingFields,
}

#[derive(Serialize)]
pub(crate) struct ReportReply {
    pub(crate) file: String,
    pub(crate) runs: usize,
}

/// Which runs are asked for.
pub(crate) struct RunFilter {
    /// Those from at most this long ago.
    pub(crate) since: Option<Duration>,
    pub(crate) resource: Option<String>,
}

/// The newest `limit` runs. `visit` sees the older ones too.
pub(crate) fn newest(
    caller: &Caller,
    filter: &RunFilter,
    limit: usize,
    mut visit: impl FnMut(&Run),
) -> Result<PastRuns> {
    let queue = caller.queue()?;
    let earliest = filter.since.and_then(|length| Timestamp::now().checked_sub(length).ok());
    let (mut kept, mut count) = (BTreeMap::new(), 0);
    let warning = store::each(&queue, earliest.unwrap_or(Timestamp::UNIX_EPOCH), |run| {
        if filter.resource.as_ref().is_none_or(|name| run.resources.contains(name)) {
            visit(&run);
            count += 1;
            kept.insert((run.queued, count), run);
            if kept.len() > limit {
                kept.pop_first();
            }
        }
    })?;
    let live = queue.holders()?.iter().map(|holder| holder.id().to_string()).collect();
    Ok(PastRuns { runs: kept.into_values().collect(), count, live, warning })
}

/// The newest `limit` runs, and as many steps' totals over all of them.
pub(crate) fn history(caller: &Caller, filter: &RunFilter, limit: usize) -> Result<HistoryReply> {
    let mut totals = StepTotalsBuilder::default();
    let past = newest(caller, filter, limit, |run| totals.add(run))?;
    Ok(HistoryReply { past, steps: totals.finish().into_iter().take(limit).collect() })
}

/// `page` is what `ui` has drawn of `past`.
pub(crate) fn save_report(past: &PastRuns, page: &str, file: &Path) -> Result<ReportReply> {
    std::fs::write(file, page).map_err(|cause| Problem::cannot("write", file, cause))?;
    Ok(ReportReply { file: file.to_string_lossy().into_owned(), runs: past.runs.len() })
}

impl<'a> From<&'a Run> for RunReply<'a> {
    fn from(run: &'a Run) -> Self {
        Self {
            id: &run.id,
            run: run_id(run.job, &run.id),
            label: &run.label,
            step: run.step.as_deref(),
            cwd: &run.cwd,
            provenance: &run.provenance,
            job: run.job,
            resources: &run.resources,
            queued: run.queued,
            granted: run.granted,
            rank: run.rank,
            blocked: run.blocked.as_ref(),
            waited_ms: run.waited_ms,
            paced_ms: run.paced_ms,
            waited_for_ms: &run.waited_for_ms,
            ran_ms: run.ran_ms,
            cpu_ms: run.cpu_ms,
            peak_bytes: run.peak_bytes,
            budgets: &run.budgets,
            ending: EndingFields::of(run.ending.as_ref()),
        }
    }
}

fn newest_first<S: Serializer>(past: &PastRuns, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(past.runs.iter().rev().map(RunReply::from))
}
