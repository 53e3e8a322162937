//! A small terminal emulator. It holds the rows that a step would have drawn on a terminal of its own, until
//! they are final and `rows` prints them.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use anstyle_parse::{Params, Perform};
use unicode_width::UnicodeWidthChar;

use super::cargo_frames::{self, CargoProgress};
use super::screen::Size;

const TAB_WIDTH: usize = 8;
/// Colours that are set again and again with no reset must not pile up.
const MAX_STYLE_BYTES: usize = 256;
const MAX_MARKS_BYTES: usize = 64;
const RESET: &str = "\x1b[0m";

/// The rows that have not been printed yet, and the state of the cursor.
pub(super) struct Grid {
    pub(super) size: Size,
    pub(super) rows: VecDeque<GridRow>,
    /// The index of the cursor's row, which always exists.
    pub(super) row: usize,
    column: usize,
    /// The row and column that the program has saved.
    saved_cursor: (usize, usize),
    /// The escape codes of the colours in force.
    style: Rc<str>,
    /// When the cursor last moved up, which shows that the program redraws.
    pub(super) last_moved_up: Option<Instant>,
    /// Whether the cursor has moved up since the last character was printed.
    is_going_up: bool,
    /// Whether the program has ever erased a part of a row.
    has_erased: bool,
    /// This many rows at the top will not be drawn over.
    pub(super) final_rows: usize,
    pub(super) cargo_progress: Option<CargoProgress>,
    /// Whether the last character was U+FFFD, which the parser prints for bytes that are not UTF-8.
    pub(super) printed_replacement: bool,
}

pub(super) struct GridRow {
    cells: Vec<Cell>,
    /// Whether the row's line goes on in the next row.
    pub(super) wraps: bool,
    /// Whether the row is only a placeholder for one that has been printed already.
    pub(super) is_shown: bool,
    /// When the row was last written to.
    pub(super) touched: Instant,
}

#[derive(Clone, Default)]
struct Cell {
    /// This is `None` for a blank, and NUL for the second half of a wide character.
    character: Option<char>,
    /// The combining marks that follow the character.
    marks: String,
    style: Option<Rc<str>>,
}

impl Cell {
    fn is_blank(&self) -> bool {
        self.character.is_none_or(|character| character == ' ')
    }
}

impl GridRow {
    fn new() -> Self {
        Self { cells: Vec::new(), wraps: false, is_shown: false, touched: Instant::now() }
    }

    pub(super) fn is_blank(&self) -> bool {
        self.cells.iter().all(Cell::is_blank)
    }

    /// Drops the spaces that end the row's line, which a prefix would push into the next row.
    pub(super) fn trimmed(mut self) -> Self {
        while !self.wraps && self.cells.pop_if(|cell| cell.is_blank() && cell.style.is_none()).is_some() {}
        self
    }

    /// Returns the row's text with its colours, which are turned off again at the end.
    pub(super) fn text(&self) -> String {
        let mut text = String::new();
        let mut style = None;
        for cell in &self.cells {
            if cell.style != style {
                if style.is_some() {
                    text.push_str(RESET);
                }
                text.push_str(cell.style.as_deref().unwrap_or_default());
                style = cell.style.clone();
            }
            if cell.character != Some('\0') {
                text.push(cell.character.unwrap_or(' '));
            }
            text.push_str(&cell.marks);
        }
        if style.is_some() {
            text.push_str(RESET);
        }
        text
    }
}

impl Grid {
    pub(super) fn new(size: Size) -> Self {
        Self {
            size,
            rows: [GridRow::new()].into(),
            row: 0,
            column: 0,
            saved_cursor: (0, 0),
            style: "".into(),
            last_moved_up: None,
            is_going_up: false,
            has_erased: false,
            final_rows: 0,
            cargo_progress: None,
            printed_replacement: false,
        }
    }

