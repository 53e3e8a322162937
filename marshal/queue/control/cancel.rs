//! Asks another process to end its ticket, and follows how far it has got.

use tracing::debug;

use crate::model::{TicketId, TicketStage};
use crate::policy::TicketProbe;
use crate::queue::store::liveness::{self, Liveness};
use crate::queue::store::ticket_file::{self, wake_pipe_path};
use crate::queue::{Error, Queue, wake};
use crate::sys::lock::LOCK_TIMEOUT;
use crate::sys::wake_pipe::{WakeMessage, WakePipe};

/// The state of a ticket that has been asked to end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CancelProgress {
    /// The ticket has left the queue.
    Gone,
    /// The ticket is still a waiter.
    StillWaiting,
    /// The holder has read the message, and is ending its command.
    Ending,
    /// The holder has not read the message. Its process is stopped or dead, or is a program that does not
    /// read its wake pipe.
    Unresponsive,
}

impl Queue {
    /// Returns the live tickets whose ids begin with `prefix`.
    pub(crate) fn tickets_with_prefix(&self, prefix: &str) -> Result<Vec<TicketId>, Error> {
        let live = self.live_tickets(|id| id.to_string().starts_with(prefix))?;
        let mut ids: Vec<TicketId> = live.iter().map(|file| file.id).collect();
        ids.dedup();
        Ok(ids)
    }

    /// Sends a message to the ticket's process. It goes through the wake pipe and not by a signal, so that
    /// no stored pid has to be trusted.
    pub(crate) fn send_message(&self, id: TicketId, message: WakeMessage) {
        WakePipe::send(&wake_pipe_path(self.folder(), id), message);
    }

    /// Sends a cancel to each ticket under the queue's lock, so that none of them is granted because another has
    /// left.
    pub(crate) fn cancel_together(&self, ids: impl Iterator<Item = TicketId>) {
        let _lock = self.lock_if_free();
        for id in ids {
            self.send_message(id, WakeMessage::Cancel);
        }
    }

    pub(crate) fn cancel_progress(&self, id: TicketId) -> Result<CancelProgress, Error> {
        Ok(match self.live_tickets(|found| found == id)?.pop().map(|file| file.stage) {
            None => CancelProgress::Gone,
            Some(TicketStage::Waiting) => CancelProgress::StillWaiting,
            Some(TicketStage::Held) if WakePipe::is_drained(&wake_pipe_path(self.folder(), id)) => {
                CancelProgress::Ending
            }
            Some(TicketStage::Held) => CancelProgress::Unresponsive,
        })
    }

    /// Removes a waiter that does not respond. It finds the cancel message when it wakes.
    pub(crate) fn evict_waiter(&self, id: TicketId) -> Result<(), Error> {
        let _lock = self.lock(LOCK_TIMEOUT)?;
        for file in ticket_file::list(self.folder(), TicketStage::Waiting)?.tickets {
            // A dead waiter is left for the sweep, which refunds it first.
            if file.name.id == id && matches!(liveness::probe(self.folder(), &file)?, Liveness::Live(_)) {
                file.remove(self.folder());
                debug!(ticket = %id, "removed a waiter that did not respond to a cancel");
            }
        }
        Ok(wake::after_leaving(self.folder(), None)?)
    }

    /// Returns the pid of the ticket's command, as the kernel reports it. The pid is 0 if the command is in
    /// another PID namespace.
    pub(crate) fn command_pid(&self, id: TicketId) -> Result<Option<i32>, Error> {
        Ok(liveness::command_pid(self.folder(), id)?)
    }

    fn live_tickets(&self, wanted: impl Fn(TicketId) -> bool) -> Result<Vec<TicketProbe>, Error> {
        let mut files = liveness::probe_all(self.folder(), wanted)?;
        files.retain(|file| file.is_live);
        Ok(files)
    }
}
