//! Starting and reaping this process's children.

use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Output};
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;

use super::signals;
use crate::sys::{at_start, platform};

/// Each thread that waits for a child of its own holds this for reading.
static REAPING: RwLock<()> = RwLock::new(());

/// How a child ended, and what it used.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Exit {
    pub(crate) status: ExitStatus,
    /// The CPU time of the command and of every descendant that it waited for.
    pub(crate) cpu: Duration,
    /// The peak memory of the largest of those processes.
    pub(crate) largest_bytes: u64,
}

/// A change in a child's state, as `wait` reports it.
pub(crate) enum Change {
    Ended(Exit),
    Stopped(Signal),
}

/// Closes each of the `inherited` stdio descriptors in the command if it was closed when marshal started.
/// Rust's start-up code has opened `/dev/null` in its place.
pub(crate) fn keep_closed(command: &mut Command, inherited: &'static [RawFd]) {
    let close = move || {
        for &descriptor in inherited.iter().filter(|&&descriptor| at_start::was_closed(descriptor)) {
            // SAFETY: exec follows, so nothing uses the descriptor again.
            unsafe { libc::close(descriptor) };
        }
        Ok(())
    };
    // SAFETY: the closure reads an atomic and calls `close`, which is safe between fork and exec.
    unsafe { command.pre_exec(close) };
}

/// Replaces this process with the program, under `name`, as if marshal had never run in it. This returns
/// only if the exec fails.
pub(crate) fn become_program(command: &mut Command, name: &OsStr) -> io::Error {
    signals::restore_for(command.arg0(name));
    keep_closed(command, &[0, 1, 2]);
    command.exec()
}

/// Returns the `argv[0]` for the real program behind a shim.
///
/// Cargo gets the name that was typed. Any other program gets its path, because some, such as gcc and Python,
/// look a bare name up on `PATH` to find their own files, and would find the shim.
pub(crate) fn name_behind_shim(real: &Path) -> &OsStr {
    if real.ends_with("cargo") { "cargo".as_ref() } else { real.as_os_str() }
}

/// Runs a short command to its end, from any thread, and returns its output.
///
/// The event loop reaps every child of this process, and would take this one's exit status. So it reaps none
/// meanwhile, and is told to look again afterwards.
pub(crate) fn output_of(command: &mut Command) -> io::Result<Output> {
    let waiting = REAPING.read().unwrap_or_else(PoisonError::into_inner);
    // A thread other than the main one blocks every signal, and the command would inherit that.
    let unblock = || Ok(SigSet::empty().thread_set_mask()?);
    // SAFETY: the closure only sets the signal mask, which is safe between fork and exec.
    let output = unsafe { command.pre_exec(unblock) }.output();
    drop(waiting);
    let _ = kill(Pid::this(), Signal::SIGCHLD);
    output
}

/// Reaps the next child that has stopped or ended, which may be a helper or an adopted orphan.
pub(crate) fn next_change() -> Option<(Pid, Change)> {
    let _nobody_else_waits = REAPING.try_write().ok()?;
    let (pid, exit) = wait_raw(Pid::from_raw(-1), libc::WNOHANG | libc::WUNTRACED).ok()?;
    let change = match exit.status.stopped_signal() {
        Some(signal) => Change::Stopped(signal.try_into().unwrap_or(Signal::SIGSTOP)),
        None => Change::Ended(exit),
    };
    Some((pid, change))
}

/// Blocks until `child` has ended.
pub(crate) fn wait_for(child: Pid) -> io::Result<Exit> {
    wait_raw(child, 0).map(|(_, exit)| exit)
}

pub(crate) fn pid_of(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

/// Calls `wait4`, since the standard library's wait gives neither the CPU time nor the memory. The `options`
/// may also make it return a child that has only stopped.
pub(super) fn wait_raw(wanted: Pid, options: libc::c_int) -> io::Result<(Pid, Exit)> {
    let mut status = 0;
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    let pid = loop {
        // SAFETY: both pointers are to live values.
        match Errno::result(unsafe {
            libc::wait4(wanted.as_raw(), &raw mut status, options, usage.as_mut_ptr())
        }) {
            Err(Errno::EINTR) => {}
            Ok(0) => return Err(io::ErrorKind::WouldBlock.into()),
            result => break Pid::from_raw(result?),
        }
    };
    // SAFETY: all zeros is a valid `rusage`, and so is whatever the kernel wrote.
    let usage = unsafe { usage.assume_init() };
    let length = |time: libc::timeval| {
        Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
    };
    let exit = Exit {
        status: ExitStatus::from_raw(status),
        cpu: length(usage.ru_utime) + length(usage.ru_stime),
        largest_bytes: usage.ru_maxrss as u64 * platform::RUSAGE_BYTES,
    };
    Ok((pid, exit))
}
