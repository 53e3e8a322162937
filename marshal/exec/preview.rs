//! What a plan would do if it began now, for `why` and a dry run. Nothing here changes anything.

use crate::model::{Blocked, Result, Staleness};
use crate::pace::usage_estimate;
use crate::plan::{Plan, Step};
use crate::policy::BudgetWait;
use crate::queue::{Queue, Request};
use crate::team::BothQueues;

/// Each is looked at beside all the others.
const MOST_TOGETHER: usize = 64;

/// Of a step that has a command.
pub(crate) struct StepPreview {
    pub(crate) step: usize,
    pub(crate) prospect: Prospect,
    /// Of a step that could be up to date, and is not.
    pub(crate) staleness: Option<Staleness>,
    /// Some step would run before it, so all may have changed by its turn.
    pub(crate) comes_later: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Prospect {
    Starts,
    UpToDate,
    /// It cleans up after a step that would not start.
    NotNeeded,
    Waits(Blocked),
    /// The whole run is refused for its budget.
    Refused(Blocked),
}

pub(crate) fn preview(queue: &Queue, plan: &Plan) -> Result<Vec<StepPreview>> {
    let (mut previews, mut lines) = (judge_each(queue, plan), BothQueues::new(queue, plan.server.clone()));
    let waits = budget_waits(&mut lines, plan, &previews)?;

    let (mut first, mut later): (Vec<&mut StepPreview>, Vec<&mut StepPreview>) = Default::default();
    for preview in previews.iter_mut().filter(|preview| preview.prospect == Prospect::Starts) {
        let step = &plan.steps[preview.step];
        let takes_turns = |other: &&mut StepPreview| {
            step.excludes(&plan.steps[other.step]) || step.builds_with(&plan.steps[other.step])
        };
        let is_first = !preview.comes_later && first.len() < MOST_TOGETHER && !first.iter().any(takes_turns);
        if is_first { first.push(preview) } else { later.push(preview) }
    }
    for together in std::iter::once(first).chain(later.into_iter().map(|preview| vec![preview])) {
        let requests: Vec<Request> =
            together.iter().map(|preview| request(queue, &plan.steps[preview.step])).collect();
        for (preview, blocked) in together.into_iter().zip(lines.why(&requests)?) {
            preview.prospect = blocked.map_or(Prospect::Starts, Prospect::Waits);
        }
    }
    for BudgetWait { index, blocked, is_too_long, .. } in waits {
        let Some(preview) = previews.iter_mut().find(|preview| preview.step == index) else { continue };
        match preview.prospect {
            _ if is_too_long => preview.prospect = Prospect::Refused(blocked),
            Prospect::Starts | Prospect::Waits(Blocked::Behind { .. }) => {
                preview.prospect = Prospect::Waits(blocked)
            }
            _ => {}
        }
    }
    Ok(previews)
}

pub(crate) fn request(queue: &Queue, step: &Step) -> Request {
    usage_estimate::request(queue, step, &usage_estimate::subject(step))
}

/// The step that could not get its budget in time. If the ledger cannot be read, each step says so in its turn.
pub(super) fn budget_refusal(queue: &Queue, plan: &Plan) -> Option<BudgetWait> {
    if !plan.has_several_commands() || !plan.steps.iter().any(Step::spends) {
        return None;
    }
    let refusal = |waits: Vec<BudgetWait>| waits.into_iter().find(|wait| wait.is_too_long);
    // Files are read only if that could change the answer.
    let mut lines = BothQueues::new(queue, plan.server.clone());
    refusal(lines.budget_waits(&Vec::from_iter(plan.steps.iter().map(Step::request))).ok()?)?;
    refusal(budget_waits(&mut lines, plan, &judge_each(queue, plan)).ok()?)
}

/// Each wait's `index` is a place in the plan.
fn budget_waits(lines: &mut BothQueues, plan: &Plan, previews: &[StepPreview]) -> Result<Vec<BudgetWait>> {
    let steps: Vec<usize> = previews
        .iter()
        .filter(|one| one.prospect == Prospect::Starts)
        .map(|one| one.step)
        .filter(|&step| plan.steps[step].spends())
        .collect();
    if steps.is_empty() {
        return Ok(Vec::new());
    }
    let waits = lines.budget_waits(&Vec::from_iter(steps.iter().map(|&step| plan.steps[step].request())))?;
    Ok(waits.into_iter().map(|wait| BudgetWait { index: steps[wait.index], ..wait }).collect())
}

/// With no look at the queue.
fn judge_each(queue: &Queue, plan: &Plan) -> Vec<StepPreview> {
    let mut previews = Vec::new();
    // For each step: whether it would start, and whether it or any before it would.
    let (mut starts, mut has_work): (Vec<bool>, Vec<bool>) = Default::default();
    for (index, step) in plan.steps.iter().enumerate() {
        let comes_later = step.waits_for().chain(step.links.owner).any(|earlier| has_work[earlier]);
        if step.invocation.is_none() {
            starts.push(step.links.members.iter().any(|&member| starts[member]));
        } else {
            let (prospect, staleness) = match step.up_to_date_check(queue, plan.force) {
                _ if step.links.owner.is_some_and(|owner| !starts[owner]) => (Prospect::NotNeeded, None),
                Some(mut tracker) => tracker
                    .judge()
                    .map_or_else(|cause| (Prospect::Starts, Some(cause)), |()| (Prospect::UpToDate, None)),
                None => (Prospect::Starts, None),
            };
            starts.push(prospect == Prospect::Starts);
            previews.push(StepPreview { step: index, prospect, staleness, comes_later });
        }
        has_work.push(comes_later || starts[index]);
    }
    previews
}
