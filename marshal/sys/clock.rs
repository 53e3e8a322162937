//! Reading the clocks.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use nix::poll::PollTimeout;
use nix::time::{ClockId, clock_gettime};

use crate::model::{Clocks, Moment};

impl Moment {
    pub(crate) fn now() -> Self {
        Self::from_nanos(0) + clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(Duration::ZERO, Duration::from)
    }

    pub(crate) fn elapsed(self) -> Duration {
        Self::now().since(self)
    }

    /// The time until this moment, as `poll` takes it. It is rounded up, so that a sleeper never wakes just
    /// short of the moment and spins.
    pub(crate) fn poll_timeout(self) -> PollTimeout {
        let milliseconds = self.since(Self::now()).as_micros().div_ceil(1000);
        PollTimeout::try_from(milliseconds).unwrap_or(PollTimeout::MAX)
    }
}

impl Clocks {
    pub(crate) fn now() -> Self {
        Self { moment: Moment::now(), wall: Timestamp::now() }
    }
}

/// A length of time that is running out. Time for which the machine sleeps does not count, although on
/// macOS a `Moment` counts it.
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

/// The time since boot, including any sleep of the machine, since a lease goes on running out on the server
/// meanwhile.
pub(crate) fn since_boot() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = ClockId::CLOCK_BOOTTIME;
    #[cfg(target_os = "macos")]
    let clock = ClockId::CLOCK_MONOTONIC;
    clock_gettime(clock).map_or(Duration::ZERO, Duration::from)
}
