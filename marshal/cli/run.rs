use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;
use serde_json::json;

use super::{Globals, completions, list, wait};
use crate::config::value::{self, Capacity};
use crate::config::{Config, Overrides, Plan, Planner};
use crate::job::log::Log;
use crate::job::{Ending, exit};
use crate::problem::{Problem, Result};
use crate::process::signals;
use crate::queue::{Blocked, Queue};
use crate::run::submit::{self, Durable};
use crate::ui::{self, Live, Shell, Tone, Voice, reason};

pub(super) const EXAMPLES: &str = "\
Examples:
  cargo marshal run clippy test                        Two steps, in this order
  cargo marshal run test -- --lib parser               Pass arguments to a step
  cargo marshal run --resource gpu --capacity 2 -- ./train
  cargo marshal run --detach test                      Print a job's id, and return
  cargo marshal run --durable test                     If killed, a retry keeps its place

A bare number of time is minutes; 90s and 2h work too.";

#[derive(Args)]
pub(super) struct Run {
    /// Steps to run, in this order
    #[arg(value_name = "STEP", add = ArgValueCandidates::new(completions::steps))]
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

    /// Run it as a job: print the job's id, and return at once
    #[arg(long)]
    detach: bool,

    /// Run it as a job and follow that; a retry joins the job if it is still queued
    #[arg(long, conflicts_with = "detach")]
    durable: bool,

    /// Print a new job, or a refusal, as JSON
    #[arg(long)]
    json: bool,

    /// Arguments for the step, or with --resource the command
    #[arg(last = true, value_name = "ARGS")]
    rest: Vec<OsString>,
}

// The flags that `why` shares.
#[derive(Args)]
pub(super) struct Wanted {
    /// A resource to take, and how much of it; give one flag for each
    #[arg(long = "resource", value_name = "NAME[=N]", add = ArgValueCandidates::new(completions::resources))]
    pub(super) resources: Vec<String>,

    /// The capacity of the one --resource [default: as declared, else 1]
    #[arg(long, value_name = "N", value_parser = value::capacity, requires = "resources")]
    pub(super) capacity: Option<Capacity>,

    /// Each point is a minute's head start in line
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub(super) priority: Option<i32>,
}

impl Run {
    pub(super) fn execute(self, globals: &Globals) -> Result<u8> {
        let (shell, config) = (globals.shell, globals.config()?);
        if self.steps.is_empty() && self.wanted.resources.is_empty() && self.rest.is_empty() {
            list::show(shell, &config)?;
            return Err(Problem::new("name a step to run"));
        }
        let plan = self.plan(&config)?;
        // A waiter may sit for an hour, and needs only its plan.
        drop(config);
        let queue = Queue::open()?;
        if self.detach {
            let job = submit::detach(&queue, &plan)?;
            let (dir, log) = (job.folder.to_string_lossy(), job.log());
            if self.json {
                shell.json(&json!({ "id": job.id(), "dir": dir, "log": log.to_string_lossy(), "pid": job.status.pid }))?;
            } else {
                shell.line(&job.id().to_string())?;
            }
            Ok(exit::SUCCESS)
        } else if self.durable {
            self.durably(shell, &queue, &plan)
        } else {
            let surface = ui::surface(shell);
            let mut view = Live::new(shell, &plan, surface, Voice::of(&plan, surface));
            let finished = crate::run::foreground(&queue, &plan, &mut view)?;
            finished.signal.into_iter().for_each(signals::die_by);
            self.conclude(shell, &finished.ending)
        }
    }

    fn plan(&self, config: &Config) -> Result<Plan> {
        let overrides = Overrides {
            label: self.label.as_ref().map(|label| label.to_string_lossy().into_owned()),
            priority: self.wanted.priority,
            max_wait: self.no_wait.then_some(Duration::ZERO).or(self.timeout),
            max_run: self.max_run,
            keep_going: self.keep_going,
        };
        let mut planner = Planner::new(config, overrides);
        let misuse =
            |message| Err(Problem::new(message).help("as in `cargo marshal run --resource NAME -- COMMAND`"));
        match (self.wanted.resources.as_slice(), self.steps.as_slice(), self.rest.as_slice()) {
            ([], [], _) => misuse("a command needs a `--resource` to take turns on"),
            ([], steps, extra) => planner.steps(steps, extra),
            (resources, [], command @ [_, ..]) => {
                let needs = planner.flagged_needs(resources, self.wanted.capacity)?;
                planner.command(needs, command)
            }
            _ => misuse("`--resource` goes with a command after `--`, and with no step"),
        }
    }

    fn durably(&self, shell: Shell, queue: &Queue, plan: &Plan) -> Result<u8> {
        match submit::durable(queue, plan)? {
            Durable::Follow(job) => {
                shell.status(
                    Tone::Good,
                    "Following",
                    &format!("job {}, which goes on if this command ends", job.id()),
                );
                let log = Log::open(&job.log())?;
                let job = wait::attend(shell, queue, job, Some(log), None)?;
                job.status.ending.as_ref().map_or(Ok(job.exit_code()), |ending| self.conclude(shell, ending))
            }
            Durable::AlreadyStarted(job) => {
                let problem = Problem::new("an identical job has already started, so this one was not run");
                shell.error(&problem.help(format!("for its result, run `cargo marshal wait {}`", job.id())));
                if self.json {
                    shell.json(&ui::jobs::json(&job))?;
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
