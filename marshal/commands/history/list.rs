//! The `history` command, which says what was saved, lists past runs and sums up each step.

use std::collections::BTreeMap;

use clap::Args;
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use uuid::Uuid;

use super::past_runs::{
    PastRuns, RunFilter, TOTALS_HEADINGS, run_result, size_or_dash, time_or_dash, totals_row,
};
use super::savings;
use crate::commands::context::Context;
use crate::commands::fields::EndingFields;
use crate::commands::flags::Format;
use crate::history::savings::SavingTotals;
use crate::history::totals::{StepTotals, StepTotalsBuilder};
use crate::model::{Cost, Provenance, RankPoints, Result, ReuseTotals, RunRecord, WaitReason, run_id};
use crate::ui::identity::{self, SHORT_ID_LENGTH};
use crate::ui::table::{self, Fit, Table, faint, paragraph, plain};
use crate::ui::{Shell, Tone, page_width, reason, text};

#[derive(Args)]
pub(crate) struct HistoryArgs {
    /// How many runs to list, and how many steps to sum up
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,

    #[command(flatten)]
    filter: RunFilter,

    #[command(flatten)]
    format: Format,
}

impl HistoryArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<()> {
        let mut totals = StepTotalsBuilder::default();
        let past = PastRuns::read(&self.filter, self.limit, |run| totals.add(run))?;
        let reply = HistoryReply {
            saved: past.saved,
            past,
            steps: totals.finish().into_iter().take(self.limit).collect(),
        };
        context.shell.warn_of_each(&reply.past.warning);
        context.reply(&self.format, &reply, print_history)
    }
}

#[derive(Serialize)]
struct HistoryReply {
    saved: SavingTotals,
    #[serde(rename = "runs", serialize_with = "newest_first")]
    past: PastRuns,
    /// The totals cover every run that passes the filter, and not only those that are listed.
    steps: Vec<StepTotals>,
}

/// One run in the JSON. It is a separate type from the stored `Run`, so that either can change alone.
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
    paused_ms: u64,
    waited_for_ms: &'a BTreeMap<String, u64>,
    attempts: u32,
    ran_ms: Option<u64>,
    cpu_ms: Option<u64>,
    peak_bytes: Option<u64>,
    #[serde(flatten)]
    reuse: ReuseTotals,
    budgets: &'a [Cost],
    #[serde(flatten)]
    ending: EndingFields,
}

impl<'a> From<&'a RunRecord> for RunReply<'a> {
    fn from(run: &'a RunRecord) -> Self {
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
            paused_ms: run.paused_ms,
            waited_for_ms: &run.waited_for_ms,
            attempts: run.attempts(),
            ran_ms: run.ran_ms,
            cpu_ms: run.cpu_ms,
            peak_bytes: run.peak_bytes,
            reuse: run.reuse,
            budgets: &run.budgets,
            ending: EndingFields::new(run.ending.as_ref()),
        }
    }
}

fn newest_first<S: Serializer>(past: &PastRuns, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(past.runs.iter().rev().map(RunReply::from))
}

fn print_history(shell: Shell, reply: &HistoryReply) -> Result<()> {
    let HistoryReply { saved, past: PastRuns { runs, live, .. }, steps: totals } = reply;
    let width = page_width();
    let lead = match savings::figures(saved) {
        Some(figures) => {
            let figures = figures.map(|(figure, words)| format!("{figure} {words}")).join(", ");
            [paragraph(0, Tone::Good, &figures, width), paragraph(0, Tone::Faint, savings::METHOD, width)]
                .concat()
        }
        None if totals.is_empty() => Vec::new(),
        None => paragraph(0, Tone::Plain, savings::NOTHING_SAVED, width),
    };
    shell.print(&table::page(shell.out, &lead))?;
    if totals.is_empty() {
        shell.note("no runs are recorded");
        return Ok(());
    }
    let mut recent = Table::with_headings(&["ID", "WHEN", "RUN", "RESULT", "WAITED", "RAN", "CPU", "MEMORY"]);
    let mut last_heading = String::new();
    for run in runs.iter().rev() {
        add_heading_if_new(
            &mut recent,
            &mut last_heading,
            identity::origin(&run.cwd, &run.provenance, None, width - 1),
        );
        recent.row([
            plain(identity::short_id(run_id(run.job, &run.id))),
            faint(text::short_clock(run.queued)),
            plain(&run.label),
            run_result(run, live),
            plain(text::milliseconds(run.waited_ms)),
            plain(time_or_dash(run.ran_ms)),
            plain(time_or_dash(run.cpu_ms)),
            plain(size_or_dash(run.peak_bytes)),
        ]);
        if let Some(blocked) = &run.blocked {
            recent.remark(
                SHORT_ID_LENGTH + 2,
                Tone::Faint,
                format!("waited {}", reason::purpose_of_wait(blocked)),
            );
        }
    }
    let [columns @ .., _] = TOTALS_HEADINGS;
    let mut steps = Table::with_headings(&columns);
    let mut last_heading = String::new();
    for [cells @ .., project] in totals.iter().map(totals_row) {
        add_heading_if_new(&mut steps, &mut last_heading, text::shortened_at_start(&project, width - 1));
        steps.row(cells.map(plain));
    }
    let recent = recent.render_within(shell.out, 0, &Fit { width, shrinkable: &[2], optional: &[6, 7] });
    let steps = steps.render_within(shell.out, 0, &Fit { width, shrinkable: &[0], optional: &[] });
    shell.print(&format!("\n{recent}\n{steps}"))
}

/// Consecutive rows that have the same heading show it once, above the first of them.
fn add_heading_if_new(table: &mut Table, last: &mut String, heading: String) {
    if *last != heading {
        table.remark(0, Tone::Faint, format!("{heading}:"));
        *last = heading;
    }
}
