//! Making sure that a step's team leases are safe, before its command starts and again before it passes.
//!
//! The machine may just have woken from sleep, in which case a lease has lapsed and nobody has said so yet.

use super::context::{StepContext, StepEvent};
use super::slot::Slot;
use crate::team::{JointGuard, LeaseLoss};

/// One confirmation of all the leases that a step runs under.
#[derive(Default)]
pub(crate) struct LeaseCheck {
    is_requested: bool,
}

impl LeaseCheck {
    /// Asks for the confirmation on the first call. Returns `true` once [`first_loss`] is up to date, which
    /// is at once for a step with no lease.
    pub(super) fn is_complete(&mut self, own: &Slot, context: &mut StepContext) -> bool {
        if self.is_requested {
            return !context.related.with(own.guard()).any(JointGuard::is_confirming);
        }
        self.is_requested = true;
        let has_lease = context.related.with(own.guard()).any(JointGuard::relies_on_lease);
        if has_lease {
            context.events.push(StepEvent::NeedsLeaseConfirmation);
        }
        !has_lease
    }
}

/// The loss of any lease that the step runs under, as far as it has been reported.
pub(super) fn first_loss(own: &Slot, context: &StepContext) -> Option<LeaseLoss> {
    context
        .related
        .with(own.guard())
        .filter_map(JointGuard::lease_loss)
        .min_by_key(|loss| loss.kill_at)
        .cloned()
}
