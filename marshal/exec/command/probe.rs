//! Running the command that tells whether a service is ready, and trying a probe before the service starts.

use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::launch::Launch;
use super::url_probe::UrlProbe;
use crate::config::Probe;
use crate::model::{Moment, Problem, Result};
use crate::process::child::{Exit, pid_of};
use crate::process::{Invocation, script, signals};

/// A probe that has not ended after this long is taken to be one that waits for the service.
const EARLY_PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// No descriptor announces the answer to a request.
const ANSWER_CHECK_INTERVAL: Duration = Duration::from_millis(5);

/// A `ready` command, of which one attempt runs at a time.
pub(super) struct ProbeCommand {
    command: Command,
    /// The pid of the attempt that is running.
    attempt: Option<Pid>,
    pub(super) has_passed: bool,
    _script_files: Option<TempDir>,
}

/// One attempt before the service starts. If it passes, something other than the service answers it.
pub(crate) struct EarlyProbe {
    attempt: EarlyAttempt,
    deadline: Moment,
}

enum EarlyAttempt {
    Command(Box<ProbeCommand>),
    Url(UrlProbe),
}

impl ProbeCommand {
    pub(super) fn new(probe: &Invocation, launch: &Launch) -> io::Result<Self> {
        let mut command = Command::new(&probe.program);
        launch.set_environment(command.args(launch.arguments(probe)));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        signals::ignore_earlier_signal(&mut command);
        signals::restore_for(&mut command);
        let script_files = script::write_files(&probe.scripts, &mut command)?;
        Ok(Self { command, attempt: None, has_passed: false, _script_files: script_files })
    }

    /// Starts an attempt, unless one is running or the machine has no process to spare just now.
    pub(super) fn try_again(&mut self) -> io::Result<()> {
        if self.attempt.is_none() {
            self.attempt = match self.command.spawn() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => None,
                child => Some(pid_of(&child?)),
            };
        }
        Ok(())
    }

    /// Takes in the exit of any child of marshal's, which may be the attempt.
    pub(super) fn on_child_exit(&mut self, pid: Pid, exit: Exit) {
        if self.attempt.take_if(|attempt| *attempt == pid).is_some() {
            // This ends what the probe left behind. A group's id is not reused while any process is in it.
            let _ = killpg(pid, Signal::SIGKILL);
            self.has_passed |= exit.status.success();
        }
    }
}

impl Drop for ProbeCommand {
    fn drop(&mut self) {
        // The attempt has not been reaped, so the pid is still its own.
        if let Some(attempt) = self.attempt {
            let _ = killpg(attempt, Signal::SIGKILL);
        }
    }
}

impl EarlyProbe {
    /// Returns `None` for a probe that needs no such attempt, and for one that cannot run yet, as when the service
    /// has yet to build it.
    pub(crate) fn start(probe: &Probe, launch: &Launch) -> Option<Self> {
        let attempt = match probe {
            Probe::Run(command) => {
                let mut probe = ProbeCommand::new(command, launch).ok()?;
                probe.try_again().ok()?;
                EarlyAttempt::Command(Box::new(probe))
            }
            Probe::Url(url) => {
                let mut probe = UrlProbe::new(launch.fill(url));
                probe.try_again().ok()?;
                EarlyAttempt::Url(probe)
            }
            Probe::Port(_) | Probe::Log(_) => return None,
        };
        Some(Self { attempt, deadline: Moment::now() + EARLY_PROBE_TIMEOUT })
    }

    pub(crate) fn on_child_exit(&mut self, pid: Pid, exit: Exit) {
        if let EarlyAttempt::Command(probe) = &mut self.attempt {
            probe.on_child_exit(pid, exit);
        }
    }

    pub(crate) fn wake_at(&self) -> Moment {
        match self.attempt {
            EarlyAttempt::Command(_) => self.deadline,
            EarlyAttempt::Url(_) => Moment::now() + ANSWER_CHECK_INTERVAL,
        }
    }

    /// Returns whether the service may start now. An error says why it must not.
    pub(crate) fn is_clear(&mut self) -> Result<bool> {
        let (what, has_passed, is_waiting) = match &mut self.attempt {
            EarlyAttempt::Command(probe) => ("`ready` command", probe.has_passed, probe.attempt.is_some()),
            EarlyAttempt::Url(probe) => ("`ready.url`", probe.has_passed(), probe.is_waiting()),
        };
        if has_passed {
            let problem = Problem::new(format!(
                "its {what} passed before the service started, so another program is answering"
            ));
            return Err(problem.help("end that program, or use a check that only this service can pass"));
        }
        Ok(!is_waiting || Moment::now() >= self.deadline)
    }
}
