//! Predicts whether the budgets will last for all the steps of a plan.
//!
//! The steps' estimates are charged, one step after another, to a copy of the ledger. When a step does not
//! fit, the clock is moved on to the reset that it would wait for.

use std::time::Duration;

use jiff::Timestamp;

use super::Ledger;
use crate::model::{Need, WaitReason, between};
use crate::pick::Amount;

/// A step that must wait for a reset, once the steps before it have spent their estimates.
#[derive(Debug, Clone)]
pub(crate) struct BudgetWait {
    /// The step's index among those that were asked about.
    pub(crate) index: usize,
    pub(crate) blocked: WaitReason,
    /// What this step and those before it cost of the exhausted budget.
    pub(crate) total: Amount,
    /// Whether the reset lies past the step's longest wait. If so, the forecast ends with this step.
    pub(crate) is_too_long: bool,
}

/// Returns the steps that would wait for a budget. `steps` has the needs and the longest wait of each step,
/// in order. The steps are assumed to take no time.
pub(crate) fn budget_waits(
    mut ledger: Ledger,
    steps: &[(Vec<Need>, Option<Duration>)],
    mut now: Timestamp,
) -> Vec<BudgetWait> {
    let mut waits = Vec::new();
    for (index, (needs, max_wait)) in steps.iter().enumerate() {
        let budgets = || needs.iter().filter(|need| need.limits.is_budget());
        let resets = |need| Some((ledger.exhausted_until(need, Amount::ZERO, now)?, need));
        if let Some((resets, exhausted)) = budgets().filter_map(resets).max_by_key(|(resets, _)| *resets) {
            let so_far = steps[..=index]
                .iter()
                .flat_map(|(needs, _)| needs)
                .filter(|need| need.resource == exhausted.resource);
            let is_too_long = max_wait.is_some_and(|longest| longest <= between(now, resets));
            waits.push(BudgetWait {
                index,
                blocked: WaitReason::BudgetExhausted { resource: exhausted.name().to_owned(), resets },
                total: so_far.map(|need| need.demand.amount).fold(Amount::ZERO, Amount::saturating_add),
                is_too_long,
            });
            if is_too_long {
                break;
            }
            now = resets;
        }
        for need in budgets() {
            ledger.charge(&need.resource, &need.limits, need.demand.amount, now);
        }
    }
    waits
}
