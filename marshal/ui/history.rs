//! Past runs, and each step's totals.

use std::collections::HashSet;

use super::screen::page_width;
use super::shell::{Shell, Tone};
use super::table::{Squeeze, Table, faint, plain};
use super::{identity, reason, text};
use crate::history::totals::StepTotals;
use crate::model::{Result, Run, run_id};
use crate::ops::history::{HistoryReply, PastRuns};
use crate::ops::lookup::SHORT_ID;
use crate::sys::files::with_tilde;

pub(super) const TOTALS_HEADINGS: [&str; 9] =
    ["STEP", "RUNS", "FAILED", "REFUSED", "WAITED", "MEDIAN", "CPU", "MEMORY", "PROJECT"];

pub(crate) fn list(shell: Shell, reply: &HistoryReply) -> Result<()> {
    let HistoryReply { past: PastRuns { runs, live, .. }, steps: totals } = reply;
    if totals.is_empty() {
        shell.note("no runs are recorded");
        return Ok(());
    }
    let width = page_width();
    let mut recent = Table::headed(&["ID", "WHEN", "RUN", "RESULT", "WAITED", "RAN", "CPU", "MEMORY"]);
    let mut last_heading = String::new();
    for run in runs.iter().rev() {
        head(&mut recent, &mut last_heading, identity::whence(&run.cwd, &run.provenance, None, width - 1));
        recent.row([
            plain(identity::short_id(run_id(run.job, &run.id))),
            faint(text::short_clock(run.queued)),
            plain(&run.label),
            result(run, live),
            plain(text::milliseconds(run.waited_ms)),
            plain(maybe(run.ran_ms)),
            plain(maybe(run.cpu_ms)),
            plain(peak(run.peak_bytes)),
        ]);
        if let Some(blocked) = &run.blocked {
            recent.aside(SHORT_ID + 2, Tone::Faint, format!("waited for {}", reason::brief(blocked)));
        }
    }
    let [columns @ .., _] = TOTALS_HEADINGS;
    let (mut steps, mut last_heading) = (Table::headed(&columns), String::new());
    for [cells @ .., project] in totals.iter().map(totals_row) {
        head(&mut steps, &mut last_heading, text::ending(&project, width - 1));
        steps.row(cells.map(plain));
    }
    let recent = recent.render_within(shell.out, 0, &Squeeze { width, shrinking: &[2], spare: &[6, 7] });
    let steps = steps.render_within(shell.out, 0, &Squeeze { width, shrinking: &[0], spare: &[] });
    shell.print(&format!("{recent}\n{steps}"))
}

/// A heading stands over each run of rows that share it.
fn head(table: &mut Table, last: &mut String, heading: String) {
    if *last != heading {
        table.aside(0, Tone::Faint, format!("{heading}:"));
        *last = heading;
    }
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
