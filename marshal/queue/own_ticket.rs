//! The files of a ticket that this process owns, from enqueueing to leaving.
//!
//! A ticket has a file, on which its process keeps a `flock` to show that it is alive, and a wake pipe. The
//! file starts in `tickets/`, and renaming it into `held/` is the grant. A function that takes a `&Lock`
//! must be called under the queue's lock.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use tracing::debug;

use super::store::ticket_file::{TicketFile, wake_pipe_path};
use super::store::{ledger, liveness, ticket_text};
use super::{Error, Queue, new_ticket, wake};
use crate::model::{Extensible, Granted, Moment, Need, Ticket, TicketName, TicketStage};
use crate::policy::{Ledger, RunEnd};
use crate::sys::lock::Lock;
use crate::sys::wake_pipe::{WakeMessage, WakePipe};
use crate::sys::{StateError, StatePath, fail_point};

/// The files of a ticket that this process owns. Dropping it leaves the queue.
#[derive(Debug)]
pub(super) struct OwnTicket {
    pub(super) queue: Queue,
    pub(super) ticket: Ticket,
    /// The ticket's file. Its `flock` shows that this process is alive.
    file: File,
    pub(super) wake_pipe: Option<WakePipe>,
    /// Whether the run was settled for more than its estimate.
    pub(super) is_overspent: bool,
    pub(super) on_drop: OnDrop,
}

/// What dropping an `OwnTicket` does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum OnDrop {
    /// Remove the files, and wake the waiters that can then go.
    RemoveAndWake,
    /// Only remove the files. The caller wakes the others, once for many tickets.
    RemoveQuietly,
    /// Leave the files. The running command's own lock keeps the ticket alive.
    LeaveToCommand,
}

impl OwnTicket {
    /// Creates the ticket's files. The queue's lock keeps others from sweeping the new file away as dead
    /// before it has its `flock`.
    pub(super) fn enqueue(queue: &Queue, mut ticket: Ticket, _: &Lock) -> io::Result<Self> {
        let folder = queue.folder();
        let file = loop {
            let path = TicketFile::new(ticket.name, TicketStage::Waiting).path(folder);
            let file = path.create_new()?;
            let Err(lock_error) = file.try_lock() else { break file };
            path.remove()?;
            match lock_error {
                // A reader without the queue's lock is probing the file at this instant. It could be
                // stopped before it lets go, so start again under another id.
                fs::TryLockError::WouldBlock => ticket.name.id = new_ticket::random_id(),
                fs::TryLockError::Error(error) => return Err(error),
            }
        };
        let mut own = Self {
            queue: queue.clone(),
            ticket,
            file,
            wake_pipe: None,
            is_overspent: false,
            on_drop: OnDrop::RemoveAndWake,
        };
        own.file.write_all_at(&ticket_text::encode(&own.ticket)?, 0)?;
        own.wake_pipe = Some(WakePipe::create(&wake_pipe_path(folder, own.ticket.id()))?);
        debug!(
            ticket = %own.ticket.id(),
            needs = ?own.ticket.needs().iter().map(Need::name).collect::<Vec<_>>(),
            priority = own.ticket.name.priority,
            ancestors = ?own.ticket.shape.ancestors,
            "enqueued"
        );
        Ok(own)
    }

    /// Writes a heartbeat, which shows that this process is not suspended.
    pub(super) fn write_heartbeat(&self, now: Moment) -> Result<(), StateError> {
        liveness::write_heartbeat(&self.file, now).map_err(|cause| self.queue.folder().error(cause))
    }

