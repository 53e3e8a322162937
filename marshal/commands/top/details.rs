//! What `top` says about the selected run.

use std::collections::BTreeSet;

use crate::cache::run_log::{self, UnitOutcome};
use crate::commands::status::RunStatus;
use crate::jobs::JobStore;
use crate::model::Result;
use crate::queue::Queue;
use crate::ui::{Tone, identity, text};
use crate::worktrees::Registry;

/// No window has room for more of a log than this.
const MAX_LOG_LINES: usize = 60;
const MAX_LOG_BYTES: usize = 64 * 1024;
const MAX_REUSED_NAMES: usize = 12;
const MAX_ORIGIN_WIDTH: usize = 300;

#[derive(Default)]
pub(super) struct Details {
    /// The `RunRow::key` of the run.
    pub(super) key: String,
    /// The most important come first, since a small window cuts off the rest.
    pub(super) facts: Vec<Fact>,
    /// The last lines of a job's log.
    pub(super) log: Vec<String>,
}

pub(super) struct Fact {
    pub(super) name: &'static str,
    pub(super) tone: Tone,
    pub(super) text: String,
}

impl Details {
    pub(super) fn read(queue: &Queue, run: &RunStatus) -> Self {
        let party = &run.ticket.party;
        let orphan = run.ticket.orphan.cause().map(str::to_owned);
        let pid = identity::pid(party).map(|pid| format!("pid {pid}"));
        let origin = identity::origin(
            party.cwd.as_deref().unwrap_or_default(),
            &party.provenance,
            pid,
            MAX_ORIGIN_WIDTH,
        );
        let facts = [
            ("Orphaned", Tone::Bad, orphan.unwrap_or_default()),
            ("Why", Tone::Plain, run.state.explanation().unwrap_or_default()),
            ("Compiling", Tone::Plain, run.compiling.join(", ")),
            ("Reused", Tone::Plain, reused(queue, &party.id)),
            ("Needs", Tone::Plain, run.needs.join(", ")),
            ("Ports", Tone::Plain, ports(queue, run)),
            ("In", Tone::Plain, origin),
        ];
        let known = facts.into_iter().filter(|(_, _, text)| !text.is_empty());
        Self {
            key: party.id.clone(),
            facts: known.map(|(name, tone, text)| Fact { name, tone, text }).collect(),
            log: party.job.and_then(|job| log_tail(JobStore(queue), job).ok()).unwrap_or_default(),
        }
    }
}

/// Says how many crates the run has reused so far, and names the latest.
fn reused(queue: &Queue, ticket: &str) -> String {
    let units = run_log::read(queue, ticket);
    let totals = run_log::totals(&units);
    if totals.reused_crates == 0 {
        return String::new();
    }
    let reused = units.iter().rev().filter(|record| matches!(record.outcome, UnitOutcome::Reused { .. }));
    let crates = reused.filter(|record| record.unit.crate_name.is_some()).take(MAX_REUSED_NAMES);
    let names: BTreeSet<&str> = crates.map(|record| record.unit.package.as_str()).collect();
    format!(
        "{}, saving {} of CPU time: {}",
        text::counted(totals.reused_crates as usize, "crate"),
        text::milliseconds(totals.saved_cpu_ms),
        Vec::from_iter(names).join(", ")
    )
}

/// Lists the ports of the run's worktree.
fn ports(queue: &Queue, run: &RunStatus) -> String {
    let worktree = run.ticket.worktree_key.and_then(|key| Registry(queue).get(key).ok()?);
    let ports = worktree.iter().flat_map(|worktree| &worktree.ports);
    ports.map(|(name, port)| format!("{name} {port}")).collect::<Vec<_>>().join(", ")
}

fn log_tail(jobs: JobStore, job: uuid::Uuid) -> Result<Vec<String>> {
    let mut log = jobs.open_log(&jobs.folder(job))?;
    log.skip_to_tail(MAX_LOG_LINES as u64)?;
    // The job may write faster than this reads, so the end is fixed first.
    let mut unread = log.unread_bytes()?;
    let mut bytes = Vec::new();
    while unread > 0
        && let Some(block) = log.next_block()?
    {
        unread = unread.saturating_sub(block.len() as u64);
        bytes.extend_from_slice(block);
    }
    let text = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(MAX_LOG_BYTES)..]);
    Ok(text.lines().map(as_last_shown).collect())
}

/// Returns what a terminal would be left showing of a line that redraws itself, without colours.
fn as_last_shown(line: &str) -> String {
    let last_version = line.rsplit('\r').find(|version| !version.is_empty()).unwrap_or_default();
    anstream::adapter::strip_str(&last_version.replace('\t', "    ")).to_string()
}
