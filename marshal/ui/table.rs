use console::measure_text_width;

use super::shell::{Palette, Tone};
use super::text::{safe, shortened};

/// Wide enough for a job's id. Only the last column may be wider.
const WIDEST_CELL: usize = 44;

/// Columns as wide as their widest cell. One with nothing in it takes no room.
#[derive(Default)]
pub(super) struct Table(Vec<Vec<(Tone, String)>>);

impl Table {
    pub(super) fn headed(headings: &[&str]) -> Self {
        Self(vec![headings.iter().map(|&heading| (Tone::Strong, heading.to_owned())).collect()])
    }

    pub(super) fn row(&mut self, cells: impl IntoIterator<Item = (Tone, String)>) {
        self.0.push(cells.into_iter().collect());
    }

    pub(super) fn render(&self, palette: Palette, indent: usize) -> String {
        let columns = self.0.iter().map(Vec::len).max().unwrap_or(0);
        let width = |column: usize| {
            let cells = self.0.iter().filter_map(|row| row.get(column));
            cells.map(|(_, text)| measure_text_width(&shortened(text, WIDEST_CELL))).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..columns).map(width).collect();
        let mut table = String::new();
        for row in &self.0 {
            let mut line = " ".repeat(indent);
            for (column, (tone, text)) in row.iter().enumerate().filter(|(column, _)| widths[*column] > 0) {
                let text = if column + 1 == columns { safe(text) } else { shortened(text, WIDEST_CELL) };
                line += &palette.paint(*tone, &text);
                line += &" ".repeat(widths[column].saturating_sub(measure_text_width(&text)) + 2);
            }
            table.extend([line.trim_end(), "\n"]);
        }
        table
    }
}

pub(super) fn plain(text: impl Into<String>) -> (Tone, String) {
    (Tone::Plain, text.into())
}

pub(super) fn faint(text: impl Into<String>) -> (Tone, String) {
    (Tone::Faint, text.into())
}
