//! The rows that a step would have drawn on a terminal of its own, from the top of what is still held.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use anstyle_parse::{Params, Perform};
use unicode_width::UnicodeWidthChar;

use super::cargo_frames::{self, CargoProgress};
use super::screen::Size;

const TAB: usize = 8;
/// Colours that are set again and again with no reset must not pile up.
const LONGEST_STYLE: usize = 256;
const MOST_MARKS_BYTES: usize = 64;
const RESET: &str = "\x1b[0m";

pub(super) struct Grid {
    pub(super) size: Size,
    pub(super) rows: VecDeque<GridRow>,
    /// The cursor's row. It always exists.
    pub(super) row: usize,
    column: usize,
    saved: (usize, usize),
    /// The escape codes of the colours in force.
    style: Rc<str>,
    /// When the cursor last moved up.
    pub(super) redrawn: Option<Instant>,
    is_going_up: bool,
    has_erased: bool,
    /// This many rows at the top will not be drawn over.
    pub(super) settled: usize,
    pub(super) units: Option<CargoProgress>,
    /// The last sign was U+FFFD.
    pub(super) has_bad_sign: bool,
}

pub(super) struct GridRow {
    cells: Vec<Cell>,
    /// Its line goes on in the next row.
    pub(super) wraps: bool,
    /// It stands for a row that has been shown already.
    pub(super) is_shown: bool,
    pub(super) touched: Instant,
}

#[derive(Clone, Default)]
struct Cell {
    /// None for a blank, and a NUL for the second half of a wide sign.
    sign: Option<char>,
    /// Combining marks.
    marks: String,
    style: Option<Rc<str>>,
}

impl Cell {
    fn is_blank(&self) -> bool {
        self.sign.is_none_or(|sign| sign == ' ')
    }
}

impl GridRow {
    fn new() -> Self {
        Self { cells: Vec::new(), wraps: false, is_shown: false, touched: Instant::now() }
    }

    pub(super) fn is_blank(&self) -> bool {
        self.cells.iter().all(Cell::is_blank)
    }

    /// Drops the spaces that end its line, which a prefix would push into the next row.
    pub(super) fn trimmed(mut self) -> Self {
        while !self.wraps && self.cells.pop_if(|cell| cell.is_blank() && cell.style.is_none()).is_some() {}
        self
    }

    /// With its colours, which it turns off again.
    pub(super) fn text(&self) -> String {
        let (mut text, mut style) = (String::new(), None);
        for cell in &self.cells {
            if cell.style != style {
                text.extend(style.map(|_| RESET).into_iter().chain(cell.style.as_deref()));
                style = cell.style.clone();
            }
            text.extend(Some(cell.sign.unwrap_or(' ')).filter(|&sign| sign != '\0'));
            text.push_str(&cell.marks);
        }
        text + style.map_or("", |_| RESET)
    }
}

impl Grid {
    pub(super) fn new(size: Size) -> Self {
        let (rows, style) = ([GridRow::new()].into(), "".into());
        let (row, column, saved, redrawn, is_going_up, has_erased, settled, units) = Default::default();
        Self {
            size,
            rows,
            row,
            column,
            saved,
            style,
            redrawn,
            is_going_up,
            has_erased,
            settled,
            units,
            has_bad_sign: false,
        }
    }

    /// Takes the top row, which must not be the cursor's.
    pub(super) fn pop(&mut self) -> Option<GridRow> {
        self.row = self.row.checked_sub(1)?;
        (self.saved.0, self.settled) = (self.saved.0.saturating_sub(1), self.settled.saturating_sub(1));
        self.rows.pop_front()
    }

    /// Goes on below all that is there, which is then final. So clearing the screen loses nothing.
    pub(super) fn start_afresh(&mut self) {
        let used = self.rows.iter().rposition(|row| !row.is_blank()).map_or(0, |last| last + 1);
        let used = used.max(self.row);
        self.rows.truncate(used);
        self.rows.push_back(GridRow::new());
        (self.row, self.column, self.settled) = (used, 0, used);
    }

    fn current(&mut self) -> &mut GridRow {
        let row = &mut self.rows[self.row];
        row.touched = Instant::now();
        row
    }

    fn down(&mut self, count: usize) {
        self.row += count.min(self.size.rows);
        if self.rows.len() <= self.row {
            self.rows.resize_with(self.row + 1, GridRow::new);
        }
    }

