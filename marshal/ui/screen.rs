//! Paints on a terminal that other programs also write to.
//!
//! Bars lie below the cursor, which is never hidden and is always put back. So a prompt on `/dev/tty`, an
//! echoed key or a kill at any moment leaves the terminal in order.

use std::io::{self, IsTerminal};

use console::Term;

use super::shell::{Shell, write_stderr};
use crate::model::Result;
use crate::process::terminal::LeftIn;

const SAVE: &str = "\x1b7";
const RESTORE: &str = "\x1b8";
/// Unlike a newline, a vertical tab keeps the column as it scrolls.
const DOWN_SCROLLING: &str = "\x0b";
const NEXT_ROW: &str = "\x1b[B\r";
const CLEAR_ROW: &str = "\x1b[K";
const CLEAR_BELOW: &str = "\x1b[J";
/// This restores plain colours, a visible cursor and lines that wrap, and ends any synchronized update.
const PLAIN: &str = "\x1b[0m\x1b[?25h\x1b[?7h\x1b[?2026l";
/// This leaves the alternate screen. Leaving it moves the cursor unless it was entered, so it is entered
/// first. The rest turns off reports of the mouse, focus and pastes, and restores the usual cursor keys.
const MAIN_SCREEN: &str =
    "\x1b[?1049h\x1b[?1049l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?1l\x1b>";

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) rows: usize,
    pub(super) columns: usize,
}

/// The rows below the cursor, where the bars are painted.
#[derive(Default)]
pub(super) struct Screen {
    painted: Vec<String>,
}

impl Size {
    pub(super) fn measure(terminal: &Term) -> Self {
        let (rows, columns) = terminal.size();
        Self { rows: rows.into(), columns: columns.into() }
    }
}

impl Screen {
    pub(super) fn paint(&mut self, lines: Vec<String>) {
        if lines.is_empty() {
            self.clear();
        } else if lines != self.painted && is_in_foreground() {
            let rows: String = lines.iter().map(|line| format!("{NEXT_ROW}{line}{CLEAR_ROW}")).collect();
            write_stderr(&format!("{}{CLEAR_ROW}{SAVE}{rows}{CLEAR_BELOW}{RESTORE}", make_room(lines.len())));
            self.painted = lines;
        }
    }

    /// Clears from the next row down, since tmux copies a screen that is cleared from its top to the
    /// scrollback.
    pub(super) fn clear(&mut self) {
        if !std::mem::take(&mut self.painted).is_empty() && is_in_foreground() {
            write_stderr(&format!("{}{CLEAR_ROW}{SAVE}{NEXT_ROW}{CLEAR_BELOW}{RESTORE}", make_room(1)));
        }
    }

    pub(super) fn reset(&mut self, left_in: LeftIn) {
        self.clear();
        write_stderr(&format!("{}{PLAIN}", if left_in == LeftIn::KeyMode { MAIN_SCREEN } else { "" }));
    }
}

/// Returns the columns that a list may take. That is a terminal's width less one for the cursor, and 80
/// elsewhere.
pub(crate) fn page_width() -> usize {
    if io::stdout().is_terminal() {
        Size::measure(&Term::stdout()).columns.saturating_sub(1).max(40)
    } else {
        80
    }
}

/// Whether `TERM` says that the terminal understands no escape codes.
pub(crate) fn is_dumb_terminal() -> bool {
    std::env::var_os("TERM").is_some_and(|kind| kind == "dumb")
}

/// Returns the codes that scroll until there are `rows` rows below the cursor.
fn make_room(rows: usize) -> String {
    format!("{}\x1b[{rows}A", DOWN_SCROLLING.repeat(rows))
}

/// Whether this process may draw. It always may on a terminal that is not its controlling one, where no job
/// control could stop it.
pub(super) fn is_in_foreground() -> bool {
    nix::unistd::tcgetpgrp(io::stderr()).ok().is_none_or(|group| group == nix::unistd::getpgrp())
}

/// Shows one page after another. On a terminal each replaces the last, and elsewhere each new one is printed.
pub(crate) struct Watch {
    shell: Shell,
    in_place: bool,
    shown: Option<String>,
}

impl Watch {
    pub(crate) fn new(shell: Shell) -> Self {
        Self { shell, in_place: io::stdout().is_terminal(), shown: None }
    }

    pub(crate) fn show(&mut self, page: String) -> Result<()> {
        let before = self.shown.replace(page.clone());
        if !self.in_place {
            return if before.as_ref() == Some(&page) { Ok(()) } else { self.shell.print(&(page + "\n")) };
        }
        let Size { rows, columns } = Size::measure(&Term::stdout());
        // What was on the screen goes to the scrollback first.
        let opening = if before.is_none() { "\n".repeat(rows.saturating_sub(1)) } else { String::new() };
        let row =
            |line| format!("{}{CLEAR_ROW}\n", console::truncate_str(line, columns.saturating_sub(1), "…"));
        let rows: String = page.lines().take(rows.saturating_sub(1)).map(row).collect();
        self.shell.print(&format!("{opening}\x1b[H{rows}{CLEAR_BELOW}"))
    }
}
