//! The library's blocking calls, which drive one `Waiter` until it has an outcome.

use std::time::Duration;

use super::waiter::{WaitStatus, Waiter};
use super::{Error, Guard, Queue, Request};

impl Queue {
    /// Waits in the queue for everything that the request needs, up to its time-out.
    pub fn acquire(&self, request: &Request) -> Result<Guard, Error> {
        let mut waiter = Waiter::new(self, request)?;
        // The library cannot build a need with the team scope, but it can deserialize one.
        if let Some(need) = waiter.ticket().owner.team_needs.first() {
            return Err(Error::Invalid(format!(
                "`{}` is the team's, and this queue is one machine's",
                need.name()
            )));
        }
        let mut woken = false;
        loop {
            // Only a run of the command line can be paused.
            waiter.take_pause_request();
            match waiter.advance(woken)? {
                WaitStatus::Granted(guard) => return Ok(guard),
                WaitStatus::Refused(blocked) => return Err(Error::Refused(Box::new(blocked.into()))),
                WaitStatus::Waiting(_) | WaitStatus::Asleep => woken = waiter.sleep(),
            }
        }
    }

    /// Takes everything that the request needs if it can be granted now, or says why it cannot.
    pub fn try_acquire(&self, request: &Request) -> Result<Guard, Error> {
        self.acquire(&request.clone().timeout(Duration::ZERO))
    }
}
