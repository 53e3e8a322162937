//! `run --dry-run`: the plan, with what each step would do.

use serde::Serialize;

use super::Caller;
use crate::exec::preview::{self, Prediction, StepPreview};
use crate::model::{FileChange, FileRole, Measure, Need, Result, Staleness, WaitReason};
use crate::pick::Amount;
use crate::plan::Plan;

#[derive(Serialize)]
pub(crate) struct PlanReply {
    /// In an order that they could run in.
    pub(crate) steps: Vec<PlannedStep>,
}

#[derive(Serialize)]
pub(crate) struct PlannedStep {
    pub(crate) name: Option<String>,
    pub(crate) label: String,
    pub(crate) command: String,
    cwd: String,
    pub(crate) needs: Vec<PlannedNeed>,
    /// The labels of the steps with commands that it directly waits for.
    pub(crate) after: Vec<String>,
    /// The label of the step whose `finally` it belongs to.
    pub(crate) cleans_up: Option<String>,
    pub(crate) service: bool,
    /// Their names alone.
    variables: Vec<String>,
    pub(crate) would: Would,
    pub(crate) changed: Option<Changed>,
    pub(crate) blocked: Option<WaitReason>,
    #[serde(skip)]
    pub(crate) comes_later: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Would {
    Run,
    Wait,
    BeRefused,
    BeUpToDate,
    Skip,
}

#[derive(Serialize)]
pub(crate) struct PlannedNeed {
    pub(crate) resource: String,
    pub(crate) units: u64,
    /// Of a budget.
    pub(crate) amount: Option<Amount>,
    #[serde(skip)]
    pub(crate) measure: Measure,
}

/// Why a step is not up to date.
#[derive(Serialize)]
pub(crate) struct Changed {
    what: &'static str,
    /// Of the files, the variable or the glob.
    names: Vec<String>,
    #[serde(skip)]
    pub(crate) staleness: Staleness,
}

pub(crate) fn dry_run(caller: &Caller, plan: &Plan) -> Result<PlanReply> {
    let previews = preview::preview(&caller.queue()?, plan)?;
    Ok(PlanReply {
        steps: previews.into_iter().filter_map(|preview| PlannedStep::new(plan, preview)).collect(),
    })
}

impl PlannedStep {
    fn new(
        plan: &Plan,
        StepPreview { step: index, prediction, staleness, comes_later }: StepPreview,
    ) -> Option<Self> {
        let step = &plan.steps[index];
        let invocation = step.invocation.as_ref()?;
        let (would, blocked) = match prediction {
            Prediction::Starts => (Would::Run, None),
            Prediction::UpToDate => (Would::BeUpToDate, None),
            Prediction::NotNeeded => (Would::Skip, None),
            Prediction::Waits(blocked) => (Would::Wait, Some(blocked)),
            Prediction::Refused(blocked) => (Would::BeRefused, Some(blocked)),
        };
        let label = |index: usize| plan.steps[index].label.clone();
        Some(Self {
            name: step.name.clone(),
            label: step.label.clone(),
            command: step.as_typed.clone()?,
            cwd: invocation.cwd.to_string_lossy().into_owned(),
            needs: step.needs.iter().map(PlannedNeed::from).collect(),
            after: plan.commands_before(index).into_iter().map(label).collect(),
            cleans_up: step.links.cleans_up_after.map(label),
            service: step.service.is_some(),
            variables: invocation.env.iter().map(|(name, _)| name.clone()).collect(),
            would,
            changed: staleness.map(Changed::from),
            blocked,
            comes_later,
        })
    }
}

impl From<&Need> for PlannedNeed {
    fn from(need: &Need) -> Self {
        let amount = need.limits.is_budget().then_some(need.demand.amount);
        Self {
            resource: need.name().to_owned(),
            units: need.demand.units,
            amount,
            measure: need.limits.measure,
        }
    }
}

impl From<Staleness> for Changed {
    fn from(staleness: Staleness) -> Self {
        let paths = |changes: &[FileChange]| changes.iter().map(|change| change.path().to_owned()).collect();
        let (what, names) = match &staleness {
            Staleness::Forced => ("forced", Vec::new()),
            Staleness::NeverRan => ("never-ran", Vec::new()),
            Staleness::LastRunUnproven | Staleness::Overlapped => ("last-run", Vec::new()),
            Staleness::Definition => ("definition", Vec::new()),
            Staleness::Arguments => ("arguments", Vec::new()),
            Staleness::Variable(name) | Staleness::SlotUnknown(name) => ("variable", vec![name.clone()]),
            Staleness::Files(FileRole::Source, changes) => ("sources", paths(changes)),
            Staleness::Files(FileRole::Output, changes) => ("outputs", paths(changes)),
            Staleness::NoMatch(_, glob) => ("no-match", vec![glob.clone()]),
            Staleness::Unreadable(_) => ("unreadable", Vec::new()),
        };
        Self { what, names, staleness }
    }
}
