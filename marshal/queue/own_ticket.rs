use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use super::ticket_file::{TicketFile, bell_path};
use super::{Error, Queue, ledger, liveness, ticket_text, wake};
use crate::model::{Extensible, Granted, Moment, Stage, Ticket, TicketName};
use crate::policy::{Ledger, RunEnd};
use crate::sys::lock::Lock;
use crate::sys::wake_pipe::{WakeMessage, WakePipe};
use crate::sys::{StateError, StatePath, fail_point};

/// The files of a ticket that this process owns. Dropping it leaves the queue.
#[derive(Debug)]
pub(super) struct OwnTicket {
    pub(super) queue: Queue,
    pub(super) ticket: Ticket,
    /// Its `flock` shows that the owner lives.
    file: File,
    pub(super) bell: Option<WakePipe>,
    /// It was settled for more than its estimate.
    pub(super) is_overspent: bool,
    pub(super) leaving: Leaving,
}

/// What dropping a ticket does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Leaving {
    AndWake,
    /// The caller wakes the others, once for many tickets.
    Quietly,
    /// The files stay, and the command's lock keeps them alive.
    ToItsCommand,
}

impl OwnTicket {
    /// Under the queue's lock, so that no sweep takes the new file for a dead one.
    pub(super) fn enqueue(queue: &Queue, mut ticket: Ticket, _: &Lock) -> io::Result<Self> {
        let folder = queue.folder();
        let file = loop {
            let path = TicketFile::new(ticket.name, Stage::Waiting).path(folder);
            let file = path.create_new()?;
            let Err(refusal) = file.try_lock() else { break file };
            path.remove()?;
            match refusal {
                // A reader without the lock probed it in that instant, and may be stopped before it lets go.
                fs::TryLockError::WouldBlock => ticket.name.id = ticket_text::random_id(),
                fs::TryLockError::Error(error) => return Err(error),
            }
        };
        let mut own = Self {
            queue: queue.clone(),
            ticket,
            file,
            bell: None,
            is_overspent: false,
            leaving: Leaving::AndWake,
        };
        own.file.write_all_at(&ticket_text::encode(&own.ticket)?, 0)?;
        own.bell = Some(WakePipe::create(&bell_path(folder, own.ticket.id()))?);
        Ok(own)
    }

    /// Shows that the owner is not suspended.
    pub(super) fn stamp_heartbeat(&self, now: Moment) -> Result<(), StateError> {
        liveness::stamp_heartbeat(&self.file, now).map_err(|cause| self.queue.folder().error(cause))
    }

    pub(super) fn has_vanished(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// Whether others can find the ticket and ring its bell.
    pub(super) fn is_in_place(&self) -> bool {
        self.path().exists() && bell_path(self.queue.folder(), self.ticket.id()).exists()
    }

    /// Makes again whichever of the two is missing.
    pub(super) fn put_back(&mut self, _: &Lock) -> Result<(), StateError> {
        let (path, bell) = (self.path(), bell_path(self.queue.folder(), self.ticket.id()));
        let mut make = || {
            if !path.exists() {
                let file = path.create_new()?;
                let filled = file
                    .try_lock()
                    .map_err(io::Error::from)
                    .and_then(|()| file.write_all_at(&ticket_text::encode(&self.ticket)?, 0));
                filled.inspect_err(|_| _ = path.remove())?;
                self.file = file;
            }
            if !bell.exists() {
                self.bell = Some(WakePipe::create(&bell)?);
            }
            Ok(())
        };
        make().map_err(|cause: io::Error| self.queue.folder().error(cause))
    }

    /// `cancel` removes the ticket of a waiter that is stopped.
    pub(super) fn why_gone(&self) -> Error {
        if self.hear() == Some(WakeMessage::Cancel) {
            Error::Cancelled
        } else {
            Error::Vanished(self.path().shown().into())
        }
    }

    /// Others skip a ticket that they cannot read, and ring its owner to have this done.
    pub(super) fn repair(&self) -> io::Result<()> {
        let text = ticket_text::encode(&self.ticket)?;
        let mut found = vec![0; text.len() + 1];
        let length = self.file.read_at(&mut found, 0)?;
        if found[..length] != text {
            self.file.write_all_at(&text, 0)?;
            self.file.set_len(text.len() as u64)?;
        }
        Ok(())
    }

    /// Writes the `debited` ledger first, and renames second. `Ledger::settle_dead` relies on that order.
    pub(super) fn take_grant(
        &mut self,
        grant: Granted,
        debited: Option<Extensible<Ledger>>,
        lock: &Lock,
    ) -> Result<(), StateError> {
        let folder = self.queue.folder().clone();
        let Some(mut ledger) = debited else {
            return self.move_to_held(grant).map_err(|cause| folder.error(cause));
        };
        ledger::write(&folder, &mut ledger, lock)?;
        fail_point::reach("debit");
        let now = grant.since;
        // Were the rename lost in a power cut, a run that did spend would be refunded.
        let Err(cause) = self.move_to_held(grant).and_then(|()| self.path().sync_parent()) else {
            return Ok(());
        };
        ledger.settle(self.ticket.id(), RunEnd::NeverStarted, now);
        ledger::write(&folder, &mut ledger, lock)?;
        Err(folder.error(cause))
    }

    pub(super) fn hear(&self) -> Option<WakeMessage> {
        self.bell.as_ref().and_then(WakePipe::take)
    }

    /// Renames a waiter's ticket, since every release reads the order from the names.
    pub(super) fn move_to_front(&mut self, _: &Lock) -> Result<(), StateError> {
        let priority = self.queue.front_priority(self.ticket.id(), self.ticket.name.seniority())?;
        let (folder, name) = (self.queue.folder(), TicketName { priority, ..self.ticket.name });
        let renamed = TicketFile::new(name, Stage::Waiting).path(folder);
        self.path().rename(&renamed).map_err(|cause| folder.error(cause))?;
        self.ticket.name = name;
        Ok(())
    }

    fn move_to_held(&mut self, grant: Granted) -> io::Result<()> {
        let granted = Ticket { grant: Some(grant), ..self.ticket.clone() };
        self.file.write_all_at(&ticket_text::encode(&granted)?, 0)?;
        let (waiting, held) =
            (self.path(), TicketFile::new(granted.name, Stage::Held).path(self.queue.folder()));
        held.making_parent(|| waiting.rename(&held))?;
        self.ticket = granted;
        Ok(())
    }

    fn listed(&self) -> TicketFile {
        let stage = if self.ticket.grant.is_some() { Stage::Held } else { Stage::Waiting };
        TicketFile::new(self.ticket.name, stage)
    }

    fn path(&self) -> StatePath {
        self.listed().path(self.queue.folder())
    }
}

impl Drop for OwnTicket {
    fn drop(&mut self) {
        if self.leaving == Leaving::ToItsCommand {
            return;
        }
        self.listed().remove(self.queue.folder());
        // Closing the bell wakes whoever watches it, before the slower search for others.
        self.bell = None;
        fail_point::reach("release");
        if self.leaving == Leaving::AndWake {
            // If this fails, the look on the next beat wakes them.
            let _ = wake::after_leaving(self.queue.folder(), self.is_overspent.then_some(&self.ticket));
        }
    }
}
