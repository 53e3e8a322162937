//! `why`: what a run would wait for if it began now.

use serde::Serialize;

use super::Caller;
use super::preview::{PlannedStep, Would, dry_run};
use super::run::RunRequest;
use crate::exec::preview;
use crate::model::{Problem, Result, WaitReason};
use crate::plan::Planner;
use crate::team::Queues;

#[derive(Serialize)]
pub(crate) struct WhyReply {
    #[serde(flatten)]
    pub(crate) obstacle: WhyObstacle,
    /// All that the run would do. None if no step was named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) steps: Option<Vec<PlannedStep>>,
    #[serde(skip)]
    pub(crate) named: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum WhyObstacle {
    Some(Box<WaitReason>),
    None {
        /// Null, where a refusal has its kind.
        kind: (),
    },
}

/// Of the step that `work` names, or with none of its resources. Warnings come with it.
pub(crate) fn why(caller: &Caller, work: RunRequest) -> Result<(WhyReply, Vec<Problem>)> {
    let config = caller.config()?;
    let mut planner = Planner::new(&config, work.overrides);
    let (blocked, steps) = if work.steps.is_empty() {
        let (step, queue) = (planner.step_with_needs(&work.resources, work.capacity)?, caller.queue()?);
        let mut lines = Queues::new(&queue, config.server_for(&step.needs)?);
        (lines.why(&[preview::request(&queue, &step)])?.pop().flatten(), None)
    } else {
        let steps = dry_run(caller, &planner.plan_steps(&work.steps, &[])?)?.steps;
        // A refusal matters most, and then the obstacle of the named step, which is the last.
        let blocked_locally = steps.iter().filter(|step| step.blocked.is_some());
        let worst =
            blocked_locally.max_by_key(|step| (step.would == Would::BeRefused, step.cleans_up.is_none()));
        (worst.and_then(|step| step.blocked.clone()), Some(steps))
    };
    let obstacle =
        blocked.map_or(WhyObstacle::None { kind: () }, |blocked| WhyObstacle::Some(Box::new(blocked)));
    Ok((WhyReply { obstacle, steps, named: work.steps.into_iter().next() }, planner.warnings))
}
