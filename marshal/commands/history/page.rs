//! The report's page: what was saved, the timeline, which resource cost the most waiting, and each step's totals.

use super::html::escaped;
use super::past_runs::{PastRuns, TOTALS_HEADINGS, totals_row};
use super::{savings, timeline};
use crate::history::savings::SavingTotals;
use crate::history::totals;
use crate::model::RunRecord;
use crate::ui::text;

const STYLE: &str = include_str!("style.css");
const MAX_STEPS: usize = 50;

pub(super) fn render(PastRuns { runs, saved, live, .. }: &PastRuns) -> String {
    let body = match (runs.first(), runs.last()) {
        (Some(first), Some(last)) => format!(
            "<p class=faint>{}, from {} to {}</p>{}<h2>Timeline</h2>{}<h2>Waiting</h2>{}<h2>Steps</h2>{}",
            text::counted(runs.len(), "run"),
            text::local_time(first.queued, "%F %R"),
            text::local_time(last.queued, "%F %R"),
            savings_section(saved),
            timeline::draw(runs, live),
            waiting_section(runs),
            table(
                &TOTALS_HEADINGS,
                totals::by_step(runs)
                    .iter()
                    .take(MAX_STEPS)
                    .map(|step| totals_row(step).map(|cell| escaped(&cell)))
            ),
        ),
        _ => format!("{}<p>No runs are recorded.</p>", savings_section(saved)),
    };
    format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8>\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>cargo marshal: what was saved, and where the time went</title>\n<style>\n{STYLE}</style>\n\
         <h1>What was saved, and where the time went</h1>\n{body}\n</html>\n"
    )
}

fn savings_section(saved: &SavingTotals) -> String {
    let Some(figures) = savings::figures(saved) else {
        return format!("<p class=lead>{}</p>", savings::NOTHING_SAVED);
    };
    let tiles = figures.map(|(figure, words)| format!("<div><b>{figure}</b> {words}</div>")).concat();
    format!("<div class=savings>{tiles}</div><p class=faint>{}</p>", savings::METHOD)
}

fn waiting_section(runs: &[RunRecord]) -> String {
    let resources = totals::by_resource(runs);
    let Some(worst) = resources.first().filter(|worst| worst.waited_ms > 0) else {
        return "<p>Nothing had to wait.</p>".to_owned();
    };
    let row = |resource: &totals::ResourceTotals| {
        let share = 100.0 * resource.waited_ms as f64 / worst.waited_ms as f64;
        [
            escaped(&resource.name),
            resource.runs.to_string(),
            resource.delayed.to_string(),
            resource.refused.to_string(),
            text::milliseconds(resource.waited_ms),
            format!("<div class=meter><div class=wait style=\"width:{share:.1}%\"></div></div>"),
        ]
    };
    format!(
        "<p><b>{}</b> cost the most waiting: {} over {}.</p>{}",
        escaped(&worst.name),
        text::milliseconds(worst.waited_ms),
        text::counted(worst.delayed, "run"),
        table(&["RESOURCE", "RUNS", "DELAYED", "REFUSED", "WAITED", ""], resources.iter().map(row)),
    )
}

/// Returns an HTML table. The cells must be HTML already.
fn table<const N: usize>(headings: &[&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let headings: String = headings.iter().map(|heading| format!("<th>{heading}")).collect();
    let rows: String = rows.map(|cells| format!("<tr><td>{}\n", cells.join("<td>"))).collect();
    format!("<div class=scroll><table>\n<tr>{headings}\n{rows}</table></div>\n")
}
