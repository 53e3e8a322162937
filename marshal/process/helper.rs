//! Processes of this same binary that must outlive the one that starts them.

use std::io::{self, Read};
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::libc;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{ForkResult, fork, setsid, write};

use crate::sys::platform;

/// A child in a session of its own, which does nothing for as long as its starter lives.
pub(super) struct Standby(Child);

impl Standby {
    pub(super) fn start(command: Command) -> io::Result<Self> {
        spawn_in_own_session(command).map(Self)
    }

    pub(super) fn dismiss(&mut self) {
        // One that has ended may have been reaped with the other children, and its pid given away.
        if let Ok(None) = self.0.try_wait() {
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }
}

/// This binary with a `hidden` command, holding on to no folder and none of the caller's stdio.
pub(crate) fn command(hidden: &str) -> io::Result<Command> {
    let mut command = Command::new(platform::own_executable()?);
    command.arg0("cargo-marshal").arg(hidden).current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command)
}

/// So that neither a hang-up nor a kill of the caller's group reaches it.
pub(crate) fn spawn_in_own_session(mut command: Command) -> io::Result<Child> {
    // SAFETY: `setsid` is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) }.spawn()
}

/// Starts `command` with no terminal and no living parent, and returns its pid.
///
/// So neither a hang-up nor a kill of the caller's group or descendants reaches it.
pub(crate) fn spawn_detached(mut command: Command) -> io::Result<u32> {
    let (mut reader, writer) = io::pipe()?;
    let detach = move || {
        setsid()?;
        // The caller may be inside a lock, which holds Ctrl-Z back.
        SigSet::from_iter([Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU]).thread_unblock()?;
        // SAFETY: this is the only thread of a fresh fork, and both sides go on to exec or exit.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            let _ = write(&writer, &child.as_raw().to_ne_bytes());
            // SAFETY: `_exit` runs no clean-up, so nothing of the parent's is flushed twice.
            unsafe { libc::_exit(0) };
        }
        Ok(())
    };
    // SAFETY: the closure makes only `setsid`, signal mask, `fork`, `write` and `_exit` calls.
    unsafe { command.pre_exec(detach) };
    // The wait fails where SIGCHLD is ignored, and then there is nothing to reap.
    let _ = command.spawn()?.wait();
    drop(command);
    let mut pid = [0; 4];
    reader.read_exact(&mut pid)?;
    Ok(u32::from_ne_bytes(pid))
}

/// Call it before opening anything. A helper that kept its starter's pipes or locks would leave
/// their owners waiting.
pub(crate) fn close_inherited_descriptors() {
    close_inherited_but(None);
}

pub(crate) fn close_inherited_but(kept: Option<RawFd>) {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in
        open.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO && Some(descriptor) != kept)
    {
        // SAFETY: nothing in this process owns an inherited descriptor, and the listing's own is closed.
        unsafe { libc::close(descriptor) };
    }
}
