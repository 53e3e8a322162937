//! Readings of the clocks, as plain values. `sys::clock` takes the readings.

use std::ops::Add;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A reading of the monotonic clock, which every process shares and nobody can set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Moment(u64);

/// Both clocks, read together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Clocks {
    /// The monotonic clock, which is used for order and heartbeats.
    pub(crate) moment: Moment,
    /// The wall clock, which is used for budget windows and gates, since those must outlast a reboot.
    pub(crate) wall: Timestamp,
}

impl Moment {
    pub(crate) const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    pub(crate) fn nanos(self) -> u64 {
        self.0
    }

    /// Returns the time since `earlier`, or zero if that is in fact later.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, length: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(length.as_nanos()).unwrap_or(u64::MAX)))
    }
}

impl Clocks {
    /// Returns the moment at which the wall clock will show `time`, if nobody sets it. For a past time it
    /// returns the present.
    pub(crate) fn moment_of(self, time: Timestamp) -> Moment {
        self.moment + between(self.wall, time)
    }
}

/// Returns the time from `earlier` to `later`, or zero if the clock has been set back between them.
pub(crate) fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    Duration::try_from(later.duration_since(earlier)).unwrap_or_default()
}

/// Converts a length of time to the whole milliseconds that records store.
pub(crate) fn milliseconds(length: Duration) -> u64 {
    u64::try_from(length.as_millis()).unwrap_or(u64::MAX)
}