    /// Removes the top row. Returns `None` if the cursor is on it.
    pub(super) fn pop(&mut self) -> Option<GridRow> {
        self.row = self.row.checked_sub(1)?;
        self.saved_cursor.0 = self.saved_cursor.0.saturating_sub(1);
        self.final_rows = self.final_rows.saturating_sub(1);
        self.rows.pop_front()
    }

    /// Moves the cursor below all the rows, which are then final. This stands in for clearing the screen, so
    /// that no line is lost.
    pub(super) fn start_afresh(&mut self) {
        let used = self.rows.iter().rposition(|row| !row.is_blank()).map_or(0, |last| last + 1);
        let used = used.max(self.row);
        self.rows.truncate(used);
        self.rows.push_back(GridRow::new());
        self.row = used;
        self.column = 0;
        self.final_rows = used;
    }

    fn touch_current_row(&mut self) -> &mut GridRow {
        let row = &mut self.rows[self.row];
        row.touched = Instant::now();
        row
    }

    fn move_down(&mut self, count: usize) {
        self.row += count.min(self.size.rows);
        if self.rows.len() <= self.row {
            self.rows.resize_with(self.row + 1, GridRow::new);
        }
    }

    fn move_up(&mut self, count: usize) {
        let count = count.min(self.size.rows);
        while self.row < count && self.rows.len() <= self.size.rows {
            self.rows.push_front(GridRow { is_shown: true, ..GridRow::new() });
            self.row += 1;
            self.saved_cursor.0 += 1;
        }
        self.row = self.row.saturating_sub(count);
        self.last_moved_up = Some(Instant::now());
        self.is_going_up = true;
        self.final_rows = self.final_rows.min(self.row);
    }

    fn restore_cursor(&mut self) {
        let (row, column) = self.saved_cursor;
        if row < self.row {
            self.move_up(self.row - row)
        } else {
            self.move_down(row - self.row)
        }
        self.column = column;
    }

    /// `part` is as in the escape code: 0 erases from the cursor on, 1 up to the cursor, and 2 the whole row.
    fn erase_in_row(&mut self, part: u16) {
        self.has_erased = true;
        let column = self.column;
        let row = self.touch_current_row();
        match part {
            0 => row.cells.truncate(column),
            1 => row.cells.iter_mut().take(column + 1).for_each(|cell| *cell = Cell::default()),
            _ => row.cells.clear(),
        }
        row.wraps &= part == 1;
    }

    fn insert_rows(&mut self, count: usize) {
        for _ in 0..count.min(self.size.rows) {
            self.rows.insert(self.row, GridRow::new());
        }
        // Blank rows that are pushed off the bottom are lost, so that memory stays flat.
        while self.rows.len() > self.row + 1 && self.rows.back().is_some_and(GridRow::is_blank) {
            self.rows.pop_back();
        }
    }

    fn delete_rows(&mut self, count: usize) {
        self.rows.drain(self.row..self.rows.len().min(self.row + count));
        self.move_down(0);
    }

    /// Replaces a number of characters, from the cursor on, with a number of blanks.
    fn replace_cells(&mut self, characters: usize, blanks: usize) {
        let column = self.column;
        let columns = self.size.columns;
        let cells = &mut self.touch_current_row().cells;
        let (start, end) = (column.min(cells.len()), (column + characters).min(cells.len()));
        cells.splice(start..end, std::iter::repeat_n(Cell::default(), blanks.min(columns)));
        cells.truncate(columns.max(end));
    }

    fn set_style(&mut self, params: &Params) {
        let numbers = |param: &[u16]| param.iter().map(u16::to_string).collect::<Vec<_>>().join(":");
        let code = params.iter().map(numbers).collect::<Vec<_>>().join(";");
        let resets = params.iter().next().is_none_or(|first| first == [0]);
        let before = if resets || self.style.len() > MAX_STYLE_BYTES { "" } else { &self.style };
        self.style =
            if resets && params.len() <= 1 { "".into() } else { format!("{before}\x1b[{code}m").into() };
    }
}

