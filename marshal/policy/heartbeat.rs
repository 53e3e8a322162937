//! Heartbeats, which tell a suspended process from a working one.
//!
//! A stopped process keeps its locks, so locks show only that it is alive. A process that others wait on
//! therefore also writes down a heartbeat at regular times, and counts as suspended when that stops.

use std::time::Duration;

use crate::model::Moment;

/// The timing of one kind of heartbeat.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Heartbeat {
    period: Duration,
    /// A process that has been silent for this long counts as suspended.
    longest_silence: Duration,
}

impl Heartbeat {
    /// The heartbeat of a waiter. Two periods must fit in 2 s, and every release that shares a queue must
    /// use the same values, because tickets store the heartbeat's number.
    pub(crate) const WAITER: Self = Self::new(900, 1800);
    /// The heartbeat of a step that has been lent CPUs.
    pub(crate) const BORROWER: Self = Self::new(500, 2000);
    /// The heartbeat of a published measurement of a run or a compiler.
    pub(crate) const USAGE: Self = Self::new(500, 1500);
    /// The heartbeat of a compile or a build script that other worktrees wait for.
    pub(crate) const CLAIM: Self = Self::new(500, 3000);
    /// The heartbeat of a job's supervisor.
    pub(crate) const SUPERVISOR: Self = Self::new(15_000, 120_000);

    const fn new(period_ms: u64, longest_silence_ms: u64) -> Self {
        Self {
            period: Duration::from_millis(period_ms),
            longest_silence: Duration::from_millis(longest_silence_ms),
        }
    }

    /// Returns the number of the last heartbeat at or before `moment`. All processes count from boot, so
    /// they wake together, which is cheaper than waking apart.
    pub(crate) fn number_at(self, moment: Moment) -> u64 {
        moment.nanos() / self.period_nanos()
    }

    /// Returns when the heartbeat with this number is due.
    pub(crate) fn moment_of(self, number: u64) -> Moment {
        Moment::from_nanos(number.saturating_mul(self.period_nanos()))
    }

    /// Returns the time of the last heartbeat at or before `moment`.
    pub(crate) fn last_by(self, moment: Moment) -> Moment {
        self.moment_of(self.number_at(moment))
    }

    /// Returns the time of the first heartbeat after `moment`.
    pub(crate) fn next_after(self, moment: Moment) -> Moment {
        self.moment_of(self.number_at(moment) + 1)
    }

    pub(crate) fn period(self) -> Duration {
        self.period
    }

    /// Returns whether a process that has been silent for this long counts as suspended.
    pub(crate) fn has_stopped(self, silence: Duration) -> bool {
        silence >= self.longest_silence
    }

    fn period_nanos(self) -> u64 {
        self.period.as_nanos() as u64
    }
}
