//! Finding a step's past runs, in any worktree of its repository.

use std::collections::HashMap;
use std::path::Path;

use super::store;
use crate::model::{HistoryKey, RunRecord};
use crate::policy::RunHistory;
use crate::queue::Queue;
use crate::sys::git;

/// The history key of a run that is started in `cwd`, which matches any arguments.
pub(crate) fn history_key_at(cwd: &Path) -> HistoryKey {
    let checkout = git::worktree_root(cwd);
    let project = checkout.map_or(cwd.to_owned(), git::common_folder);
    HistoryKey {
        project: project.to_string_lossy().trim_end_matches("/.git").to_owned(),
        checkout: checkout.unwrap_or(cwd).to_string_lossy().into_owned(),
        command: None,
    }
}

/// The recent runs with this label in the same project.
pub(crate) fn of_step(queue: &Queue, label: &str, subject: &HistoryKey) -> RunHistory {
    let mut keys_by_folder = HashMap::new();
    let mut same_project: Vec<(HistoryKey, RunRecord)> = Vec::new();
    for run in store::labelled(queue, label).into_iter().rev() {
        // An old line of history has only its folder.
        let key = run.history_key.clone().unwrap_or_else(|| {
            keys_by_folder.entry(run.cwd.clone()).or_insert_with(|| history_key_at(run.cwd.as_ref())).clone()
        });
        if key.project == subject.project {
            same_project.push((key, run));
        }
    }
    RunHistory::new(same_project.iter().map(|(subject, run)| (run, subject)))
}
