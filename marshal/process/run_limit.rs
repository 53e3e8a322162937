//! `max-run`: a limit on the time that a command runs, less the time that marshal is suspended or
//! the command's compilers are held back.
//!
//! A watchdog stands by to keep the limit if marshal is killed. Through a pipe it is told the
//! command's pid, and after each of those the time that is left.

use std::io::{self, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::helper::{self, Standby};
use super::signals::times_resumed;
use super::tree::{RESCAN, Strays, Tree};
use crate::model::TicketId;
use crate::sys::TimeLimit;

/// The hidden command that makes this binary a watchdog.
pub(crate) const WATCH: &str = "__watch";
/// The clock is read this often, so a lap with a suspension in it ran for no longer than this.
const LAP: Duration = Duration::from_millis(250);
/// Time held back is given back far more often than this, unless marshal was suspended.
const MOST_GIVEN_BACK: Duration = Duration::from_secs(2);

pub(crate) struct RunLimit {
    length: Duration,
    spent: Duration,
    lap_began: Instant,
    times_resumed: u32,
    watchdog: Standby,
    to_watchdog: PipeWriter,
}

impl RunLimit {
    /// Call it just before `command` is spawned.
    pub(crate) fn arm(length: Duration, ticket: TicketId, command: &mut Command) -> io::Result<Self> {
        let (reader, to_watchdog) = io::pipe()?;
        let mut watchdog = helper::command(WATCH)?;
        watchdog.arg(ticket.to_string()).stdin(reader);
        let watchdog = Standby::start(watchdog)?;

        // The command says its own pid, so that no moment has it running and unwatched.
        let from_command = to_watchdog.try_clone()?;
        let announce = move || {
            let message = [u64::from(std::process::id()).to_ne_bytes(), encode(length)];
            (&from_command).write_all(message.as_flattened())
        };
        // SAFETY: the closure calls `getpid` and `write`, which are safe between fork and exec.
        unsafe { command.pre_exec(announce) };
        Ok(Self {
            length,
            spent: Duration::ZERO,
            lap_began: Instant::now(),
            times_resumed: times_resumed(),
            watchdog,
            to_watchdog,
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
        let _ = self.to_watchdog.write_all(&encode(self.left()));
    }
}

impl Drop for RunLimit {
    fn drop(&mut self) {
        self.watchdog.dismiss();
    }
}

fn encode(length: Duration) -> [u8; 8] {
    u64::try_from(length.as_millis()).unwrap_or(u64::MAX).to_ne_bytes()
}

/// Runs as the watchdog. Its stdin is the pipe, which closes when it is to take over.
pub(crate) fn watch(ticket: TicketId) {
    helper::close_inherited_descriptors();
    let mut numbers = std::iter::from_fn(|| {
        let mut bytes = [0; 8];
        io::stdin().read_exact(&mut bytes).ok().map(|()| u64::from_ne_bytes(bytes))
    });
    let Some(pid) = numbers.next().and_then(|pid| i32::try_from(pid).ok()) else { return };
    let mut tree = Tree::of(Pid::from_raw(pid), ticket, Strays::Leave);
    let Some(limit) = numbers.map(|left| TimeLimit::new(Duration::from_millis(left))).last() else { return };

    // Marshal may have died while it was ending the tree, with the command itself already gone.
    while !limit.is_up() {
        std::thread::sleep(limit.left().min(LAP));
        // What a command leaves behind when it ends in time is no longer under the limit.
        if !tree.command_lives() {
            return;
        }
    }
    tree.end(Signal::SIGTERM);
    while !tree.is_gone() {
        std::thread::sleep(RESCAN);
    }
}
