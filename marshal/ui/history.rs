//! Past runs, and each step's totals.

use std::collections::HashSet;

use super::shell::{Shell, Tone};
use super::table::{Table, faint, plain};
use super::{reason, text};
use crate::model::{Result, Run};
use crate::ops::history::{HistoryReply, PastRuns};
use crate::records::totals::StepTotals;
use crate::sys::files::with_tilde;

pub(super) const TOTALS_HEADINGS: [&str; 9] =
    ["STEP", "RUNS", "FAILED", "REFUSED", "WAITED", "MEDIAN", "CPU", "MEMORY", "PROJECT"];

pub(crate) fn list(shell: Shell, reply: &HistoryReply) -> Result<()> {
    let HistoryReply { past: PastRuns { runs, live, .. }, steps: totals } = reply;
    if totals.is_empty() {
        shell.note("no runs are recorded");
        return Ok(());
    }
    let mut recent =
        Table::headed(&["WHEN", "RUN", "RESULT", "WAITED", "RAN", "CPU", "MEMORY", "WAITED FOR"]);
    for run in runs.iter().rev() {
        let cause = run.blocked.as_ref().map(reason::brief);
        recent.row([
            faint(text::clock(run.queued)),
            plain(&run.label),
            result(run, live),
            plain(text::milliseconds(run.waited_ms)),
            plain(maybe(run.ran_ms)),
            plain(maybe(run.cpu_ms)),
            plain(peak(run.peak_bytes)),
            faint(cause.unwrap_or_default()),
        ]);
    }
    let mut steps = Table::headed(&TOTALS_HEADINGS);
    totals.iter().for_each(|step| steps.row(totals_row(step).map(plain)));
    shell.print(&format!("{}\n{}", recent.render(shell.out, 0), steps.render(shell.out, 0)))
}

pub(super) fn totals_row(step: &StepTotals) -> [String; 9] {
    [
        step.label.clone(),
        step.runs.to_string(),
        step.failed.to_string(),
        step.refused.to_string(),
        text::milliseconds(step.waited_ms),
        maybe(step.median_ran_ms),
        text::milliseconds(step.cpu_ms),
        peak(step.peak_bytes),
        with_tilde(&step.project),
    ]
}

pub(super) fn result(run: &Run, live: &HashSet<String>) -> (Tone, String) {
    match &run.ending {
        Some(ending) => reason::result(ending),
        None if live.contains(&run.id) => (Tone::Busy, "running".to_owned()),
        None => (Tone::Caution, "unknown".to_owned()),
    }
}

fn maybe(milliseconds: Option<u64>) -> String {
    milliseconds.map_or_else(|| "-".to_owned(), text::milliseconds)
}

fn peak(bytes: Option<u64>) -> String {
    bytes.map_or_else(|| "-".to_owned(), text::size)
}
