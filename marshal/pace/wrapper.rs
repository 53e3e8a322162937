//! What this binary does when cargo calls it in place of the compiler.
//!
//! It stays as the compiler's parent: to hold the lane, which a server that the compiler leaves behind
//! then cannot inherit, and to learn the compiler's peak.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};

use nix::unistd::Pid;

use super::compilation::Compilation;
use super::compiler_permit::CompilerPermit;
use super::wrapper_path::UsersWrapper;
use crate::history::crates;
use crate::model::{Moment, Problem, Result, Usage};
use crate::policy::{Heartbeat, Meter};
use crate::process::child::{self, Exit};
use crate::process::{signals, usage};
use crate::queue::Queue;
use crate::sys::platform;

/// These sleep while a server of theirs compiles.
pub(crate) const WITH_A_SERVER: [&str; 2] = ["sccache", "cachepot"];

/// Returns how the compiler ended, unless it has taken this process's place.
pub(crate) fn wrap(own_path: &OsStr, compiler: &OsStr, args: &[OsString]) -> Result<ExitStatus> {
    signals::survive_file_size_limit();
    let users = UsersWrapper::behind(own_path.as_ref());
    let mut command = Command::new(users.program().unwrap_or(compiler));
    command.args(users.program().map(|_| compiler)).args(args);
    users.restore_variables(&mut command);
    signals::restore_for(&mut command);
    let cannot_run =
        |command: &Command, cause| Problem::cannot("run", Path::new(command.get_program()), cause);

    let work = Compilation::read(args).zip(Queue::open().ok());
    let turn = work.as_ref().and_then(|(work, queue)| {
        let expected_bytes = crates::peaks(queue, work.key).expected(work.kind);
        CompilerPermit::wait(queue.folder(), work.kind, expected_bytes)
    });
    let (Some((work, queue)), Some(mut turn)) = (&work, turn) else {
        let cause = command.exec();
        return Err(cannot_run(&command, cause));
    };
    let name = users.program().and_then(|program| Path::new(program).file_stem());
    let has_server = WITH_A_SERVER.iter().any(|known| name == Some(known.as_ref()));

    let mut meter = Meter::new(Moment::now(), platform::memory_kills());
    let child = command.spawn().map_err(|cause| cannot_run(&command, cause))?;
    let report = |usage: Usage| turn.report(Usage { is_busy: usage.is_busy || has_server, ..usage });
    let exit = measure_until_exit(Pid::from_raw(child.id().cast_signed()), &mut meter, report);
    let exit = exit.ok_or_else(|| Problem::new("the compiler's exit status is lost"))?;

    let was_killed = usage::note_exit(&mut meter, exit, None);
    turn.end(was_killed);
    if (exit.status.success() || was_killed) && !has_server {
        crates::learn(queue, work.key, |known| known.after(work.kind, meter.peak_bytes, was_killed));
    }
    Ok(exit.status)
}

/// With no second thread to be had, it only waits.
fn measure_until_exit(pid: Pid, meter: &mut Meter, mut report: impl FnMut(Usage) + Send) -> Option<Exit> {
    let (is_running, ended) = mpsc::channel::<()>();
    let measure = move || {
        while ended.recv_timeout(Heartbeat::USAGE.period()) == Err(RecvTimeoutError::Timeout) {
            meter.add(usage::read(vec![pid], &[]).whole, Moment::now());
            report(meter.usage);
        }
    };
    std::thread::scope(|scope| {
        let _ = std::thread::Builder::new().spawn_scoped(scope, measure);
        let exit = child::wait_for(pid);
        drop(is_running);
        exit
    })
}
