use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::context::Context;
use super::flags::{Format, Wanted};
use super::{candidates, wait};
use crate::model::{Blocked, Ending, Problem, Result, exit};
use crate::ops;
use crate::ops::jobs::JobReply;
use crate::ops::run::Work;
use crate::process::signals;
use crate::project::{OnFailure, Overrides, Plan, value};
use crate::run::submit::Durable;
use crate::ui::{self, RunView, Shell, Tone, Verbosity, reason};

pub(super) const EXAMPLES: &str = "\
Examples:
  cargo marshal run clippy test                        Two steps, in this order
  cargo marshal run test -- --lib parser               Pass arguments to a step
  cargo marshal run --dry-run ci                       Show what would run, wait or be skipped
  cargo marshal run --resource gpu --capacity 2 -- ./train
  cargo marshal run --detach test                      Print a job's id, and return
  cargo marshal run --durable test                     If killed, a retry keeps its place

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
        if self.dry_run {
            context.reply(
                &Format { json: self.json },
                &ops::preview::dry_run(caller, &plan)?,
                ui::plan::steps,
            )?;
            Ok(exit::SUCCESS)
        } else if self.detach {
            let reply = ops::run::detach(caller, &plan)?;
            if self.json {
                shell.json(&reply)?
            } else {
                shell.line(&reply.id.to_string())?
            }
            Ok(exit::SUCCESS)
        } else if self.durable {
            self.durably(context, &plan)
        } else {
            let surface = ui::surface(shell);
            let mut view = RunView::new(shell, &plan, surface, Verbosity::of(&plan, surface));
            let finished = ops::run::foreground(caller, &plan, &mut view)?;
            finished.signal.into_iter().for_each(signals::die_by);
            self.conclude(shell, &finished.ending)
        }
    }

    fn work(&self) -> Work {
        Work {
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

    fn durably(&self, context: &Context, plan: &Plan) -> Result<u8> {
        let shell = context.shell;
        match ops::run::durable(&context.caller, plan)? {
            Durable::Follow(job, mut log) => {
                let message = format!("job {}, which goes on if this command ends", job.id());
                shell.status(Tone::Good, "Following", &message);
                let job = wait::show_until_over(context, job, Some(&mut log), None)?;
                if let Some(ending) = &job.status.ending {
                    self.conclude(shell, ending)?;
                }
                Ok(job.exit_code())
            }
            Durable::AlreadyStarted(job) => {
                let problem = Problem::new("an identical job has already started, so this one was not run");
                shell.error(&problem.help(format!("for its result, run `cargo marshal wait {}`", job.id())));
                if self.json {
                    shell.json(&JobReply::from(&job))?;
                }
                Ok(exit::GOES_ON)
            }
            Durable::Refused(blocked) => {
                let refusal = reason::refusal(&plan.label, &blocked);
                shell.error(&match blocked {
                    Blocked::Cycle { .. } => refusal.help("inside a step, leave out `--durable`"),
                    _ => refusal,
                });
                self.conclude(shell, &Ending::not_admitted(blocked))
            }
        }
    }

    fn conclude(&self, shell: Shell, ending: &Ending) -> Result<u8> {
        if let Some(blocked) = ending.blocked.as_ref().filter(|_| self.json) {
            shell.json(blocked)?;
        }
        Ok(ending.exit_code)
    }
}
