//! Restores a holder's ticket if something has deleted it, as emptying the state folder does.
//!
//! While the ticket is missing, other runs see the holder's resources as free. So the holder checks on
//! every heartbeat.

use super::Guard;
use crate::model::{Moment, Problem};
use crate::policy::Heartbeat;

/// How long to wait for the queue's lock. A failed attempt is repeated on the next heartbeat.
const LOCK_TIMEOUT: std::time::Duration = std::time::Duration::from_millis(250);

impl Guard {
    /// Returns when `repair_ticket` should next be called.
    pub(crate) fn wake_at(&self) -> Moment {
        Heartbeat::WAITER.next_after(self.checked)
    }

    /// Checks the ticket's files if that is due, and restores them if they are missing.
    ///
    /// Returns a warning when they have been restored, and the first time that restoring them fails.
    pub(crate) fn repair_ticket(&mut self) -> Option<Problem> {
        if Moment::now() < self.wake_at() {
            return None;
        }
        self.checked = Moment::now();
        if self.own.is_in_place() {
            return None;
        }
        let queue = self.own.queue.clone();
        let restored = queue.lock(LOCK_TIMEOUT).and_then(|lock| self.own.restore(&lock));
        let has_warned = std::mem::replace(&mut self.is_missing, restored.is_err());
        let what = format!(
            "something deleted the queue's record of `{}` from `{}`",
            self.own.ticket.owner.label,
            queue.path().display()
        );
        match restored {
            Ok(()) => {
                Some(Problem::new(format!("{what}; it is back, but another run may have started beside it")))
            }
            Err(_) if has_warned => None,
            Err(error) => {
                let cause = Problem::from(error);
                Some(Problem {
                    message: format!("{what}, so others may start beside it: {}", cause.message),
                    ..cause
                })
            }
        }
    }
}
