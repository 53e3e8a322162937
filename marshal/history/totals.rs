//! Sums over past runs, for `history` and `report`.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::past_runs;
use crate::model::{Ending, Outcome, RunRecord};

/// The sums of one label's runs in one project.
#[derive(Default, Serialize)]
pub(crate) struct StepTotals {
    pub(crate) label: String,
    pub(crate) project: String,
    pub(crate) runs: usize,
    pub(crate) failed: usize,
    pub(crate) refused: usize,
    pub(crate) waited_ms: u64,
    pub(crate) ran_ms: u64,
    pub(crate) median_ran_ms: Option<u64>,
    pub(crate) cpu_ms: u64,
    /// The highest peak of any run.
    pub(crate) peak_bytes: Option<u64>,
}

/// The sums of the runs that needed one resource.
#[derive(Default)]
pub(crate) struct ResourceTotals {
    pub(crate) name: String,
    pub(crate) runs: usize,
    pub(crate) delayed: usize,
    pub(crate) refused: usize,
    pub(crate) waited_ms: u64,
}

/// A cache of each folder's project, for runs that stored none. All the worktrees of a repository are one
/// project.
#[derive(Default)]
struct Projects(RefCell<HashMap<String, String>>);

impl Projects {
    fn of(&self, run: &RunRecord) -> String {
        if let Some(subject) = &run.history_key {
            return subject.project.clone();
        }
        let find = || past_runs::history_key_at(run.cwd.as_ref()).project;
        self.0.borrow_mut().entry(run.cwd.clone()).or_insert_with(find).clone()
    }
}

/// How often each length has occurred, which takes less memory than a list of them.
#[derive(Default)]
struct Histogram(BTreeMap<u64, usize>);

/// Sums for each label in each project, gathered a run at a time.
#[derive(Default)]
pub(crate) struct StepTotalsBuilder {
    projects: Projects,
    groups: BTreeMap<(String, String), (StepTotals, Histogram)>,
}

impl Histogram {
    fn add(&mut self, length: u64) {
        *self.0.entry(length).or_default() += 1;
    }

    fn median(&self) -> Option<u64> {
        let mut in_order = self.0.iter().flat_map(|(&length, &times)| std::iter::repeat_n(length, times));
        in_order.nth(self.0.values().sum::<usize>() / 2)
    }
}

impl StepTotalsBuilder {
    pub(crate) fn add(&mut self, run: &RunRecord) {
        let (sums, lengths) = self.groups.entry((self.projects.of(run), run.label.clone())).or_default();
        let has_failed = run.ending.as_ref().is_some_and(|ending| {
            !ending.is_success() && !ending.is_interrupt() && ending.outcome != Outcome::Cancelled
        });
        sums.runs += 1;
        sums.failed += usize::from(run.granted && has_failed);
        sums.refused += usize::from(was_refused(run));
        sums.waited_ms = sums.waited_ms.saturating_add(run.waited_ms);
        sums.ran_ms = sums.ran_ms.saturating_add(run.ran_ms.unwrap_or(0));
        sums.cpu_ms = sums.cpu_ms.saturating_add(run.cpu_ms.unwrap_or(0));
        sums.peak_bytes = sums.peak_bytes.max(run.peak_bytes);
        if let Some(length) = run.ran_ms {
            lengths.add(length);
        }
    }

    /// Returns the totals, with the steps that took the most time first.
    pub(crate) fn finish(self) -> Vec<StepTotals> {
        let mut totals = Vec::new();
        for ((project, label), (sums, lengths)) in self.groups {
            totals.push(StepTotals { label, project, median_ran_ms: lengths.median(), ..sums });
        }
        totals.sort_by_key(|step| Reverse(step.waited_ms.saturating_add(step.ran_ms)));
        totals
    }
}

pub(crate) fn by_step(runs: &[RunRecord]) -> Vec<StepTotals> {
    let mut totals = StepTotalsBuilder::default();
    runs.iter().for_each(|run| totals.add(run));
    totals.finish()
}

/// The totals of each resource, with those that cost the most waiting first.
pub(crate) fn by_resource(runs: &[RunRecord]) -> Vec<ResourceTotals> {
    let mut totals: BTreeMap<&str, ResourceTotals> = BTreeMap::new();
    for run in runs {
        for name in &run.resources {
            let total = totals
                .entry(name)
                .or_insert_with(|| ResourceTotals { name: name.clone(), ..Default::default() });
            let waited_ms = run.waited_for_ms.get(name).copied().unwrap_or(0);
            let was_obstacle = run.blocked.as_ref().is_some_and(|blocked| blocked.resource() == name);
            total.runs += 1;
            total.delayed += usize::from(waited_ms > 0);
            total.refused += usize::from(was_obstacle && was_refused(run));
            total.waited_ms = total.waited_ms.saturating_add(waited_ms);
        }
    }
    let mut totals: Vec<ResourceTotals> = totals.into_values().collect();
    totals.sort_by_key(|total| Reverse(total.waited_ms));
    totals
}

fn was_refused(run: &RunRecord) -> bool {
    run.ending.as_ref().is_some_and(Ending::was_not_admitted)
}
