//! The watchdog: a helper process that ends a command's tree if marshal is killed.
//!
//! Marshal keeps telling it how long the command may still run. While marshal lives, the watchdog only
//! listens. When the channel closes, it enforces the last limit that it was told.

use std::io;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::channel::{self, Receiver, Sender, ToWatcher};
use super::helper::{self, Helper, Role};
use super::tree::{Orphans, RESCAN_INTERVAL, Tree};
use crate::model::TicketId;
use crate::sys::{Backoff, TimeLimit};

/// How often a watchdog that has taken over checks whether the command has ended by itself.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Marshal's handle on a watchdog. Dropping it ends the watchdog.
pub(crate) struct Watchdog {
    process: Helper,
    channel: Sender<ToWatcher<Duration>>,
}

impl Watchdog {
    /// Starts a watchdog for `command`, which must be spawned right afterwards.
    pub(crate) fn start(time_left: Duration, ticket: TicketId, command: &mut Command) -> io::Result<Self> {
        let (channel, stdin) = channel::to_helper()?;
        let process = helper::spawn(Role::Watchdog, |watchdog| {
            watchdog.stdin(stdin);
            Ok(())
        })?;
        let watchdog = Self { process, channel };
        watchdog.set_time_left(time_left);
        watchdog.channel.announce(command, ticket)?;
        Ok(watchdog)
    }

    pub(super) fn set_time_left(&self, time_left: Duration) {
        // Marshal enforces the limit itself, so it can go on without a watchdog that has died.
        let _ = self.channel.send(&ToWatcher::FromMarshal(time_left));
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.process.kill();
    }
}

/// The main function of [`Role::Watchdog`].
pub(crate) fn main() {
    helper::close_inherited_descriptors(None);
    let mut messages = Receiver::new(io::stdin());
    let mut tree = None;
    let mut limit = TimeLimit::new(Duration::ZERO);
    while let Some(message) = messages.receive() {
        let time_left = match message {
            ToWatcher::Started(pid, ticket) => {
                tree = Some(Tree::new(Pid::from_raw(pid.cast_signed()), ticket, Orphans::Ignore));
                limit.length
            }
            ToWatcher::FromMarshal(time_left) => time_left,
        };
        limit = TimeLimit::new(time_left);
    }
    let Some(mut tree) = tree else { return };

    // If the time is already up, marshal may have died while it was ending the tree. The rest of the tree
    // must then be ended even though the command itself is gone.
    let mut until_limit = Backoff::fixed(CHECK_INTERVAL).within(limit.left());
    while until_limit.sleep() {
        // The limit does not apply to what a command leaves behind when it ends in time.
        if !tree.command_is_alive() {
            return;
        }
    }
    tree.terminate(Signal::SIGTERM);
    while !tree.is_gone() {
        Backoff::fixed(RESCAN_INTERVAL).sleep();
    }
}
