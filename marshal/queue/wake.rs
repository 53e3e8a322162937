//! Wakes the waiters that `policy` names. None of this takes the queue's lock, because waking a waiter
//! grants it nothing.

use tracing::debug;

use super::Queue;
use super::store::snapshot_reader::SnapshotReader;
use super::store::ticket_file::{self, wake_pipe_path};
use crate::model::{Resource, Ticket, TicketId, TicketStage};
use crate::policy;
use crate::sys::wake_pipe::{WakeMessage, WakePipe};
use crate::sys::{StateError, StateFolder};

impl Queue {
    /// Wakes the waiters that can start, after a run has stopped counting against them without leaving the
    /// queue. If this fails, the waiter that reads the queue on the next heartbeat wakes them.
    pub(crate) fn wake_ready_waiters(&self) {
        let _ = after_leaving(self.folder(), None);
    }
}

/// Wakes the waiters that a ticket's departure affects. Call it once the ticket's file is gone, and pass
/// the ticket as `overspent` if its run cost more than its estimate.
pub(super) fn after_leaving(folder: &StateFolder, overspent: Option<&Ticket>) -> Result<(), StateError> {
    let waiters = ticket_file::list(folder, TicketStage::Waiting)?;
    if !waiters.tickets.is_empty() {
        let mut reader = SnapshotReader::with_waiters(folder, None, waiters)?;
        wake_all(folder, &reader.ask(|snapshot| policy::after_leaving(snapshot, overspent))?);
    }
    Ok(())
}

/// Wakes every waiter that may need `resource`.
pub(super) fn waiters_for(folder: &StateFolder, resource: &Resource) -> Result<(), StateError> {
    let waiters = ticket_file::list(folder, TicketStage::Waiting)?.tickets;
    wake_all(folder, &policy::waiters_for(resource, waiters.iter().map(|file| file.name)));
    Ok(())
}

pub(super) fn wake_all(folder: &StateFolder, tickets: &[TicketId]) {
    for &id in tickets {
        WakePipe::send(&wake_pipe_path(folder, id), WakeMessage::Wake);
    }
    if !tickets.is_empty() {
        debug!(?tickets, "woke waiters");
    }
}
