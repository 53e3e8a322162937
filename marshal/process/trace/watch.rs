//! Starts a command under the tracer, and passes the tracer's reports to a watcher.

use std::io::{self, BufRead, BufReader, PipeWriter};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::access::{Access, Watcher};
use super::report::Report;
use super::tracer;
use crate::process::child::{self, Exit};
use crate::process::signals;
use crate::sys::platform;

/// The first argument of the tracer. The descriptor for its reports follows, and then the command.
pub(crate) const HIDDEN_COMMAND: &str = "__trace";

/// Runs the command to its end with this stdout and stderr, and tells the `watcher` what it and its descendants use.
/// If the system does not allow tracing, the command still runs, and the watcher is told of `Access::Unknown`.
pub(crate) fn run(
    mut command: Command,
    output: [PipeWriter; 2],
    watcher: Option<&mut dyn Watcher>,
) -> io::Result<Exit> {
    let start = |mut command: Command| {
        let [stdout, stderr] = output;
        command.stdout(stdout).stderr(stderr).spawn().map(|child| child::pid_of(&child))
    };
    let Some(watcher) = watcher else { return child::wait_for(start(command)?) };
    if !tracer::EXISTS {
        watcher.see("".as_ref(), Access::Unknown);
        return child::wait_for(start(command)?);
    }
    let (reports, writer) = io::pipe()?;
    command = under_tracer(&command, writer)?;
    let tracer = start(command)?;

    let mut program = PathBuf::new();
    for line in BufReader::new(reports).split(b'\n') {
        match serde_json::from_slice(&line?).unwrap_or(Report::Access(Access::Unknown)) {
            Report::Program(path) => program = path,
            Report::Access(access) => watcher.see(&program, access),
            Report::Ended { wait_status, cpu, largest_bytes, tracer_stays } => {
                // The command's CPU time reaches the run's total only if every process above it is waited for.
                if !tracer_stays {
                    let _ = child::wait_for(tracer);
                }
                return Ok(Exit { status: ExitStatus::from_raw(wait_status), cpu, largest_bytes });
            }
        }
    }
    watcher.see(&program, Access::Unknown);
    child::wait_for(tracer)
}

fn under_tracer(command: &Command, reports: PipeWriter) -> io::Result<Command> {
    let mut tracer = Command::new(platform::own_executable()?);
    tracer.arg0("cargo-marshal").arg(HIDDEN_COMMAND).arg(reports.as_raw_fd().to_string());
    tracer.arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => tracer.env(name, value),
            None => tracer.env_remove(name),
        };
    }
    signals::restore_for(&mut tracer);
    let keep_open = move || Ok(fcntl(&reports, FcntlArg::F_SETFD(FdFlag::empty())).map(drop)?);
    // SAFETY: the closure only calls `fcntl`, which is safe between fork and exec.
    unsafe { tracer.pre_exec(keep_open) };
    Ok(tracer)
}
