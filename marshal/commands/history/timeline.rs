//! The report's timeline. It has a band for each resource, which shows who ran, who waited, and how its
//! budgets filled.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use super::axis::{Axis, Span};
use super::html::escaped;
use super::past_runs::run_result;
use crate::config::value::format_duration;
use crate::history::totals;
use crate::model::{RunRecord, Stall, StallCause, WindowLevel};
use crate::sys::files::with_tilde;
use crate::ui::{Tone, identity, reason, text};

const TICKS: u32 = 6;
/// Beyond this many rows, marks are drawn over each other.
const MAX_ROWS: usize = 12;
/// A mark gets at least this share of the width, so that a short run can be seen and pointed at.
const MIN_MARK_WIDTH: f64 = 0.002;
const MIN_LABELLED_WIDTH: f64 = 0.03;
/// A run whose compilers waited has also spent this long in the queue, without having waited there.
const ADMISSION_MS: u64 = 100;
const NO_RESOURCE: &str = "(no resource)";

const LEGEND: &str = "<p class=legend><i class=ok></i>ran and passed <i class=bad></i>ran and failed \
    <i class=open></i>cancelled, or no end recorded <i class=wait></i>waited <i class=paused></i>paused <i class=refused></i>never started \
    <i class=gap></i>idle, not to scale</p>\n";

struct Timeline<'a> {
    axis: Axis,
    /// The ids of the runs that are still going.
    live: &'a HashSet<String>,
}

/// A box in a band, for the time that a run waited or ran.
struct Mark<'a> {
    span: Span,
    /// The CSS class, which sets the colour.
    class: &'static str,
    run: &'a RunRecord,
    /// The parts of the span in which the run did no work.
    stalls: Vec<Stall>,
}

pub(super) fn draw(runs: &[RunRecord], live: &HashSet<String>) -> String {
    let whole = |run: &RunRecord| (run.queued.as_millisecond(), running_span(run, live).1);
    let timeline = Timeline { axis: Axis::covering(runs.iter().map(whole).collect()), live };
    let mut bands = String::new();
    for resource in totals::by_resource(runs) {
        let its_runs: Vec<&RunRecord> =
            runs.iter().filter(|run| run.resources.contains(&resource.name)).collect();
        bands += &timeline.band(&resource.name, &its_runs);
    }
    let unqueued: Vec<&RunRecord> = runs.iter().filter(|run| run.resources.is_empty()).collect();
    if !unqueued.is_empty() {
        bands += &timeline.band(NO_RESOURCE, &unqueued);
    }
    let gaps: String = timeline
        .axis
        .gaps()
        .map(|(left, right)| format!("<div class=gap style=\"{}\"></div>", horizontal_style(left, right)))
        .collect();
    format!(
        "{LEGEND}<div class=scroll><div class=timeline><div class=gaps>{gaps}</div>\n{}{bands}</div></div>\n",
        timeline.ticks()
    )
}

