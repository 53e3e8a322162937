//! Draws a terminal's screen as an SVG image.

use std::fmt::Write;

use anyhow::Result;
use vt100::{Cell, Color, Screen};

const CELL_WIDTH: u32 = 9;
const CELL_HEIGHT: u32 = 19;
/// The distance from the top of a cell to the baseline of its text.
const BASELINE: u32 = 14;
const MARGIN: u32 = 14;
const BACKGROUND: &str = "#1c2128";
const FOREGROUND: &str = "#d1d7e0";
const FAINT: &str = "#8b949e";
/// The eight colours of a terminal, from black to white. Their bright forms are drawn alike.
const PALETTE: [&str; 8] =
    [FAINT, "#f47067", "#6bc46d", "#daaa3f", "#6cb6ff", "#dcbdfb", "#56d4dd", FOREGROUND];

#[derive(Clone, Copy, PartialEq, Eq)]
struct Style {
    colour: &'static str,
    is_bold: bool,
    is_inverse: bool,
}

impl Style {
    fn of(cell: &Cell) -> Self {
        let colour = match cell.fgcolor() {
            Color::Idx(index) => PALETTE[usize::from(index) % PALETTE.len()],
            _ if cell.dim() => FAINT,
            _ => FOREGROUND,
        };
        Self { colour, is_bold: cell.bold(), is_inverse: cell.inverse() }
    }
}

pub fn draw(screen: &Screen) -> Result<String> {
    let (rows, columns) = screen.size();
    let (rows, columns) = (rows.get(), columns.get());
    let width = u32::from(columns) * CELL_WIDTH + 2 * MARGIN;
    let height = u32::from(rows) * CELL_HEIGHT + 2 * MARGIN;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' \
         font-family='ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace' font-size='15'>\n\
         <rect width='{width}' height='{height}' rx='8' fill='{BACKGROUND}'/>\n"
    );
    for row in 0..rows {
        let cells: Vec<&Cell> = (0..columns).filter_map(|column| screen.cell(row, column)).collect();
        let (mut x, y) = (MARGIN, MARGIN + u32::from(row) * CELL_HEIGHT);
        // Each word is placed and stretched by itself, so that the columns line up in any font.
        let is_same_word = |a: &&Cell, b: &&Cell| Style::of(a) == Style::of(b) && is_blank(a) == is_blank(b);
        for word in cells.chunk_by(is_same_word) {
            let width = u32::try_from(word.len())? * CELL_WIDTH;
            draw_word(&mut svg, word, x, y, width)?;
            x += width;
        }
    }
    Ok(svg + "</svg>\n")
}

fn is_blank(cell: &Cell) -> bool {
    cell.contents().trim().is_empty()
}

fn draw_word(svg: &mut String, word: &[&Cell], x: u32, y: u32, width: u32) -> Result<()> {
    let Some(first) = word.first() else { return Ok(()) };
    let Style { mut colour, is_bold, is_inverse } = Style::of(first);
    if is_inverse {
        writeln!(
            svg,
            "<rect x='{x}' y='{y}' width='{width}' height='{CELL_HEIGHT}' fill='{colour}' shape-rendering='crispEdges'/>"
        )?;
        colour = BACKGROUND;
    }
    if !is_blank(first) {
        let text: String = word.iter().map(|cell| cell.contents()).collect();
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        let weight = if is_bold { " font-weight='bold'" } else { "" };
        writeln!(
            svg,
            "<text x='{x}' y='{}' textLength='{width}' fill='{colour}'{weight}>{text}</text>",
            y + BASELINE
        )?;
    }
    Ok(())
}
