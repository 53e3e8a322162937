//! The arguments of `run`. They are made into a plan, which is then printed, run here, or run as a job.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::as_job::{FollowMode, FollowedRun, detach, print_refusal_as_json};
use super::foreground::run_and_report;
use super::need_flags::NeedFlags;
use super::report::RunReport;
use super::{dry_run, watch};
use crate::commands::context::Context;
use crate::commands::flags::Format;
use crate::commands::{candidates, project};
use crate::config::{Config, StepNames, value};
use crate::exec::RunKind;
use crate::model::{Problem, Result, exit};
use crate::plan::{AffectedBase, OnFailure, Overrides, Plan, Planner};
use crate::process::signals;
use crate::tools::git;
use crate::ui::Tone;
use crate::worktrees::Access;

#[derive(Args)]
pub(crate) struct RunArgs {
    /// Steps to run, in this order, each followed by its NAME=VALUE parameters
    #[arg(value_name = "STEP", add = ArgValueCandidates::new(candidates::steps_and_values))]
    steps: Vec<String>,

    #[command(flatten)]
    needs: NeedFlags,

    /// The longest wait in the queue, as in 90s or 2h [default: 60m]
    #[arg(long, visible_alias = "max-wait", value_name = "TIME", value_parser = value::minutes_or_duration)]
    timeout: Option<Duration>,

    /// Start now, or exit 4
    #[arg(long, conflicts_with = "timeout")]
    no_wait: bool,

    /// End the command after this long, as in 20m
    #[arg(long, value_name = "TIME", value_parser = value::positive_minutes_or_duration)]
    max_run: Option<Duration>,

    /// The name that others see for the run [default: the step or the command]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    label: Option<OsString>,

    /// After a failure, still run the steps that do not depend on it
    #[arg(long)]
    keep_going: bool,

    /// After a failure, cancel the steps that are still running
    #[arg(long, conflicts_with = "keep_going")]
    fail_fast: bool,

    /// Run steps even if they are up to date
    #[arg(long)]
    force: bool,

    /// Run again whenever the steps' files change
    #[arg(long, conflicts_with_all = ["dry_run", "detach", "durable", "share", "tail"])]
    watch: bool,

    /// Narrow cargo steps to the packages that have changed since REV [default: the merge base]
    #[arg(long, value_name = "REV", num_args = 0..=1, require_equals = true, conflicts_with = "resources")]
    affected: Option<Option<String>>,

    /// Write each step's outcome to this file as JSON, however the run ends
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    summary: Option<PathBuf>,

    /// Print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Start a job in the background, and print its id
    #[arg(long)]
    detach: bool,

    /// Start a job and follow it; a retry keeps its place in the queue
    #[arg(long, conflicts_with = "detach")]
    durable: bool,

    /// Start a job and follow it, or join an identical one; always safe to repeat
    #[arg(long, conflicts_with_all = ["detach", "durable"])]
    share: bool,

    /// Print only the last N lines, the result and the path of the full log
    #[arg(long, value_name = "N", conflicts_with = "detach")]
    tail: Option<u64>,

    /// Print a new job, a refusal or the plan as JSON
    #[arg(long)]
    json: bool,

    /// More arguments for the step, or the command to run with --resource
    #[arg(last = true, value_name = "ARGS")]
    rest: Vec<OsString>,
}

