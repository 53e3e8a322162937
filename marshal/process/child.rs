//! Starting and reaping this process's children.

use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::signals;
use crate::sys::{at_start, platform};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Exit {
    pub(crate) status: ExitStatus,
    /// Of the command and every descendant that it waited for.
    pub(crate) cpu: Duration,
    /// The peak of the largest one of those.
    pub(crate) largest_bytes: u64,
}

pub(crate) enum Change {
    Ended(Exit),
    Stopped(Signal),
}

/// Of the stdio that the command inherits, closes what was closed when marshal started.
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

/// Makes this process the program, under `name`, as if marshal had never run in it. It returns only a failure.
pub(crate) fn become_program(command: &mut Command, name: &OsStr) -> io::Error {
    signals::restore_for(command.arg0(name));
    keep_closed(command, &[0, 1, 2]);
    command.exec()
}

/// The next child that has stopped or ended, adopted orphans and helpers included.
pub(crate) fn next_change() -> Option<(Pid, Change)> {
    wait(Pid::from_raw(-1), libc::WNOHANG | libc::WUNTRACED)
}

/// Blocks until that child has ended. None if it is no child.
pub(crate) fn wait_for(child: Pid) -> Option<Exit> {
    loop {
        match wait(child, 0) {
            Some((_, Change::Ended(exit))) => return Some(exit),
            None if Errno::last() != Errno::EINTR => return None,
            _ => {}
        }
    }
}

/// The standard library's wait gives neither the CPU time nor the memory.
fn wait(wanted: Pid, options: libc::c_int) -> Option<(Pid, Change)> {
    let mut status = 0;
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: both pointers are to live values, and all zeros is a valid `rusage`.
    let (pid, usage) = unsafe {
        (libc::wait4(wanted.as_raw(), &raw mut status, options, usage.as_mut_ptr()), usage.assume_init())
    };
    let length = |time: libc::timeval| {
        Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
    };
    let status = (pid > 0).then(|| ExitStatus::from_raw(status))?;
    let change = match status.stopped_signal() {
        Some(signal) => Change::Stopped(signal.try_into().unwrap_or(Signal::SIGSTOP)),
        None => Change::Ended(Exit {
            status,
            cpu: length(usage.ru_utime) + length(usage.ru_stime),
            largest_bytes: usage.ru_maxrss as u64 * platform::RUSAGE_BYTES,
        }),
    };
    Some((Pid::from_raw(pid), change))
}
