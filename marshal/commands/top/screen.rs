//! The layout of the whole screen, with the tab bar, the tabs that are plain lists, and the last line. A small window loses
//! the details first, and then the header.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Text;

use super::dashboard::{Dashboard, TABS};
use super::reader::Tab;
use super::theme::Theme;
use super::{details_pane, dialog, header, run_list};
use crate::commands::status::resource_lines;
use crate::ui::table::{StyledLine, faint, paragraph, plain};
use crate::ui::{Tone, text};

const MIN_HEIGHT_WITH_HEADER: u16 = 14;
const MIN_HEIGHT_WITH_BARS: u16 = 4;
/// The details get at least this many rows, or none if the list would be left with fewer.
const MIN_DETAILS_HEIGHT: u16 = 6;
/// Below this width the tab bar names only the open tab.
const MIN_WIDTH_WITH_ALL_TABS: u16 = 46;
const RUN_KEYS: &str = "? keys  q quit  b bump  p pause  r resume  c cancel  ↑↓ select  Tab next tab";
const LIST_KEYS: &str = "? keys  q quit  ↑↓ scroll  Tab next tab";

pub(super) fn draw(frame: &mut Frame, dashboard: &mut Dashboard) {
    let theme = Theme { has_colour: dashboard.has_colour };
    let area = frame.area();
    let header_height = if area.height >= MIN_HEIGHT_WITH_HEADER { header::HEIGHT } else { 0 };
    let bar_height = u16::from(area.height >= MIN_HEIGHT_WITH_BARS);
    let warning_height = if dashboard.warning.is_some() { bar_height } else { 0 };
    let heights =
        [Length(header_height), Length(bar_height), Fill(1), Length(warning_height), Length(bar_height)];
    let [header_area, tabs_area, body, warning_area, last_line] = Layout::vertical(heights).areas(area);

    header::draw(frame, header_area, theme, &dashboard.loads);
    frame.render_widget(theme.line(&tab_bar(dashboard, area.width)), tabs_area);
    match list_lines(dashboard, body.width.into()) {
        Some(lines) => draw_list(frame, body, theme, dashboard, &lines),
        None => draw_runs_tab(frame, body, theme, dashboard),
    }
    if let Some(warning) = &dashboard.warning {
        let line = theme.text(Tone::Caution, &format!("warning: {}", warning.message), area.width);
        frame.render_widget(line, warning_area);
    }
    let last = match &dashboard.message {
        Some((tone, message, _)) => theme.text(*tone, message, area.width),
        None => {
            theme.text(Tone::Faint, if dashboard.tab == Tab::Runs { RUN_KEYS } else { LIST_KEYS }, area.width)
        }
    };
    frame.render_widget(last, last_line);
    if let Some(open) = &dashboard.dialog {
        dialog::draw(frame, theme, open);
    }
}

/// Names the tabs, with the open one in brackets. The count of runs gets the room that is left.
fn tab_bar(dashboard: &Dashboard, width: u16) -> StyledLine {
    let mut line = StyledLine::new();
    for (index, (tab, name)) in TABS.into_iter().enumerate() {
        if tab == dashboard.tab {
            line.push((Tone::Strong, format!("[{} {name}]", index + 1)));
        } else if width >= MIN_WIDTH_WITH_ALL_TABS {
            line.push(faint(format!(" {} {name} ", index + 1)));
        }
    }
    let room = usize::from(width).saturating_sub(line.iter().map(|(_, name)| name.len()).sum::<usize>() + 2);
    let summary = dashboard.runs.as_ref().map_or("", |runs| &runs.summary);
    let count = summary.split(':').next().unwrap_or_default();
    let fitting =
        [summary, count].into_iter().find(|words| console::measure_text_width(&text::safe(words)) <= room);
    line.push(plain(format!("  {:>room$}", fitting.unwrap_or_default())));
    line
}

/// Returns the lines of the open tab, or `None` if that is the tab of the runs.
fn list_lines(dashboard: &Dashboard, width: usize) -> Option<Vec<StyledLine>> {
    let lines = match dashboard.tab {
        Tab::Runs => return None,
        Tab::Resources => dashboard.resources.as_ref().map(|reply| resource_lines(reply, width)),
        Tab::Worktrees => dashboard.worktrees.as_ref().map(|listing| match listing {
            Ok(listing) => listing.lines(width),
            Err(problem) => paragraph(0, Tone::Bad, &problem.message, width),
        }),
        Tab::Recent => dashboard.recent.as_ref().map(|recent| recent.lines(width)),
    };
    Some(match lines {
        None => vec![vec![faint("Reading…")]],
        Some(lines) if lines.is_empty() => vec![vec![plain("No resource is declared or in use.")]],
        Some(lines) => lines,
    })
}

fn draw_list(frame: &mut Frame, area: Rect, theme: Theme, dashboard: &mut Dashboard, lines: &[StyledLine]) {
    dashboard.page_length = area.height.into();
    dashboard.first_line = dashboard.first_line.min(lines.len().saturating_sub(area.height.into()));
    let visible = lines.iter().skip(dashboard.first_line).take(area.height.into());
    frame.render_widget(visible.map(|line| theme.line(line)).collect::<Text>(), area);
}

/// The list takes the rows that it needs, up to three fifths of the tab. The details get the rest.
fn draw_runs_tab(frame: &mut Frame, area: Rect, theme: Theme, dashboard: &mut Dashboard) {
    let wanted = u16::try_from(dashboard.rows().len() + 1).unwrap_or(u16::MAX);
    let list_height = if area.height < MIN_DETAILS_HEIGHT * 2 {
        area.height
    } else {
        wanted.min(area.height - MIN_DETAILS_HEIGHT.max(area.height / 5 * 2))
    };
    let [list, details] = Layout::vertical([Length(list_height), Fill(1)]).areas(area);
    run_list::draw(frame, list, theme, dashboard);
    details_pane::draw(frame, details, theme, dashboard);
}
