//! The lease of a ticket on the team's server, and all the timing that follows from its length.
//!
//! A server cannot see a process die, so a ticket there expires unless it is renewed. The server counts a
//! lease from when it writes the ticket, and the holder counts it from before it sent the request. The
//! holder's count thus always ends first, and its command is dead before the server admits another.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How long a ticket on the team's server lasts without a renewal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lease {
    milliseconds: u64,
}

impl Lease {
    /// The default lease, which is long enough to outlast a restart of the server.
    pub(crate) const DEFAULT: Self = Self { milliseconds: 30_000 };

    pub(crate) fn new(length: Duration) -> Result<Self, String> {
        match u64::try_from(length.as_millis()) {
            Ok(milliseconds @ 3_000..=3_600_000) => Ok(Self { milliseconds }),
            _ => Err("a lease is from 3s to 1h".to_owned()),
        }
    }

    pub(crate) fn length(self) -> Duration {
        Duration::from_millis(self.milliseconds)
    }

    /// Returns the pause between a holder's renewals.
    pub(crate) fn renewal_pause(self) -> Duration {
        self.length() / 10
    }

    /// Returns the pause between a waiter's readings of the team's queue, if no notification comes. Each
    /// reading also renews its ticket.
    pub(crate) fn poll_pause(self) -> Duration {
        self.length() / 6
    }

    /// Returns the longest pause between attempts to reach a server that is down.
    pub(crate) fn retry_pause(self) -> Duration {
        (self.length() / 20).min(Duration::from_secs(2))
    }

    /// Returns whether a waiter with this much of its lease `left` has missed two renewals. Others pass
    /// such a waiter.
    pub(crate) fn has_missed_renewals(self, left: Duration) -> bool {
        left < self.length() * 3 / 5
    }

    /// Returns how long after its last renewal a holder gives up the team's slot and asks its command to
    /// end.
    pub(crate) fn safe_for(self) -> Duration {
        self.length() * 2 / 3
    }

    /// Returns how long the command then has before it is killed. A tenth of the lease is left to spare.
    pub(crate) fn grace(self) -> Duration {
        self.length() * 9 / 10 - self.safe_for()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_lease_rides_out_half_its_length_and_outlasts_its_command() {
        for lease in [3, 30, 3600].map(|seconds| Lease::new(Duration::from_secs(seconds)).unwrap()) {
            assert!(lease.renewal_pause() + lease.length() / 2 + lease.retry_pause() < lease.safe_for());
            assert_eq!(lease.safe_for() + lease.grace() + lease.length() / 10, lease.length());
            assert!(!lease.has_missed_renewals(lease.length() - lease.poll_pause() * 2));
            assert!(lease.has_missed_renewals(lease.length() - lease.poll_pause() * 3));
        }
        assert!([2, 3601].iter().all(|&seconds| Lease::new(Duration::from_secs(seconds)).is_err()));
    }
}
