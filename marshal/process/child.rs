use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::libc;
use nix::unistd::Pid;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Exit {
    pub(crate) status: ExitStatus,
    /// Of the command and every descendant that it waited for.
    pub(crate) cpu: Duration,
}

pub(crate) enum Change {
    Ended(Exit),
    /// By Ctrl-Z, or by itself in answer to that key.
    Suspended,
}

/// Reaps the child if it has ended. The standard library's wait does not give the CPU time.
pub(crate) fn take_change(pid: Pid) -> Option<Change> {
    let mut status = 0;
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: both pointers are to live values, and all zeros is a valid `rusage`.
    let (reaped, usage) = unsafe {
        (
            libc::wait4(pid.as_raw(), &raw mut status, libc::WNOHANG | libc::WUNTRACED, usage.as_mut_ptr()),
            usage.assume_init(),
        )
    };
    let length = |time: libc::timeval| {
        Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
    };
    let status = (reaped == pid.as_raw()).then(|| ExitStatus::from_raw(status))?;
    match status.stopped_signal() {
        Some(signal) => (signal == libc::SIGTSTP).then_some(Change::Suspended),
        None => Some(Change::Ended(Exit { status, cpu: length(usage.ru_utime) + length(usage.ru_stime) })),
    }
}
