//! Every decision of the queue, from a snapshot of plain values.
//!
//! Nothing here reads a clock or touches the system. `decide` goes down the line once, and every
//! other question about the line is answered from its result.

mod answer;
mod capacity;
mod checks;
mod claims;
mod cycle;
mod decision;
mod estimate;
mod heartbeat;
mod ledger;
mod lending;
mod order;
mod reason;
mod share;
mod snapshot;
mod validity;
mod wake;

#[cfg(test)]
mod tests;

pub(crate) use answer::{Admission, Answer, Asker, Delay, MOST_TICKETS, answer, is_overfull, must_give_up};
pub(crate) use capacity::UnitLimit;
pub(crate) use checks::{Unreadable, is_closed};
pub(crate) use cycle::through_job;
pub(crate) use decision::{Verdict, decide};
pub(crate) use estimate::expected_start;
pub(crate) use heartbeat::Heartbeat;
pub(crate) use ledger::{Ledger, Probed, RunEnd};
pub(crate) use lending::{Borrowing, LoanChange, rebalance};
pub(crate) use order::rank;
pub(crate) use snapshot::{DamagedHolder, InLine, Snapshot, Unread, WaiterState};
pub(crate) use validity::{MOST_NEEDS, check_need, check_needs};
pub(crate) use wake::{after_leaving, users_of};
