//! What a step may use of the rest of its run, and what it reports back.

use crate::exec::context::RunContext;
use crate::exec::event::StepReport;
use crate::exec::schedule::Schedule;
use crate::exec::service_reuse::ReusedService;
use crate::model::{Need, TicketId};
use crate::plan::Plan;
use crate::process::GrantVariables;
use crate::team::JointGuard;

/// A step's view of its run during one call. A step never changes another step: it adds an event instead.
pub(crate) struct StepContext<'s, 'a> {
    pub(crate) run: &'s mut RunContext<'a>,
    pub(crate) schedule: &'s Schedule<'a>,
    pub(crate) related: RelatedSlots<'s>,
    pub(crate) events: Vec<StepEvent>,
}

/// Something that concerns more than the one step, and that the runner must act on.
pub(crate) enum StepEvent {
    Ended(Box<StepReport>),
    /// The step's ticket was cancelled while it waited, which cancels the whole run.
    Cancelled,
    /// The step cannot go on until its job has recorded its baseline.
    NeedsBaseline,
    /// The step cannot go on until each lease that it runs under has been confirmed.
    NeedsLeaseConfirmation,
}

/// The slots that other steps of the plan hold on behalf of this step.
pub(crate) struct RelatedSlots<'s> {
    /// The slots of the steps that this step cleans up after, nearest first.
    pub(super) cleaning_up_after: Vec<&'s JointGuard>,
    pub(super) services: Vec<&'s JointGuard>,
    /// The slot variables of the step's services that other runs have started.
    reused_slots: GrantVariables,
    /// The tickets of the services that cannot end before this step has.
    pub(super) awaited_by: Vec<TicketId>,
}

impl<'s> RelatedSlots<'s> {
    pub(crate) fn new(
        plan: &Plan,
        index: usize,
        slot_of: impl Fn(usize) -> Option<&'s JointGuard>,
        reused: impl Fn(usize) -> Option<&'s ReusedService>,
    ) -> Self {
        let step = &plan.steps[index];
        let mut reused_slots = GrantVariables::new();
        for &service in &step.links.services {
            let Some(other) = reused(service) else { continue };
            // Sandboxed code can write the owner's record, so the names are taken from the plan.
            let names = plan.steps[service].needs.iter().flat_map(Need::variables);
            reused_slots
                .extend(names.filter_map(|name| other.service.slots.get(&name).map(|&lane| (name, lane))));
        }
        let ticket_of = |&service: &usize| {
            slot_of(service).map(JointGuard::id).or_else(|| Some(reused(service)?.service.ticket))
        };
        Self {
            cleaning_up_after: plan.cleaned_up_steps(index).filter_map(&slot_of).collect(),
            services: step.links.services.iter().copied().filter_map(&slot_of).collect(),
            reused_slots,
            awaited_by: step.awaited_by.iter().filter_map(ticket_of).collect(),
        }
    }

    /// Every slot that the step runs in, ending with its `own`. Each comes after those further from the step.
    pub(super) fn with<'g>(&'g self, own: Option<&'g JointGuard>) -> impl Iterator<Item = &'g JointGuard> {
        self.services.iter().chain(self.cleaning_up_after.iter().rev()).copied().chain(own)
    }

    /// The step's `MARSHAL_SLOT_*` and `MARSHAL_FENCE_*` variables. Where two slots set one, the nearest wins.
    pub(super) fn variables(&self, own: Option<&JointGuard>) -> GrantVariables {
        self.reused_slots
            .clone()
            .into_iter()
            .chain(self.with(own).flat_map(JointGuard::slot_variables))
            .collect()
    }
}
