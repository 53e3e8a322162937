//! The details of the selected run, under the list.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Text;
use ratatui::widgets::{Block, Borders};

use super::dashboard::Dashboard;
use super::details::Details;
use super::theme::Theme;
use crate::ui::identity::short_id;
use crate::ui::table::{StyledLine, faint, labelled, plain};
use crate::ui::{Tone, text};

const NAME_WIDTH: usize = "Compiling  ".len();
/// A job's log keeps this many rows, however much else there is to say.
const MIN_LOG_ROWS: usize = 2;
/// The place in the list, as in " 3 of 20 ", needs no more than this.
const POSITION_WIDTH: u16 = 14;

pub(super) fn draw(frame: &mut Frame, area: Rect, theme: Theme, dashboard: &Dashboard) {
    let Some(run) = dashboard.selected_run() else { return };
    let title = format!(" {} {} ", short_id(&run.id), run.label);
    let position = format!(" {} of {} ", dashboard.selected + 1, dashboard.rows().len());
    let block = Block::new()
        .borders(Borders::TOP)
        .title(theme.text(Tone::Strong, &title, area.width.saturating_sub(POSITION_WIDTH)))
        .title(theme.text(Tone::Faint, &position, POSITION_WIDTH).right_aligned());
    let inner = block.inner(area);
    frame.render_widget(block, area);
    // The details are read a moment after the selection moves.
    if dashboard.details.key == run.key {
        let lines = lines(&dashboard.details, inner.width.into(), inner.height.into());
        frame.render_widget(lines.iter().map(|line| theme.line(line)).collect::<Text>(), inner);
    }
}

/// The facts are wrapped if there is room for that, and otherwise cut to one row each. The log gets the rest.
fn lines(Details { facts, log, .. }: &Details, width: usize, height: usize) -> Vec<StyledLine> {
    let room = height.saturating_sub(MIN_LOG_ROWS.min(log.len()));
    let text_width = width.saturating_sub(NAME_WIDTH);
    let mut spare_rows = room.saturating_sub(facts.len());
    let mut lines = Vec::new();
    for fact in facts.iter().take(room) {
        let mut rows = labelled((Tone::Strong, fact.name), NAME_WIDTH, (fact.tone, &fact.text), width);
        if rows.len() > spare_rows + 1 {
            rows.truncate(spare_rows + 1);
            if let Some((_, last)) = rows.last_mut().and_then(|row| row.last_mut()) {
                *last = text::cut_between_words(&format!("{last} …"), text_width);
            }
        }
        spare_rows -= rows.len().saturating_sub(1);
        lines.extend(rows);
    }
    let tail = &log[log.len().saturating_sub(height - lines.len())..];
    lines.extend(
        tail.iter().map(|line| vec![faint("│ "), plain(text::shortened(line, width.saturating_sub(2)))]),
    );
    lines
}
