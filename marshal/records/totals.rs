//! Sums over past runs.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Serialize;

use crate::model::{Outcome, Run, Scope};
use crate::queue::place_of;

#[derive(Serialize)]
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
}

#[derive(Default)]
pub(crate) struct ResourceTotals {
    pub(crate) name: String,
    pub(crate) runs: usize,
    pub(crate) delayed: usize,
    pub(crate) refused: usize,
    pub(crate) waited_ms: u64,
}

/// Remembers the project that each folder belongs to. All the worktrees of a repository are one.
#[derive(Default)]
pub(crate) struct Projects(RefCell<HashMap<String, String>>);

impl Projects {
    pub(crate) fn of(&self, cwd: &str) -> String {
        let find = || match place_of(Scope::Repo, Path::new(cwd)) {
            Ok(Some(git)) => git.to_string_lossy().trim_end_matches("/.git").to_owned(),
            _ => cwd.to_owned(),
        };
        self.0.borrow_mut().entry(cwd.to_owned()).or_insert_with(find).clone()
    }
}

/// Those that took the most time come first.
pub(crate) fn by_step(runs: &[Run]) -> Vec<StepTotals> {
    let projects = Projects::default();
    let mut groups: BTreeMap<(String, &str), Vec<&Run>> = BTreeMap::new();
    for run in runs {
        groups.entry((projects.of(&run.cwd), &run.label)).or_default().push(run);
    }
    let total = |((project, label), runs): ((String, &str), Vec<&Run>)| {
        let sum = |time: fn(&Run) -> Option<u64>| {
            runs.iter().filter_map(|run| time(run)).fold(0, u64::saturating_add)
        };
        StepTotals {
            label: label.to_owned(),
            project,
            runs: runs.len(),
            failed: runs.iter().filter(|run| run.granted && run.ending.is_some() && !run.succeeded()).count(),
            refused: runs.iter().filter(|run| was_refused(run)).count(),
            waited_ms: sum(|run| Some(run.waited_ms)),
            ran_ms: sum(|run| run.ran_ms),
            median_ran_ms: median(runs.iter().filter_map(|run| run.ran_ms).collect()),
            cpu_ms: sum(|run| run.cpu_ms),
        }
    };
    let mut totals: Vec<StepTotals> = groups.into_iter().map(total).collect();
    totals.sort_by_key(|step| Reverse(step.waited_ms.saturating_add(step.ran_ms)));
    totals
}

/// Those that cost the most waiting come first.
pub(crate) fn by_resource(runs: &[Run]) -> Vec<ResourceTotals> {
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

pub(crate) fn median(mut lengths: Vec<u64>) -> Option<u64> {
    lengths.sort_unstable();
    lengths.get(lengths.len() / 2).copied()
}

fn was_refused(run: &Run) -> bool {
    run.ending.as_ref().is_some_and(|ending| ending.outcome == Outcome::NotAdmitted)
}
