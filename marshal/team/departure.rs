//! Leaving both queues without blocking the event loop.
//!
//! A run leaves the team's queue first and its own machine's second, so that the next run on this machine
//! finds the team's resource free. The exceptions are a server that is slow to answer, and waiters that are
//! called off together, which leave this machine's queue at once.

use std::time::Duration;

use nix::poll::PollFd;

use super::link::{LEASE_HOLDER_GONE, LeaseLink};
use super::messages::{LeaseCommand, LeaseReport};
use crate::model::{Moment, Problem, Settlement};
use crate::policy::RunEnd;
use crate::queue::{Guard, Waiter};

/// How long marshal waits for the server. After that the lease holder goes on trying by itself.
const HOLDER_TIMEOUT: Duration = Duration::from_secs(3);
const WAITER_TIMEOUT: Duration = Duration::from_secs(1);

/// A holder or a waiter on its way out. One with no team ticket is ready at once.
pub(crate) struct Departure {
    /// This is `None` once the lease holder has answered, or has run out of time to.
    link: Option<LeaseLink>,
    deadline: Moment,
    team_result: Result<Vec<Settlement>, String>,
    local: LocalTicket,
}

enum LocalTicket {
    Held(Guard, RunEnd),
    /// The waiter is only kept in order to be dropped last.
    Waiting {
        _waiter: Box<Waiter>,
    },
}

/// What a departure came to.
#[derive(Default)]
pub(crate) struct Released {
    pub(crate) settlements: Vec<Settlement>,
    pub(crate) warnings: Vec<Problem>,
}

impl Departure {
    pub(super) fn of_holder(local: Guard, link: Option<LeaseLink>, end: RunEnd) -> Self {
        Self::begin(LocalTicket::Held(local, end), link, end, HOLDER_TIMEOUT)
    }

    pub(super) fn of_waiter(local: Waiter, link: Option<LeaseLink>) -> Self {
        let local = LocalTicket::Waiting { _waiter: Box::new(local) };
        Self::begin(local, link, RunEnd::NeverStarted, WAITER_TIMEOUT)
    }

    fn begin(local: LocalTicket, link: Option<LeaseLink>, end: RunEnd, timeout: Duration) -> Self {
        if let Some(link) = &link {
            link.send(LeaseCommand::Leave(end));
        }
        Self { link, deadline: Moment::now() + timeout, team_result: Ok(Vec::new()), local }
    }

    /// Reads the lease holder's answer, and says whether `finish` may be called.
    pub(crate) fn is_ready(&mut self) -> bool {
        let Some(link) = &mut self.link else { return true };
        let answer = std::iter::from_fn(|| link.reports.try_receive()).find_map(|report| match report {
            LeaseReport::Left(result) => Some(result),
            _ => None,
        });
        self.team_result = match answer {
            Some(result) => result.map_err(|error| error.to_string()),
            None if link.reports.is_closed() => Err(LEASE_HOLDER_GONE.to_owned()),
            None if Moment::now() >= self.deadline => Err("the team's server is slow to answer".to_owned()),
            None => return false,
        };
        self.link = None;
        true
    }

    pub(crate) fn poll_fd(&self) -> Option<PollFd<'_>> {
        self.link.as_ref()?.poll_fd()
    }

    pub(crate) fn wake_at(&self) -> Moment {
        self.deadline
    }

    /// Leaves this machine's queue.
    pub(crate) fn finish(self) -> Released {
        let mut released = Released::default();
        // A waiter has no debits, and keeps nobody out if the server still lists it.
        let LocalTicket::Held(guard, end) = self.local else { return released };
        let team_result = self.team_result.map_err(|cause| {
            Problem::new(format!("the team's resources are not released yet: {cause}"))
                .help("they are freed once the server can be reached, and at the latest when the lease ends")
        });
        for result in [guard.release(end).map_err(Problem::from), team_result] {
            match result {
                Ok(settlements) => released.settlements.extend(settlements),
                Err(problem) => released.warnings.push(problem),
            }
        }
        released
    }
}
