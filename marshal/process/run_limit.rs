//! `max-run`: a limit on the time that a command runs, less the time that marshal is suspended, the
//! command is paused, or its compilers are held back.

use std::time::{Duration, Instant};

use super::signals::times_resumed;

/// The clock is read at least this often. So of an interval in which marshal was suspended, no more than
/// this was running time.
const MAX_INTERVAL: Duration = Duration::from_millis(250);
/// Time held back is reported far more often than this, so a longer stretch means that marshal was
/// suspended.
const MAX_GIVEN_BACK: Duration = Duration::from_secs(2);

/// Counts a command's running time against its limit.
pub(crate) struct RunLimit {
    length: Duration,
    spent: Duration,
    last_checked: Instant,
    times_resumed: u32,
    /// Whether some time has not counted, since `take_correction` was last called.
    is_corrected: bool,
}

impl RunLimit {
    /// Starts the count.
    pub(crate) fn start(length: Duration) -> Self {
        let last_checked = Instant::now();
        Self {
            length,
            spent: Duration::ZERO,
            last_checked,
            times_resumed: times_resumed(),
            is_corrected: false,
        }
    }

    pub(crate) fn is_up(&mut self) -> bool {
        let (before, now, after) = (times_resumed(), Instant::now(), times_resumed());
        let interval = now - std::mem::replace(&mut self.last_checked, now);
        // If `before` and `after` differ, the suspension may lie in this interval or the next, so both are
        // capped.
        if std::mem::replace(&mut self.times_resumed, before) == after {
            self.spent += interval;
        } else {
            self.spent += interval.min(MAX_INTERVAL);
            self.is_corrected = true;
        }
        self.left().is_zero()
    }

    /// Takes time that the command was held back off what it has spent. The cap keeps a suspension from
    /// being taken off twice.
    pub(crate) fn give_back(&mut self, length: Duration) {
        self.spent = self.spent.saturating_sub(length.min(MAX_GIVEN_BACK));
        self.is_corrected = true;
    }

    /// Leaves out the time since the last `is_up`, for which the command was paused.
    pub(crate) fn skip_pause(&mut self) {
        self.last_checked = Instant::now();
        self.is_corrected = true;
    }

    /// How soon `is_up` must be asked again.
    pub(crate) fn next_check(&self) -> Duration {
        if self.left().is_zero() { MAX_INTERVAL } else { self.left().min(MAX_INTERVAL) }
    }

    pub(crate) fn left(&self) -> Duration {
        self.length.saturating_sub(self.spent)
    }

    /// Returns the time that is left, if that is more than a plain clock would say since the last call.
    pub(crate) fn take_correction(&mut self) -> Option<Duration> {
        std::mem::take(&mut self.is_corrected).then(|| self.left())
    }
}
