use std::collections::HashMap;

use jiff::Timestamp;

use super::Error;
use super::folder::{Folder, Lock};
use super::gate::Gate;
use super::ledger::{Ending, Ledger};
use super::liveness::{self, Found};
use super::name::{Stage, TicketName};
use super::need::Resource;

/// The ledger and the gates, each read at most once, and only by a decision that needs it.
pub(super) struct Books<'a> {
    folder: &'a Folder,
    lock: Option<&'a Lock>,
    pub(super) now: Timestamp,
    ledger: Option<Ledger>,
    gates: HashMap<Resource, Option<Gate>>,
}

impl<'a> Books<'a> {
    /// Without the lock, nothing is written.
    pub(super) fn new(folder: &'a Folder, lock: Option<&'a Lock>) -> Self {
        Self { folder, lock, now: Timestamp::now(), ledger: None, gates: HashMap::new() }
    }

    pub(super) fn gate(&mut self, resource: &Resource) -> Result<Option<&Gate>, Error> {
        if !self.gates.contains_key(resource) {
            self.gates.insert(resource.clone(), Gate::read(self.folder, resource)?);
        }
        Ok(self.gates.get(resource).and_then(Option::as_ref))
    }

    /// The ledger, with the debits of runs that died already settled.
    pub(super) fn ledger(&mut self) -> Result<&mut Ledger, Error> {
        let ledger = match self.ledger.take() {
            Some(ledger) => ledger,
            None => self.read_and_recover()?,
        };
        Ok(self.ledger.insert(ledger))
    }

    /// Forgets what was read, because a ticket has died since.
    pub(super) fn recover(&mut self) -> Result<(), Error> {
        self.ledger = None;
        self.ledger().map(drop)
    }

    /// A debit is written just before the rename that grants. If its ticket died short of the
    /// rename, no command ran, and it is refunded.
    fn read_and_recover(&self) -> Result<Ledger, Error> {
        let mut ledger = Ledger::read(self.folder)?;
        let mut orphans = ledger.open_tickets();
        if orphans.is_empty() {
            return Ok(ledger);
        }
        let mut never_started = Vec::new();
        for stage in [Stage::Waiting, Stage::Held] {
            for name in TicketName::list(self.folder, stage)? {
                if orphans.contains(&name.id) {
                    match liveness::probe(self.folder, name, stage)? {
                        Found::Live(_) => orphans.retain(|id| *id != name.id),
                        Found::Dead if stage == Stage::Waiting => never_started.push(name.id),
                        Found::Dead | Found::Gone => {}
                    }
                }
            }
        }
        for &id in &orphans {
            let ending = if never_started.contains(&id) { Ending::NeverStarted } else { Ending::Ran };
            ledger.settle(id, ending, self.now);
        }
        if let Some(lock) = self.lock.filter(|_| !orphans.is_empty()) {
            ledger.write(self.folder, lock)?;
        }
        Ok(ledger)
    }
}