impl Perform for Grid {
    fn print(&mut self, character: char) {
        if std::mem::take(&mut self.is_going_up) {
            self.final_rows = self.row;
        }
        self.printed_replacement = character == char::REPLACEMENT_CHARACTER;
        let width = character.width().unwrap_or(0);
        if width > 0 && self.column + width > self.size.columns {
            // Indicatif, and so nextest, ends a line by filling its row with spaces.
            self.touch_current_row().wraps =
                !(self.has_erased && self.touch_current_row().cells.last().is_some_and(Cell::is_blank));
            self.move_down(1);
            self.column = 0;
        }
        let column = self.column;
        let style = if self.style.is_empty() { None } else { Some(self.style.clone()) };
        self.column += width;
        let row = self.touch_current_row();
        row.is_shown = false;
        if width > 0 && row.cells.len() < column + width {
            row.cells.resize(column + width, Cell::default());
        }
        if width == 0
            && let Some(base) = column.checked_sub(1).and_then(|before| row.cells.get_mut(before))
            && base.marks.len() < MAX_MARKS_BYTES
        {
            base.marks.push(character);
        }
        for (cell, character) in row.cells.iter_mut().skip(column).zip([character, '\0', '\0']).take(width) {
            *cell = Cell { character: Some(character), marks: String::new(), style: style.clone() };
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' | 0x0b | 0x0c => {
                if self.cargo_progress.is_some()
                    && cargo_frames::ends_build(self.rows[self.row].text().as_bytes())
                {
                    self.cargo_progress = None;
                }
                self.touch_current_row();
                self.move_down(1);
                self.column = 0;
            }
            b'\r' => {
                if let Some(cargo_progress) = cargo_frames::parse_frame(self.rows[self.row].text().as_bytes())
                {
                    self.cargo_progress = Some(cargo_progress);
                    self.erase_in_row(2);
                }
                self.column = 0;
            }
            b'\t' => {
                self.column =
                    (self.column / TAB_WIDTH * TAB_WIDTH + TAB_WIDTH).min(self.size.columns).max(self.column)
            }
            0x08 => self.column = self.column.saturating_sub(1),
            _ => {}
        }
    }

    /// Any sequence that is not handled here would reach beyond the step's own rows, so it is dropped.
    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: u8) {
        let first = params.iter().next().and_then(|param| param.first().copied()).unwrap_or(0);
        let count = usize::from(first.max(1));
        let last_column = self.size.columns.saturating_sub(1);
        match action {
            _ if !intermediates.is_empty() => return,
            b'm' => self.set_style(params),
            b'A' | b'F' => self.move_up(count),
            b'B' | b'E' => self.move_down(count),
            b'C' => self.column = (self.column + count).min(last_column),
            b'D' => self.column = self.column.saturating_sub(count),
            b'G' => self.column = (count - 1).min(last_column),
            b'K' => self.erase_in_row(first),
            b'L' => self.insert_rows(count),
            b'M' => self.delete_rows(count),
            b'@' => self.replace_cells(0, count),
            b'P' => self.replace_cells(count, 0),
            b'X' => self.replace_cells(count, count),
            b'J' if first == 0 => {
                self.erase_in_row(0);
                self.rows.truncate(self.row + 1);
            }
            b'J' | b'H' | b'f' => self.start_afresh(),
            b's' => self.saved_cursor = (self.row, self.column),
            b'u' => self.restore_cursor(),
            _ => {}
        }
        if matches!(action, b'E' | b'F' | b'L' | b'M') {
            self.column = 0;
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, action: u8) {
        match action {
            _ if !intermediates.is_empty() => {}
            b'7' => self.saved_cursor = (self.row, self.column),
            b'8' => self.restore_cursor(),
            b'M' => self.move_up(1),
            b'c' => self.start_afresh(),
            _ => {}
        }
    }
}
