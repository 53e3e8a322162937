//! How long a claim on the team's server stands unless it is renewed, and all that is timed by it.
//!
//! The server counts a lease from when it writes the claim, and the owner from before it sent the
//! request. So the owner's command is dead before the server lets another in.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lease {
    milliseconds: u64,
}

impl Lease {
    /// It rides out a restart of the server.
    pub(crate) const USUAL: Self = Self { milliseconds: 30_000 };

    pub(crate) fn new(length: Duration) -> Result<Self, String> {
        match u64::try_from(length.as_millis()) {
            Ok(milliseconds @ 3_000..=3_600_000) => Ok(Self { milliseconds }),
            _ => Err("a lease is from 3s to 1h".to_owned()),
        }
    }

    pub(crate) fn length(self) -> Duration {
        Duration::from_millis(self.milliseconds)
    }

    /// Between a holder's renewals.
    pub(crate) fn renewal_pause(self) -> Duration {
        self.length() / 10
    }

    /// Between a waiter's looks, if no notice comes. Each renews its claim.
    pub(crate) fn poll_pause(self) -> Duration {
        self.length() / 6
    }

    /// The longest pause between attempts to reach a server that is down.
    pub(crate) fn retry_pause(self) -> Duration {
        (self.length() / 20).min(Duration::from_secs(2))
    }

    /// Whether a waiter with this much of its lease `left` has missed two looks, and so is passed over.
    pub(crate) fn is_silent(self, left: Duration) -> bool {
        left < self.length() * 3 / 5
    }

    /// From a holder's last renewal until its turn is lost, and its command is told to end.
    pub(crate) fn safe_for(self) -> Duration {
        self.length() * 2 / 3
    }

    /// From then until the command is killed, which leaves a tenth of the lease to spare.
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
            assert!(!lease.is_silent(lease.length() - lease.poll_pause() * 2));
            assert!(lease.is_silent(lease.length() - lease.poll_pause() * 3));
        }
        assert!([2, 3601].iter().all(|&seconds| Lease::new(Duration::from_secs(seconds)).is_err()));
    }
}
