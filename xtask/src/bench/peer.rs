//! Marshal and its peers, as tools that run commands one at a time.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};

use super::usage;
use crate::programs::on_path;
use crate::sandbox::{Sandbox, pid, wait_until};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Marshal,
    Flock,
    Spooler,
}

/// One tool, with a folder of its own.
pub struct Peer {
    tool: Tool,
    program: PathBuf,
    pub sandbox: Sandbox,
}

/// A holder, and waiters that each write down the time at which they start.
pub struct FilledQueue {
    pub holder: Child,
    pub waiters: Vec<Child>,
    start_times: PathBuf,
}

impl Tool {
    pub const ALL: [Self; 3] = [Self::Marshal, Self::Flock, Self::Spooler];

    pub fn name(self) -> &'static str {
        match self {
            Self::Marshal => "marshal",
            Self::Flock => "flock",
            Self::Spooler => "task-spooler",
        }
    }
}

impl Peer {
    /// Returns `None` if the tool is not installed.
    pub fn new(tool: Tool, marshal: &Path) -> Result<Option<Self>> {
        let program = match tool {
            Tool::Marshal => Some(marshal.into()),
            Tool::Flock => on_path("flock"),
            Tool::Spooler => on_path("tsp"),
        };
        program.map(|program| Ok(Self { tool, program, sandbox: Sandbox::new(marshal)? })).transpose()
    }

    /// Prepares a foreground command that waits for the tool's one slot, and then runs `words`.
    pub fn wrap(&self, words: &[&str]) -> Command {
        let mut command = self.command();
        match self.tool {
            Tool::Marshal => command.args(["run", "--resource", "slot", "--"]),
            Tool::Flock => command.arg("lock"),
            Tool::Spooler => command.args(["-f", "-n"]),
        };
        command.args(words);
        command
    }

    /// Starts a holder and `length` waiters, and returns once they all wait.
    pub fn queue(&self, length: usize) -> Result<FilledQueue> {
        let queue = FilledQueue::start(|_, words| self.wrap(words), length, self.sandbox.join("stamps"))?;
        let all_have_tickets = || -> Result<bool> {
            Ok(self.tool != Tool::Marshal
                || fs::read_dir(self.sandbox.join("state/tickets"))?.count() == length)
        };
        wait_until("all are waiting", Duration::from_millis(20), || {
            Ok(all_have_tickets()? && queue.waiters.iter().all(|waiter| usage::is_asleep(pid(waiter))))
        })?;
        Ok(queue)
    }

    fn command(&self) -> Command {
        let mut command = self.sandbox.command(&self.program);
        command.env("TS_SOCKET", self.sandbox.join("socket")).env("TS_MAXFINISHED", "10");
        command
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if self.tool == Tool::Spooler {
            let _ = self.command().arg("-K").status();
        }
    }
}

impl FilledQueue {
    /// Starts a holder and `length` waiters, which may not have joined the queue yet when this returns.
    ///
    /// `wrap` makes the command for each place in the queue, where the holder's place is 0.
    pub fn start(
        wrap: impl Fn(usize, &[&str]) -> Command,
        length: usize,
        start_times: PathBuf,
    ) -> Result<Self> {
        let mut hold = wrap(0, &["sh", "-c", "echo; exec cat"]);
        let holder = hold.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn()?;
        let mut queue = Self { holder, waiters: Vec::new(), start_times };
        queue.holder.stdout.as_mut().context("the holder has no stdout")?.read_exact(&mut [0])?;

        fs::write(&queue.start_times, "")?;
        for place in 1..=length {
            let start_times = File::options().append(true).open(&queue.start_times)?;
            queue
                .waiters
                .push(wrap(place, &["date", "+%s%N"]).stdout(start_times).stderr(Stdio::null()).spawn()?);
        }
        Ok(queue)
    }

    pub fn kill_holder(&self) -> Result<()> {
        Ok(killpg(pid(&self.holder), Signal::SIGKILL)?)
    }

    /// Lets the holder end, and returns when each waiter started, in nanoseconds since 1970.
    pub fn drain(mut self) -> Result<Vec<u128>> {
        self.holder.wait()?;
        for waiter in &mut self.waiters {
            waiter.wait()?;
        }
        let start_times =
            fs::read_to_string(&self.start_times)?.lines().map(str::parse).collect::<Result<Vec<_>, _>>()?;
        anyhow::ensure!(start_times.len() == self.waiters.len(), "only {} waiters ran", start_times.len());
        Ok(start_times)
    }
}
