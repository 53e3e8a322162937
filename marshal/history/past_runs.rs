//! Finding a step's past runs, in any worktree of its repository.

use std::collections::HashMap;
use std::path::Path;

use super::store;
use crate::model::{HistoryKey, Run};
use crate::policy::RunHistory;
use crate::queue::Queue;
use crate::sys::git;

/// Of a run that is started in `cwd`, with any arguments.
pub(crate) fn subject_at(cwd: &Path) -> HistoryKey {
    let checkout = git::worktree_root(cwd);
    let project = checkout.map_or(cwd.to_owned(), git::common_folder);
    HistoryKey {
        project: project.to_string_lossy().trim_end_matches("/.git").to_owned(),
        checkout: checkout.unwrap_or(cwd).to_string_lossy().into_owned(),
        command: None,
    }
}

pub(crate) fn of_step(queue: &Queue, label: &str, subject: &HistoryKey) -> RunHistory {
    let (runs, mut by_folder) = (store::labelled(queue, label), HashMap::new());
    // Earlier releases stored only the folder.
    let with_subject = |run: Run| {
        let of_folder =
            || by_folder.entry(run.cwd.clone()).or_insert_with(|| subject_at(run.cwd.as_ref())).clone();
        (run.subject.clone().unwrap_or_else(of_folder), run)
    };
    let alike: Vec<(HistoryKey, Run)> = runs
        .into_iter()
        .rev()
        .map(with_subject)
        .filter(|(past, _)| past.project == subject.project)
        .collect();
    RunHistory::new(alike.iter().map(|(subject, run)| (run, subject)))
}
