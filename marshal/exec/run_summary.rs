//! The summary of a run for programs, and the file that `run --summary` keeps it in.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::event::{StepOutcome, StepReport, StepResult};
use crate::model::{Ending, Outcome, Problem, Result, milliseconds};
use crate::plan::Plan;
use crate::sys::cargo::real_path;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RunSummary {
    /// Each step that has a command, in the order of the plan.
    pub(crate) steps: Vec<StepSummary>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StepSummary {
    pub(crate) name: String,
    pub(crate) outcome: StepOutcome,
    /// This is `None` for a step that had no need or no chance to run, and for a service that was stopped.
    pub(crate) exit_code: Option<u8>,
    pub(crate) attempts: u32,
    pub(crate) waited_ms: u64,
    pub(crate) ran_ms: u64,
    pub(crate) label: String,
    params: BTreeMap<String, String>,
    /// The packages that `--affected` narrowed the step to.
    packages: Option<Vec<String>>,
    /// Why the step failed, if it was not by its command's own exit.
    pub(crate) error: Option<String>,
}

/// The file that a summary is written to.
pub(crate) enum SummaryFile {
    /// The file is replaced as a whole, so that no reader finds half of it. The path has no links.
    Regular(PathBuf),
    /// A pipe or a device, such as `/dev/stdout`, takes only the last summary.
    Stream(PathBuf),
}

impl RunSummary {
    /// A step that has no report among `reports` has the outcome `unknown`.
    pub(crate) fn new(plan: &Plan, reports: &[StepReport]) -> Self {
        let reports: BTreeMap<usize, &StepReport> =
            reports.iter().map(|report| (report.step, report)).collect();
        let mut steps = Vec::new();
        for (index, step) in plan.steps.iter().enumerate().filter(|(_, step)| step.invocation.is_some()) {
            let report = reports.get(&index);
            let ending = match report.map(|report| &report.result) {
                Some(StepResult::Ended(ending) | StepResult::CutShort(ending)) => Some(ending),
                _ => None,
            };
            steps.push(StepSummary {
                name: step.name.as_ref().unwrap_or(&step.label).clone(),
                outcome: report.map_or(StepOutcome::Unknown, |report| report.outcome()),
                exit_code: ending.map(|ending| ending.exit_code),
                attempts: report.map_or(0, |report| report.attempts),
                waited_ms: report.map_or(0, |report| milliseconds(report.waited)),
                ran_ms: report.and_then(|report| report.ran).map_or(0, milliseconds),
                label: step.label.clone(),
                params: step.params.clone(),
                packages: if report.is_some_and(|report| report.was_widened) {
                    None
                } else {
                    step.packages().cloned()
                },
                error: ending.and_then(describe_failure),
            });
        }
        Self { steps }
    }
}

fn describe_failure(ending: &Ending) -> Option<String> {
    match &ending.outcome {
        Outcome::Overran => Some("it ran past its `max-run`".to_owned()),
        Outcome::NotAdmitted(reason) => Some(format!("it did not get its turn on `{}`", reason.resource())),
        _ => ending.error_message(),
    }
}

impl SummaryFile {
    pub(crate) fn new(path: &Path) -> Result<Self> {
        let absolute = std::path::absolute(path).map_err(|cause| Problem::cannot("write", path, cause))?;
        if absolute.is_dir() {
            return Err(Problem::cannot("write", path, "it is a folder"));
        }
        let is_descriptor = absolute.starts_with("/dev/fd") || absolute.parent() == Some("/dev".as_ref());
        if is_descriptor || (absolute.exists() && !absolute.is_file()) {
            Ok(Self::Stream(absolute))
        } else {
            Ok(Self::Regular(real_path(&absolute)))
        }
    }

    pub(crate) fn regular_path(&self) -> Option<&Path> {
        if let Self::Regular(path) = self { Some(path) } else { None }
    }

    /// Writes the summary of a run that has yet to start. If marshal is killed, no earlier run's pass is left.
    pub(crate) fn write_first(&self, summary: &RunSummary) -> Result<()> {
        if self.regular_path().is_some() { self.write(summary) } else { Ok(()) }
    }

    pub(crate) fn write(&self, summary: &RunSummary) -> Result<()> {
        let (Self::Regular(path) | Self::Stream(path)) = self;
        self.write_text(summary).map_err(|cause| Problem::cannot("write", path, cause))
    }

    fn write_text(&self, summary: &RunSummary) -> io::Result<()> {
        let text = serde_json::to_string(summary)? + "\n";
        match self {
            Self::Stream(path) => OpenOptions::new().append(true).open(path)?.write_all(text.as_bytes()),
            Self::Regular(path) => {
                let folder = path.parent().unwrap_or(path);
                fs::create_dir_all(folder)?;
                let mut draft = tempfile::Builder::new()
                    .permissions(Permissions::from_mode(0o666))
                    .tempfile_in(folder)?;
                draft.write_all(text.as_bytes())?;
                draft.persist(path).map(drop).map_err(|failed| failed.error)
            }
        }
    }
}
