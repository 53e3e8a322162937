//! A process that stands by, and ends a command's tree if marshal is killed.
//!
//! Through a pipe it is told the command's pid, and then again and again the time that the command has left.

use std::io::{self, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::helper::{self, Standby};
use super::tree::{RESCAN, Strays, Tree};
use crate::model::TicketId;
use crate::sys::TimeLimit;

/// The hidden command that makes this binary a watchdog.
pub(crate) const WATCH: &str = "__watch";
const LOOK: Duration = Duration::from_millis(250);

pub(crate) struct Watchdog {
    process: Standby,
    pipe: PipeWriter,
}

impl Watchdog {
    /// Call it just before `command` is spawned.
    pub(crate) fn start(left: Duration, ticket: TicketId, command: &mut Command) -> io::Result<Self> {
        let (reader, pipe) = io::pipe()?;
        let mut process = helper::command(WATCH)?;
        process.arg(ticket.to_string()).stdin(reader);
        let process = Standby::start(process)?;

        // The command says its own pid, so that no moment has it running and unwatched.
        let from_command = pipe.try_clone()?;
        let announce = move || {
            let message = [u64::from(std::process::id()).to_ne_bytes(), encode(left)];
            (&from_command).write_all(message.as_flattened())
        };
        // SAFETY: the closure calls `getpid` and `write`, which are safe between fork and exec.
        unsafe { command.pre_exec(announce) };
        Ok(Self { process, pipe })
    }

    pub(super) fn tell(&mut self, left: Duration) {
        let _ = self.pipe.write_all(&encode(left));
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.process.dismiss();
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
        std::thread::sleep(limit.left().min(LOOK));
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
