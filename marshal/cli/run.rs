use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::candidates;
use super::context::Context;
use super::flags::{Format, Wanted};
use super::followed::{FollowedRun, conclude};
use crate::config::value;
use crate::model::{Problem, Result, exit};
use crate::ops;
use crate::ops::run::{Following, RunRequest};
use crate::plan::{OnFailure, Overrides};
use crate::process::signals;
use crate::ui::{self, RunView, Verbosity};

pub(super) const EXAMPLES: &str = "\
Examples:
  cargo marshal run clippy test                        Two steps, in this order
  cargo marshal run test -- --lib parser               Pass arguments to a step
  cargo marshal run --dry-run ci                       Show what would run, wait or be skipped
  cargo marshal run --resource gpu --capacity 2 -- ./train
  cargo marshal run --detach test                      Print a job's id, and return
  cargo marshal run --share --tail 40 test             Safe to repeat, with a short answer

A bare number of time is minutes; 90s and 2h work too.";

#[derive(Args)]
pub(super) struct RunArgs {
    /// Steps to run, in this order
    #[arg(value_name = "STEP", add = ArgValueCandidates::new(candidates::steps))]
    steps: Vec<String>,

    #[command(flatten)]
    wanted: Wanted,

    /// The longest wait in line [default: 60]
    #[arg(long, visible_alias = "max-wait", value_name = "TIME", value_parser = value::minutes_or_duration)]
    timeout: Option<Duration>,

    /// Start now or not at all
    #[arg(long, conflicts_with = "timeout")]
    no_wait: bool,

    /// The longest run, not counting the wait
    #[arg(long, value_name = "TIME", value_parser = value::positive_minutes_or_duration)]
    max_run: Option<Duration>,

    /// What others see it as [default: the step or the command]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    label: Option<OsString>,

    /// After a failure, still run the steps that do not depend on it
    #[arg(long)]
    keep_going: bool,

    /// After a failure, end the steps that still run
    #[arg(long, conflicts_with = "keep_going")]
    fail_fast: bool,

    /// Run steps even if they are up to date
    #[arg(long)]
    force: bool,

    /// Print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Run it as a job: print the job's id, and return at once
    #[arg(long)]
    detach: bool,

    /// Run it as a job and follow that; a retry joins the job if it is still queued
    #[arg(long, conflicts_with = "detach")]
    durable: bool,

    /// Like --durable, and safe to repeat: join an identical run if its answer would be the same
    #[arg(long, conflicts_with_all = ["detach", "durable"])]
    share: bool,

    /// Print only the last N lines, the verdict and the path of the whole log
    #[arg(long, value_name = "N", conflicts_with = "detach")]
    tail: Option<u64>,

    /// Print a new job, a refusal or the plan as JSON
    #[arg(long)]
    json: bool,

    /// Arguments for the step, or with --resource the command
    #[arg(last = true, value_name = "ARGS")]
    rest: Vec<OsString>,
}

impl RunArgs {
    pub(super) fn execute(self, context: &Context) -> Result<u8> {
        let &Context { shell, ref caller } = context;
        if self.steps.is_empty() && self.wanted.resources.is_empty() && self.rest.is_empty() {
            ui::project::steps(shell, &ops::project::list(caller)?)?;
            return Err(Problem::new("name a step to run"));
        }
        let plan = ops::run::plan(caller, self.work())?;
        shell.warn_of_each(&plan.warnings);
        let format = Format { json: self.json };
        if self.dry_run {
            context.reply(&format, &ops::preview::dry_run(caller, &plan)?, ui::plan::steps)?;
            Ok(exit::SUCCESS)
        } else if self.detach {
            shell.warn_of_each(&ops::run::sandbox_warning());
            let reply = ops::run::detach(caller, &plan)?;
            if self.json {
                shell.json(&reply)?
            } else {
                shell.line(&reply.id.to_string())?
            }
            Ok(exit::SUCCESS)
        } else if let Some(how) = self.following() {
            FollowedRun { context, plan: &plan, how, tail: self.tail, format }.execute()
        } else {
            let surface = ui::surface(shell);
            let mut view = RunView::new(shell, &plan, surface, Verbosity::of(&plan, surface));
            let finished = ops::run::foreground(caller, &plan, &mut view)?;
            finished.signal.into_iter().for_each(signals::die_by);
            conclude(shell, &format, &finished.ending)
        }
    }

    fn work(&self) -> RunRequest {
        RunRequest {
            steps: self.steps.clone(),
            resources: self.wanted.resources.clone(),
            capacity: self.wanted.capacity,
            words: self.rest.clone(),
            overrides: Overrides {
                label: self.label.as_ref().map(|label| label.to_string_lossy().into_owned()),
                priority: self.wanted.priority,
                max_wait: self.no_wait.then_some(Duration::ZERO).or(self.timeout),
                max_run: self.max_run,
                on_failure: match (self.keep_going, self.fail_fast) {
                    (true, _) => OnFailure::KeepGoing,
                    (_, true) => OnFailure::EndRunning,
                    _ => OnFailure::FinishRunning,
                },
                force: self.force,
            },
        }
    }

    fn following(&self) -> Option<Following> {
        match (self.share, self.durable) {
            (true, _) => Some(Following::Shared),
            (_, true) => Some(Following::Durable),
            _ => self.tail.map(|_| Following::Bound),
        }
    }
}
