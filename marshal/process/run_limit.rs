//! `max-run`: a limit on the time that a command runs, less the time that marshal is suspended or
//! the command's compilers are held back.

use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use super::signals::times_resumed;
use super::watchdog::Watchdog;
use crate::model::TicketId;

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
    /// The watchdog enforces the limit if marshal is killed.
    watchdog: Watchdog,
}

impl RunLimit {
    /// Starts the count. `command` must be spawned right afterwards.
    pub(crate) fn arm(length: Duration, ticket: TicketId, command: &mut Command) -> io::Result<Self> {
        let watchdog = Watchdog::start(length, ticket, command)?;
        Ok(Self {
            length,
            spent: Duration::ZERO,
            last_checked: Instant::now(),
            times_resumed: times_resumed(),
            watchdog,
        })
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
            self.update_watchdog();
        }
        self.left().is_zero()
    }

    /// Takes time that the command was held back off what it has spent. The cap keeps a suspension from
    /// being taken off twice.
    pub(crate) fn give_back(&mut self, length: Duration) {
        self.spent = self.spent.saturating_sub(length.min(MAX_GIVEN_BACK));
        self.update_watchdog();
    }

    /// How soon `is_up` must be asked again.
    pub(crate) fn next_check(&self) -> Duration {
        if self.left().is_zero() { MAX_INTERVAL } else { self.left().min(MAX_INTERVAL) }
    }

    fn left(&self) -> Duration {
        self.length.saturating_sub(self.spent)
    }

    fn update_watchdog(&mut self) {
        self.watchdog.set_time_left(self.left());
    }
}
