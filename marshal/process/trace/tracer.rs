//! The process that runs a command under `ptrace`, and reports what that does.
//!
//! It is a process of its own because a server that the command leaves behind keeps the filter, and so needs a tracer
//! for as long as it lives. If the tracer is killed, so is all that it traces.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, PipeReader, Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc::{self, c_int, c_long};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{ForkResult, Pid, fork, setsid};

use super::access::Access;
use super::filter;
use super::report::Report;
use super::system_call::{self, SystemCallInfo};
use crate::process::child::{self, Exit};
use crate::process::helper;
use crate::sys::{fail_point, platform};

pub(super) const EXISTS: bool = true;

const OPTIONS: c_int = libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_EXITKILL;
/// Not every C library names these. Linux has had the first since 5.3.
const GET_SYSCALL_INFO: c_long = 0x420e;
const EVENT_STOP: c_int = 128;
/// The command gets these itself, and the tracer must stay while the command cleans up.
const ENDING_SIGNALS: [Signal; 4] = [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGHUP];
const ANY_CHILD: Pid = Pid::from_raw(-1);
/// A shell gives this exit code for a program that it cannot run.
const CANNOT_RUN: c_int = 127;

struct Tracer {
    /// This is `None` once the command has ended.
    reports: Option<BufWriter<File>>,
    /// The program of each thread that has been stopped since its last exec.
    programs: HashMap<Pid, PathBuf>,
    /// The thread that the last access was of.
    last_thread: Option<Pid>,
}

/// The `args` are the descriptor to report on, the program and its arguments.
pub(crate) fn main(args: &[OsString]) -> io::Result<()> {
    let [descriptor, program, args @ ..] = args else { return Err(ErrorKind::InvalidInput.into()) };
    let descriptor = descriptor.to_str().and_then(|text| text.parse().ok()).filter(|&number| number > 2);
    // SAFETY: the process that started this one has left the descriptor open for it, and nothing else here owns it.
    let reports = unsafe { File::from_raw_fd(descriptor.ok_or(ErrorKind::InvalidInput)?) };
    fcntl(&reports, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    let root = start(program, args)?;
    SigSet::from_iter(ENDING_SIGNALS).thread_block()?;

    let mut tracer =
        Tracer { reports: Some(BufWriter::new(reports)), programs: HashMap::new(), last_thread: None };
    let Exit { status, cpu, largest_bytes } = tracer.follow_until_end_of(root)?;
    let tracer_stays = tracer.has_processes_left();
    // A process that outlives the command may still read and write. With no filter, not even the exec was seen.
    if tracer_stays || tracer.last_thread.is_none() {
        tracer.send(&Report::Access(Access::Unknown));
    }
    tracer.send(&Report::Ended { wait_status: status.into_raw(), cpu, largest_bytes, tracer_stays });
    tracer.reports = None;
    if tracer_stays {
        let _ = setsid();
        helper::close_inherited_descriptors(None);
        helper::silence_stdio();
        // No process has this id, so the loop ends when none is left.
        let _ = tracer.follow_until_end_of(ANY_CHILD);
    }
    Ok(())
}

/// Starts the command, with the filter on it if it can be traced.
fn start(program: &OsStr, args: &[OsString]) -> io::Result<Pid> {
    let (go_ahead, mut to_command) = io::pipe()?;
    // SAFETY: this process has only one thread.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        drop(to_command);
        become_command(go_ahead, program, args)
    };
    if !fail_point::is_set("no-trace") && request(libc::PTRACE_SEIZE as _, child, OPTIONS).is_ok() {
        to_command.write_all(&[1])?;
    }
    Ok(child)
}

fn become_command(mut go_ahead: PipeReader, program: &OsStr, args: &[OsString]) -> ! {
    if go_ahead.read_exact(&mut [0]).is_ok() {
        let _ = filter::install();
    }
    let cause = child::become_program(Command::new(program).args(args), program);
    let _ = writeln!(io::stderr(), "error: cannot run {program:?}: {cause}");
    std::process::exit(CANNOT_RUN)
}

impl Tracer {
    fn follow_until_end_of(&mut self, root: Pid) -> io::Result<Exit> {
        loop {
            let (thread, exit) = child::wait_raw(ANY_CHILD, libc::__WALL)?;
            self.handle(thread, exit.status);
            if thread == root && exit.status.stopped_signal().is_none() {
                return Ok(exit);
            }
        }
    }

    fn has_processes_left(&mut self) -> bool {
        loop {
            match child::wait_raw(ANY_CHILD, libc::__WALL | libc::WNOHANG) {
                Ok((thread, exit)) => self.handle(thread, exit.status),
                Err(error) => return error.kind() == ErrorKind::WouldBlock,
            }
        }
    }

    /// Takes in a change in a thread's state, and lets the thread go on as it would with no tracer.
    fn handle(&mut self, thread: Pid, status: ExitStatus) {
        let Some(signal) = status.stopped_signal() else { return self.forget_program(thread) };
        let event = status.into_raw() >> 16;
        match event {
            libc::PTRACE_EVENT_SECCOMP if self.reports.is_some() => self.report_system_call(thread),
            libc::PTRACE_EVENT_EXEC => self.forget_program(thread),
            _ => {}
        }
        // A request fails if the thread has been killed, which the next wait reports.
        let _ = match event {
            0 => request(libc::PTRACE_CONT as _, thread, signal),
            EVENT_STOP if signal != libc::SIGTRAP => request(libc::PTRACE_LISTEN as _, thread, 0),
            _ => request(libc::PTRACE_CONT as _, thread, 0),
        };
    }

    fn forget_program(&mut self, thread: Pid) {
        self.programs.remove(&thread);
    }

    fn report_system_call(&mut self, thread: Pid) {
        let accesses = match system_call_info(thread) {
            Ok(info) => system_call::decode(thread, &info),
            Err(Errno::ESRCH) => return,
            Err(_) => vec![Access::Unknown],
        };
        if self.last_thread != Some(thread) || !self.programs.contains_key(&thread) {
            let program = self
                .programs
                .entry(thread)
                .or_insert_with(|| platform::executable(thread).unwrap_or_default());
            let report = Report::Program(program.clone());
            self.send(&report);
            self.last_thread = Some(thread);
        }
        accesses.into_iter().for_each(|access| self.send(&Report::Access(access)));
    }

    /// A report with a path that is not UTF-8 is cut short, and then reads as an unknown access.
    fn send(&mut self, report: &Report) {
        if let Some(reports) = &mut self.reports {
            let _ = serde_json::to_writer(&mut *reports, report);
            let _ = reports.write_all(b"\n");
        }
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
