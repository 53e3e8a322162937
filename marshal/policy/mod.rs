//! Every decision of the queue and of pacing, from a snapshot of plain values.
//!
//! Nothing here reads a clock or touches the system. `decide` goes down the line once, and every
//! other question about the line is answered from its result.

mod answer;
mod budget_ahead;
mod capacity;
mod checks;
mod cycle;
mod decision;
mod estimate;
#[cfg(feature = "cli")]
mod freshness;
mod heartbeat;
mod learning;
#[cfg(feature = "cli")]
mod lease;
mod ledger;
mod lending;
mod meter;
mod order;
mod pacing;
mod reason;
mod reservations;
mod room;
mod share;
#[cfg(feature = "cli")]
mod sharing;
mod snapshot;
mod validity;
mod wake;
#[cfg(feature = "cli")]
pub(crate) mod warm_start;

#[cfg(test)]
mod tests;

pub(crate) use answer::{Admission, Answer, Asker, Delay, MOST_TICKETS, answer, is_overfull, must_give_up};
pub(crate) use budget_ahead::{BudgetWait, budget_waits};
pub(crate) use capacity::UnitLimit;
pub(crate) use checks::{Unreadable, is_closed, too_little_free};
pub(crate) use cycle::through_job;
pub(crate) use decision::{Verdict, decide};
pub(crate) use estimate::expected_start;
#[cfg(feature = "cli")]
pub(crate) use freshness::{comparable, file_changes};
pub(crate) use heartbeat::Heartbeat;
pub(crate) use learning::{CratePeaks, RunHistory};
#[cfg(feature = "cli")]
pub(crate) use lease::Lease;
pub(crate) use ledger::{Ledger, Probed, RunEnd};
pub(crate) use lending::{Borrowing, LoanChange, rebalance};
pub(crate) use meter::{Failure, Meter, Reading, is_suspended, is_working};
pub(crate) use order::{front_priority, head_start, rank};
pub(crate) use pacing::{Hindrance, PaceSnapshot, compilers_to_wake, pace};
pub(crate) use room::{outermost, uses_busy_slot};
#[cfg(feature = "cli")]
pub(crate) use sharing::{CheckoutState, EndedJob, MatchingJob};
pub(crate) use snapshot::{DamagedHolder, FreeSpace, InLine, Snapshot, Unread, WaiterState};
pub(crate) use validity::{MOST_NEEDS, check_need, check_needs, first_that_never_fits};
pub(crate) use wake::{after_leaving, users_of};
