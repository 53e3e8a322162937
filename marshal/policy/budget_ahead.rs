//! Whether the budgets will last for all the steps of a plan.

use std::time::Duration;

use jiff::Timestamp;

use super::{Ledger, checks};
use crate::model::{Blocked, Need, between};
use crate::pick::Amount;

/// A step that must wait for a reset, once those before it have spent their estimates.
#[derive(Debug, Clone)]
pub(crate) struct BudgetWait {
    /// Its place among the steps that were asked about.
    pub(crate) index: usize,
    pub(crate) blocked: Blocked,
    /// What it and those before it cost of that budget.
    pub(crate) total: Amount,
    /// The reset lies past its longest wait. No later step is looked at.
    pub(crate) is_too_long: bool,
}

/// `steps` are each one's needs and longest wait, in order. They are taken to run in no time.
pub(crate) fn budget_waits(
    mut ledger: Ledger,
    steps: &[(Vec<Need>, Option<Duration>)],
    mut now: Timestamp,
) -> Vec<BudgetWait> {
    let mut waits = Vec::new();
    for (index, (needs, max_wait)) in steps.iter().enumerate() {
        let budgets = || needs.iter().filter(|need| need.limits.is_budget());
        let resets = |need| Some((checks::exhausted_until(need, Amount::ZERO, &ledger, now)?, need));
        if let Some((resets, short)) = budgets().filter_map(resets).max_by_key(|(resets, _)| *resets) {
            let so_far = steps[..=index]
                .iter()
                .flat_map(|(needs, _)| needs)
                .filter(|need| need.resource == short.resource);
            let is_too_long = max_wait.is_some_and(|longest| longest <= between(now, resets));
            waits.push(BudgetWait {
                index,
                blocked: Blocked::BudgetExhausted { resource: short.name().to_owned(), resets },
                total: so_far.map(|need| need.demand.amount).fold(Amount::ZERO, Amount::saturating_add),
                is_too_long,
            });
            if is_too_long {
                break;
            }
            now = resets;
        }
        budgets().for_each(|need| _ = ledger.charge(&need.resource, &need.limits, need.demand.amount, now));
    }
    waits
}