    /// Returns whether the ticket's file has been deleted.
    pub(super) fn has_vanished(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// Returns whether others can find both the ticket's file and its wake pipe.
    pub(super) fn is_in_place(&self) -> bool {
        self.path().exists() && wake_pipe_path(self.queue.folder(), self.ticket.id()).exists()
    }

    /// Creates the ticket's file and its wake pipe again, whichever of them is missing.
    pub(super) fn restore(&mut self, _: &Lock) -> Result<(), StateError> {
        self.create_missing_files().map_err(|cause| self.queue.folder().error(cause))?;
        debug!(ticket = %self.ticket.id(), "restored the files of a ticket that had been deleted");
        Ok(())
    }

    fn create_missing_files(&mut self) -> io::Result<()> {
        let path = self.path();
        if !path.exists() {
            let file = path.create_new()?;
            let locked = file.try_lock().map_err(io::Error::from);
            let written = locked.and_then(|()| file.write_all_at(&ticket_text::encode(&self.ticket)?, 0));
            if let Err(error) = written {
                let _ = path.remove();
                return Err(error);
            }
            self.file = file;
        }
        let pipe_path = wake_pipe_path(self.queue.folder(), self.ticket.id());
        if !pipe_path.exists() {
            self.wake_pipe = Some(WakePipe::create(&pipe_path)?);
        }
        Ok(())
    }

    /// Returns the error for a ticket whose file is gone. That may be a cancellation, because `cancel`
    /// removes the ticket of a waiter that is stopped.
    pub(super) fn removal_error(&self) -> Error {
        if self.take_message() == Some(WakeMessage::Cancel) {
            Error::Cancelled
        } else {
            Error::Vanished(self.path().shown().into())
        }
    }

    /// Rewrites the ticket's file if its text is wrong. Other processes skip a waiter whose ticket they
    /// cannot read, and wake it so that it does this.
    pub(super) fn repair(&self) -> io::Result<()> {
        let text = ticket_text::encode(&self.ticket)?;
        let mut found = vec![0; text.len() + 1];
        let length = self.file.read_at(&mut found, 0)?;
        if found[..length] != text {
            self.file.write_all_at(&text, 0)?;
            self.file.set_len(text.len() as u64)?;
            debug!(ticket = %self.ticket.id(), "repaired a damaged ticket");
        }
        Ok(())
    }

    /// Makes the ticket a holder. The `debited` ledger is written first and the file is renamed second, an
    /// order that `Ledger::settle_dead` relies on.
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
        // The rename is synced. If a power cut lost it, a run that did spend would be refunded.
        let Err(cause) = self.move_to_held(grant).and_then(|()| self.path().sync_parent()) else {
            return Ok(());
        };
        ledger.settle(self.ticket.id(), RunEnd::NeverStarted, now);
        ledger::write(&folder, &mut ledger, lock)?;
        Err(folder.error(cause))
    }

    /// Records in the holder's ticket that it no longer needs its target folders.
    pub(super) fn mark_as_built(&mut self, _: &Lock) -> io::Result<()> {
        if let Some(grant) = &mut self.ticket.grant {
            grant.has_built = true;
        }
        self.file.write_all_at(&ticket_text::encode(&self.ticket)?, 0)
    }

    /// Empties the wake pipe, and returns the most important message that was in it.
    pub(super) fn take_message(&self) -> Option<WakeMessage> {
        self.wake_pipe.as_ref().and_then(WakePipe::take_message)
    }

    /// Raises a waiter's priority above all others. That renames its file, since the order of the queue is
    /// read from the file names.
    pub(super) fn move_to_front(&mut self, _: &Lock) -> Result<(), StateError> {
        let priority = self.queue.front_priority(self.ticket.id(), self.ticket.name.seniority())?;
        let folder = self.queue.folder();
        let name = TicketName { priority, ..self.ticket.name };
        let renamed = TicketFile::new(name, TicketStage::Waiting).path(folder);
        self.path().rename(&renamed).map_err(|cause| folder.error(cause))?;
        self.ticket.name = name;
        debug!(ticket = %name.id, priority, "moved to the front of the queue");
        Ok(())
    }

    fn move_to_held(&mut self, grant: Granted) -> io::Result<()> {
        let granted = Ticket { grant: Some(grant), ..self.ticket.clone() };
        self.file.write_all_at(&ticket_text::encode(&granted)?, 0)?;
        let waiting = self.path();
        let held = TicketFile::new(granted.name, TicketStage::Held).path(self.queue.folder());
        held.making_parent(|| waiting.rename(&held))?;
        self.ticket = granted;
        Ok(())
    }

    fn ticket_file(&self) -> TicketFile {
        let stage = if self.ticket.grant.is_some() { TicketStage::Held } else { TicketStage::Waiting };
        TicketFile::new(self.ticket.name, stage)
    }

    fn path(&self) -> StatePath {
        self.ticket_file().path(self.queue.folder())
    }
}

impl Drop for OwnTicket {
    fn drop(&mut self) {
        if self.on_drop == OnDrop::LeaveToCommand {
            return;
        }
        self.ticket_file().remove(self.queue.folder());
        // Closing the wake pipe wakes whoever watches it, before the slower search for other waiters.
        self.wake_pipe = None;
        fail_point::reach("release");
        debug!(ticket = %self.ticket.id(), was_holder = self.ticket.grant.is_some(), "left the queue");
        if self.on_drop == OnDrop::RemoveAndWake {
            // If this fails, the waiter that reads the queue on the next heartbeat wakes them.
            let _ = wake::after_leaving(self.queue.folder(), self.is_overspent.then_some(&self.ticket));
        }
    }
}
