use console::measure_text_width;

use super::shell::{Palette, Tone};
use super::text::{self, safe, shortened};

/// Wide enough for a job's id. Only the last column may be wider.
const WIDEST_CELL: usize = 44;
const GAP: usize = 2;
/// A column is cut to less than this only when there is none left to spare.
const READABLE: usize = 16;

/// Columns as wide as their widest cell. One with nothing in it takes no room.
#[derive(Default)]
pub(super) struct Table(Vec<TableLine>);

enum TableLine {
    Cells(Vec<(Tone, String)>),
    /// Text between the rows, with its own indent.
    Aside(usize, Tone, String),
}

/// How a table gives way to a narrow page. Columns count from 0.
pub(super) struct Squeeze<'a> {
    pub(super) width: usize,
    /// Those that are cut, the widest first.
    pub(super) shrinking: &'a [usize],
    /// Those that are left out, in this order.
    pub(super) spare: &'a [usize],
}

impl Table {
    pub(super) fn headed(headings: &[&str]) -> Self {
        Self(vec![TableLine::Cells(
            headings.iter().map(|&heading| (Tone::Strong, heading.to_owned())).collect(),
        )])
    }

    pub(super) fn row(&mut self, cells: impl IntoIterator<Item = (Tone, String)>) {
        self.0.push(TableLine::Cells(cells.into_iter().collect()));
    }

    pub(super) fn aside(&mut self, indent: usize, tone: Tone, text: String) {
        self.0.push(TableLine::Aside(indent, tone, text));
    }

    pub(super) fn render(&self, palette: Palette, indent: usize) -> String {
        let mut widths = self.natural_widths();
        widths.iter_mut().rev().skip(1).for_each(|width| *width = WIDEST_CELL.min(*width));
        self.draw(palette, indent, &widths, usize::MAX)
    }

    pub(super) fn render_within(&self, palette: Palette, indent: usize, squeeze: &Squeeze) -> String {
        let mut natural = self.natural_widths();
        let is_too_wide = |widths: &[usize]| {
            indent + widths.iter().filter(|&&width| width > 0).map(|width| width + GAP).sum::<usize>()
                > squeeze.width + GAP
        };
        let cut = |mut widths: Vec<usize>, least: usize| {
            widths.iter_mut().for_each(|width| *width = squeeze.width.min(*width));
            while is_too_wide(&widths)
                && let Some(&widest) = squeeze.shrinking.iter().max_by_key(|&&column| widths.get(column))
                && let Some(width) = widths.get_mut(widest).filter(|width| **width > least)
            {
                *width -= 1;
            }
            widths
        };
        for &column in squeeze.spare {
            if is_too_wide(&cut(natural.clone(), READABLE)) {
                natural.get_mut(column).into_iter().for_each(|width| *width = 0);
            }
        }
        self.draw(palette, indent, &cut(natural, 1), squeeze.width)
    }

    fn natural_widths(&self) -> Vec<usize> {
        let mut widths: Vec<usize> = Vec::new();
        for line in &self.0 {
            let TableLine::Cells(cells) = line else { continue };
            widths.resize(widths.len().max(cells.len()), 0);
            for (width, (_, text)) in widths.iter_mut().zip(cells) {
                *width = measure_text_width(&safe(text)).max(*width);
            }
        }
        widths
    }

    fn draw(&self, palette: Palette, indent: usize, widths: &[usize], page: usize) -> String {
        let mut table = String::new();
        for line in &self.0 {
            match line {
                TableLine::Cells(cells) => {
                    let mut line = " ".repeat(indent);
                    for ((tone, text), &width) in cells.iter().zip(widths).filter(|(_, width)| **width > 0) {
                        let text = shortened(text, width);
                        line += &palette.paint(*tone, &text);
                        line += &" ".repeat(width.saturating_sub(measure_text_width(&text)) + GAP);
                    }
                    table.extend([line.trim_end(), "\n"]);
                }
                TableLine::Aside(own, tone, text) => {
                    table += &paragraph(palette, indent + own, *tone, text, page)
                }
            }
        }
        table
    }
}

/// Lines that fit a page of this `width`.
pub(super) fn paragraph(palette: Palette, indent: usize, tone: Tone, text: &str, width: usize) -> String {
    let room = width.saturating_sub(indent);
    let line = |line: &String| format!("{:indent$}{}\n", "", palette.paint(tone, &text::ending(line, room)));
    text::wrapped(text, room).iter().map(line).collect()
}

pub(super) fn plain(text: impl Into<String>) -> (Tone, String) {
    (Tone::Plain, text.into())
}

pub(super) fn faint(text: impl Into<String>) -> (Tone, String) {
    (Tone::Faint, text.into())
}
