use std::fs::File;
use std::io;
use std::ops::Add;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use nix::poll::PollTimeout;
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::pick::Time;

/// A waiter that misses two beats counts as suspended, and two must fit in 2 s.
const BEAT: Duration = Duration::from_millis(900);

/// A reading of the monotonic clock, which every process shares and nobody can set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Moment(pub(super) u64);

impl Moment {
    pub(crate) fn now() -> Self {
        Self(0) + clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(Duration::ZERO, Duration::from)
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

    pub(super) fn milliseconds(self) -> Time {
        Time::from(self.0 as f64 / 1e6)
    }

    pub(super) fn beat(self) -> Beat {
        Beat(self.0 / BEAT.as_nanos() as u64)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, length: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(length.as_nanos()).unwrap_or(u64::MAX)))
    }
}

/// The count of beats since boot. All waiters wake on the same beat, which is cheaper than apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Beat(pub(super) u64);

impl Beat {
    pub(super) fn end(self) -> Moment {
        Moment(self.0.saturating_add(1).saturating_mul(BEAT.as_nanos() as u64))
    }

    /// A file's time holds a beat's number: one call to write, one to read, and no text to tear.
    pub(super) fn stamp(self, file: &File) -> io::Result<()> {
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(self.0))
    }

    pub(super) fn stamped_on(file: &File) -> Option<Self> {
        file.metadata().ok().map(|file| Self(file.mtime().cast_unsigned()))
    }

    pub(super) fn is_stale_at(self, now: Self) -> bool {
        now.0.saturating_sub(self.0) >= 2
    }
}
