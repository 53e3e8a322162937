//! The list of recent runs in `top`.

use std::collections::HashSet;

use crate::commands::history::{run_result, size_or_dash, time_or_dash};
use crate::history::store;
use crate::queue::Queue;
use crate::ui::table::{Fit, StyledLine, Table, faint, plain};
use crate::ui::{identity, text};

const MAX_RUNS: usize = 100;

/// The runs that have ended, newest first.
pub(super) struct RecentRuns(Option<Table>);

impl RecentRuns {
    pub(super) fn read(queue: &Queue) -> Self {
        let mut runs = store::recent(queue);
        runs.retain(|run| run.ending.is_some());
        let mut table = Table::with_headings(&[
            "WHEN", "RUN", "WORKTREE", "RESULT", "WAITED", "RAN", "REUSED", "CPU", "MEMORY",
        ]);
        for run in runs.iter().take(MAX_RUNS) {
            let crates = run.reuse.reused_crates.saturating_add(run.reuse.compiled_crates);
            table.row([
                faint(text::short_clock(run.queued)),
                plain(&run.label),
                plain(identity::folder_name(&run.cwd, &run.provenance)),
                run_result(run, &HashSet::new()),
                plain(text::milliseconds(run.waited_ms)),
                plain(time_or_dash(run.ran_ms)),
                plain(if crates == 0 {
                    "-".to_owned()
                } else {
                    format!("{} of {crates}", run.reuse.reused_crates)
                }),
                plain(time_or_dash(run.cpu_ms)),
                plain(size_or_dash(run.peak_bytes)),
            ]);
        }
        Self(if runs.is_empty() { None } else { Some(table) })
    }

    pub(super) fn lines(&self, width: usize) -> Vec<StyledLine> {
        match &self.0 {
            Some(table) => table.lines_within(0, &Fit { width, shrinkable: &[1, 2], optional: &[8, 7, 4] }),
            None => vec![vec![plain("No run has ended yet.")]],
        }
    }
}
