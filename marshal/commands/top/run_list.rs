//! The list of runs. Each has one row, whose columns are cut or left out until it fits.

use std::time::Duration;

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::widgets::{HighlightSpacing, Row, Table, TableState};

use super::dashboard::Dashboard;
use super::row::RunRow;
use super::theme::Theme;
use crate::ui::identity::short_id;
use crate::ui::table::{faint, plain};
use crate::ui::{Tone, bars, text};

const MARKER: &str = "> ";
const BAR_WIDTH: usize = 12;
/// The state is never narrower than the commonest wait, so that the columns stay put as runs come and go.
const STATE_WIDTH: usize = "waiting for a CPU".len();
/// No label may push the other columns further to the right than this.
const MAX_TEXT_WIDTH: usize = 48;

struct Column {
    heading: &'static str,
    cell: fn(&RunRow) -> (Tone, String),
    /// A column of text is cut down to this width if need be. A column of figures always has this width.
    min_width: usize,
    is_figure: bool,
    /// A narrower window leaves the column out.
    min_window: u16,
}

const COLUMNS: [Column; 11] = [
    Column::text("ID", 8, 110, |run| faint(short_id(&run.id))),
    Column::text("RUN", 8, 0, |run| plain(&run.label)),
    Column::text("WORKTREE", 8, 40, |run| plain(&run.worktree)),
    Column::text("AGENT", 6, 76, |run| plain(&run.agent)),
    Column::text("STATE", STATE_WIDTH, 0, |run| run.state.clone()),
    Column::figure("TIME", 7, 100, |run| plain(text::rough_duration(run.age))),
    Column::text("", 0, 130, progress_bar),
    Column::figure("DONE", 4, 46, |run| {
        plain(run.progress.map(|progress| format!("{}%", (progress.done * 100.0) as u8)).unwrap_or_default())
    }),
    Column::figure("LEFT", 4, 52, |run| {
        plain(run.progress.map(|progress| time_left(progress.left)).unwrap_or_default())
    }),
    Column::figure("CPU", 4, 58, |run| plain(run.cpus.map(|cpus| format!("{cpus:.1}")).unwrap_or_default())),
    Column::figure("MEM", 5, 64, |run| plain(run.memory_bytes.map(short_size).unwrap_or_default())),
];

impl Column {
    const fn text(
        heading: &'static str,
        min_width: usize,
        min_window: u16,
        cell: fn(&RunRow) -> (Tone, String),
    ) -> Self {
        Self { heading, cell, min_width, is_figure: false, min_window }
    }

    const fn figure(
        heading: &'static str,
        width: usize,
        min_window: u16,
        cell: fn(&RunRow) -> (Tone, String),
    ) -> Self {
        Self { is_figure: true, ..Self::text(heading, width, min_window, cell) }
    }

    /// Returns the width that shows every cell whole. It is 0 for a column of text that is empty.
    fn natural_width(&self, runs: &[RunRow]) -> usize {
        if self.is_figure {
            return self.min_width;
        }
        match runs.iter().map(|run| console::measure_text_width(&text::safe(&(self.cell)(run).1))).max() {
            None | Some(0) => 0,
            Some(widest) => widest.clamp(self.min_width, MAX_TEXT_WIDTH),
        }
    }
}

pub(super) fn draw(frame: &mut Frame, area: Rect, theme: Theme, dashboard: &mut Dashboard) {
    let runs = dashboard.rows();
    if runs.is_empty() {
        let words = if dashboard.runs.is_some() { "Nothing is running or waiting." } else { "Reading…" };
        return frame.render_widget(theme.text(Tone::Plain, words, area.width), area);
    }
    let columns = fit_columns(runs, area.width);
    let row = |cell: &dyn Fn(&Column) -> (Tone, String)| {
        Row::new(columns.iter().map(|&(column, width)| {
            let (tone, words) = cell(column);
            let line = theme.text(tone, &words, width);
            if column.is_figure { line.right_aligned() } else { line }
        }))
    };
    // The table is given only the rows that are visible, since there may be hundreds.
    let has_headings = area.height > 1;
    let page_length = usize::from(area.height).saturating_sub(has_headings.into()).max(1);
    let first = (dashboard.first_run.min(runs.len().saturating_sub(page_length)))
        .clamp((dashboard.selected + 1).saturating_sub(page_length), dashboard.selected);
    let visible = runs.iter().skip(first).take(page_length).map(|run| row(&|column| (column.cell)(run)));
    let mut table = Table::new(visible, columns.iter().map(|&(_, width)| Constraint::Length(width)))
        .column_spacing(spacing(area.width))
        .highlight_symbol(MARKER)
        .highlight_spacing(HighlightSpacing::Always)
        .row_highlight_style(theme.selection());
    if has_headings {
        table = table.header(row(&|column| (Tone::Strong, column.heading.to_owned())));
    }
    frame.render_stateful_widget(
        table,
        area,
        &mut TableState::new().with_selected(dashboard.selected - first),
    );
    (dashboard.first_run, dashboard.page_length) = (first, page_length);
}

fn spacing(window_width: u16) -> u16 {
    if window_width >= 120 { 2 } else { 1 }
}

/// Chooses the columns and their widths. The one that has the most to spare is cut first.
fn fit_columns(runs: &[RunRow], window_width: u16) -> Vec<(&'static Column, u16)> {
    let allowed = COLUMNS.iter().filter(|column| window_width >= column.min_window);
    let mut columns: Vec<(&Column, usize)> =
        allowed.map(|column| (column, column.natural_width(runs))).collect();
    columns.retain(|&(_, width)| width > 0);
    let gaps = columns.len().saturating_sub(1) * usize::from(spacing(window_width));
    let room = usize::from(window_width).saturating_sub(MARKER.len() + gaps);
    for _ in room..columns.iter().map(|(_, width)| width).sum() {
        let to_spare =
            |(column, width): &&mut (&Column, usize)| (width.saturating_sub(column.min_width), *width);
        let cuttable =
            columns.iter_mut().filter(|(column, _)| !column.is_figure && !column.heading.is_empty());
        if let Some((_, width)) = cuttable.max_by_key(to_spare) {
            *width = width.saturating_sub(1);
        }
    }
    columns.into_iter().map(|(column, width)| (column, width as u16)).collect()
}

fn progress_bar(run: &RunRow) -> (Tone, String) {
    plain(
        run.progress
            .map(|progress| bars::draw(Some(progress.done), BAR_WIDTH, Duration::ZERO))
            .unwrap_or_default(),
    )
}

/// Formats an estimate in at most four columns.
fn time_left(left: Duration) -> String {
    match left.as_secs() {
        seconds @ ..100 => format!("{}s", seconds.max(1)),
        seconds @ ..6000 => format!("{}m", (seconds + 30) / 60),
        seconds => format!("{}h", seconds / 3600),
    }
}

/// Formats a size in at most five columns.
fn short_size(bytes: u64) -> String {
    match bytes >> 20 {
        mebibytes @ ..1000 => format!("{mebibytes}M"),
        mebibytes @ ..100_000 => format!("{:.1}G", mebibytes as f64 / 1024.0),
        mebibytes => format!("{}G", mebibytes >> 10),
    }
}