    fn up(&mut self, count: usize) {
        let count = count.min(self.size.rows);
        while self.row < count && self.rows.len() <= self.size.rows {
            self.rows.push_front(GridRow { is_shown: true, ..GridRow::new() });
            (self.row, self.saved.0) = (self.row + 1, self.saved.0 + 1);
        }
        self.row = self.row.saturating_sub(count);
        (self.redrawn, self.is_going_up) = (Some(Instant::now()), true);
        self.settled = self.settled.min(self.row);
    }

    fn restore_cursor(&mut self) {
        let (row, column) = self.saved;
        if row < self.row {
            self.up(self.row - row)
        } else {
            self.down(row - self.row)
        }
        self.column = column;
    }

    fn erase_in_row(&mut self, part: u16) {
        self.has_erased = true;
        let column = self.column;
        let row = self.current();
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
        self.down(0);
    }

    /// Puts so many blanks in the place of so many signs, from the cursor on.
    fn replace_cells(&mut self, signs: usize, blanks: usize) {
        let (column, columns) = (self.column, self.size.columns);
        let cells = &mut self.current().cells;
        let (start, end) = (column.min(cells.len()), (column + signs).min(cells.len()));
        cells.splice(start..end, std::iter::repeat_n(Cell::default(), blanks.min(columns)));
        cells.truncate(columns.max(end));
    }

    fn set_style(&mut self, params: &Params) {
        let numbers = |param: &[u16]| param.iter().map(u16::to_string).collect::<Vec<_>>().join(":");
        let code = params.iter().map(numbers).collect::<Vec<_>>().join(";");
        let resets = params.iter().next().is_none_or(|first| first == [0]);
        let before = if resets || self.style.len() > LONGEST_STYLE { "" } else { &self.style };
        self.style =
            if resets && params.len() <= 1 { "".into() } else { format!("{before}\x1b[{code}m").into() };
    }
}

impl Perform for Grid {
    fn print(&mut self, sign: char) {
        if std::mem::take(&mut self.is_going_up) {
            self.settled = self.row;
        }
        self.has_bad_sign = sign == char::REPLACEMENT_CHARACTER;
        let width = sign.width().unwrap_or(0);
        if width > 0 && self.column + width > self.size.columns {
            // Indicatif, and so nextest, ends a line by filling its row with spaces.
            self.current().wraps =
                !(self.has_erased && self.current().cells.last().is_some_and(Cell::is_blank));
            self.down(1);
            self.column = 0;
        }
        let (column, style) = (self.column, Some(self.style.clone()).filter(|style| !style.is_empty()));
        self.column += width;
        let row = self.current();
        row.is_shown = false;
        if width > 0 && row.cells.len() < column + width {
            row.cells.resize(column + width, Cell::default());
        }
        if width == 0 {
            let base = column.checked_sub(1).and_then(|before| row.cells.get_mut(before));
            base.filter(|base| base.marks.len() < MOST_MARKS_BYTES)
                .into_iter()
                .for_each(|base| base.marks.push(sign));
        }
        for (cell, sign) in row.cells.iter_mut().skip(column).zip([sign, '\0', '\0']).take(width) {
            *cell = Cell { sign: Some(sign), marks: String::new(), style: style.clone() };
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' | 0x0b | 0x0c => {
                self.units.take_if(|_| cargo_frames::ends_build(self.rows[self.row].text().as_bytes()));
                self.current();
                self.down(1);
                self.column = 0;
            }
            b'\r' => {
                if let Some(units) = cargo_frames::units(self.rows[self.row].text().as_bytes()) {
                    self.units = Some(units);
                    self.erase_in_row(2);
                }
                self.column = 0;
            }
            b'\t' => self.column = (self.column / TAB * TAB + TAB).min(self.size.columns).max(self.column),
            0x08 => self.column = self.column.saturating_sub(1),
            _ => {}
        }
    }

    /// Whatever is not here would reach beyond the step's own rows, and is dropped.
    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: u8) {
        let first = params.iter().next().and_then(|param| param.first().copied()).unwrap_or(0);
        let (count, last_column) = (usize::from(first.max(1)), self.size.columns.saturating_sub(1));
        match action {
            _ if !intermediates.is_empty() => return,
            b'm' => self.set_style(params),
            b'A' | b'F' => self.up(count),
            b'B' | b'E' => self.down(count),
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
            b's' => self.saved = (self.row, self.column),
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
            b'7' => self.saved = (self.row, self.column),
            b'8' => self.restore_cursor(),
            b'M' => self.up(1),
            b'c' => self.start_afresh(),
            _ => {}
        }
    }
}
