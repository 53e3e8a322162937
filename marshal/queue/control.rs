//! Changing the queue from outside a ticket: gates, spending and cancelling.

use jiff::Timestamp;

use super::bell::{Bell, Call};
use super::books::Books;
use super::folder::LOCK_PATIENCE;
use super::gate::Gate;
use super::ledger::WindowUse;
use super::liveness::{self, Found};
use super::name::{Mask, Stage, TicketId, TicketName};
use super::need::Resource;
use super::{Error, Need, Queue, Request, line};
use crate::pick::Amount;

/// What is left of a ticket that was asked to end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remains {
    Nothing,
    Waiter,
    /// Its owner has heard, and is ending the command.
    Holder,
    /// Its owner is stopped or dead, or is a program that does not listen.
    DeafHolder,
}

impl Queue {
    pub(crate) fn close(&self, gate: &Gate) -> Result<(), Error> {
        gate.write(&self.folder)?;
        self.ring_waiters_of(&gate.resource)
    }

    /// Says whether the resource was closed. A damaged gate counts as closed, and goes too.
    pub(crate) fn reopen(&self, resource: &Resource) -> Result<bool, Error> {
        let was_closed = match Gate::read(&self.folder, resource) {
            Ok(gate) => gate.is_some_and(|gate| gate.is_closed(Timestamp::now())),
            Err(Error::Damaged { .. }) => true,
            Err(error) => return Err(error),
        };
        Gate::remove(&self.folder, resource)?;
        self.ring_waiters_of(resource)?;
        Ok(was_closed)
    }

    /// Adds to the actual cost of the nearest run around this process that has the budget `name`.
    /// Returns that run's sum so far, or none if there is no such run.
    pub(crate) fn spend_inside(&self, name: &str, amount: Amount) -> Result<Option<Amount>, Error> {
        self.report(&Request::new("").ancestors, name, amount)
    }

    pub(super) fn report(
        &self,
        tickets: &[TicketId],
        name: &str,
        amount: Amount,
    ) -> Result<Option<Amount>, Error> {
        if tickets.is_empty() {
            return Ok(None);
        }
        let lock = self.folder.lock(LOCK_PATIENCE)?;
        let mut books = Books::new(&self.folder, Some(&lock));
        let ledger = books.ledger()?;
        let sum = ledger.report(tickets, name, amount);
        if sum.is_some() {
            ledger.write(&self.folder, &lock)?;
        }
        Ok(sum)
    }

    /// Debits the budget whether or not it fits: the money is already gone.
    pub(crate) fn spend_directly(&self, budget: &Need, amount: Amount) -> Result<Vec<WindowUse>, Error> {
        let lock = self.folder.lock(LOCK_PATIENCE)?;
        let mut books = Books::new(&self.folder, Some(&lock));
        let now = books.now;
        let ledger = books.ledger()?;
        ledger.charge(budget, amount, now);
        ledger.write(&self.folder, &lock)?;
        self.ring_waiters_of(&budget.resource)?;
        Ok(ledger.usages(budget, now))
    }

    /// The live tickets whose ids begin with `prefix`.
    pub(crate) fn tickets_starting(&self, prefix: &str) -> Result<Vec<TicketId>, Error> {
        let mut ids: Vec<TicketId> = self
            .live(|id| id.to_string().starts_with(prefix))?
            .into_iter()
            .map(|(name, _)| name.id)
            .collect();
        ids.dedup();
        Ok(ids)
    }

    /// Asks the owner through its bell, so that no pid is trusted.
    pub(crate) fn cancel(&self, id: TicketId) {
        Bell::ring(&liveness::bell_path(&self.folder, id), Call::Cancel);
    }

    pub(crate) fn remains_of(&self, id: TicketId) -> Result<Remains, Error> {
        Ok(match self.live(|found| found == id)?.pop() {
            None => Remains::Nothing,
            Some((_, Stage::Waiting)) => Remains::Waiter,
            Some(_) if Bell::was_heard(&liveness::bell_path(&self.folder, id)) => Remains::Holder,
            Some(_) => Remains::DeafHolder,
        })
    }

    /// Takes a waiter that does not answer out of the line. It finds the cancel when it wakes.
    pub(crate) fn evict_waiter(&self, id: TicketId) -> Result<(), Error> {
        let _lock = self.folder.lock(LOCK_PATIENCE)?;
        for (name, stage) in self.live(|found| found == id)? {
            if stage == Stage::Waiting {
                liveness::remove(&self.folder, name, stage);
            }
        }
        Ok(())
    }

    fn live(&self, wanted: impl Fn(TicketId) -> bool) -> Result<Vec<(TicketName, Stage)>, Error> {
        let mut live = Vec::new();
        for stage in [Stage::Waiting, Stage::Held] {
            for name in TicketName::list(&self.folder, stage)?.filter(|name| wanted(name.id)) {
                if let Found::Live(_) = liveness::probe(&self.folder, name, stage)? {
                    live.push((name, stage));
                }
            }
        }
        Ok(live)
    }

    fn ring_waiters_of(&self, resource: &Resource) -> Result<(), Error> {
        let mask = Mask::of([resource]);
        line::ring(
            &self.folder,
            TicketName::list(&self.folder, Stage::Waiting)?
                .filter(|name| name.mask.meets(mask))
                .map(|name| name.id),
        );
        Ok(())
    }
}
