//! Tables of text, which can be fitted to a narrow page.

use console::measure_text_width;

use super::shell::{Palette, Tone};
use super::text::{self, safe, shortened};

/// This is wide enough for a job's id. Only the last column may be wider.
const MAX_CELL_WIDTH: usize = 44;
const GAP: usize = 2;
/// A column is cut to less than this only when no optional column is left to drop.
const MIN_READABLE_WIDTH: usize = 16;

/// A line of safe text, in pieces that each have a tone.
pub(crate) type StyledLine = Vec<(Tone, String)>;

/// A table whose columns are as wide as their widest cell. An empty column takes no room.
#[derive(Default)]
pub(crate) struct Table(Vec<TableLine>);

enum TableLine {
    Cells(Vec<(Tone, String)>),
    /// Text between the rows, with its own indent.
    Remark(usize, Tone, String),
}

/// How a table is fitted to a narrow page. Columns count from 0.
pub(crate) struct Fit<'a> {
    pub(crate) width: usize,
    /// The columns that may be cut. The widest is cut first.
    pub(crate) shrinkable: &'a [usize],
    /// The columns that may be left out, in this order.
    pub(crate) optional: &'a [usize],
}

impl Table {
    pub(crate) fn with_headings(headings: &[&str]) -> Self {
        Self(vec![TableLine::Cells(
            headings.iter().map(|&heading| (Tone::Strong, heading.to_owned())).collect(),
        )])
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = (Tone, String)>) {
        self.0.push(TableLine::Cells(cells.into_iter().collect()));
    }

    /// Adds a line of text between the rows.
    pub(crate) fn remark(&mut self, indent: usize, tone: Tone, text: String) {
        self.0.push(TableLine::Remark(indent, tone, text));
    }

    pub(crate) fn render(&self, palette: Palette, indent: usize) -> String {
        let mut widths = self.natural_widths();
        for width in widths.iter_mut().rev().skip(1) {
            *width = MAX_CELL_WIDTH.min(*width);
        }
        page(palette, &self.lay_out(indent, &widths, usize::MAX))
    }

    pub(crate) fn render_within(&self, palette: Palette, indent: usize, fit: &Fit) -> String {
        page(palette, &self.lines_within(indent, fit))
    }

    pub(crate) fn lines_within(&self, indent: usize, fit: &Fit) -> Vec<StyledLine> {
        let mut natural = self.natural_widths();
        let is_too_wide = |widths: &[usize]| {
            indent + widths.iter().filter(|&&width| width > 0).map(|width| width + GAP).sum::<usize>()
                > fit.width + GAP
        };
        let cut = |mut widths: Vec<usize>, min_width: usize| {
            for width in &mut widths {
                *width = fit.width.min(*width);
            }
            while is_too_wide(&widths)
                && let Some(&widest) = fit.shrinkable.iter().max_by_key(|&&column| widths.get(column))
                && let Some(width) = widths.get_mut(widest).filter(|width| **width > min_width)
            {
                *width -= 1;
            }
            widths
        };
        for &column in fit.optional {
            if is_too_wide(&cut(natural.clone(), MIN_READABLE_WIDTH))
                && let Some(width) = natural.get_mut(column)
            {
                *width = 0;
            }
        }
        self.lay_out(indent, &cut(natural, 1), fit.width)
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

    fn lay_out(&self, indent: usize, widths: &[usize], page_width: usize) -> Vec<StyledLine> {
        let mut lines = Vec::new();
        for line in &self.0 {
            match line {
                TableLine::Cells(cells) => {
                    let mut line = vec![plain(" ".repeat(indent))];
                    for ((tone, text), &width) in cells.iter().zip(widths).filter(|(_, width)| **width > 0) {
                        let text = shortened(text, width);
                        let padding = " ".repeat(width.saturating_sub(measure_text_width(&text)) + GAP);
                        line.extend([(*tone, text), plain(padding)]);
                    }
                    lines.push(line);
                }
                TableLine::Remark(own_indent, tone, text) => {
                    lines.extend(paragraph(indent + own_indent, *tone, text, page_width))
                }
            }
        }
        lines
    }
}

/// Joins the lines into text for a stream.
pub(crate) fn page(palette: Palette, lines: &[StyledLine]) -> String {
    let mut page = String::new();
    for line in lines {
        let painted: String = line.iter().map(|(tone, text)| palette.paint(*tone, text)).collect();
        page.extend([painted.trim_end(), "\n"]);
    }
    page
}

/// Wraps the text into indented lines that fit a page of this `width`.
pub(crate) fn paragraph(indent: usize, tone: Tone, text: &str, width: usize) -> Vec<StyledLine> {
    let room = width.saturating_sub(indent);
    let line = |line: &String| vec![plain(" ".repeat(indent)), (tone, text::shortened_at_start(line, room))];
    text::wrapped(text, room).iter().map(line).collect()
}

/// Works like `paragraph`, with `label` in the indent of the first line.
pub(crate) fn labelled(
    label: (Tone, &str),
    indent: usize,
    text: (Tone, &str),
    width: usize,
) -> Vec<StyledLine> {
    let mut lines = paragraph(indent, text.0, text.1, width);
    if let Some(margin) = lines.first_mut().and_then(|first| first.first_mut()) {
        let shown = shortened(label.1, indent.saturating_sub(1));
        *margin = (label.0, console::pad_str(&shown, indent, console::Alignment::Left, None).into_owned());
    }
    lines
}

pub(crate) fn plain(text: impl Into<String>) -> (Tone, String) {
    (Tone::Plain, text.into())
}

pub(crate) fn faint(text: impl Into<String>) -> (Tone, String) {
    (Tone::Faint, text.into())
}
