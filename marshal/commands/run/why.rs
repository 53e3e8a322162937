//! The `why` command, which says what a run would wait for if it began at this moment.

use clap::Args;
use clap_complete::ArgValueCandidates;
use serde::Serialize;

use super::dry_run::{self, PlannedStep, UNLESS_CHANGED, Would};
use super::need_flags::NeedFlags;
use crate::commands::candidates;
use crate::commands::context::Context;
use crate::commands::flags::Format;
use crate::exec::preview;
use crate::model::{Problem, Result, WaitReason, exit};
use crate::plan::{Overrides, Planner};
use crate::queue::Queue;
use crate::team::Queues;
use crate::ui::{Shell, reason};

#[derive(Args)]
pub(crate) struct WhyArgs {
    /// The step to ask about
    #[arg(required_unless_present = "resources", conflicts_with = "resources", add = ArgValueCandidates::new(candidates::steps))]
    step: Option<String>,

    /// Values for its parameters
    #[arg(value_name = "NAME=VALUE", add = ArgValueCandidates::new(candidates::values))]
    values: Vec<String>,

    #[command(flatten)]
    needs: NeedFlags,

    #[command(flatten)]
    format: Format,
}

impl WhyArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<u8> {
        let NeedFlags { resources, capacity, priority } = self.needs;
        let config = context.load_config()?;
        let mut planner = Planner::new(&config, Overrides { priority, ..Overrides::default() });
        let (blocked, steps) = match &self.step {
            Some(name) => {
                if let Some(word) = self.values.iter().find(|word| !word.contains('=')) {
                    return Err(Problem::new(format!(
                        "`why` takes one step, and `{word}` is not a `NAME=VALUE`"
                    )));
                }
                let words = [std::slice::from_ref(name), &self.values].concat();
                let steps = dry_run::predict(&planner.plan_steps(&words, &[])?)?.steps;
                (main_obstacle(&steps), Some(steps))
            }
            None => {
                let step = planner.step_with_needs(&resources, capacity)?;
                let queue = Queue::open()?;
                let mut queues = Queues::new(&queue, config.server_for(&step.needs)?);
                (queues.why(&[preview::request(&queue, &step)])?.pop().flatten(), None)
            }
        };
        let (obstacle, exit_code) = match blocked {
            Some(blocked) => (Obstacle::Some(Box::new(blocked)), exit::NOT_ADMITTED),
            None => (Obstacle::None { kind: () }, exit::SUCCESS),
        };
        context.shell.warn_of_each(&planner.warnings);
        context.reply(&self.format, &WhyReply { obstacle, steps, named_step: self.step }, print_answer)?;
        Ok(exit_code)
    }
}

#[derive(Serialize)]
struct WhyReply {
    #[serde(flatten)]
    obstacle: Obstacle,
    /// Everything that the run would do, or `None` if no step was named.
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<PlannedStep>>,
    #[serde(skip)]
    named_step: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Obstacle {
    Some(Box<WaitReason>),
    None {
        /// This is null in the JSON, where a reason to wait would have its kind.
        kind: (),
    },
}

/// A refusal matters most. After that comes the obstacle of the named step, which is the last step that is
/// not a clean-up step.
fn main_obstacle(steps: &[PlannedStep]) -> Option<WaitReason> {
    let blocked_steps = steps.iter().filter(|step| step.blocked.is_some());
    blocked_steps
        .max_by_key(|step| (step.would == Would::BeRefused, step.cleans_up.is_none()))?
        .blocked
        .clone()
}

/// Prints a line for each step that is blocked, out of date or up to date, and one for the whole run if
/// nothing would wait.
fn print_answer(shell: Shell, reply: &WhyReply) -> Result<()> {
    let steps = reply.steps.as_deref().unwrap_or_default();
    for step in steps {
        let name = &step.label;
        if let Some(changed) = &step.changed {
            shell.line(&format!("`{name}` is not up to date: {}", reason::staleness(&changed.staleness)))?;
        }
        match (step.would, &step.blocked) {
            (Would::BeUpToDate, _) if step.comes_later => {
                shell.line(&format!("`{name}` is up to date, {UNLESS_CHANGED}"))?
            }
            (Would::BeUpToDate, _) => shell.line(&format!("`{name}` is up to date"))?,
            (Would::BeReused, _) => {
                shell.line(&format!("`{name}` is already running, and would be reused"))?
            }
            (Would::BeRefused, Some(blocked)) => shell.line(&format!(
                "`{name}` would be refused, before any step starts: {}",
                reason::sentence(blocked)
            ))?,
            (_, Some(blocked)) => {
                shell.line(&format!("`{name}` would wait: {}", reason::sentence(blocked)))?
            }
            (_, None) => {}
        }
    }
    let has_work = steps.is_empty() || steps.iter().any(|step| step.would == Would::Run);
    match (&reply.obstacle, &reply.named_step) {
        (Obstacle::Some(blocked), None) => {
            shell.line(&format!("it would wait: {}", reason::sentence(blocked)))
        }
        (Obstacle::None { .. }, None) => shell.line("it would start now"),
        (Obstacle::None { .. }, Some(name)) if has_work => shell.line(&format!("`{name}` would start now")),
        (_, Some(_)) => Ok(()),
    }
}
