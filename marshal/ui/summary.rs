//! The summary at the end of a run, which has a line for each step and the last lines of the one that failed.

use std::collections::BTreeMap;

use super::shell::{Shell, Tone};
use super::{reason, text};
use crate::exec::{StepReport, StepResult};
use crate::model::{Ending, Outcome, Problem};

const LAST_LINES: usize = 10;
/// This much output is enough for `LAST_LINES`, even between the frames of a progress bar.
const LAST_BYTES: usize = 16 * 1024;
const MAX_LINE_WIDTH: usize = 400;

#[derive(Default)]
pub(super) struct Summary {
    /// The reports, in the order in which the steps ended.
    reports: Vec<StepReport>,
    /// The end of the output of each step that runs or has failed.
    last_output: BTreeMap<usize, Vec<u8>>,
    pub(super) is_interrupted: bool,
}

impl Summary {
    pub(super) fn record_output(&mut self, step: usize, bytes: &[u8]) {
        let output = self.last_output.entry(step).or_default();
        output.extend(&bytes[bytes.len().saturating_sub(LAST_BYTES)..]);
        if output.len() > 2 * LAST_BYTES {
            output.drain(..output.len() - LAST_BYTES);
        }
    }

    pub(super) fn record_end(&mut self, report: &StepReport) {
        if report.result.failure().is_none() {
            self.last_output.remove(&report.step);
        }
        self.reports.push(report.clone());
    }

    /// Prints a line for each step. `label` returns a step's label, padded to the common width.
    pub(super) fn print_steps(&self, shell: Shell, label: impl Fn(usize) -> String) {
        let mut reports: Vec<&StepReport> = self.reports.iter().collect();
        reports.sort_by_key(|report| report.step);
        for report in reports {
            let (tone, verb, cause) = match &report.result {
                StepResult::Skipped => (Tone::Faint, "Skipped", None),
                StepResult::FolderGone => (Tone::Caution, "Skipped", Some("its folder is gone".to_owned())),
                StepResult::Reused => (Tone::Good, "Reused", None),
                StepResult::UpToDate => (Tone::Good, "Up to date", None),
                StepResult::Stopped | StepResult::Unobserved => (Tone::Good, "Stopped", None),
                StepResult::Ended(ending) | StepResult::CutShort(ending) => {
                    match reason::short_result(ending) {
                        (tone, _) if ending.is_success() => (tone, "Passed", None),
                        _ if self.was_interrupted(ending) => (Tone::Caution, "Interrupted", None),
                        (tone, _) if ending.outcome == Outcome::Cancelled => (tone, "Cancelled", None),
                        (tone, cause) => (tone, "Failed", Some(cause)),
                    }
                }
            };
            let mut line = label(report.step);
            if !matches!(report.result, StepResult::Skipped | StepResult::Reused)
                && (report.result != StepResult::UpToDate || !report.waited.is_zero())
            {
                line += &format!("  waited {}", text::duration(report.waited));
            }
            if let Some(ran) = report.ran {
                line += &format!(", ran {}", text::duration(ran));
            }
            if let Some(cause) = cause {
                line += &format!(": {cause}");
            }
            shell.status(tone, verb, line.trim_end());
        }
    }

    /// Names the step whose failure is the run's, and repeats its last lines.
    pub(super) fn print_failure(&self, shell: Shell, label: impl Fn(usize) -> String) {
        let Some((report, ending)) = StepReport::first_failure(&self.reports) else { return };
        if self.was_interrupted(ending) || ending.outcome == Outcome::Cancelled {
            return;
        }
        let lines = last_lines(self.last_output.get(&report.step).map_or(&[], Vec::as_slice));
        let more = if lines.is_empty() { "" } else { "; its last lines were:" };
        let name = label(report.step);
        let (_, cause) = reason::short_result(ending);
        shell.error(&Problem::new(format!("`{}` failed ({cause}){more}", name.trim_end())));
        for line in &lines {
            shell.status(Tone::Faint, "|", &text::shortened(line, MAX_LINE_WIDTH));
        }
    }

    /// A program that cleans up after Ctrl-C may exit with any code.
    fn was_interrupted(&self, ending: &Ending) -> bool {
        ending.is_interrupt()
            || (self.is_interrupted && ending.outcome == Outcome::Exited && !ending.is_success())
    }
}

/// Returns the last lines as they would be left on a screen, without colours or text that was drawn over.
fn last_lines(output: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(output);
    let plain = anstream::adapter::strip_str(&text).to_string().replace('\t', "    ");
    let shown =
        plain.lines().rev().filter_map(|line| line.rsplit('\r').find(|drawn| !drawn.trim().is_empty()));
    let mut lines: Vec<String> = shown.take(LAST_LINES).map(|line| line.trim_end().to_owned()).collect();
    lines.reverse();
    lines
}
