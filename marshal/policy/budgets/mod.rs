//! Budgets: allowances that runs spend, and that come back when a window of time ends.
//!
//! `ledger` keeps the accounts, and `forecast` predicts whether they will last for a whole plan.

mod forecast;
mod ledger;

pub(crate) use forecast::{BudgetWait, budget_waits};
pub(crate) use ledger::{Ledger, RunEnd, TicketProbe};
