//! The tools that make commands take turns, one at a time.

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

pub struct Peer {
    tool: Tool,
    program: PathBuf,
    pub sandbox: Sandbox,
}

/// A holder, and waiters that each write the time when they start.
pub struct Line {
    pub holder: Child,
    pub waiters: Vec<Child>,
    stamps: PathBuf,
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
    /// None if the tool is not installed.
    pub fn new(tool: Tool, marshal: &Path) -> Result<Option<Self>> {
        let program = match tool {
            Tool::Marshal => Some(marshal.into()),
            Tool::Flock => on_path("flock"),
            Tool::Spooler => on_path("tsp"),
        };
        program.map(|program| Ok(Self { tool, program, sandbox: Sandbox::new(marshal)? })).transpose()
    }

    /// Runs `words` in turn, in the foreground.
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

    pub fn line(&self, length: usize) -> Result<Line> {
        let line = Line::start(|_, words| self.wrap(words), length, self.sandbox.join("stamps"))?;
        let all_have_tickets = || -> Result<bool> {
            Ok(self.tool != Tool::Marshal
                || fs::read_dir(self.sandbox.join("state/tickets"))?.count() == length)
        };
        wait_until("all are in line", Duration::from_millis(20), || {
            Ok(all_have_tickets()? && line.waiters.iter().all(|waiter| usage::is_asleep(pid(waiter))))
        })?;
        Ok(line)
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

impl Line {
    /// `wrap` makes the command of each place in it, from the holder's 0. The waiters may not be in line yet.
    pub fn start(wrap: impl Fn(usize, &[&str]) -> Command, length: usize, stamps: PathBuf) -> Result<Self> {
        let mut hold = wrap(0, &["sh", "-c", "echo; exec cat"]);
        let holder = hold.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn()?;
        let mut line = Self { holder, waiters: Vec::new(), stamps };
        line.holder.stdout.as_mut().context("the holder has no stdout")?.read_exact(&mut [0])?;

        fs::write(&line.stamps, "")?;
        for place in 1..=length {
            let stamps = File::options().append(true).open(&line.stamps)?;
            line.waiters.push(wrap(place, &["date", "+%s%N"]).stdout(stamps).stderr(Stdio::null()).spawn()?);
        }
        Ok(line)
    }

    pub fn kill_holder(&self) -> Result<()> {
        Ok(killpg(pid(&self.holder), Signal::SIGKILL)?)
    }

    /// Lets the holder end, and returns when each waiter started, in nanoseconds since 1970.
    pub fn drain(mut self) -> Result<Vec<u128>> {
        self.holder.wait()?;
        self.waiters.iter_mut().try_for_each(|waiter| waiter.wait().map(drop))?;
        let stamps =
            fs::read_to_string(&self.stamps)?.lines().map(str::parse).collect::<Result<Vec<_>, _>>()?;
        anyhow::ensure!(stamps.len() == self.waiters.len(), "only {} waiters ran", stamps.len());
        Ok(stamps)
    }
}
