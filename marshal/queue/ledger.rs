//! `ledger.json`. It is one file, so each change is atomic.

use jiff::Timestamp;

use super::{Queue, liveness};
use crate::model::{Extensible, TicketId};
use crate::pick::Amount;
use crate::policy::Ledger;
use crate::sys::lock::{LOCK_TIMEOUT, Lock};
use crate::sys::record::{self, Record};
use crate::sys::{StateError, StateFolder, StatePath, Survives};

impl Record for Ledger {
    const VERSION: u64 = 1;
}

pub(super) fn read(folder: &StateFolder) -> Result<Extensible<Ledger>, StateError> {
    Ok(record::read_for_rewrite(folder, &path(folder))?.unwrap_or_default())
}

/// The ledger as of now, with the debits of dead runs settled. With the lock, that is also written.
pub(super) fn read_settled(
    folder: &StateFolder,
    lock: Option<&Lock>,
) -> Result<Extensible<Ledger>, StateError> {
    let mut ledger = read(folder)?;
    let mut has_changed = ledger.follow_the_clock(Timestamp::now());
    let unsettled = ledger.unsettled();
    if !unsettled.is_empty() {
        let files = liveness::probe_all(folder, |id| unsettled.contains(&id))?;
        has_changed |= ledger.settle_dead(&files, Timestamp::now());
    }
    if let Some(lock) = lock.filter(|_| has_changed) {
        write(folder, &mut ledger, lock)?;
    }
    Ok(ledger)
}

pub(super) fn write(
    folder: &StateFolder,
    ledger: &mut Extensible<Ledger>,
    _: &Lock,
) -> Result<(), StateError> {
    ledger.forget_old_windows(Timestamp::now());
    record::replace(&path(folder), ledger, Survives::PowerCut).map_err(|cause| folder.error(cause))
}

/// Adds to the actual cost of the first of `tickets` that has the budget `name`. Returns its sum so
/// far, or none if no ticket has the budget.
pub(super) fn report(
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
    folder.join("ledger.json")
}
