//! Reads and writes `ledger.json`. All budgets are in this one file, so that each change is atomic.

use jiff::Timestamp;

use super::liveness;
use crate::model::{Extensible, TicketId};
use crate::pick::Amount;
use crate::policy::Ledger;
use crate::queue::Queue;
use crate::sys::StateEntry;
use crate::sys::lock::{LOCK_TIMEOUT, Lock};
use crate::sys::record::{self, Record};
use crate::sys::{StateError, StateFolder, StatePath, Survives};

impl Record for Ledger {
    const VERSION: u64 = 1;
}

/// Reads the ledger exactly as it is stored.
pub(crate) fn read(folder: &StateFolder) -> Result<Extensible<Ledger>, StateError> {
    Ok(record::read_for_rewrite(folder, &path(folder))?.unwrap_or_default())
}

/// Reads the ledger and brings it up to date: its windows follow the clock, and the debits of dead runs are
/// settled. With the queue's lock, those changes are also written.
pub(crate) fn read_settled(
    folder: &StateFolder,
    lock: Option<&Lock>,
) -> Result<Extensible<Ledger>, StateError> {
    let mut ledger = read(folder)?;
    let mut has_changed = ledger.adjust_to_clock(Timestamp::now());
    let unsettled = ledger.unsettled();
    if !unsettled.is_empty() {
        let files = liveness::probe_all(folder, |id| unsettled.contains(&id))?;
        has_changed |= ledger.settle_dead(&files, Timestamp::now());
    }
    if has_changed && let Some(lock) = lock {
        write(folder, &mut ledger, lock)?;
    }
    Ok(ledger)
}

pub(crate) fn write(
    folder: &StateFolder,
    ledger: &mut Extensible<Ledger>,
    _: &Lock,
) -> Result<(), StateError> {
    ledger.forget_old_windows(Timestamp::now());
    record::replace(&path(folder), ledger, Survives::PowerCut).map_err(|cause| folder.error(cause))
}

/// Adds `amount` to the actual cost of the first of `tickets` that has the budget `name`. Returns that
/// ticket's sum so far, or `None` if no ticket has the budget.
pub(crate) fn report(
    queue: &Queue,
    tickets: &[TicketId],
    name: &str,
    amount: Amount,
) -> Result<Option<Amount>, StateError> {
    if tickets.is_empty() {
        return Ok(None);
    }
    let lock = queue.lock(LOCK_TIMEOUT)?;
    let mut ledger = read_settled(queue.folder(), Some(&lock))?;
    let sum = ledger.report(tickets, name, amount);
    if sum.is_some() {
        write(queue.folder(), &mut ledger, &lock)?;
    }
    Ok(sum)
}

fn path(folder: &StateFolder) -> StatePath {
    folder.join(StateEntry::Ledger)
}
