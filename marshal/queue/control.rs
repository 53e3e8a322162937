//! Closing, opening and spending, from outside a ticket.

use jiff::Timestamp;

use super::{Error, Queue, gates, ledger, wake};
use crate::model::{ClosedGate, Extensible, Limits, Resource, TicketId, WindowUse};
use crate::pick::Amount;
use crate::policy;
use crate::sys::StateError;
use crate::sys::lock::LOCK_TIMEOUT;

impl Queue {
    /// A gate that is closed already keeps the fields that a later release gave it.
    pub(crate) fn close(&self, gate: ClosedGate) -> Result<(), Error> {
        // A waiter that has read the gate as open takes its grant before it lets go of the lock.
        let lock = self.lock(LOCK_TIMEOUT)?;
        let stored = match gates::read(self.folder(), &gate.resource) {
            Err(newer @ StateError::Newer { .. }) => return Err(newer.into()),
            read => read.ok().flatten().filter(|stored| policy::is_closed(stored, gate.since)),
        };
        let gate = Extensible::replacing(stored, gate);
        gates::write(self.folder(), &gate)?;
        drop(lock);
        Ok(wake::users_of(self.folder(), &gate.resource)?)
    }

    /// Says whether the resource was closed. A damaged gate counts as closed, and goes too.
    pub(crate) fn reopen(&self, resource: &Resource) -> Result<bool, Error> {
        let was_closed = match gates::read(self.folder(), resource) {
            Ok(gate) => gate.is_some_and(|gate| policy::is_closed(&gate, Timestamp::now())),
            Err(StateError::Damaged { .. }) => true,
            Err(error) => return Err(error.into()),
        };
        gates::remove(self.folder(), resource)?;
        wake::users_of(self.folder(), resource)?;
        Ok(was_closed)
    }

    /// Adds to the actual cost of the first of the runs `around` this process that has the budget `name`.
    /// Returns that run's sum so far, or none if there is no such run.
    pub(crate) fn spend_inside(
        &self,
        around: &[TicketId],
        name: &str,
        amount: Amount,
    ) -> Result<Option<Amount>, Error> {
        Ok(ledger::report(self, around, name, amount)?)
    }

    /// Debits the budget whether or not it fits, since the amount has been spent already.
    pub(crate) fn spend_directly(
        &self,
        resource: &Resource,
        limits: &Limits,
        amount: Amount,
    ) -> Result<Vec<WindowUse>, Error> {
        let lock = self.lock(LOCK_TIMEOUT)?;
        let mut ledger = ledger::read_settled(self.folder(), Some(&lock))?;
        let now = Timestamp::now();
        ledger.charge(resource, limits, amount, now);
        ledger::write(self.folder(), &mut ledger, &lock)?;
        wake::users_of(self.folder(), resource)?;
        Ok(ledger.usages(resource, limits, now))
    }
}
