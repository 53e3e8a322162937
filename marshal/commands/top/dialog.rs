//! The boxes that lie over the screen: the list of keys, and the question before a cancel.

use ratatui::Frame;
use ratatui::layout::Constraint::Length;
use ratatui::text::Text;
use ratatui::widgets::{Block, Clear, Padding};

use super::dashboard::Dialog;
use super::theme::Theme;
use crate::ui::Tone;
use crate::ui::identity::short_id;

const WIDTH: u16 = 68;
/// A smaller window has no room for a border.
const MIN_HEIGHT_WITH_BORDER: u16 = 5;
const KEYS: [&str; 10] = [
    "b          bump: move the run to the front",
    "p          pause it; it keeps its resources, and frees its CPUs",
    "r          resume it",
    "c          cancel it, after a question",
    "↑ ↓ j k    select a run, or scroll",
    "PgUp PgDn  move by a page; Home and End go to either end",
    "Tab ← →    go to another tab",
    "1 2 3 4    runs, resources, worktrees, recent runs",
    "?          list the keys",
    "q Esc      quit",
];

pub(super) fn draw(frame: &mut Frame, theme: Theme, dialog: &Dialog) {
    let (title, lines) = match dialog {
        Dialog::Keys => (" Keys ", KEYS.map(str::to_owned).to_vec()),
        Dialog::ConfirmCancel(run) => (
            " Cancel ",
            vec![
                format!("Cancel run {}? y/n", short_id(&run.id)),
                run.label.clone(),
                format!("in {}, {}", run.worktree, run.state.1),
            ],
        ),
    };
    let screen = frame.area();
    let (block, border_rows) = if screen.height >= MIN_HEIGHT_WITH_BORDER {
        (Block::bordered().title(title).padding(Padding::horizontal(1)), 2)
    } else {
        (Block::new(), 0)
    };
    let area = screen.centered(Length(WIDTH), Length(lines.len() as u16 + border_rows));
    let inner = block.inner(area);
    frame.render_widget(Clear, area);
    frame.render_widget(block, area);
    frame.render_widget(
        lines.iter().map(|line| theme.text(Tone::Plain, line, inner.width)).collect::<Text>(),
        inner,
    );
}
