//! Putting back the ticket of a holder, if something has deleted it.

use super::Guard;
use crate::model::{Moment, Problem};
use crate::policy::Heartbeat;

/// The attempt is made again on the next beat.
const LOCK_TIMEOUT: std::time::Duration = std::time::Duration::from_millis(250);

impl Guard {
    /// When `repair_ticket` is next due.
    pub(crate) fn wake_at(&self) -> Moment {
        Heartbeat::WAITER.next_after(self.checked)
    }

    /// Returns a warning when the ticket is found gone, and when it is back after a failed attempt.
    pub(crate) fn repair_ticket(&mut self) -> Option<Problem> {
        if Moment::now() < self.wake_at() {
            return None;
        }
        self.checked = Moment::now();
        if self.own.is_in_place() {
            return None;
        }
        let queue = self.own.queue.clone();
        let put_back = queue.lock(LOCK_TIMEOUT).and_then(|lock| self.own.put_back(&lock));
        let was_told = std::mem::replace(&mut self.is_missing, put_back.is_err());
        let what = format!(
            "something deleted the ticket of `{}` from `{}`",
            self.own.ticket.owner.label,
            queue.path().display()
        );
        match put_back {
            Ok(()) => {
                Some(Problem::new(format!("{what}; it is back, but another run may have started beside it")))
            }
            Err(_) if was_told => None,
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
