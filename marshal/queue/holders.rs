//! Lists the holders without taking the queue's lock, which is all that many callers need.

use std::fs::File;
use std::io;

use super::store::liveness::{self, Liveness};
use super::store::ticket_file;
use super::{Error, Queue};
use crate::model::{Ticket, TicketId, TicketStage};

impl Queue {
    /// Keeps the slot of the holder `id` taken for as long as the result is open, even if its process is killed.
    pub(crate) fn keep_slot_taken(&self, id: TicketId) -> io::Result<File> {
        liveness::keep_alive(self.folder(), id)
    }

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
