//! Draws the bar of a step that waits or runs. indicatif draws each bar onto a canvas in memory.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use console::{measure_text_width, pad_str, truncate_str};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle, TermLike};
use jiff::Timestamp;

use super::cargo_frames::CargoProgress;
use super::reason;
use super::screen::Size;
use super::shell::{Palette, Tone, VERB_WIDTH};
use super::text::{self, rough_duration, shortened};
use crate::model::{Activity, Phase, between};

/// A terminal of this width gets cargo's alignment, longer bars and more words.
const MIN_WIDE_COLUMNS: usize = 72;
const MIN_COLUMNS_WITH_BAR: usize = 44;
const MAX_REASON_ROWS: usize = 3;
/// How often the marker moves in a bar whose progress is unknown.
const MARKER_STEP: Duration = Duration::from_millis(200);

/// What one bar shows.
pub(super) struct Row<'a> {
    pub(super) activity: &'a Activity,
    pub(super) elapsed: Duration,
    pub(super) cargo_progress: Option<&'a CargoProgress>,
}

/// Returns the lines to paint: one for each step, and more for its reason to wait. They take at most half of
/// the screen.
pub(super) fn frame(rows: &[Row], size: Size, palette: Palette) -> Vec<String> {
    // The last column is left free, since writing to it would wrap the line.
    let columns = size.columns.saturating_sub(1);
    let (verb_width, bar_width) = match size.columns {
        MIN_WIDE_COLUMNS.. => (VERB_WIDTH, 20),
        MIN_COLUMNS_WITH_BAR.. => ("Waiting".len(), 10),
        _ => ("Waiting".len(), 0),
    };
    let label = |row: &Row| shortened(&row.activity.label, columns / 4);
    let label_width = rows.iter().map(|row| measure_text_width(&label(row))).max().unwrap_or(0);

    let mut lines = Vec::new();
    for row in rows {
        let (tone, verb) = match row.activity.phase {
            Phase::Waiting { .. } => (Tone::Caution, "Waiting"),
            Phase::Running if row.activity.held_back_by.is_some() => (Tone::Caution, "Waiting"),
            Phase::Running => (Tone::Busy, "Running"),
            Phase::Unknown(_) => (Tone::Caution, "Unknown"),
        };
        let (share, words) = progress(row, size.columns >= MIN_WIDE_COLUMNS);
        let verb = palette.paint(tone, &format!("{verb:>verb_width$}"));
        let label = pad_str(&label(row), label_width, console::Alignment::Left, None).into_owned();
        let bar = if bar_width == 0 { String::new() } else { draw(share, bar_width, row.elapsed) + " " };
        let start = format!("{verb} {label} {bar}");
        let words = text::cut_between_words(&words, columns.saturating_sub(measure_text_width(&start)));
        lines.push(start + &words);

        let queue_reason = row.activity.wait().map(|wait| reason::sentence(&wait.blocked));
        if let Some(reason) =
            queue_reason.or_else(|| row.activity.held_back_by.as_deref().map(reason::held_back))
        {
            let indent = if size.columns >= MIN_WIDE_COLUMNS { verb_width + 1 } else { 2 };
            let room = columns.saturating_sub(indent);
            let mut reason = text::wrapped(&reason, room);
            if reason.len() > MAX_REASON_ROWS {
                let rest = reason.split_off(MAX_REASON_ROWS - 1).join(" ");
                reason.push(text::cut_between_words(&rest, room));
            }
            let indented = |line: &String| " ".repeat(indent) + &palette.paint(Tone::Faint, line);
            lines.extend(reason.iter().map(indented));
        }
    }
    let room = (size.rows / 2).max(1);
    if lines.len() > room {
        lines.truncate(room.saturating_sub(1).max(1));
        if room > 1 {
            lines.push(format!("{:>verb_width$} {} in all", "…", text::counted(rows.len(), "step")));
        }
    }
    lines.iter().map(|line| truncate_str(line, columns, "…").into_owned()).collect()
}

/// Returns the share that is done, if that is known, and the words that go beside the bar.
fn progress(row: &Row, is_wide: bool) -> (Option<f64>, String) {
    let elapsed = rough_duration(row.elapsed);
    let left = row.activity.expected_end.map(|end| between(Timestamp::now(), end));
    let share = |left: Duration| row.elapsed.div_duration_f64(row.elapsed + left + Duration::from_nanos(1));
    let usual =
        row.activity.expected_end.map(|end| between(row.activity.since, end).max(Duration::from_secs(1)));
    let size = row.activity.cpu_seconds_left.map(|seconds| format!(", {}", text::cpu_left(seconds)));
    // While the step is held back, its size is what explains the wait.
    let estimate = match (usual, size) {
        (Some(usual), size) if size.is_none() || row.activity.held_back_by.is_none() => {
            format!(" of ~{}", rough_duration(usual))
        }
        (_, size) => size.unwrap_or_default(),
    };
    match (&row.activity.phase, row.cargo_progress) {
        (Phase::Waiting { wait, max_wait }, _) => {
            let position = text::ordinal(wait.position);
            let position = if is_wide { format!("{position} in line") } else { position };
            match (left.filter(|left| !left.is_zero()), max_wait) {
                (Some(left), _) => {
                    (Some(share(left)), format!("{position}, starts in ~{}", rough_duration(left)))
                }
                (None, Some(longest)) => (
                    None,
                    format!(
                        "{position}, gives up in {}",
                        rough_duration(longest.saturating_sub(row.elapsed))
                    ),
                ),
                (None, None) => (None, format!("{position}, {elapsed}")),
            }
        }
        (Phase::Running, Some(CargoProgress { done, total, names })) => (
            Some(f64::from(*done) / f64::from(*total)),
            format!("{done}/{total}, {elapsed}{estimate}  {}", text::safe(names)),
        ),
        (Phase::Unknown(_), _) => (None, elapsed),
        (Phase::Running, None) => (left.map(share), elapsed + &estimate),
    }
}

/// Draws a bar that is filled to `share`. If the share is unknown, a marker moves back and forth as time
/// passes.
pub(crate) fn draw(share: Option<f64>, width: usize, elapsed: Duration) -> String {
    const WHOLE: u64 = 10_000;

    let canvas = Canvas::default();
    let bar =
        ProgressBar::with_draw_target(Some(WHOLE), ProgressDrawTarget::term_like(Box::new(canvas.clone())));
    let template = if share.is_some() { format!("[{{bar:{width}}}]") } else { format!("[{{msg:{width}}}]") };
    if let Ok(style) = ProgressStyle::with_template(&template) {
        let span = width.saturating_sub(3).max(1);
        let travelled = (elapsed.as_millis() / MARKER_STEP.as_millis()) as usize % (2 * span);
        let bar = (bar.with_style(style.progress_chars("=> ")))
            .with_position((share.unwrap_or(0.0) * WHOLE as f64) as u64)
            .with_message(" ".repeat(span - span.abs_diff(travelled)) + "<=>");
        bar.abandon();
    }
    canvas.0.lock().unwrap_or_else(PoisonError::into_inner).trim().to_owned()
}

/// A terminal that only keeps what is written to it.
#[derive(Debug, Clone, Default)]
struct Canvas(Arc<Mutex<String>>);

impl TermLike for Canvas {
    fn width(&self) -> u16 {
        80
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push_str(text);
        Ok(())
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.write_str(text)
    }

    fn move_cursor_up(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_down(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_right(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_left(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        Ok(())
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }
}
