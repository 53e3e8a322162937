//! Lists the holders without taking the queue's lock, which is all that many callers need.

use super::store::liveness::{self, Liveness};
use super::store::ticket_file;
use super::{Error, Queue};
use crate::model::{Ticket, TicketStage};

impl Queue {
    /// Returns the live holders whose tickets can be read.
    pub(crate) fn holders(&self) -> Result<Vec<Ticket>, Error> {
        let mut holders = Vec::new();
        for file in ticket_file::list(self.folder(), TicketStage::Held)?.tickets {
            if let Liveness::Live(live) = liveness::probe(self.folder(), &file)?
                && let Ok(ticket) = live.read()
            {
                holders.push(ticket);
            }
        }
        Ok(holders)
    }
}
