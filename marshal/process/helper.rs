//! Helper processes: this same binary, started with a hidden first argument that names its role.
//!
//! Each helper must outlive the marshal that starts it, so it runs in a session of its own, where neither a
//! hang-up nor a kill of the caller's process group reaches it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::libc;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid, write};

use super::child::pid_of;
use crate::sys::platform;

/// What a helper process is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Reads a command's output if marshal no longer does.
    OutputDrainer,
    /// Ends a command at its `max-run`, or ends a service, if marshal is killed.
    Watchdog,
    /// Runs a plan's `finally` steps if marshal is killed.
    CleanUpWatcher,
    /// Keeps a run's ticket on the team's server.
    LeaseHolder,
    /// Runs a detached job.
    Supervisor,
    /// Removes old jobs and history.
    Pruner,
    /// Frees disk for `gc.keep-free`.
    Collector,
}

/// A helper that has been started. Dropping this value leaves the process running.
pub(crate) struct Helper {
    pub(crate) pid: Pid,
    /// This is `None` for a helper that is not a child of this process.
    child: Option<Child>,
}

impl Role {
    const ALL: [Self; 7] = [
        Self::OutputDrainer,
        Self::Watchdog,
        Self::CleanUpWatcher,
        Self::LeaseHolder,
        Self::Supervisor,
        Self::Pruner,
        Self::Collector,
    ];

    /// The role that a first argument names, if it names one.
    pub(crate) fn from_argument(argument: &OsStr) -> Option<Self> {
        Self::ALL.into_iter().find(|role| argument == role.argument())
    }

    fn argument(self) -> &'static str {
        match self {
            Self::OutputDrainer => "__drain",
            Self::Watchdog => "__watch",
            Self::CleanUpWatcher => "__watch-clean-up",
            Self::LeaseHolder => "__lease-holder",
            Self::Supervisor => "__supervise",
            Self::Pruner => "__prune",
            Self::Collector => "__collect",
        }
    }

    /// Whether the helper must also survive a kill of all of the caller's descendants.
    fn is_orphaned(self) -> bool {
        matches!(self, Self::CleanUpWatcher | Self::Supervisor | Self::Pruner | Self::Collector)
    }

    fn command(self) -> io::Result<Command> {
        // Users look for a job's supervisor in `ps`, where `/proc/self/exe` would show as `exe`.
        let program =
            if self == Self::Supervisor { std::env::current_exe()? } else { platform::own_executable()? };
        let mut command = Command::new(program);
        command.arg0("cargo-marshal").arg(self.argument());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        // These never resolve a relative path, and must keep no folder busy.
        if matches!(self, Self::OutputDrainer | Self::Watchdog | Self::Pruner | Self::Collector) {
            command.current_dir("/");
        }
        Ok(command)
    }
}

/// Starts a helper. Its stdio is `/dev/null` unless `configure` says otherwise.
pub(crate) fn spawn(
    role: Role,
    configure: impl FnOnce(&mut Command) -> io::Result<()>,
) -> io::Result<Helper> {
    let mut command = role.command()?;
    configure(&mut command)?;
    // SAFETY: `setsid` is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
    let helper = if role.is_orphaned() {
        Helper { pid: spawn_as_orphan(command)?, child: None }
    } else {
        let child = command.spawn()?;
        Helper { pid: pid_of(&child), child: Some(child) }
    };
    tracing::debug!(?role, pid = %helper.pid, "started a helper process");
    Ok(helper)
}

/// Forks twice, so that the command has no living parent.
fn spawn_as_orphan(mut command: Command) -> io::Result<Pid> {
    let (reader, writer) = io::pipe()?;
    let fork_again = move || {
        // The caller may hold a lock, which blocks these signals.
        SigSet::from_iter([Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU]).thread_unblock()?;
        // SAFETY: this is the only thread of a fresh fork.
        unsafe { leave_to_child(&writer) }
    };
    // SAFETY: the closure only sets the signal mask and calls `fork`, `write` and `_exit`.
    unsafe { command.pre_exec(fork_again) };
    // The wait fails where SIGCHLD is ignored, and then there is nothing to reap.
    let _ = command.spawn()?.wait();
    drop(command);
    read_pid(reader)
}

/// Forks twice without an exec, and returns the new process's pid, or `None` in that process. It stays in the
/// caller's process group, and is no child of the caller's, which a program that replaces the caller would see.
///
/// # Safety
///
/// No other thread may exist.
pub(crate) unsafe fn fork_orphan() -> io::Result<Option<Pid>> {
    let (reader, writer) = io::pipe()?;
    // SAFETY: the caller has no other thread, so the child may do anything.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        // SAFETY: this is the only thread of a fresh fork.
        if unsafe { leave_to_child(&writer) }.is_err() {
            // SAFETY: `_exit` runs no clean-up, so nothing of the parent's is flushed twice.
            unsafe { libc::_exit(1) };
        }
        return Ok(None);
    };
    drop(writer);
    // The wait fails where SIGCHLD is ignored, and then there is nothing to reap.
    let _ = waitpid(child, None);
    read_pid(reader).map(Some)
}

/// Forks, writes the child's pid to the pipe, and exits. This returns only in the child, or if the fork fails.
///
/// # Safety
///
/// No other thread may exist.
unsafe fn leave_to_child(pipe: &PipeWriter) -> io::Result<()> {
    // SAFETY: the caller has no other thread.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        let _ = write(pipe, &child.as_raw().to_ne_bytes());
        // SAFETY: `_exit` runs no clean-up, so nothing of the parent's is flushed twice.
        unsafe { libc::_exit(0) };
    }
    Ok(())
}

fn read_pid(mut pipe: PipeReader) -> io::Result<Pid> {
    let mut pid = [0; 4];
    pipe.read_exact(&mut pid)?;
    Ok(Pid::from_raw(i32::from_ne_bytes(pid)))
}

impl Helper {
    /// Kills and reaps a helper that is no longer needed.
    pub(crate) fn kill(&mut self) {
        // A helper that has ended may have been reaped with the other children, and its pid reused.
        if let Some(child) = &mut self.child
            && let Ok(None) = child.try_wait()
        {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// Closes every inherited descriptor but stdio and `except`. A helper calls this before it opens anything,
/// since holding on to its starter's pipes or locks would leave other processes waiting.
pub(crate) fn close_inherited_descriptors(except: Option<RawFd>) {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open {
        if descriptor > libc::STDERR_FILENO && Some(descriptor) != except {
            // SAFETY: nothing in this process owns an inherited descriptor, and the listing's own is closed.
            unsafe { libc::close(descriptor) };
        }
    }
}

/// Points stdin, stdout and stderr at `/dev/null`, so that no reader of the old ones waits for this process.
pub(crate) fn silence_stdio() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = (dup2_stdin(&null), dup2_stdout(&null), dup2_stderr(&null));
    }
}
