//! The text of `status`: a line for each run, and then the resources.

use super::query::StatusReply;
use super::resource_lines::resource_lines;
use super::runs::RunStatus;
use crate::ui::identity::{self, short_id};
use crate::ui::table::{self, Fit, StyledLine, Table, faint, paragraph, plain};
use crate::ui::{Shell, Tone, page_width, text};

const HEADINGS: [&str; 12] = [
    "ID", "RUN", "WORKTREE", "BRANCH", "USER", "AGENT", "STATE", "TIME", "CPUS", "MEMORY", "CPU LEFT", "PID",
];
/// The label, the worktree, the branch and the user may be cut.
const SHRINKABLE: [usize; 4] = [1, 2, 3, 4];
/// A narrow page loses the pid first, and then the branch, the estimate, the memory, the CPUs and the time.
const OPTIONAL: [usize; 6] = [11, 3, 10, 9, 8, 7];

pub(super) fn render(shell: Shell, reply: &StatusReply) -> String {
    let width = page_width();
    let mut sections = vec![run_lines(&reply.runs, width), resource_lines(reply, width)];
    sections.retain(|section| !section.is_empty());
    if sections.is_empty() {
        return "nothing is running or waiting\n".to_owned();
    }
    table::page(shell.out, &sections.join(&StyledLine::new()))
}

fn run_lines(runs: &[RunStatus], width: usize) -> Vec<StyledLine> {
    if runs.is_empty() {
        return Vec::new();
    }
    let rows: Vec<_> = runs.iter().map(cells).collect();
    // A column with no heading and no cells takes no room.
    let heading =
        |column: usize| if rows.iter().all(|row| row[column].1.is_empty()) { "" } else { HEADINGS[column] };
    let mut table = Table::with_headings(&Vec::from_iter((0..HEADINGS.len()).map(heading)));
    for row in rows {
        table.row(row);
    }
    let mut lines = table.lines_within(0, &Fit { width, shrinkable: &SHRINKABLE, optional: &OPTIONAL });
    let mut causes: Vec<&str> = runs.iter().filter_map(|run| run.ticket.orphan.cause()).collect();
    causes.sort_unstable();
    causes.dedup();
    if !causes.is_empty() {
        let advice = format!("orphaned: {}; `cargo marshal cancel --orphans` ends it", causes.join(", or "));
        lines.extend(paragraph(0, Tone::Caution, &advice, width));
    }
    lines
}

/// Returns a cell for each of the `HEADINGS`.
fn cells(run: &RunStatus) -> [(Tone, String); 12] {
    let party = &run.ticket.party;
    let cpu_left = party.cpu_seconds_left.map(|seconds| format!("~{}", text::seconds(seconds)));
    [
        plain(short_id(run.id())),
        plain(&party.label),
        plain(identity::folder_name(party.cwd.as_deref().unwrap_or_default(), &party.provenance)),
        faint(party.provenance.branch.clone().unwrap_or_default()),
        plain(identity::login(&party.provenance).unwrap_or_default()),
        plain(identity::agent(&party.provenance).unwrap_or_default()),
        run.state_cell(),
        plain(text::age(party.since)),
        plain(run.cpus.map(|cpus| format!("{cpus:.1}")).unwrap_or_default()),
        plain(run.memory_bytes().map(text::size).unwrap_or_default()),
        plain(cpu_left.unwrap_or_default()),
        faint(identity::pid(party).map(|pid| pid.to_string()).unwrap_or_default()),
    ]
}
