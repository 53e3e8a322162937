//! Decides which waiters may start, and what the others are waiting for.
//!
//! A decision is made in four stages:
//!
//! 1. `snapshot` describes the queue: the holders, the waiters, the gates and the ledger.
//! 2. `order` sorts the waiters.
//! 3. `decision` goes through them once. It runs each waiter's `checks`, and records in `reservations` what
//!    later waiters must leave for it.
//! 4. `answer`, `reason`, `wake`, `cycle` and `start_estimate` read what they need from the result.
//!
//! Opening a ticket costs system calls, and a queue may have thousands. A snapshot therefore starts with
//! only the waiters' file names. A function that needs more returns `UnreadTickets`, and the caller reads
//! those tickets and calls it again.

mod answer;
mod busy_slots;
mod checks;
mod cycle;
mod decision;
mod lane_pool;
mod memory;
mod order;
mod reason;
mod reservations;
mod snapshot;
mod start_estimate;
mod unit_limit;
mod validity;
mod wake;

pub(crate) use answer::{
    Admission, Answer, Asker, MAX_TICKETS, WaitInstructions, answer, is_overfull, must_give_up,
};
pub(crate) use checks::{UnreadableRecord, is_closed, too_little_free};
pub(crate) use cycle::deadlock_through_job;
pub(crate) use decision::{Verdict, decide};
pub(crate) use snapshot::{DamagedHolder, FreeSpace, InLine, Snapshot, UnreadTickets, WaiterState};
pub(crate) use start_estimate::expected_start;
pub(crate) use unit_limit::UnitLimit;
pub(crate) use validity::{MAX_NEEDS, check_need, check_needs, first_that_never_fits};
pub(crate) use wake::{after_leaving, waiters_for};