impl RunArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<u8> {
        let shell = context.shell;
        if self.steps.is_empty() && self.needs.resources.is_empty() && self.rest.is_empty() {
            project::print_steps(shell, &project::list_steps(context, false)?)?;
            return Err(Problem::new("name a step to run"));
        }
        let report = RunReport::new(shell, self.summary.as_deref())?;
        if self.watch {
            return watch::run(shell, &report, || self.prepare(context, &report));
        }
        let (_, plan) = self.prepare(context, &report)?;
        let format = Format { json: self.json };
        if self.dry_run {
            context.reply(&format, &dry_run::predict(&plan)?, dry_run::print_plan)?;
            Ok(exit::SUCCESS)
        } else if self.detach {
            if self.summary.is_some() && plan.summary_file.is_none() {
                return Err(Problem::new("the `--summary` of a detached job must be a regular file"));
            }
            detach(context, &format, &plan)?;
            Ok(exit::SUCCESS)
        } else if let Some(mode) = self.follow_mode() {
            FollowedRun {
                shell,
                plan: &plan,
                report: &report,
                mode: mode.for_stdin()?,
                tail: self.tail,
                format,
            }
            .execute()
        } else {
            let finished = run_and_report(shell, &plan, &report, RunKind::Foreground)?;
            if let Some(signal) = finished.signal {
                signals::die_by(signal);
            }
            print_refusal_as_json(shell, &format, &finished.ending)?;
            Ok(finished.ending.exit_code)
        }
    }

    /// Makes the plan, says what there is to say about it, and begins its report.
    fn prepare(&self, context: &Context, report: &RunReport) -> Result<(Config, Plan)> {
        let planned = context.load_config().and_then(|config| Ok((self.make_plan(&config, report)?, config)));
        let (plan, config) = planned.inspect_err(|problem| report.without_plan(problem))?;
        context.shell.warn_of_each(&plan.warnings);
        for note in &plan.affected_notes {
            context.shell.wrapped_status(Tone::Good, "Affected", note);
        }
        report.begin(&plan)?;
        Ok((config, plan))
    }

    fn make_plan(&self, config: &Config, report: &RunReport) -> Result<Plan> {
        let access = if self.dry_run { Access::Preview } else { Access::Record };
        let mut planner = Planner::new(config, self.overrides(report)).with_access(access);
        let misuse =
            |message| Err(Problem::new(message).help("as in `cargo marshal run --resource NAME -- COMMAND`"));
        match (self.needs.resources.as_slice(), self.steps.as_slice(), self.rest.as_slice()) {
            ([], [], _) => misuse("a command needs a `--resource` to take turns on"),
            ([], steps, extra) => {
                self.refuse_detached_revision(config)?;
                planner.plan_steps(steps, extra)
            }
            (resources, [], command @ [_, ..]) => {
                planner.plan_command(resources, self.needs.capacity, command)
            }
            _ => misuse("`--resource` goes with a command after `--`, and with no step"),
        }
    }

    /// `--affected` takes its value only after a `=`, since the next word is usually a step.
    fn refuse_detached_revision(&self, config: &Config) -> Result<()> {
        if let (Some(None), [first, _, ..]) = (&self.affected, self.steps.as_slice())
            && StepNames::new(config.steps()?).find(first).is_none()
            && git::commit_id(&config.checkout(), first).is_some()
        {
            return Err(Problem::new(format!("there is no step `{first}`"))
                .help(format!("did you mean `--affected={first}`?")));
        }
        Ok(())
    }

    fn overrides(&self, report: &RunReport) -> Overrides {
        let on_failure = if self.keep_going {
            OnFailure::KeepGoing
        } else if self.fail_fast {
            OnFailure::FailFast
        } else {
            OnFailure::FinishRunning
        };
        Overrides {
            label: self.label.as_ref().map(|label| label.to_string_lossy().into_owned()),
            priority: self.needs.priority,
            max_wait: if self.no_wait { Some(Duration::ZERO) } else { self.timeout },
            max_run: self.max_run,
            on_failure,
            force: self.force,
            summary_file: report.regular_file().map(Into::into),
            affected: self
                .affected
                .clone()
                .map(|given| given.map_or(AffectedBase::MergeBase, AffectedBase::Revision)),
        }
    }

    /// Returns `None` unless the flags ask for a job that this process follows.
    fn follow_mode(&self) -> Option<FollowMode> {
        if self.share {
            Some(FollowMode::Shared)
        } else if self.durable {
            Some(FollowMode::Durable)
        } else if self.tail.is_some() {
            Some(FollowMode::Bound)
        } else {
            None
        }
    }
}