impl Timeline<'_> {
    fn ticks(&self) -> String {
        let tick = |index: u32| {
            let position = f64::from(index) / f64::from(TICKS);
            let moment = Timestamp::from_millisecond(self.axis.moment(position)).unwrap_or_default();
            format!(
                "<span style=\"left:{:.2}%\">{}</span>",
                position * 100.0,
                text::local_time(moment, "%b %-d, %T")
            )
        };
        format!(
            "<div class=band><div></div><div class=ticks>{}</div></div>\n",
            (0..TICKS).map(tick).collect::<String>()
        )
    }

    /// Draws the band of one resource. A wait is drawn in the band of each resource that caused some of it.
    fn band(&self, name: &str, runs: &[&RunRecord]) -> String {
        let ran = runs.iter().filter(|run| run.granted).map(|&run| {
            let class = match run_result(run, self.live).0 {
                _ if run.ending.is_none() => "open",
                Tone::Good => "ok",
                Tone::Caution => "open",
                _ => "bad",
            };
            Mark { span: running_span(run, self.live), class, run, stalls: stalls_of(run) }
        });
        let waited_for_it = |run: &RunRecord| {
            let only_compilers_waited =
                run.paced_ms > 0 && run.waited_ms.saturating_sub(run.paced_ms) < ADMISSION_MS;
            let was_obstacle = run.blocked.as_ref().is_some_and(|blocked| blocked.resource() == name);
            !only_compilers_waited && (was_obstacle || run.waited_for_ms.contains_key(name))
        };
        let waited = runs.iter().filter(|run| waited_for_it(run)).map(|&run| {
            let span = (run.queued.as_millisecond(), run.wait_ended().as_millisecond());
            Mark { span, class: if run.granted { "wait" } else { "refused" }, run, stalls: Vec::new() }
        });
        let ran = self.rows("runs", ran.collect());
        let waited = self.rows("waits", waited.collect());
        format!(
            "<div class=band><h3>{}</h3><div>{ran}{waited}{}</div></div>\n",
            escaped(name),
            self.budgets(name, runs)
        )
    }

    /// Draws the marks, each in the first row that is free at its start.
    fn rows(&self, class: &str, mut marks: Vec<Mark>) -> String {
        marks.sort_by_key(|mark| mark.span);
        let mut rows: Vec<(i64, String)> = Vec::new();
        for Mark { span: (start, end), class, run, stalls } in marks {
            let free = rows.iter().position(|(until, _)| *until <= start);
            if free.is_none() && rows.len() < MAX_ROWS {
                rows.push((i64::MIN, String::new()));
            }
            let index = free.or_else(|| (0..rows.len()).min_by_key(|&index| rows[index].0)).unwrap_or(0);
            let left = self.axis.position(start).min(1.0 - MIN_MARK_WIDTH);
            let right = self.axis.position(end).max(left + MIN_MARK_WIDTH);
            let label = if right - left >= MIN_LABELLED_WIDTH { escaped(&title(run)) } else { String::new() };
            let stalls: String =
                stalls.into_iter().map(|stall| draw_stall(stall, end.abs_diff(start))).collect();
            rows[index].0 = end;
            rows[index].1 += &format!(
                "<div class={class} style=\"{}\" title=\"{}\">{stalls}<span>{label}</span></div>\n",
                horizontal_style(left, right),
                self.tooltip(run)
            );
        }
        rows.into_iter().map(|(_, marks)| format!("<div class={class}>{marks}</div>")).collect()
    }

    fn tooltip(&self, run: &RunRecord) -> String {
        let ran = run.ran_ms.map(|ran| format!(", ran {}", text::milliseconds(ran))).unwrap_or_default();
        let paused = if run.paused_ms > 0 {
            format!(", paused {}", text::milliseconds(run.paused_ms))
        } else {
            String::new()
        };
        let times = format!(
            "{}: waited {}{ran}{paused}",
            run_result(run, self.live).1,
            text::milliseconds(run.waited_ms)
        );
        let used = run.cpu_ms.zip(run.peak_bytes).map(|(cpu, peak)| {
            format!("{} of CPU time, and at most {} of memory", text::milliseconds(cpu), text::size(peak))
        });
        let cause = run.blocked.as_ref().map(|cause| format!("waited {}", reason::purpose_of_wait(cause)));
        let lines = [title(run), with_tilde(&run.cwd), text::local_time(run.queued, "%F %T"), times];
        lines.iter().chain(&used).chain(&cause).map(|line| escaped(line)).collect::<Vec<_>>().join("&#10;")
    }

    /// Draws a chart for each of the resource's windows, with its level after each run and a line at its
    /// limit.
    fn budgets(&self, name: &str, runs: &[&RunRecord]) -> String {
        let mut windows: BTreeMap<u64, Vec<(i64, WindowLevel)>> = BTreeMap::new();
        for run in runs {
            for level in
                run.budgets.iter().filter(|cost| cost.resource == name).flat_map(|cost| &cost.windows)
            {
                windows.entry(level.every_ms).or_default().push((running_span(run, self.live).1, *level));
            }
        }
        let chart = |(every_ms, mut levels): (u64, Vec<(i64, WindowLevel)>)| {
            levels.sort_by_key(|(moment, _)| *moment);
            let limit = levels.last()?.1.limit;
            let peak = levels.iter().map(|(_, level)| level.spent).max()?;
            let top = limit.max(peak).to_f64().max(f64::MIN_POSITIVE);
            let height = |amount: f64| 100.0 - 95.0 * amount / top;
            let mut path = "M0 100".to_owned();
            for (index, (moment, level)) in levels.iter().enumerate() {
                path += &format!(
                    "H{:.2}V{:.1}",
                    self.axis.position(*moment) * 100.0,
                    height(level.spent.to_f64())
                );
                let next = levels.get(index + 1).map_or(self.axis.moment(1.0), |(next, _)| *next);
                if let Some(resets) = level
                    .resets
                    .map(Timestamp::as_millisecond)
                    .filter(|resets| (*moment..next).contains(resets))
                {
                    path += &format!("H{:.2}V100", self.axis.position(resets) * 100.0);
                }
            }
            Some(format!(
                "<div class=budget><p>limit {limit} per {}, at most {peak} spent</p>\
                 <svg viewBox=\"0 0 100 100\" preserveAspectRatio=none><path class=spent d=\"{path}H100V100\"/>\
                 <path class=limit d=\"M0 {:.1}H100\"/></svg></div>\n",
                format_duration(Duration::from_millis(every_ms)),
                height(limit.to_f64()),
            ))
        };
        windows.into_iter().filter_map(chart).collect()
    }
}

fn title(run: &RunRecord) -> String {
    format!("{}: {}", identity::folder_name(&run.cwd, &run.provenance), run.label)
}

/// An older line of history has only the total time that its compilers waited, which is then put at the start.
fn stalls_of(run: &RunRecord) -> Vec<Stall> {
    if run.stalls.is_empty() && run.paced_ms > 0 {
        return vec![Stall { after_ms: 0, length_ms: run.paced_ms, cause: StallCause::HeldBack }];
    }
    run.stalls.iter().collect()
}

/// Draws a stall inside the bar of a run that lasted `run_ms`.
fn draw_stall(stall: Stall, run_ms: u64) -> String {
    let class = match stall.cause {
        StallCause::HeldBack => "wait",
        StallCause::Paused => "paused",
    };
    let share = |milliseconds: u64| (milliseconds as f64 / run_ms.max(1) as f64).min(1.0);
    format!(
        "<i class={class} style=\"{}\"></i>",
        horizontal_style(share(stall.after_ms), share(stall.end_ms()))
    )
}

/// Returns when the run started and ended. A run that is still going ends at the present.
fn running_span(run: &RunRecord, live: &HashSet<String>) -> Span {
    let start = run.wait_ended().as_millisecond();
    let end = match run.ran_ms {
        Some(ran) => {
            start.saturating_add_unsigned(ran.saturating_add(run.paced_ms).saturating_add(run.paused_ms))
        }
        None if live.contains(&run.id) => Timestamp::now().as_millisecond().max(start),
        None => start,
    };
    (start, end)
}

fn horizontal_style(left: f64, right: f64) -> String {
    format!("left:{:.3}%;width:{:.3}%", left * 100.0, (right - left) * 100.0)
}
