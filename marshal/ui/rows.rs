//! The output of a step that shares a terminal with others. Each line is printed with a prefix once it is
//! final.
//!
//! A program that redraws moves the cursor up, over what may by now be another step's lines. So it draws on a
//! grid of its own, and none of its cursor moves reach the terminal.

use std::time::Duration;

use anstyle_parse::Parser;

use super::cargo_frames::CargoProgress;
use super::grid::Grid;
use super::screen::Size;
use crate::process::terminal::queries;

/// How long a finished line waits in case it is drawn over.
const HOLD_TIME: Duration = Duration::from_millis(100);
/// How long a finished line waits while the program redraws. Vitest and nextest redraw at least once a
/// second.
const REDRAW_HOLD_TIME: Duration = Duration::from_secs(3);
/// A line of more rows is broken, so that memory stays flat.
const MAX_LINE_ROWS: usize = 1024;
/// Final lines are released after each chunk of this size, so that the grid stays small.
const CHUNK_BYTES: usize = 512;

pub(super) struct Rows {
    prefix: String,
    parser: Parser,
    grid: Grid,
}

impl Rows {
    pub(super) fn new(prefix: String, size: Size) -> Self {
        Self { prefix, parser: Parser::default(), grid: Grid::new(size) }
    }

    pub(super) fn resize(&mut self, size: Size) {
        self.grid.size = size;
    }

    pub(super) fn cargo_progress(&self) -> Option<&CargoProgress> {
        self.grid.cargo_progress.as_ref()
    }

    /// Takes more output. Returns the lines that have become final, and any queries, which the terminal must
    /// answer.
    pub(super) fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut ready = Vec::new();
        self.release(&mut ready);
        for chunk in bytes.chunks(CHUNK_BYTES) {
            for &byte in chunk {
                self.draw(byte);
            }
            self.release(&mut ready);
        }
        ready.extend(queries(bytes).flatten());
        ready
    }

    /// Returns how soon the top line is final, or `None` while the cursor is still on it.
    pub(super) fn due_in(&self) -> Option<Duration> {
        let Grid { rows, row, size, final_rows, last_moved_up, .. } = &self.grid;
        let length = self.rows_in_top_line();
        if length > *row {
            return None;
        }
        // The cursor cannot reach above the window.
        if length <= *final_rows || length + size.rows <= rows.len() {
            return Some(Duration::ZERO);
        }
        let hold = if last_moved_up.is_some_and(|when| when.elapsed() < REDRAW_HOLD_TIME) {
            REDRAW_HOLD_TIME
        } else {
            HOLD_TIME
        };
        Some(hold.saturating_sub(rows[length - 1].touched.elapsed()))
    }

    pub(super) fn finish(&mut self) -> Vec<u8> {
        self.grid.start_afresh();
        self.feed(&[])
    }

    fn draw(&mut self, byte: u8) {
        self.parser.advance(&mut self.grid, byte);
        // The parser swallows the byte that cuts a UTF-8 sequence short, which may be a newline.
        if std::mem::take(&mut self.grid.printed_replacement) && !matches!(byte, 0x80..=0xbf) {
            self.parser.advance(&mut self.grid, byte);
        }
    }

    fn rows_in_top_line(&self) -> usize {
        let ends_line = |index: &usize| !self.grid.rows[*index].wraps || index + 1 == self.grid.final_rows;
        let held = self.grid.rows.len().min(MAX_LINE_ROWS);
        (0..held).find(ends_line).map_or(held, |last| last + 1)
    }

    fn release(&mut self, ready: &mut Vec<u8>) {
        while self.due_in() == Some(Duration::ZERO) {
            let line: Vec<_> = (0..self.rows_in_top_line()).filter_map(|_| self.grid.pop()).collect();
            if line.iter().any(|row| !row.is_shown) {
                ready.extend_from_slice(self.prefix.as_bytes());
                for row in line {
                    ready.extend(row.trimmed().text().into_bytes());
                }
                // Another step may have turned off the terminal's own carriage returns.
                ready.extend_from_slice(b"\r\n");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(output: impl AsRef<[u8]>) -> String {
        let mut rows = Rows::new("| ".to_owned(), Size { rows: 5, columns: 10 });
        let ready = [rows.feed(output.as_ref()), rows.finish()].concat();
        String::from_utf8(ready).unwrap().replace("\r\n", "\n")
    }

    #[test]
    fn only_what_is_left_on_the_grid_is_shown() {
        assert_eq!(shown("one\n[ 1/2]\nrun a\n\x1b[2A\x1b[Jtwo\n\n10%\r99%"), "| one\n| two\n| \n| 99%\n");
        assert_eq!(shown("a\x1b7\nbar\x1b8\x1b[Jb"), "| ab\n");
        assert_eq!(shown("spin\x1b[1G\x1b[0K"), "");
    }

    #[test]
    fn a_wrapped_line_counts_as_its_rows_and_is_shown_whole() {
        assert_eq!(
            shown("0123456789abc\n漢字漢字漢字\x1b[1A\r\x1b[Je\u{301}"),
            "| 0123456789abc\n| e\u{301}\n"
        );
        assert_eq!(shown("x".repeat(200)), format!("| {}\n", "x".repeat(200)));
    }

    #[test]
    fn a_row_that_a_redrawing_program_fills_with_spaces_is_a_line() {
        assert_eq!(shown("bar\r\x1b[2Kone                 two       "), "| one\n| \n| two\n");
        assert_eq!(shown("one       two"), "| one       two\n");
    }

    #[test]
    fn a_cleared_screen_or_a_move_above_it_loses_no_line() {
        assert_eq!(shown("one\n\x1b[2J\x1b[Htwo\x1bcthree"), "| one\n| two\n| three\n");
        assert_eq!(shown("one\n\x1b[3Aagain\x1b[3B\rtwo"), "| again\n| one\n| two\n");
    }

    #[test]
    fn rows_and_characters_are_inserted_and_deleted() {
        assert_eq!(shown("one\nFAIL a\n\x1b[1A\x1b[Ltwo\n\nend"), "| one\n| two\n| FAIL a\n| end\n");
        assert_eq!(
            shown("one\nbar\ntwo\n\x1b[2A\x1b[M\nend\x1b[9B\x1b[9M").trim_end_matches("| \n"),
            "| one\n| two\n| end\n"
        );
        assert_eq!(shown("abcde\r\x1b[2P\nabcde\r\x1b[2X\nab\r\x1b[@x"), "| cde\n|   cde\n| xab\n");
    }

    #[test]
    fn an_invalid_utf_8_byte_does_not_swallow_the_next_byte() {
        assert_eq!(shown(b"caf\xe9\n\xe9t\xe9\xc3\xa9"), "| caf\u{fffd}\n| \u{fffd}t\u{fffd}é\n");
        assert_eq!(shown("\u{fffd}a"), "| \u{fffd}a\n");
    }

    #[test]
    fn colours_end_with_their_line_and_modes_are_dropped() {
        assert_eq!(shown("\x1b[?25l\x1b[31ma\nb\x1b[0mc"), "| \x1b[31ma\x1b[0m\n| \x1b[31mb\x1b[0mc\n");
    }
}
