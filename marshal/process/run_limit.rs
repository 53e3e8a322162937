//! `max-run`: a limit on the time that a command runs, less the time that marshal is suspended or
//! the command's compilers are held back.

use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use super::signals::times_resumed;
use super::watchdog::Watchdog;
use crate::model::TicketId;

/// The clock is read this often, so a lap with a suspension in it ran for no longer than this.
const LAP: Duration = Duration::from_millis(250);
/// Time held back is given back far more often than this, unless marshal was suspended.
const MOST_GIVEN_BACK: Duration = Duration::from_secs(2);

pub(crate) struct RunLimit {
    length: Duration,
    spent: Duration,
    lap_began: Instant,
    times_resumed: u32,
    /// Keeps the limit if marshal is killed.
    watchdog: Watchdog,
}

impl RunLimit {
    /// Call it just before `command` is spawned.
    pub(crate) fn arm(length: Duration, ticket: TicketId, command: &mut Command) -> io::Result<Self> {
        let watchdog = Watchdog::start(length, ticket, command)?;
        Ok(Self {
            length,
            spent: Duration::ZERO,
            lap_began: Instant::now(),
            times_resumed: times_resumed(),
            watchdog,
        })
    }

    pub(crate) fn is_up(&mut self) -> bool {
        let (before, now, after) = (times_resumed(), Instant::now(), times_resumed());
        let lap = now - std::mem::replace(&mut self.lap_began, now);
        // If the two counts differ, the suspension may lie in this lap or in the next.
        if std::mem::replace(&mut self.times_resumed, before) == after {
            self.spent += lap;
        } else {
            self.spent += lap.min(LAP);
            self.tell_watchdog();
        }
        self.left().is_zero()
    }

    /// Takes time that the command was held back off what it has spent, less any that a suspension already took off.
    pub(crate) fn give_back(&mut self, length: Duration) {
        self.spent = self.spent.saturating_sub(length.min(MOST_GIVEN_BACK));
        self.tell_watchdog();
    }

    /// How soon `is_up` must be asked again.
    pub(crate) fn next_lap(&self) -> Duration {
        if self.left().is_zero() { LAP } else { self.left().min(LAP) }
    }

    fn left(&self) -> Duration {
        self.length.saturating_sub(self.spent)
    }

    fn tell_watchdog(&mut self) {
        self.watchdog.tell(self.left());
    }
}
