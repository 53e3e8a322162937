//! The loop that stops a command and its descendants at each system call.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use nix::errno::Errno;
use nix::libc::{self, c_int, c_long};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::access::{Access, Watcher};
use super::system_call::{PendingCall, SystemCallInfo};
use crate::process::child::{self, Exit};

const OPTIONS: c_int = libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACEEXEC;
/// Not every C library names this request, which Linux has had since 5.3.
const GET_SYSCALL_INFO: c_long = 0x420e;
/// The signal that a stop at a system call reports.
const SYSTEM_CALL_STOP: c_int = libc::SIGTRAP | 0x80;
const STOP_SIGNALS: [c_int; 4] = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

struct Tracer<'a> {
    /// This is `None` once the tracing has ended. Each thread is then let go at its next stop.
    watcher: Option<&'a mut dyn Watcher>,
    /// The living threads, each with the system call that it is in, if that is one of interest.
    threads: HashMap<Pid, Option<PendingCall>>,
}

/// Traces the command until it ends. Returns `None` if it could not be started under a tracer, in which case
/// none of its code has run.
pub(super) fn run(mut command: Command, watcher: &mut dyn Watcher) -> Option<io::Result<Exit>> {
    let trace_me = || Ok(request(libc::PTRACE_TRACEME as _, Pid::from_raw(0), 0)?);
    // SAFETY: the closure makes one system call, which is safe between fork and exec.
    let root = child::pid_of(&unsafe { command.pre_exec(trace_me) }.spawn().ok()?);
    drop(command);
    if seize_at_start(root).is_none() {
        let _ = kill(root, Signal::SIGKILL);
        let _ = child::wait_for(root);
        return None;
    }
    Some(Tracer { watcher: Some(watcher), threads: HashMap::from([(root, None)]) }.follow(root))
}

/// Takes a command that has stopped at its exec, and attaches to it again with `PTRACE_SEIZE`. Only then do its
/// children start without a SIGSTOP, which would leave one stopped for ever if the tracer died.
fn seize_at_start(root: Pid) -> Option<()> {
    let wait_until_stopped = || child::wait_raw(root, libc::WUNTRACED).ok()?.1.status.stopped_signal();
    wait_until_stopped()?;
    request(libc::PTRACE_DETACH as _, root, libc::SIGSTOP).ok()?;
    wait_until_stopped()?;
    request(libc::PTRACE_SEIZE as _, root, OPTIONS).ok()?;
    wait_until_stopped()?;
    kill(root, Signal::SIGCONT).ok()?;
    request(libc::PTRACE_SYSCALL as _, root, 0).ok()
}

impl Tracer<'_> {
    fn follow(mut self, root: Pid) -> io::Result<Exit> {
        loop {
            let (thread, exit) = child::wait_raw(Pid::from_raw(-1), libc::__WALL | libc::__WNOTHREAD)?;
            if exit.status.stopped_signal().is_some() {
                self.handle_stop(thread, exit.status);
                continue;
            }
            self.threads.remove(&thread);
            if thread == root {
                // A process that outlives the command may still read and write.
                if !self.threads.is_empty() {
                    self.report(root, Access::Unknown);
                }
                return Ok(exit);
            }
        }
    }

    fn handle_stop(&mut self, thread: Pid, status: ExitStatus) {
        let signal = status.stopped_signal().unwrap_or_default();
        let is_event = status.into_raw() >> 16 != 0;
        self.threads.entry(thread).or_default();
        if signal == SYSTEM_CALL_STOP && self.watcher.is_some() {
            self.handle_system_call(thread);
        }
        // Job control is left to the kernel, at the price of not knowing the rest.
        if STOP_SIGNALS.contains(&signal) {
            self.report(thread, Access::Unknown);
            self.watcher = None;
        }
        let delivered = if is_event || signal == SYSTEM_CALL_STOP { 0 } else { signal };
        let next = if self.watcher.is_some() { libc::PTRACE_SYSCALL } else { libc::PTRACE_DETACH };
        // The request fails if the thread has been killed, which the next wait reports.
        let _ = request(next as _, thread, delivered);
    }

    fn handle_system_call(&mut self, thread: Pid) {
        let info = match system_call_info(thread) {
            Ok(info) => info,
            Err(Errno::ESRCH) => return,
            Err(_) => return self.report(thread, Access::Unknown),
        };
        let pending = self.threads.entry(thread).or_default();
        match info.result() {
            None => *pending = PendingCall::decode(thread, &info),
            Some(result) => {
                for access in pending.take().map(|call| call.finish(result)).unwrap_or_default() {
                    self.report(thread, access);
                }
            }
        }
    }

    fn report(&mut self, thread: Pid, access: Access) {
        self.watcher.take_if(|watcher| watcher.see(thread, access).is_break());
    }
}

/// Makes a `ptrace` request whose only argument is a number.
fn request(kind: c_long, thread: Pid, argument: c_int) -> nix::Result<()> {
    let (thread, argument) = (c_long::from(thread.as_raw()), c_long::from(argument));
    // SAFETY: none of the requests that this file makes here reads or writes this process's memory.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, kind, thread, 0usize, argument) }).map(drop)
}

fn system_call_info(thread: Pid) -> nix::Result<SystemCallInfo> {
    let mut info = SystemCallInfo::default();
    let (thread, size) = (c_long::from(thread.as_raw()), size_of_val(&info));
    // SAFETY: the kernel writes at most `size` bytes, and any bits are valid in a struct of integers.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, GET_SYSCALL_INFO, thread, size, &raw mut info) })?;
    Ok(info)
}
