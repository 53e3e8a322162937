//! A process that is stopped keeps its locks. So one that others wait on also writes down a
//! heartbeat, and counts as suspended when that stops.

use std::time::Duration;

use crate::model::Moment;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Heartbeat {
    period: Duration,
    /// The silence after which it has stopped.
    longest_silence: Duration,
}

impl Heartbeat {
    /// Two periods must fit in 2 s. Releases that share a queue must agree on this one.
    pub(crate) const WAITER: Self = Self::new(900, 1800);
    pub(crate) const BORROWER: Self = Self::new(500, 2000);
    pub(crate) const USAGE: Self = Self::new(500, 1500);
    pub(crate) const SUPERVISOR: Self = Self::new(15_000, 120_000);

    const fn new(period_ms: u64, longest_silence_ms: u64) -> Self {
        Self {
            period: Duration::from_millis(period_ms),
            longest_silence: Duration::from_millis(longest_silence_ms),
        }
    }

    /// The number of the last beat at or before `moment`. All processes count from boot, so they
    /// wake together, which is cheaper than apart.
    pub(crate) fn number_at(self, moment: Moment) -> u64 {
        moment.nanos() / self.period_nanos()
    }

    pub(crate) fn moment_of(self, number: u64) -> Moment {
        Moment::from_nanos(number.saturating_mul(self.period_nanos()))
    }

    pub(crate) fn last_by(self, moment: Moment) -> Moment {
        self.moment_of(self.number_at(moment))
    }

    pub(crate) fn next_after(self, moment: Moment) -> Moment {
        self.moment_of(self.number_at(moment) + 1)
    }

    pub(crate) fn period(self) -> Duration {
        self.period
    }

    pub(crate) fn has_stopped(self, silence: Duration) -> bool {
        silence >= self.longest_silence
    }

    fn period_nanos(self) -> u64 {
        self.period.as_nanos() as u64
    }
}
