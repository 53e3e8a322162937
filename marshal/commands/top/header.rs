//! The header: the machine's CPU, memory and disk, split between marshal's runs and everything else.

use std::collections::VecDeque;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::widgets::Sparkline;

use super::load::{Load, Split};
use super::theme::Theme;
use crate::ui::{Tone, text};

pub(super) const HEIGHT: u16 = 6;
const NAME_WIDTH: u16 = 7;
const FIGURE_WIDTH: u16 = 11;
const TOTAL_WIDTH: u16 = 14;
/// A narrower window has no room for the history.
const MIN_WIDTH_WITH_HISTORY: u16 = 64;
/// The disk's history is drawn to the scale of its peak, or of this many bytes a second if that is more.
const MIN_DISK_SCALE: f64 = (10 << 20) as f64;
/// A sparkline takes whole numbers, so shares are multiplied by this.
const SCALE: u64 = 1000;
/// A sparkline of one row has this many levels above empty.
const LEVELS: u64 = 8;
/// A smaller share than this is drawn as nothing.
const MIN_VISIBLE_SHARE: f64 = 0.02;

/// One row of the header.
struct Meter {
    name: &'static str,
    split: fn(&Load) -> Split,
    figure: fn(f64) -> String,
    /// The value that fills a sparkline.
    full: f64,
    total: String,
}

pub(super) fn draw(frame: &mut Frame, area: Rect, theme: Theme, loads: &VecDeque<Load>) {
    let [titles, cpu, memory, disk, busiest, largest] =
        Layout::vertical([Length(1); HEIGHT as usize]).areas(area);
    let [_, marshal, other, _] = columns(titles);
    let title = |long, short| if usize::from(marshal.width) >= str::len(long) { long } else { short };
    frame.render_widget(theme.text(Tone::Strong, title("MARSHAL'S RUNS", "MARSHAL"), marshal.width), marshal);
    frame.render_widget(theme.text(Tone::Strong, title("EVERYTHING ELSE", "OTHER"), other.width), other);
    let Some(latest) = loads.back() else { return };
    for (meter, row) in meters(latest, loads).iter().zip([cpu, memory, disk]) {
        draw_meter(frame, row, theme, meter, loads);
    }
    let by_cpu = latest.busiest.iter().map(|(name, cpus)| format!("{name} {cpus:.1}"));
    let by_memory = latest.largest.iter().map(|(name, bytes)| format!("{name} {}", text::size(*bytes)));
    frame.render_widget(theme.text(Tone::Plain, &ranking("CPU", by_cpu, area.width), area.width), busiest);
    frame.render_widget(
        theme.text(Tone::Plain, &ranking("memory", by_memory, area.width), area.width),
        largest,
    );
}

fn meters(latest: &Load, loads: &VecDeque<Load>) -> [Meter; 3] {
    let disk_rates = loads.iter().flat_map(|load| [load.disk_bytes.marshal, load.disk_bytes.other]);
    [
        Meter {
            name: "CPU",
            split: |load| load.cpus,
            figure: |cpus| format!("{cpus:.1}"),
            full: latest.total_cpus.into(),
            total: format!("of {}", text::counted(latest.total_cpus as usize, "CPU")),
        },
        Meter {
            name: "Memory",
            split: |load| load.memory_bytes,
            figure: |bytes| text::size(bytes as u64),
            full: latest.total_memory_bytes as f64,
            total: format!("of {}", text::size(latest.total_memory_bytes)),
        },
        Meter {
            name: "Disk",
            split: |load| load.disk_bytes,
            figure: |bytes| format!("{}/s", text::size(bytes as u64)),
            full: disk_rates.fold(MIN_DISK_SCALE, f64::max),
            total: latest
                .free_disk_bytes
                .map(|free| format!("{} free", text::size(free)))
                .unwrap_or_default(),
        },
    ]
}

fn columns(row: Rect) -> [Rect; 4] {
    let total_width =
        if row.width >= NAME_WIDTH + FIGURE_WIDTH * 2 + TOTAL_WIDTH + 3 { TOTAL_WIDTH } else { 0 };
    Layout::horizontal([Length(NAME_WIDTH), Fill(1), Fill(1), Length(total_width)]).spacing(1).areas(row)
}

fn draw_meter(frame: &mut Frame, row: Rect, theme: Theme, meter: &Meter, loads: &VecDeque<Load>) {
    let [name, marshal, other, total] = columns(row);
    frame.render_widget(theme.text(Tone::Strong, meter.name, name.width), name);
    frame.render_widget(theme.text(Tone::Faint, &meter.total, total.width), total);
    let splits = loads.iter().map(meter.split);
    let sides: [(Rect, Tone, Vec<f64>); 2] = [
        (marshal, Tone::Good, splits.clone().map(|split| split.marshal).collect()),
        (other, Tone::Caution, splits.map(|split| split.other).collect()),
    ];
    for (side, tone, values) in sides {
        let [figure, history] = Layout::horizontal([Length(FIGURE_WIDTH), Fill(1)]).spacing(1).areas(side);
        let latest = (meter.figure)(values.last().copied().unwrap_or(0.0));
        frame.render_widget(theme.text(Tone::Plain, &latest, figure.width), figure);
        if row.width >= MIN_WIDTH_WITH_HISTORY {
            let visible = &values[values.len().saturating_sub(history.width.into())..];
            let bars = visible.iter().map(|value| bar_height(value / meter.full));
            frame.render_widget(Sparkline::default().data(bars).max(SCALE).style(theme.style(tone)), history);
        }
    }
}

/// A sparkline rounds down, so a share that matters is raised to its lowest level.
fn bar_height(share: f64) -> u64 {
    if share >= MIN_VISIBLE_SHARE { ((share * SCALE as f64) as u64).clamp(SCALE / LEVELS, SCALE) } else { 0 }
}

/// Lists as many of the programs as fit in `width`.
fn ranking(what: &str, programs: impl Iterator<Item = String>, width: u16) -> String {
    let start = format!("Most {what} outside marshal: ");
    let mut named: Vec<String> = programs.map(|program| text::safe(&program)).collect();
    while named.len() > 1 && start.len() + console::measure_text_width(&named.join(", ")) > width.into() {
        named.pop();
    }
    if named.is_empty() { start + "nothing much" } else { start + &named.join(", ") }
}
