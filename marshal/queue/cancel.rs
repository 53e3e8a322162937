//! Asking another process's ticket to end.

use super::ticket_file::{self, bell_path};
use super::{Error, Queue, liveness, wake};
use crate::model::{Stage, TicketId};
use crate::policy::Probed;
use crate::sys::lock::LOCK_TIMEOUT;
use crate::sys::wake_pipe::{WakeMessage, WakePipe};

/// How far a ticket that was asked to end has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CancelProgress {
    Gone,
    StillWaiting,
    /// Its owner has heard, and is ending the command.
    Ending,
    /// It holds on, and its owner is stopped or dead, or is a program that does not read its bell.
    Unheard,
}

impl Queue {
    /// The live tickets whose ids begin with `prefix`.
    pub(crate) fn tickets_starting(&self, prefix: &str) -> Result<Vec<TicketId>, Error> {
        let live = self.live(|id| id.to_string().starts_with(prefix))?;
        let mut ids: Vec<TicketId> = live.iter().map(|file| file.id).collect();
        ids.dedup();
        Ok(ids)
    }

    /// Asks the owner through its bell, so that no pid is trusted.
    pub(crate) fn ring(&self, id: TicketId, ring: WakeMessage) {
        WakePipe::ring(&bell_path(self.folder(), id), ring);
    }

    pub(crate) fn cancel_progress(&self, id: TicketId) -> Result<CancelProgress, Error> {
        Ok(match self.live(|found| found == id)?.pop().map(|file| file.stage) {
            None => CancelProgress::Gone,
            Some(Stage::Waiting) => CancelProgress::StillWaiting,
            Some(Stage::Held) if WakePipe::result_delivered(&bell_path(self.folder(), id)) => {
                CancelProgress::Ending
            }
            Some(Stage::Held) => CancelProgress::Unheard,
        })
    }

    /// Takes a waiter that does not answer out of the line. It finds the cancel when it wakes.
    pub(crate) fn evict_waiter(&self, id: TicketId) -> Result<(), Error> {
        let _lock = self.lock(LOCK_TIMEOUT)?;
        for file in ticket_file::list(self.folder(), Stage::Waiting)?.tickets {
            // A dead one is left to the sweep, which refunds it first.
            if file.name.id == id
                && matches!(liveness::probe(self.folder(), &file)?, liveness::Found::Live(_))
            {
                file.remove(self.folder());
            }
        }
        Ok(wake::after_leaving(self.folder(), None)?)
    }

    /// The ticket's command, as the kernel names it. The pid is 0 from another PID namespace.
    pub(crate) fn command_pid(&self, id: TicketId) -> Result<Option<i32>, Error> {
        Ok(liveness::command_pid(self.folder(), id)?)
    }

    fn live(&self, wanted: impl Fn(TicketId) -> bool) -> Result<Vec<Probed>, Error> {
        let mut files = liveness::probe_all(self.folder(), wanted)?;
        files.retain(|file| file.is_live);
        Ok(files)
    }
}
