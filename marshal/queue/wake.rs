//! Ringing waiters' bells. None of this takes the lock, since a ring grants nothing.

use super::Queue;
use super::snapshot_reader::SnapshotReader;
use super::ticket_file::{self, bell_path};
use crate::model::{Resource, Stage, Ticket, TicketId};
use crate::policy;
use crate::sys::wake_pipe::{WakeMessage, WakePipe};
use crate::sys::{StateError, StateFolder};

pub(super) fn ring(folder: &StateFolder, tickets: &[TicketId]) {
    for &id in tickets {
        WakePipe::ring(&bell_path(folder, id), WakeMessage::Wake);
    }
}

impl Queue {
    /// For a holder that has stopped counting. If this fails, the look on the next beat wakes them.
    pub(crate) fn wake_those_who_can_go(&self) {
        let _ = after_leaving(self.folder(), None);
    }
}

/// Call it once the ticket's file is gone.
pub(super) fn after_leaving(folder: &StateFolder, overspent: Option<&Ticket>) -> Result<(), StateError> {
    let line = ticket_file::list(folder, Stage::Waiting)?;
    if !line.tickets.is_empty() {
        let mut look = SnapshotReader::with_line(folder, None, line)?;
        ring(folder, &look.ask(|snapshot| policy::after_leaving(snapshot, overspent))?);
    }
    Ok(())
}

pub(super) fn users_of(folder: &StateFolder, resource: &Resource) -> Result<(), StateError> {
    let line = ticket_file::list(folder, Stage::Waiting)?.tickets;
    ring(folder, &policy::users_of(resource, line.iter().map(|file| file.name)));
    Ok(())
}
