//! `why`: what a run would wait for if it began now.

use serde::Serialize;

use super::Caller;
use super::run::Work;
use crate::model::{Blocked, Problem, Result};
use crate::pace::outlook;
use crate::project::Planner;

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum WhyReply {
    WouldWait {
        #[serde(skip)]
        step: Option<String>,
        #[serde(flatten)]
        blocked: Box<Blocked>,
    },
    WouldStart {
        #[serde(skip)]
        step: Option<String>,
        /// Null, where a refusal has its kind.
        kind: (),
    },
}

/// Of the steps that `work` names, or with none of those of its resources. Warnings come with it.
pub(crate) fn why(caller: &Caller, work: Work) -> Result<(WhyReply, Vec<Problem>)> {
    let (config, queue) = (caller.config()?, caller.queue()?);
    let mut planner = Planner::new(&config, work.overrides);
    let steps = if work.steps.is_empty() {
        vec![planner.any_command(&work.resources, work.capacity)?]
    } else {
        planner.steps(&work.steps, &[])?.steps
    };
    // The named step is last in its plan, and its own obstacle matters most.
    for step in steps.iter().rev() {
        if let Some(blocked) = queue.why(&outlook::request(&queue, step, &outlook::subject(step)))? {
            return Ok((
                WhyReply::WouldWait { step: step.name.clone(), blocked: Box::new(blocked) },
                planner.warnings,
            ));
        }
    }
    Ok((
        WhyReply::WouldStart { step: steps.last().and_then(|step| step.name.clone()), kind: () },
        planner.warnings,
    ))
}
