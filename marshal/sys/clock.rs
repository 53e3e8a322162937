use std::ops::Add;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nix::poll::PollTimeout;
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// A reading of the monotonic clock, which every process shares and nobody can set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Moment(u64);

/// Both clocks, read together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Clocks {
    /// For order and heartbeats.
    pub(crate) moment: Moment,
    /// For budget windows and gates, which must outlast a reboot.
    pub(crate) wall: Timestamp,
}

/// A length of time that is running out. Time asleep does not count, though on macOS a `Moment` counts it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TimeLimit {
    pub(crate) length: Duration,
    began: Instant,
}

impl TimeLimit {
    pub(crate) fn new(length: Duration) -> Self {
        Self { length, began: Instant::now() }
    }

    pub(crate) fn left(self) -> Duration {
        self.length.saturating_sub(self.began.elapsed())
    }

    pub(crate) fn is_up(self) -> bool {
        self.left().is_zero()
    }
}

impl Moment {
    pub(crate) fn now() -> Self {
        Self(0) + clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(Duration::ZERO, Duration::from)
    }

    pub(crate) const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    pub(crate) fn nanos(self) -> u64 {
        self.0
    }

    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn elapsed(self) -> Duration {
        Self::now().since(self)
    }

    /// Rounded up, so that a sleeper never wakes just short of the moment and spins.
    pub(crate) fn poll_timeout(self) -> PollTimeout {
        let milliseconds = self.since(Self::now()).as_micros().div_ceil(1000);
        PollTimeout::try_from(milliseconds).unwrap_or(PollTimeout::MAX)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, length: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(length.as_nanos()).unwrap_or(u64::MAX)))
    }
}

impl Clocks {
    pub(crate) fn now() -> Self {
        Self { moment: Moment::now(), wall: Timestamp::now() }
    }

    /// When the wall clock will show `time`, if nobody sets it. A past time is now.
    pub(crate) fn moment_of(self, time: Timestamp) -> Moment {
        self.moment + between(self.wall, time)
    }
}

/// The time since boot, sleep included, since a lease runs out on the server meanwhile.
pub(crate) fn since_boot() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = ClockId::CLOCK_BOOTTIME;
    #[cfg(target_os = "macos")]
    let clock = ClockId::CLOCK_MONOTONIC;
    clock_gettime(clock).map_or(Duration::ZERO, Duration::from)
}

/// Never negative, whatever the clock has done.
pub(crate) fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    Duration::try_from(later.duration_since(earlier)).unwrap_or_default()
}
